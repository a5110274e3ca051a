"""A text as the registry rules read it: its words, and the part that each sentence plays."""

from collections.abc import Mapping
from functools import cached_property

from codifica.core.local_rules import LocalRules
from codifica.core.memo import memoized
from codifica.core.record import Mention
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.cues import cues_with
from codifica.pipeline.tags import Span
from codifica.registry.cues import cue_words
from codifica.registry.genre import find_genre
from codifica.registry.parts import CONCLUDING_PARTS, PART_OF_SECTION, PartModels, part_probabilities
from codifica.registry.printout import readable_text
from codifica.registry.specimens import Specimens
from codifica.text.phrases import token
from codifica.text.segmentation import segment
from codifica.text.segments import Segmentation
from codifica.text.words import Words, clean

_LONGEST_VALUE = 10
_CLAUSE_ENDS = frozenset(".;:")


def _clause(tokens: list[str]) -> list[str]:
    """Up to the first mark that ends one."""
    if _CLAUSE_ENDS.isdisjoint(tokens):
        return tokens
    return tokens[: tokens.index(next(filter(_CLAUSE_ENDS.__contains__, tokens)))]


@memoized
def _report_token(word: str) -> str:
    """Return a word's token. A year keeps its tilde, without which it is a site."""
    return "año" if (plain := token(word)) == "ano" and clean(word).lower() == "año" else plain


def _tokens(words: Words) -> list[str]:
    return [*map(_report_token, words.forms)]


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
        self._sentences: dict[tuple[str | None, ...], list[int]] = {}
        #: Each sentence's part. In a case it is the section that its headings give, if any.
        self.parts = [PART_OF_SECTION.get(sentence.section or "", sentence.section) for sentence in self.segments]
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
        first = self.parts.index("diagnosis") if "diagnosis" in self.parts else len(self.parts)
        is_correcting = False
        for number in range(first + 1, len(self.parts)):
            is_open = self.parts[number] in (*CONCLUDING_PARTS, "comment")
            is_cued = self.has(number, "correction") and not self.has(number, "denial")
            if is_correcting := is_open and (is_correcting or is_cued):
                self.parts[number], self.concluding[number] = "addendum", max(self.concluding[number], 0.9)

    @cached_property
    def is_corrected(self) -> bool:
        """Whether an addendum changes something, and does not only add to the report."""
        return any(self.has(n, "correction") and not self.has(n, "denial") for n in self.sentences_in("addendum"))

    def sentences_in(self, *parts: str | None) -> list[int]:
        if parts not in self._sentences:
            self._sentences[parts] = [number for number, part in enumerate(self.parts) if part in parts]
        return self._sentences[parts]

    @cached_property
    def specimens(self) -> Specimens:
        return Specimens(self.segmentation, self.parts)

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

    def assert_probes(self, probes: Mapping[Span, Mention], masked: set[int]) -> None:
        """Give some spans, in the order of the text, their flags of denial, doubt, time and person."""
        # In a report, its parts say what is history, and a heading that was misread must not.
        assert_mentions(self.segmentation, probes, cues_with(self.rules), masked, by_section=self.genre == "case")
