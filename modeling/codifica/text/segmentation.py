"""Splitting a text into sentences and items, and finding the section and the list that each belongs to."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from codifica.core.task import NO_LOCAL_RULES, LocalRules
from codifica.text.lines import (
    BULLETS,
    LINE_BREAK,
    LONGEST_HEADING,
    Lexicon,
    Line,
    LineJoiner,
    Marker,
    marker_at,
    split_lines,
)
from codifica.text.phrases import token
from codifica.text.words import Words, find_marks, matches_at

_SENTENCE_STOPS = ".!?"
#: Hardly any Spanish word ends in these letters, so one that does is an abbreviation.
_CLIPPED = re.compile(r"[a-záéíóú][bcfgmptv]$|[bcdfgpt][rl]$")
#: The separator between a field and its value: a colon, leader dots, or the gap between two columns.
_SEPARATOR = re.compile(r"(?::(?!(?<=\d:)\d\d\b)|=|…|\.\.\.|\. \. \.|___|\t|   )[.…_ \t]*")
_SEPARATOR_OPENINGS = (*":=…\t", "...", ". . .", "___", "   ")
_LONGEST_INLINE_HEADING = 4
_cached_lexicon = lru_cache(maxsize=8)(Lexicon)
#: The most words, with the full stop, in a title that introduces a list, and in an item with no marker or indent.
_LONGEST_TITLE, _LONGEST_BARE_ITEM = 4, 8
#: The most words in a heading's line, counting its ornaments and its underlining.
_LONGEST_HEADING_LINE = 200


@dataclass(slots=True)
class Segment:
    """A sentence, or a heading, list item or `field: value` line that is less than a sentence."""

    words: range
    #: Whether the segment opens an item: a logical line, a list item or a specimen. No mention runs into a new item.
    opens_item: bool
    indent: int = 0
    follows_blank: bool = False
    marker: Marker | None = None
    #: The first word of the value of each field.
    values: list[int] = field(default_factory=list)
    #: The kind of section that the segment heads, alone or as the name of its first field.
    heading: str | None = None
    section: str | None = None
    #: The segment that introduces this one's list, as "No se observa:" does.
    header: "Segment | None" = field(default=None, repr=False)

    @property
    def body(self) -> range:
        """The segment's words after any marker."""
        return range(self.marker.stop, self.words.stop) if self.marker else self.words


@dataclass
class Segmentation:
    """A text's words, and the segments that cover them in order."""

    #: Each item ends in a punctuation mark. Where the text has none, it is a full stop of no width.
    words: Words
    segments: list[Segment]
    #: The text as it is printed: its words without any added full stop, and its lines before any is joined or split.
    printed_words: Words
    printed_lines: list[Line]

    def index(self, word: int) -> int:
        """Return the number of the segment that holds a word."""
        return bisect_right(self.words.sentence_starts, word) - 1

    def enclosing(self, span: range) -> range:
        """Return the words of the segments that a span touches."""
        return range(self.segments[self.index(span[0])].words.start, self.segments[self.index(span[-1])].words.stop)


def segment(words: Words, rules: LocalRules = NO_LOCAL_RULES) -> Segmentation:
    """Split a text's words into segments, and find each segment's fields, section and list."""
    lexicon, printed_words, printed_lines = _cached_lexicon(rules), words, split_lines(words)
    lines: list[Line] = []
    for line, marks in _with_marks(words, LineJoiner(words, printed_lines, lexicon).logical_lines(), f":{BULLETS}"):
        lines += _split_inline(words, line, marks, lexicon) if marks else [line]
    words, lines = _with_stops(words, lines)
    segments: list[Segment] = []
    for line, stops in _with_marks(words, lines, _SENTENCE_STOPS):
        segments += _sentences(words, line, stops, lexicon)
    words.sentence_starts = [sentence.words.start for sentence in segments]
    segmentation = Segmentation(words, segments, printed_words, printed_lines)
    _find_fields(segmentation)
    _find_sections(segmentation, lexicon)
    _find_lists(segmentation, lexicon)
    return segmentation


def _with_marks(words: Words, lines: Sequence[Line], characters: str) -> Iterator[tuple[Line, list[int]]]:
    """Pair each line with those of its words that are one of these characters."""
    marks = np.searchsorted(words.ends, find_marks(characters, words.text), "right").tolist()
    edges = [bisect_left(marks, line.words.start) for line in lines]
    return zip(lines, [marks[start:stop] for start, stop in pairwise([*edges, len(marks)])], strict=True)


def _split_inline(words: Words, line: Line, marks: Sequence[int], lexicon: Lexicon) -> Iterator[Line]:
    """Split a line before each bullet and heading inside it, since an export may have lost its line breaks."""
    for word in marks:
        start = _heading_start(words, line, word, lexicon) if words.forms[word][0] == ":" else word
        if start > line.words.start:
            yield replace(line, words=range(line.words.start, start))
            line = Line(range(start, line.words.stop), line.indent, 0, False, marker_at(words, start))
    yield line


def _heading_start(words: Words, line: Line, colon: int, lexicon: Lexicon) -> int:
    """Return the first word of a capitalised heading that begins in mid-line and ends at a colon, or else 0."""
    body = line.marker.stop if line.marker else line.words.start
    for start in range(max(colon - _LONGEST_INLINE_HEADING, body + 1), colon):
        first, before = words.forms[start], words.forms[start - 1]
        # In capitals, only a longer heading stands out from the words before it.
        if first[0].isupper() and len(first) > 2 and (not before.isupper() or (colon - start > 1 and first.isalpha())):
            is_apart = token(before) not in lexicon.words["unfinished"] and before not in "(,/-"
            if is_apart and lexicon.heading(words.forms[start:colon]):
                # The end of a longer heading is no heading of its own.
                return 0 if colon - body <= LONGEST_HEADING and lexicon.heading(words.forms[body:colon]) else start
    return 0


def _with_stops(words: Words, lines: Sequence[Line]) -> tuple[Words, list[Line]]:
    """End each unpunctuated line with a full stop of no width, since taggers expect punctuation to end a mention."""
    starts, ends = array("q"), array("q")
    forms: list[str] = []
    moved = []
    for line in lines:
        span, shift = slice(line.words.start, line.words.stop), len(forms) - line.words.start
        starts += words.starts[span]
        ends += words.ends[span]
        forms += words.forms[span]
        if forms[-1] not in ".:;" and line is not lines[-1]:
            starts.append(ends[-1])
            ends.append(ends[-1])
            forms.append(".")
        if marker := line.marker:
            marker = Marker(marker.style, marker.label, min(marker.stop, line.words.stop) + shift)
        moved.append(Line(range(span.start + shift, len(forms)), line.indent, line.length, line.follows_blank, marker))
    return Words(words.text, starts, ends, forms), moved


def _sentences(words: Words, line: Line, stops: Sequence[int], lexicon: Lexicon) -> list[Segment]:
    segments = [current := Segment(line.words, True, line.indent, line.follows_blank, line.marker)]
    for mark in stops:
        start = mark + 1
        # The full stop of "A." ends no sentence.
        is_end = _ends_sentence(words, line.words, mark, lexicon) and start > current.body.start
        if is_end and words.starts[start] < words.ends[start]:
            current.words = range(current.words.start, start)
            marker = marker_at(words, start)
            marker = marker if marker and marker.stop < line.words.stop else None
            segments.append(current := Segment(range(start, line.words.stop), bool(marker), line.indent, False, marker))
    return segments


def _ends_sentence(words: Words, line: range, mark: int, lexicon: Lexicon) -> bool:
    """Return whether another sentence of the line follows the full stop, exclamation or question mark at `mark`."""
    if not line.start < mark < line.stop - 1:
        return False
    before, stop, after = words.forms[mark - 1 : mark + 2]
    if after in ".,;:)?!":
        return False
    if stop != ".":
        return not after.islower() and token(after) not in ("no", "si", "sí")
    is_spaced = words.ends[mark] < words.starts[mark + 1]
    # Leader dots, a decimal point, or the inside of "T.A.C."
    if before == "." or (not is_spaced and ((before.isdigit() and after.isdigit()) or len(before) == len(after) == 1)):
        return False
    if token(before) in lexicon.words["leading_abbreviation"]:
        return False
    if token(before) in lexicon.words["abbreviation"] or (len(before) == 1 and before.isalpha()):
        is_specimen_letter = after in "ABCDEFGH" and words.forms[mark + 2 : mark + 3] == [")"]
        if (after.istitle() and len(after) > 1) or is_specimen_letter:
            return True
        # A small letter may open a sentence only where the writer uses no capitals.
        recent_text = words.text[max(words.starts[mark] - 200, 0) : words.starts[mark]]
        return lexicon.opens_statement(after) and (not after.islower() or recent_text.islower())
    if after.islower() and _CLIPPED.search(before):
        return False
    is_connected = token(after) in lexicon.words["connecting"]
    return not (is_connected and before.isalpha() and (after.islower() or (before.isupper() and len(before) < 6)))


def _find_fields(segmentation: Segmentation) -> None:
    """Fill in the `values` of each segment that has the form `field: value`."""
    words = segmentation.words
    for separator in matches_at(_SEPARATOR, _SEPARATOR_OPENINGS, words.text):
        value = bisect_left(words.starts, separator.end())
        if value < len(words) and words.starts[value] < words.ends[value]:
            sentence = segmentation.segments[segmentation.index(value)]
            # The indent of a wrapped line is no gap between columns.
            gap = words.text[words.ends[value - 1] : words.starts[value]]
            is_indent = separator[0].isspace() and LINE_BREAK.search(gap)
            if value > sentence.body.start and not is_indent:
                sentence.values.append(value)


def _find_sections(segmentation: Segmentation, lexicon: Lexicon) -> None:
    """Set each segment's `heading` and `section`. A section runs to the next heading at the latest."""
    words = segmentation.words
    # The headings in force, outermost first, and the segments under the last one.
    headings: list[Segment] = []
    under: list[Segment] = []
    for segment in segmentation.segments:
        segment.heading = _heading(words, segment, lexicon)
        while headings and _ends_section(headings[-1], under, segment, words, lexicon):
            headings.pop()
            under = []
        if segment.heading:
            is_nested = segment.marker is not None and segment.marker.is_bullet
            headings = [*headings, segment] if is_nested else [segment]
            under = []
        else:
            under.append(segment)
        kind = headings[-1].heading if headings else None
        # A heading of the kind `other` ends a section and opens none.
        segment.section = None if kind == "other" else kind


def _heading(words: Words, segment: Segment, lexicon: Lexicon) -> str | None:
    """Return the kind of section that a segment heads, as a whole or before its first value or its first dash."""
    start = segment.body.start
    forms = words.forms[start : min(segment.words.stop, start + _LONGEST_HEADING_LINE)]
    if not lexicon.may_be_heading(forms):
        return None
    # In the middle of a line, a word or two alone are a heading only with a colon or in capitals.
    if not (segment.opens_item or segment.values or ":" in forms or "".join(forms[:3]).isupper()):
        return None
    stops = [value - start for value in segment.values[:1]]
    stops += [forms.index(dash) for dash in "-–" if dash in forms[1:6]]
    return next(filter(None, (lexicon.heading(forms[:stop]) for stop in (*stops, len(forms)))), None)


def _ends_section(heading: Segment, under: list[Segment], segment: Segment, words: Words, lexicon: Lexicon) -> bool:
    """Return whether a section ends before a segment. One whose heading is a bulleted item ends with that item."""
    if heading.marker and heading.marker.is_bullet and segment.opens_item:
        is_inside = segment.indent > heading.indent or (segment.marker and segment.marker.style != heading.marker.style)
        if not is_inside:
            return True
    if heading.heading not in ("history", "family_history"):
        return False
    # Notes often go on from a history to the present illness without a heading.
    tokens = [*map(token, words.forms[segment.body.start : segment.words.stop])]
    if not segment.marker and lexicon.words["present"].intersection(tokens):
        return True
    if heading.heading == "family_history" and lexicon.words["patient"].intersection(tokens[:2]):
        return True
    if not segment.opens_item or segment.marker or segment.indent > heading.indent:
        return False
    last_item = next((earlier for earlier in reversed(under) if earlier.opens_item), None)
    if last_item is None:
        return bool(heading.values)
    return segment.follows_blank or (last_item.marker is not None and words.forms[segment.words[-1]] != ":")


class _List(NamedTuple):
    header: Segment
    #: The segment that opens the header's own item.
    opening: Segment
    items: list[Segment]


def _find_lists(segmentation: Segmentation, lexicon: Lexicon) -> None:
    """Set the `header` of each segment that is an item of a list. Lists may nest."""
    words, lists = segmentation.words, list[_List]()
    opening = None
    for previous, segment in pairwise(segmentation.segments):
        opening = previous if previous.opens_item or opening is None else opening
        if not segment.opens_item:
            continue
        if _is_header(words, previous, lexicon):
            lists.append(_List(previous, opening, []))
        while lists and not _continues(lists[-1], segment, words):
            lists.pop()
        if lists:
            segment.header = lists[-1].header
            lists[-1].items.append(segment)


def _is_header(words: Words, segment: Segment, lexicon: Lexicon) -> bool:
    """Return whether a segment can introduce a list: it ends in a colon or in mid-phrase, or is a short title."""
    last = segment.words[-1]
    if words.starts[last] < words.ends[last]:
        return words.forms[last] == ":"
    word = token(words.forms[last - 1])
    # An answer on a line of its own introduces nothing.
    if word == "no" or (segment.header is not None and segment.marker is None):
        return False
    is_unfinished = word in lexicon.words["unfinished"] or word in lexicon.words["transitive"]
    return (is_unfinished or len(segment.words) <= _LONGEST_TITLE) and not segment.values


def _style(segment: Segment) -> str | None:
    return segment.marker and segment.marker.style


def _continues(current: _List, segment: Segment, words: Words) -> bool:
    """Return whether a segment is the next item of a list, going by markers, indents and blank lines."""
    if segment.heading and not segment.marker:
        return False
    header, opening, items = current
    if not items:
        is_deeper = segment.indent > opening.indent
        if segment.marker:
            return is_deeper or (_style(segment) != _style(opening) and segment.indent == opening.indent)
        return words.forms[header.words[-1]] == ":" and (is_deeper or not segment.values)
    first, last = items[0], items[-1]
    is_spaced = first.follows_blank and (len(items) == 1 or last.follows_blank) and segment.marker is not None
    if segment.follows_blank and not is_spaced:
        return False
    if segment.indent > first.indent:
        return True
    if _style(segment) != _style(first) or segment.indent < first.indent:
        return False
    if segment.marker or segment.indent > opening.indent:
        return True
    # With neither markers nor indents, a list is a run of short lines without punctuation.
    is_bare = words.starts[last.words[-1]] == words.ends[last.words[-1]]
    return is_bare and not segment.values and len(segment.words) <= _LONGEST_BARE_ITEM
