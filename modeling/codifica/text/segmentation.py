"""Splitting a text into sentences and items. Tagging, assertion, training and the outputs all use this one result."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from codifica.core.local_rules import NO_LOCAL_RULES, LocalRules
from codifica.text.lines import BULLETS, LINE_BREAK, LONGEST_HEADING, Lexicon, Line, LineJoiner, marker_at
from codifica.text.phrases import token
from codifica.text.sections import Segment, Segmentation, find_lists, find_sections
from codifica.text.words import Words, find_marks, matches_at

_SENTENCE_STOPS = ".!?"
#: Hardly any Spanish word ends in these letters, so one that does is an abbreviation.
_CLIPPED = re.compile(r"[a-záéíóú][bcfgmptv]$|[bcdfgpt][rl]$")
#: The separator between a field and its value: a colon, leader dots, or the gap between two columns.
_SEPARATOR = re.compile(r"(?::(?!(?<=\d:)\d\d\b)|=|…|\.\.\.|\. \. \.|___|\t|   )[.…_ \t]*")
_SEPARATOR_OPENINGS = (*":=…\t", "...", ". . .", "___", "   ")
_LONGEST_INLINE_HEADING = 4
_cached_lexicon = lru_cache(maxsize=8)(Lexicon)


def segment(words: Words, rules: LocalRules = NO_LOCAL_RULES) -> Segmentation:
    """Split a text's words into segments, and find each segment's fields, section, specimen and list."""
    lexicon = _cached_lexicon(rules)
    lines: list[Line] = []
    for line, marks in _with_marks(words, LineJoiner(words, lexicon).logical_lines(), f":{BULLETS}"):
        lines += _split_inline(words, line, marks, lexicon)
    words, lines = _with_stops(words, lines)
    segments: list[Segment] = []
    for line, stops in _with_marks(words, lines, _SENTENCE_STOPS):
        segments += _sentences(words, line, stops, lexicon)
    words.sentence_starts = [sentence.words.start for sentence in segments]
    segmentation = Segmentation(words, segments)
    _find_fields(segmentation)
    find_sections(segmentation, lexicon)
    find_lists(segmentation, lexicon)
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
    if colon - body <= LONGEST_HEADING and lexicon.heading(words.forms[body:colon]):
        return 0
    for start in range(max(colon - _LONGEST_INLINE_HEADING, body + 1), colon):
        first, before = words.forms[start], words.forms[start - 1]
        # In capitals, only a longer heading stands out from the words before it.
        stands_out = first[0].isupper() and (not before.isupper() or (colon - start > 1 and first.isalpha()))
        is_apart = token(before) not in lexicon.words["unfinished"] and before not in "(,/-"
        if stands_out and is_apart and len(first) > 2 and lexicon.heading(words.forms[start:colon]):
            return start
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
        marker = line.marker and line.marker._replace(stop=min(line.marker.stop, line.words.stop) + shift)
        moved.append(Line(range(span.start + shift, len(forms)), line.indent, line.length, line.follows_blank, marker))
    return Words(words.text, starts, ends, forms), moved


def _sentences(words: Words, line: Line, stops: Sequence[int], lexicon: Lexicon) -> Iterator[Segment]:
    current = Segment(line.words, True, line.indent, line.follows_blank, line.marker)
    for start in [mark + 1 for mark in stops if _ends_sentence(words, line.words, mark, lexicon)]:
        # The full stop of "A." ends no sentence.
        if start > current.body.start and words.starts[start] < words.ends[start]:
            current.words = range(current.words.start, start)
            yield current
            marker = marker_at(words, start)
            marker = marker if marker and marker.stop < line.words.stop else None
            current = Segment(range(start, line.words.stop), marker is not None, line.indent, marker=marker)
    yield current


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
