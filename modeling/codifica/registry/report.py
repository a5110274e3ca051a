"""A text as the registry rules read it: its words, and the part that each sentence plays."""

import re
from collections.abc import Mapping
from functools import cached_property
from itertools import compress, count

from codifica.core.local_rules import LocalRules
from codifica.core.record import Mention
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.cues import cues_with
from codifica.pipeline.tags import Span
from codifica.registry.cues import cue_words
from codifica.registry.genre import find_genre
from codifica.registry.parts import CONCLUDING_PARTS, PART_OF_SECTION, PartModels, part_probabilities
from codifica.registry.printout import readable_text
from codifica.text.markers import marker_at
from codifica.text.phrases import token
from codifica.text.segmentation import segment
from codifica.text.segments import Segmentation
from codifica.text.words import Words, clean, fold

_SPECIMEN_NOUNS = "tumor lesion rotulado rotulada muestra frasco envase bote pieza biopsia fragmento polipo nodulo"
_SPECIMEN = re.compile(
    rf"(?:{_SPECIMEN_NOUNS.replace(' ', '|')}) (?:(?:n|no|#) (?:[.°o] )?)?"
    r"([1-9]|[a-f]) [,:(.)·-](?! \d)|([a-f1-9]) (?:[y,-] [b-g2-9] [.):]|[/|] [a-z]|, [a-z]{3})"
)
#: As in "A) antro y B) cuerpo", "(a) hélix y (b) mano" and "1, nariz; 2, mano".
_INLINE_SPECIMEN = re.compile(
    r"(?:(?<=[\s;,:])(?:\((?=[a-h]))?([A-Ha-h1-9])\)|(?<=[;:>•*-] )([A-H1-9])[,:])(?= +[^\W\d])"
)
_LONGEST_VALUE = 10
_CLAUSE_ENDS = frozenset(".;:")


def _clause(tokens: list[str]) -> list[str]:
    """Up to the first mark that ends one."""
    if _CLAUSE_ENDS.isdisjoint(tokens):
        return tokens
    return tokens[: tokens.index(next(filter(_CLAUSE_ENDS.__contains__, tokens)))]


def _tokens(words: Words) -> list[str]:
    tokens = [*map(token, words.forms)]
    for word in compress(count(), map("ano".__eq__, tokens)) if "ano" in tokens else ():
        # Without its tilde, a year is a site.
        tokens[word] = "año" if clean(words.forms[word]).lower() == "año" else "ano"
    return tokens


class Report:
    """A pathology report is read from a copy that has spaces in place of its furniture. A case is read as it is."""

    def __init__(self, segmentation: Segmentation, rules: LocalRules, models: PartModels, genre: str | None) -> None:
        self.rules, self.cues, self.tokens = rules, cue_words(), _tokens(segmentation.words)
        #: `report` or `case`. A case tells a patient's story, in which a past cancer is still one of their primaries.
        self.genre = genre or find_genre(segmentation, self.tokens, models.genre)
        if self.genre == "report":
            text = readable_text(Words.of(segmentation.words.text), models.furniture)
            if text != segmentation.words.text:
                segmentation = segment(Words.of(text), rules)
                self.tokens = _tokens(segmentation.words)
        self.segmentation, self.words, self.segments = segmentation, segmentation.words, segmentation.segments
        self._vocabularies: dict[int, frozenset[str]] = {}
        self._inline: dict[int, dict[int, str]] = {}
        #: Each sentence's part. In a case it is the section that its headings give, if any.
        self.parts = [PART_OF_SECTION.get(segment.section or "", segment.section) for segment in self.segments]
        #: The probability that each sentence of a report is in its diagnosis or in an addendum.
        self.concluding = [0.5] * len(self.segments)
        if self.genre == "report" and self.segments:
            labels = models.parts.labels
            probabilities = part_probabilities(segmentation, self.tokens, models.parts, rules)
            self.parts = [labels[best] for best in probabilities.argmax(1).tolist()]
            self.concluding = probabilities[:, [*map(labels.index, CONCLUDING_PARTS)]].sum(1).tolist()
            self._find_corrections()

    def _find_corrections(self) -> None:
        """Make an addendum of a correction that follows the diagnosis with no heading of its own."""
        is_correcting = False
        for number in range(next(iter(self.sentences_in("diagnosis")), len(self.parts)) + 1, len(self.parts)):
            is_open = self.parts[number] in (*CONCLUDING_PARTS, "comment")
            is_cued = self.has(number, "correction") and not self.has(number, "denial")
            if is_correcting := is_open and (is_correcting or is_cued):
                self.parts[number], self.concluding[number] = "addendum", max(self.concluding[number], 0.9)

    @cached_property
    def is_corrected(self) -> bool:
        """Whether an addendum changes something, and does not only add to the report."""
        return any(self.has(n, "correction") and not self.has(n, "denial") for n in self.sentences_in("addendum"))

    def sentences_in(self, *parts: str) -> list[int]:
        return [number for number, part in enumerate(self.parts) if part in parts]

    @cached_property
    def specimens(self) -> list[str | None]:
        """Each segment's letter or number. A number may also be no more than an item of a list."""
        labels: list[str | None] = []
        label: str | None = None
        seen: set[str | None] = set()
        is_block = False
        for number, segment in enumerate(self.segments):
            if self.genre == "report" and self.parts[number] != self.parts[max(number - 1, 0)]:
                # Where each specimen has its own block of parts, its label holds through the block.
                is_block = len(seen) == 1 and (is_block or self.parts[number - 1] == "specimen")
                label = label if is_block and self.parts[number] != "specimen" else None
                seen = {label} - {None}
            start = segment.values[0] if segment.heading and segment.values else segment.words.start
            first = fold(self.words.forms[start])
            marker = None if len(first) > 4 and first.isalpha() else marker_at(self.words, start)
            is_possible = len(first) < 2 or first in _SPECIMEN_NOUNS
            if is_possible and (found := _SPECIMEN.match(self.plain(range(start, start + 5)))):
                label = found[1] or found[2]
            elif marker and marker.label and not (segment.heading and not segment.values):
                # Numbered findings may be listed under a lettered specimen.
                is_under_a_letter = label is not None and label.isalpha() and marker.style == "number"
                label = label if is_under_a_letter else marker.label.lower()
            elif segment.heading and not is_block and not (segment.marker and segment.marker.is_bullet):
                label = None
            labels.append(label)
            inline = [*self._inline_specimens(number).values()]
            seen |= {label, *inline} - {None}
            label = inline[-1] if inline else label
        return labels

    def _inline_specimens(self, number: int) -> dict[int, str]:
        """Return the labels of specimens inside a sentence, by the word that each begins at."""
        if number not in self._inline:
            words = self.segments[number].body
            is_possible = self.genre == "report" and words and self.parts[number] != "ancillary"
            labels = self._inline[number] = {}
            for mark in _INLINE_SPECIMEN.finditer(self.words.text, *self.words.offsets(words)) if is_possible else ():
                word = self.words.touching(*mark.span(mark.lastindex or 0)).start
                # A bracket that closes a remark is no label's, and "A y B)" has one label.
                is_in_remark = self.tokens[word - 1] != "(" and "(" in self.before(word, 12)
                is_value = (
                    bool(mark[2]) and not labels and mark[2] not in "1A" and self.words.text[mark.start() - 2] in ":>"
                )
                if not (is_in_remark or is_value or (word - words.start == 2 and self.tokens[word - 1] in "y,-")):
                    labels[word] = self.tokens[word] if self.tokens[word] != "#" else self.words.forms[word]
        return self._inline[number]

    def specimen_at(self, word: int, number: int) -> str | None:
        """Return the specimen that a word of sentence `number` is about."""
        labels = [label for start, label in self._inline_specimens(number).items() if start <= word]
        return labels[-1] if labels else self.specimens[number]

    def has(self, segment: int, cue: str) -> bool:
        return not self.cues[cue].isdisjoint(self._vocabularies.get(segment) or self.vocabulary(segment))

    def vocabulary(self, segment: int) -> frozenset[str]:
        if segment not in self._vocabularies:
            words = self.segments[segment].words
            self._vocabularies[segment] = frozenset(self.tokens[words.start : words.stop])
        return self._vocabularies[segment]

    def before(self, word: int, reach: int) -> list[str]:
        """The tokens of its clause that come before a word, nearest first."""
        return _clause(self.tokens[max(word - reach, 0) : word][::-1])

    def after(self, stop: int, reach: int) -> list[str]:
        return _clause(self.tokens[stop : stop + reach])

    def label_before(self, word: int) -> list[str]:
        """The last tokens of the label of the field that a word is in."""
        colon = word - len(self.before(word, _LONGEST_VALUE)) - 1
        return self.before(colon, 3) if colon > 0 and self.tokens[colon] == ":" else []

    def any_of(self, cue: str, tokens: list[str]) -> bool:
        return not self.cues[cue].isdisjoint(tokens)

    def plain(self, words: range) -> str:
        """Without capitals or accents, and with a space between any two words."""
        return " ".join(map(fold, self.words.forms[words.start : words.stop]))

    def assert_probes(self, probes: Mapping[Span, Mention], masked: set[int]) -> None:
        """Give some spans, in the order of the text, their flags of denial, doubt, time and person."""
        # In a report, its parts say what is history, and a heading that was misread must not.
        assert_mentions(self.segmentation, probes, cues_with(self.rules), masked, by_section=self.genre == "case")
