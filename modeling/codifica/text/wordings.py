"""Hashing wordings, and finding known wordings in a text. Stored checkpoints depend on the exact hash values."""

import zlib
from collections.abc import Iterable, Set
from itertools import accumulate, compress, count

import numpy as np

from codifica.core.local_rules import LocalTerm
from codifica.core.memo import memoized
from codifica.text.words import Words, fold, wording

# MERGED Hashes of words and of runs of words. Stored checkpoints depend on their exact values.

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SHIFT = np.uint64(29)


def combined(*columns: np.ndarray | int) -> np.ndarray:
    """A 64-bit hash of each row of the columns."""
    hashes = np.ones(1, np.uint64)
    for column in columns:
        hashes = (hashes + np.asarray(column).astype(np.uint64)) * _MULTIPLIER
        hashes ^= hashes >> _SHIFT
    return hashes.view(np.int64)


def run_hashes(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A hash of each run of values. A run begins at one of `starts` and ends before the next."""
    places = np.arange(len(values)) - np.repeat(starts, np.diff(starts, append=len(values)))
    return np.add.reduceat(combined(values, places), starts) if len(starts) else np.zeros(0, np.int64)


def find(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The row of each key in a sorted table, or -1."""
    if not len(table):
        return np.full(keys.shape, -1)
    rows = table.searchsorted(keys).clip(max=len(table) - 1)
    return np.where(table[rows] == keys, rows, -1)


@memoized
def word_hash(word: str) -> int:
    return zlib.crc32(fold(word).encode())


def extended_hash(so_far: int, word: int) -> int:
    return (so_far * 0x100000001B3 + word + 1) % 2**63


def wording_hash(words: Iterable[str]) -> int:
    so_far = 0
    for word in words:
        so_far = extended_hash(so_far, word_hash(word))
    return so_far


# MERGED Finding a user's terms in a text. The time does not grow with their number.


def term_wording(written: str) -> str:
    """Without a last full stop, which a text may leave out or share with its sentence."""
    return wording(written).rstrip(" .,;:")


class TermIndex:
    def __init__(self, terms: Iterable[LocalTerm]) -> None:
        self._terms = {term.wording: term for term in terms}
        self._openings = {its for whole in self._terms for its in accumulate(whole.split(" "), "{} {}".format)}

    def find(self, words: Words, barriers: Set[int] = frozenset()) -> list[tuple[range, LocalTerm]]:
        """The longest first, without overlaps. None holds one of the `barriers`."""
        folded, found = [*map(fold, words.forms)], []
        for start in compress(count(), map(self._openings.__contains__, folded)):
            opening, stop = folded[start], start + 1
            while opening in self._openings and stop - 1 not in barriers:
                if opening in self._terms and not (_is_glued(words, start) or _is_glued(words, stop)):
                    found.append((range(start, stop), self._terms[opening]))
                if stop == len(folded):
                    break
                opening, stop = f"{opening} {folded[stop]}", stop + 1
        taken: set[int] = set()
        kept = []
        for place, term in sorted(found, key=lambda match: (-len(match[0]), -len(match[1].wording))):
            if taken.isdisjoint(place):
                taken.update(place)
                kept.append((place, term))
        return kept


def _is_glued(words: Words, word: int) -> bool:
    """Whether it and the word before it are one to a reader, as in "CA125" and "5mm"."""
    touches = 0 < word < len(words) and words.ends[word - 1] == words.starts[word]
    return touches and words.forms[word - 1][0].isalnum() and words.forms[word][0].isalnum()
