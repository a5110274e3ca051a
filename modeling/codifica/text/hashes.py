"""Hashes of words and of runs of words. Stored checkpoints depend on their exact values."""

import zlib
from collections.abc import Iterable

import numpy as np

from codifica.core.memo import memoized
from codifica.text.words import fold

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
