"""Hashing wordings, and finding known wordings in a text. Stored checkpoints depend on the exact hash values."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import compress, count
from typing import TypeVar

import numpy as np

from codifica.text.words import fold, memoized, wording

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SHIFT = np.uint64(29)
_Indexed = TypeVar("_Indexed")
#: A match's words from the first to the last, the gaps among them, and its wording's hash.
_WordingMatch = tuple[range, tuple[range, ...], int]


def combined(*columns: np.ndarray | int) -> np.ndarray:
    """Return a 64-bit hash of each row of the columns."""
    hashes = np.ones(1, np.uint64)
    for column in columns:
        hashes = (hashes + np.asarray(column).astype(np.uint64)) * _MULTIPLIER
        hashes ^= hashes >> _SHIFT
    return hashes.view(np.int64)


def run_hashes(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return a hash of each run of values. A run begins at one of `starts` and ends before the next."""
    places = np.arange(len(values)) - np.repeat(starts, np.diff(starts, append=len(values)))
    return np.add.reduceat(combined(values, places), starts) if len(starts) else np.zeros(0, np.int64)


def find(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the row of each key in a sorted table, or -1 where the table lacks the key."""
    if not len(table):
        return np.full(keys.shape, -1)
    rows = table.searchsorted(keys).clip(max=len(table) - 1)
    return np.where(table[rows] == keys, rows, -1)


def term_wording(written: str) -> str:
    """Return a term's wording without final punctuation, which a text may leave out or share with its sentence."""
    return wording(written).rstrip(" .,;:")


@memoized
def word_hash(word: str) -> int:
    return zlib.crc32(fold(word).encode())


def _extended_hash(so_far: int, word: int) -> int:
    return (so_far * 0x100000001B3 + word + 1) % 2**63


def wording_hash(words: Iterable[str]) -> int:
    """Return a hash of a sequence of words that ignores capitals and accents."""
    return reduce(_extended_hash, map(word_hash, words), 0)


_first_word_hash: Callable[[str], int] = memoized(lambda word: wording_hash([word]))


class WordingIndex(dict[int, _Indexed]):
    """Entries by `wording_hash`, to be found in a text in a time that does not grow with their number."""

    def __init__(self, entries: Iterable[tuple[int, _Indexed]] = ()) -> None:
        super().__init__(entries)
        #: By first word, the length of the longest wording whose prefixes are not keys.
        self._reaches: dict[int, int] = {}

    def add(self, words: Iterable[str], blank: _Indexed) -> int:
        """Give a wording and each of its prefixes the entry `blank`, unless they have one. Return the wording's key."""
        key = 0
        for word in words:
            key = _extended_hash(key, word_hash(word))
            self.setdefault(key, blank)
        return key

    def add_hashed(self, first_word: int, length: int, key: int, entry: _Indexed, blank: _Indexed) -> None:
        """Add a wording of which only the first word's hash, the length and the whole hash are known."""
        self._reaches[first_word] = max(length, self._reaches.get(first_word, 0))
        self.setdefault(_extended_hash(0, first_word), blank)
        self[key] = entry

    def matches(self, forms: Sequence[str], longest_gap: int = 0) -> Iterator[_WordingMatch]:
        """Yield every run of words that is a key, whole or with one gap. Nested runs and prefixes are included."""

        def read_on(start: int, stop: int, key: int, gaps: tuple[range, ...]) -> Iterator[_WordingMatch]:
            while stop < len(forms):
                key, stop = _extended_hash(key, word_hash(forms[stop])), stop + 1
                if key in self:
                    yield range(start, stop), gaps, key
                elif stop - start >= self._reaches.get(word_hash(forms[start]), 0):
                    return
                if longest_gap and not gaps:
                    for later, form in enumerate(forms[stop + 1 : stop + 1 + longest_gap], stop + 1):
                        if _extended_hash(key, word_hash(form)) in self:
                            yield from read_on(start, later, key, (range(stop, later),))

        # Most words begin no wording, and are passed over without a step of Python's.
        for start in compress(count(), map(self.__contains__, map(_first_word_hash, forms))):
            yield from read_on(start, start, 0, ())
