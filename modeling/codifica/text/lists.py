"""Tying the items of a list to the line that introduces it."""

from itertools import pairwise
from typing import NamedTuple

from codifica.text.lexicon import Lexicon
from codifica.text.phrases import token
from codifica.text.segments import Segment, Segmentation
from codifica.text.words import Words

#: In words, with the full stop.
_LONGEST_TITLE, _LONGEST_BARE_ITEM = 4, 8


class _List(NamedTuple):
    header: Segment
    #: The segment that opens the header's own item.
    opening: Segment
    items: list[Segment]


def find_lists(segmentation: Segmentation, lexicon: Lexicon) -> None:
    """A header is a line that ends in a colon or in mid-phrase, or a short title. Lists may nest."""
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
    last = segment.words[-1]
    if words.starts[last] < words.ends[last]:
        return words.forms[last] == ":"
    word = token(words.forms[last - 1])
    # An answer on a line of its own introduces nothing.
    if word == "no" or (segment.header is not None and segment.marker is None):
        return False
    is_open = (
        word in lexicon.words["unfinished"]
        or word in lexicon.words["transitive"]
        or len(segment.words) <= _LONGEST_TITLE
    )
    return is_open and not segment.values


def _style(segment: Segment) -> str | None:
    return segment.marker and segment.marker.style


def _continues(its: _List, segment: Segment, words: Words) -> bool:
    if segment.heading and not segment.marker:
        return False
    if not its.items:
        is_deeper = segment.indent > its.opening.indent
        if segment.marker:
            return is_deeper or (_style(segment) != _style(its.opening) and segment.indent == its.opening.indent)
        return words.forms[its.header.words[-1]] == ":" and (is_deeper or not segment.values)
    first, last = its.items[0], its.items[-1]
    is_spaced = first.follows_blank and (len(its.items) == 1 or last.follows_blank) and segment.marker is not None
    if segment.follows_blank and not is_spaced:
        return False
    if segment.indent > first.indent:
        return True
    if _style(segment) != _style(first) or segment.indent < first.indent:
        return False
    if segment.marker or segment.indent > its.opening.indent:
        return True
    # With neither markers nor indents, a list is a run of short lines without punctuation.
    is_bare = words.starts[last.words[-1]] == words.ends[last.words[-1]]
    return is_bare and not segment.values and len(segment.words) <= _LONGEST_BARE_ITEM
