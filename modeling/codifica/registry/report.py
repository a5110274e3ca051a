"""A text as the registry rules read it: without its furniture, and with the part and the specimen of each sentence."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from codifica.core.local_rules import LocalRules
from codifica.core.memo import memoized
from codifica.core.record import Mention
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.cues import cues_with
from codifica.pipeline.tags import Span
from codifica.registry.codes import cue_words
from codifica.registry.morphology import bundled_terms
from codifica.registry.parts import (
    CONCLUDING_PARTS,
    PART_OF_SECTION,
    PartModels,
    find_genre,
    line_units,
    part_probabilities,
)
from codifica.registry.ranking import SequenceModel
from codifica.text.lines import Line, marker_at, split_lines
from codifica.text.phrases import token
from codifica.text.sections import Segment, Segmentation
from codifica.text.segmentation import segment
from codifica.text.words import Words, clean, fold

# MERGED Taking out of a printout what a coder does not read: its furniture, and the options of a form that are not ticked.
# MERGED What is taken out becomes spaces, so every offset stays where it was.

#: A line of a diagnosis that is lost costs more than a letterhead that is kept.
_SURE_FURNITURE, _SURE_DESPITE_A_TUMOUR = 0.7, 0.95
_TICK_BOX = re.compile(
    r"(?P<empty>\[[ _]*\]|\([ _]+\)|[☐□◻❑○]|(?<!\S)_{2,5}(?!\S))|[\[(] ?[xX✓✔] ?[\])]|[☒☑■✅●]|(?<!\S)_+[xX✓✔]_+"
)
#: Without a ticked box somewhere, a circle, a square or a row of underscores is only a bullet or a blank.
_PLAIN_BOXES = ("[", "(", "☐")
_LONGEST_BOX_LABEL = 5
_LINE = re.compile(r"[^\r\n\f]+")
_NEXT_WORDS = re.compile(r"\s*[^\r\n\f\[(☐□☒☑]*")


def readable_text(words: Words, model: SequenceModel) -> str:
    """Return the text without its unticked options, and without the lines that the model takes for furniture."""
    if not (lines := split_lines(words)):
        return words.text
    units = line_units(words, lines)
    furniture = model.probabilities(units, model.scores(units))[:, model.labels.index("furniture")]
    floors = [_SURE_DESPITE_A_TUMOUR if "term tumour" in unit.features else _SURE_FURNITURE for unit in units]
    return without_unticked(without_lines(words, lines, (furniture > floors).tolist()))


def without_lines(words: Words, lines: Sequence[Line], is_dropped: Sequence[bool]) -> str:
    """Close up the lines that are kept, so that a sentence goes on across a page break."""
    text, pieces, end, is_gap = words.text, [], 0, False
    previous: Line | None = None
    for line, dropped in zip(lines, is_dropped, strict=True):
        if not dropped:
            start, stop = words.offsets(line.words)
            margin = text[end:start]
            # After a hyphenated word, the rest of its line may follow with no margin.
            if previous and margin and _goes_on(words, previous, line):
                margin = "\u200b" * (len(margin) - 1) + " "
            elif is_gap:
                indent = len(margin) - len(margin.rstrip(" \t"))
                margin = "\n".rjust(len(margin) - indent) + margin[len(margin) - indent :]
            pieces += [margin, text[start:stop]]
            end, previous = stop, line
        is_gap = dropped
    return "".join(pieces) + (" " * (len(text) - end) if is_gap else text[end:])


def _goes_on(words: Words, previous: Line, line: Line) -> bool:
    """Return whether a line break plainly falls inside a phrase, which capitals or a blank line would hide."""
    last, first = token(words.forms[previous.words[-1]]), token(words.forms[line.words.start])
    cues, terms = cue_words(), bundled_terms()
    if line.marker or not last.replace("#", "0").isalnum():
        return False
    if (
        last == "se"
        or (last == "no" and first in cues["after_no"])
        or (last in "#x" and first in cues["after_a_number"])
    ):
        return last != "#" or first != "#"
    if ":" in words.forms[line.words.start : line.words.stop][:_LONGEST_BOX_LABEL]:
        return False
    is_in_a_name = (
        terms.is_qualifier(first)
        or first in cues["link"]
        or (len(first) < 3 and terms.is_known(first) and first != "no")
    )
    return (
        (is_in_a_name and (terms.may_open(last) or terms.is_qualifier(last)))
        or last in cues["link"]
        or first in cues["predicate"]
    )


def without_unticked(text: str) -> str:
    boxes = [*_TICK_BOX.finditer(text)]
    if all(box["empty"] and not box[0].startswith(_PLAIN_BOXES) for box in boxes) or not any(
        box["empty"] for box in boxes
    ):
        return text
    characters = list(text)
    for start, end, mark in _box_edits(text):
        characters[start:end] = mark.ljust(end - start)
    return "".join(characters)


def _box_edits(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield each span to blank, with the mark that takes its place. A ticked option that opens a line gets a bullet."""
    for line in _LINE.finditer(text):
        if not (boxes := [*_TICK_BOX.finditer(text, *line.span())]):
            continue
        lead, tail = text[line.start() : boxes[0].start()], text[boxes[-1].end() : line.end()]
        # In "Sí ( ) No (X)", each box follows its option.
        are_after = any(map(str.isalnum, lead.rpartition(":")[2])) and not any(map(str.isalnum, tail))
        are_after |= len(boxes) == 1 and any(map(str.isalnum, lead)) and not tail.strip()
        if are_after:
            first = line.start() + (lead.rstrip(": ").rfind(":") + 1)
            edges = [first, *(box.end() for box in boxes)]
        else:
            edges = [*(box.start() for box in boxes), line.end()]
            # The last option may be wrapped onto the next line.
            wrapped = _NEXT_WORDS.match(text, line.end())
            if wrapped and (not tail.strip() or (wrapped[0].strip()[:1].islower() and ":" not in wrapped[0])):
                edges[-1] = wrapped.end()
        for box, start, end in zip(boxes, edges, edges[1:], strict=False):
            if box["empty"]:
                yield start, end, ""
            else:
                yield *box.span(), "" if text[line.start() : box.start()].strip() else "•"


# MERGED Which specimen each sentence and each word of a report is about, by the letters and numbers that label them.

_NOUNS = "tumor lesion rotulado rotulada muestra frasco envase bote pieza biopsia fragmento polipo nodulo"
#: As in "Frasco 2:", "A y B)" and "1, nariz", with a space between any two words.
_OPENING_LABEL = re.compile(
    rf"(?:{_NOUNS.replace(' ', '|')}) (?:(?:n|no|#) (?:[.°o] )?)?"
    r"([1-9]|[a-f]) [,:(.)·-](?! \d)|([a-f1-9]) (?:[y,-] [b-g2-9] [.):]|[/|] [a-z]|, [a-z]{3})"
)
#: As in "A) antro y B) cuerpo", "(a) hélix y (b) mano" and "1, nariz; 2, mano".
_INNER_LABEL = re.compile(
    r"(?:(?<=[\s;,:])(?:\((?=[a-h]))?([A-Ha-h1-9])\)|(?<=[;•*-] )([A-H1-9])[,:]|(?<=[:>] )([A1])[,:])(?= +[^\W\d])"
)
_LONGEST_REMARK = 12


class Specimens:
    """A number may also be no more than an item of a list."""

    def __init__(self, segmentation: Segmentation, parts: Sequence[str | None]) -> None:
        self._of_sentence: list[str | None] = []
        self._inner: list[dict[int, str]] = []
        label: str | None = None
        of_part: set[str | None] = set()
        is_block = False
        for number, (sentence, part) in enumerate(zip(segmentation.segments, parts, strict=True)):
            if number and part != parts[number - 1]:
                # Where each specimen has its own block of parts, its label holds through the block.
                is_block = len(of_part - {None}) == 1 and (is_block or parts[number - 1] == "specimen")
                label = label if is_block and part != "specimen" else None
                of_part = {label}
            is_new_section = sentence.heading and not is_block and not (sentence.marker and sentence.marker.is_bullet)
            label = _opening_label(segmentation.words, sentence, label) or (None if is_new_section else label)
            inner = {} if part == "ancillary" else _inner_labels(segmentation.words, sentence.body)
            self._of_sentence.append(label)
            self._inner.append(inner)
            of_part |= {label, *inner.values()}
            label = next(reversed(inner.values()), label)

    def __getitem__(self, sentence: int) -> str | None:
        """Return the label that holds where a sentence begins."""
        return self._of_sentence[sentence]

    def at(self, word: int, sentence: int) -> str | None:
        labels = [label for start, label in self._inner[sentence].items() if start <= word]
        return labels[-1] if labels else self._of_sentence[sentence]


def _opening_label(words: Words, sentence: Segment, current: str | None) -> str | None:
    start = sentence.values[0] if sentence.heading and sentence.values else sentence.words.start
    if found := _OPENING_LABEL.match(" ".join(map(fold, words.forms[start : start + 5]))):
        return found[1] or found[2]
    marker = marker_at(words, start)
    if not (marker and marker.label) or (sentence.heading and not sentence.values):
        return None
    # Numbered findings may be listed under a lettered specimen.
    return current if current and current.isalpha() and marker.style == "number" else marker.label.lower()


def _inner_labels(words: Words, body: range) -> dict[int, str]:
    """Return the labels inside a sentence, by the word that each is."""
    labels = {}
    for found in _INNER_LABEL.finditer(words.text, *words.offsets(body)) if body else ():
        word = words.touching(*found.span(found.lastindex or 0)).start
        before = words.forms[max(body.start, word - _LONGEST_REMARK) : word]
        # A bracket that closes a remark is no label's, and "A y B)" has one label.
        is_in_remark = before[:-1].count("(") > before.count(")")
        if not (is_in_remark or (len(before) == 2 and fold(before[1]) in "y,-")):
            labels[word] = words.forms[word].lower()
    return labels


# MERGED A text as the registry rules read it: its words, and the part that each sentence plays.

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
