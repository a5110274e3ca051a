"""Words: the unit at which taggers with different tokenizers meet."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

_ACCENTS = "\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe00-\ufe0f"
_JOINERS = "\u00ad\u200c\u200d\u2060"
_INVISIBLE = f"{_JOINERS}\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
_LETTERS = r"[^\W\d_]+"
_WORD = re.compile(
    rf"{_LETTERS}(?:[{_ACCENTS}]+(?:{_LETTERS})?|[{_JOINERS}]+{_LETTERS})*"
    rf"|\d+(?:[{_JOINERS}]+\d+)*"
    rf"|[^\s{_INVISIBLE}][{_ACCENTS}]*"
)
_SPLITTER = re.compile(f"({_WORD.pattern})")
_JOINER = re.compile(f"[{_JOINERS}]")
_ACCENT = re.compile(f"[{_ACCENTS}]")


@dataclass
class Words:
    """The words of a text: runs of letters, runs of digits, or one other visible character."""

    text: str
    starts: list[int]
    ends: list[int]
    forms: list[str]

    @classmethod
    def of(cls, text: str) -> "Words":
        # Gaps and words alternate. Summing their lengths keeps the work for each word out of Python.
        pieces = _SPLITTER.split(text)
        edges = list(accumulate(map(len, pieces)))
        return cls(text, edges[:-1:2], edges[1::2], pieces[1::2])

    def __len__(self) -> int:
        return len(self.forms)

    def touching(self, start: int, end: int) -> range:
        """The words that share a character with the span."""
        return range(bisect_right(self.ends, start), bisect_left(self.starts, end))

    def offsets(self, span: range) -> tuple[int, int]:
        return self.starts[span[0]], self.ends[span[-1]]

    def quote(self, span: range) -> str:
        return self.text[slice(*self.offsets(span))] if span else ""


def clean(word: str) -> str:
    """The copy of a word that a model reads."""
    return unicodedata.normalize("NFC", _JOINER.sub("", word))


@lru_cache(maxsize=1 << 16)
def fold(word: str) -> str:
    """A word without capitals and accents."""
    # Upper case first, so that letters with two lower-case forms (µ and μ) fold as their capital does.
    return _ACCENT.sub("", unicodedata.normalize("NFKD", clean(word)).upper().lower())


def wording(term: str) -> str:
    """What two mentions share when they differ only in capitals, accents and spacing."""
    return " ".join(fold(word) for word in _WORD.findall(term))
