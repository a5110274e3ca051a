"""Giving each segment its section and its specimen."""

from collections.abc import Sequence

from codifica.core.local_rules import OTHER_SECTION
from codifica.text.lexicon import Lexicon
from codifica.text.markers import marker_at
from codifica.text.phrases import token
from codifica.text.segments import Segment, Segmentation
from codifica.text.words import Words

#: With its ornaments and its underlining.
_LONGEST_HEADING_LINE = 200
_HISTORIES = ("history", "family_history")


def find_sections(segmentation: Segmentation, lexicon: Lexicon) -> None:
    """A section runs to the next heading. One whose heading is a bulleted item lasts as long as that item."""
    words = segmentation.words
    #: The headings in force, outermost first, and the segments under the last one.
    headings: list[Segment] = []
    under: list[Segment] = []
    specimen = None
    for segment in segmentation.segments:
        segment.heading = _heading(words, segment, lexicon)
        while headings and _is_over(headings[-1], under, segment, words, lexicon):
            headings.pop()
            under = []
        if segment.heading:
            is_nested = segment.marker is not None and segment.marker.is_bullet
            headings, under = [*headings, segment] if is_nested else [segment], []
            specimen = specimen if is_nested else None
        else:
            under.append(segment)
        kind = headings[-1].heading if headings else None
        segment.section = None if kind == OTHER_SECTION else kind
        segment.specimen = specimen = _specimen(words, segment, lexicon) or specimen


def _heading(words: Words, segment: Segment, lexicon: Lexicon) -> str | None:
    """The whole segment may be one, or what comes before its first value or its first dash."""
    forms = words.forms[segment.body.start : segment.words.stop][:_LONGEST_HEADING_LINE]
    if not lexicon.may_be_heading(forms):
        return None
    # In the middle of a line, a word or two alone are a heading only with a colon or in capitals.
    if not (segment.opens_item or segment.values or ":" in forms or "".join(forms[:3]).isupper()):
        return None
    stops = [value - segment.body.start for value in segment.values[:1]]
    stops += [forms.index(dash) for dash in "-–" if dash in forms[1:6]]
    return next(filter(None, (lexicon.heading(forms[:stop]) for stop in (*stops, len(forms)))), None)


def _is_over(heading: Segment, under: Sequence[Segment], segment: Segment, words: Words, lexicon: Lexicon) -> bool:
    if heading.marker and heading.marker.is_bullet and segment.opens_item:
        is_inside = segment.indent > heading.indent or (segment.marker and segment.marker.style != heading.marker.style)
        if not is_inside:
            return True
    if heading.heading not in _HISTORIES:
        return False
    # Notes often go on from a history to the present illness without a heading.
    tokens = [token(form) for form in words.forms[segment.body.start : segment.body.stop]]
    if not segment.marker and lexicon.words["present"].intersection(tokens):
        return True
    if heading.heading == "family_history" and lexicon.words["patient"].intersection(tokens[:2]):
        return True
    if not segment.opens_item or segment.marker or segment.indent > heading.indent:
        return False
    last_item = next((its for its in reversed(under) if its.opens_item), None)
    if last_item is None:
        return bool(heading.values)
    return segment.follows_blank or (last_item.marker is not None and words.forms[segment.words[-1]] != ":")


def _specimen(words: Words, segment: Segment, lexicon: Lexicon) -> str | None:
    """As in "B) Colon", "Diagnóstico: A. Colon" and "Frasco 2"."""
    start = segment.values[0] if segment.heading and segment.values else segment.words.start
    marker = segment.marker if start == segment.words.start else marker_at(words, start)
    if marker and marker.style == "letter" and not (segment.heading and marker is segment.marker):
        return marker.label
    noun, name, *_ = *words.forms[start : start + 2], ""
    is_named = len(name) == 1 and (name.isupper() or name.isdigit())
    return name if is_named and token(noun) in lexicon.words["specimen"] else None
