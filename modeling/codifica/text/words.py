"""Words, the unit at which taggers meet: splitting a text into them, normalising them, and caching by word."""

import re
import sys
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MEMO_SIZE = 1 << 16
_ACCENTS = "\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe00-\ufe0f"
_JOINERS = "\u00ad\u200c\u200d\u2060"
_INVISIBLE = f"{_JOINERS}\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
_LETTERS = r"[^\W\d_]+"
#: The definition of a word. `Words.from_text` finds the same words faster, with the table below.
_WORD = re.compile(
    rf"{_LETTERS}(?:[{_ACCENTS}]+(?:{_LETTERS})?|[{_JOINERS}]+{_LETTERS})*"
    rf"|\d+(?:[{_JOINERS}]+\d+)*"
    rf"|[^\s{_INVISIBLE}][{_ACCENTS}]*"
)
#: The kinds of character. Each kind's number is that of its group in `_KIND`.
_UNSEEN, _BLANK, _LETTER, _DIGIT, _OTHER, _JOINS, _COMBINING = range(7)
_KIND = re.compile(
    rf"((?![{_JOINERS}])[\s{_INVISIBLE}])|({_LETTERS})|(\d)|([^{_JOINERS}{_ACCENTS}])|([{_JOINERS}])|(.)"
)
#: The kind of each code point, filled in when a text first has it.
_kinds = np.zeros(sys.maxunicode + 1, np.uint8)
_CODE_POINTS = ("utf-32-le", "surrogatepass")
_HYPHENS = "-\u00ad\u2010"
#: A hyphen at the end of a line, between two runs of letters.
_HYPHENATION = re.compile(rf"[{_HYPHENS}](?<=[^\W\d_]{{2}}.)[ \t]*(?:\r\n?|\n)[ \t]*(?=[^\W\d_]{{2}})")
#: In a line of stains, a final hyphen is a minus sign.
_STAIN_SIGN = re.compile(r"\+|\w ?-[,;)]")
_JOINER = re.compile(f"{_HYPHENATION.pattern}|[{_JOINERS}]")
_ACCENT = re.compile(f"[{_ACCENTS}]")


class _Memo(dict[_Key, _Value]):
    function: Callable[[_Key], _Value]

    def __missing__(self, key: _Key) -> _Value:
        if len(self) >= _MEMO_SIZE:
            self.clear()
        value = self[key] = self.function(key)
        return value


def memoized(function: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """Cache a function of one word. A hit is a plain look-up in a dict, several times faster than `lru_cache`."""
    memo = _Memo[_Key, _Value]()
    memo.function = function
    return memo.__getitem__


#: All of a word's occurrences share one string object, which makes every later look-up of it faster.
_interned: Callable[[str], str] = memoized(str)


@dataclass
class Words:
    """The words of a text: runs of letters, runs of digits, or one other visible character.

    A word that is hyphenated at the end of a line is one word, and its form keeps the hyphen and the line break.
    """

    text: str
    #: The offsets are arrays, since a Python object for each would cost more than all else that is done with them.
    starts: "array[int]"
    ends: "array[int]"
    forms: list[str]
    #: The first word of each sentence, once the text is segmented.
    sentence_starts: Sequence[int] = (0,)

    @classmethod
    def from_text(cls, text: str) -> "Words":
        """Split a text into words. NumPy does it, because the pattern `_WORD` is far slower."""
        points = np.frombuffer(f" {text} ".encode(*_CODE_POINTS), "<u4")
        kinds = _character_kinds(points)
        is_visible = (kinds != _BLANK) & (kinds != _JOINS)
        # Only letters and digits form runs. Any other pair of neighbours has an edge between them.
        is_edge = (kinds[:-1] != kinds[1:]) | (kinds[1:] >= _OTHER)
        is_start, is_end = is_edge & is_visible[1:], is_edge & is_visible[:-1]
        starts, ends = is_start.nonzero()[0], is_end.nonzero()[0]
        # With a space between words that touch and in place of all that is no word, `split` makes the forms.
        touching = (is_start & is_end).nonzero()[0]
        is_kept = np.ones(len(points) + len(touching), bool)
        is_kept[touching + np.arange(1, len(touching) + 1)] = False
        spaced = np.full(len(is_kept), ord(" "), "<u4")
        spaced[is_kept] = np.maximum(points * is_visible, ord(" "))
        forms = [*map(_interned, spaced.tobytes().decode(*_CODE_POINTS).split())]
        words = cls(text, array("q", starts.tobytes()), array("q", ends.tobytes()), forms)
        if kinds.max() >= _JOINS:
            # Whether these rare characters join their neighbours depends on more than a pair.
            joined = (match for match in _WORD.finditer(text) if not match[0].isalnum())
            words = words._joined([words.touching(*match.span()) for match in joined])
        hyphenated = [*filter(None, map(words._hyphenated, matches_at(_HYPHENATION, _HYPHENS, text)))]
        return words._joined(hyphenated) if hyphenated else words

    def _hyphenated(self, hyphen: re.Match[str]) -> range | None:
        """Return the pieces of a word that a line's end cut in two, or None for a real hyphen, as in Reed-Sternberg."""
        span = self.touching(hyphen.start() - 1, hyphen.end() + 1)
        left, right = self.forms[span[0]], self.forms[span[-1]]
        if not (right.islower() and left[-1].islower()) and not (left.isupper() and right.isupper()):
            return None
        line = self.text[max(hyphen.start() - 40, 0) : hyphen.start()].splitlines()[-1]
        is_field_name = self.forms[span.stop : span.stop + 1] == [":"] and len(left) > 7
        is_minus_sign = left.isupper() and _STAIN_SIGN.search(line)
        return None if is_field_name or is_minus_sign or fold(left) == "no" else span

    def _joined(self, spans: Sequence[range]) -> "Words":
        """Return a copy in which each of these runs of words is one word."""
        no_start = {word for span in spans for word in span[1:]}
        starts = array("q", (start for word, start in enumerate(self.starts) if word not in no_start))
        ends = array("q", (end for word, end in enumerate(self.ends) if word + 1 not in no_start))
        return Words(self.text, starts, ends, [self.text[start:end] for start, end in zip(starts, ends, strict=True)])

    def __len__(self) -> int:
        return len(self.forms)

    def touching(self, start: int, end: int) -> range:
        """Return the words that share a character with the text between two offsets."""
        return range(bisect_right(self.ends, start), bisect_left(self.starts, end))

    def offsets(self, span: range) -> tuple[int, int]:
        return self.starts[span[0]], self.ends[span[-1]]

    def quote(self, span: range) -> str:
        return self.text[slice(*self.offsets(span))] if span else ""


def _character_kinds(points: np.ndarray) -> np.ndarray:
    kinds = _kinds.take(points)
    if not kinds.all():
        for point in np.unique(points[kinds == _UNSEEN]).tolist():
            _kinds[point] = next(_KIND.finditer(chr(point))).lastindex or _OTHER
        kinds = _kinds.take(points)
    return kinds


def clean(word: str) -> str:
    """Return a word as a model reads it: with composed accents, and without hyphenation or invisible joiners."""
    return unicodedata.normalize("NFC", word if word.isalnum() else _JOINER.sub("", word))


@memoized
def fold(word: str) -> str:
    """Return a word without capitals and accents."""
    if word.isascii() and word.isalnum():
        return word.lower()
    # Upper case first, so that letters with two lower-case forms (µ and μ) fold as their capital does.
    return _ACCENT.sub("", unicodedata.normalize("NFKD", clean(word)).upper().lower())


def wording(term: str) -> str:
    """Return the form that two mentions share when they differ only in capitals, accents and spacing."""
    return " ".join(map(fold, _WORD.findall(term) if term.isprintable() else Words.from_text(term).forms))


def find_marks(marks: Iterable[str], text: str) -> list[int]:
    """Return the offsets of all these marks, in order. For rare marks, `str.find` is far faster than a pattern."""
    places = []
    for mark in marks:
        place = -1
        while (place := text.find(mark, place + 1)) >= 0:
            places.append(place)
    return sorted(places)


def matches_at(pattern: re.Pattern[str], openings: Iterable[str], text: str) -> Iterator[re.Match[str]]:
    """Yield what `pattern.finditer` would, but faster, given that every match begins with one of `openings`."""
    end = 0
    for place in find_marks(openings, text):
        if place >= end and (match := pattern.match(text, place)):
            end = match.end()
            yield match
