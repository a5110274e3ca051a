"""Sliding windows of subwords, with context on each side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise, repeat
from typing import NamedTuple

import numpy as np

from codifica.text.subwords import Subwords

NO_WORD = -1
_PADDING = -1
_PASSAGE_MARGIN, _PASSAGE_CONTEXT = 3, 16


@dataclass
class Window:
    input_ids: np.ndarray
    #: Where in `input_ids` each word begins, the context's words included.
    word_positions: np.ndarray
    #: The text's words that `word_positions` stands for.
    seen: range
    #: The text's words that this window predicts: those that begin inside it.
    own: range

    @property
    def own_slice(self) -> slice:
        """The window's own words, as a slice of `word_positions`."""
        return slice(self.own.start - self.seen.start, self.own.stop - self.seen.start)


def cut_windows(
    subwords: Subwords, size: int, context: int, opening: Sequence[int], closing: Sequence[int], shift: int = 0
) -> list[Window]:
    """Windows that own every word exactly once. `shift` moves their edges back by so many subwords."""
    edges = [(start, start + size) for start in range(-shift, len(subwords.ids), size)]
    return _windows_at(_with_context(edges, context), subwords, opening, closing)


def cut_sentences(
    subwords: Subwords,
    starts: Sequence[int],
    size: int,
    context: int,
    opening: Sequence[int],
    closing: Sequence[int],
    is_read: Iterable[bool] | None = None,
) -> list[Window]:
    """A window for each sentence, or several for a long one. No context reaches into another sentence."""
    edges = np.append(subwords.firsts, len(subwords.ids))[[*starts, -1]].tolist()
    bounds = [
        (max(start - context, low), start, min(start + size, high), min(start + size + context, high))
        for low, high in compress(pairwise(edges), repeat(True) if is_read is None else is_read)
        for start in range(low, high, size)
    ]
    return _windows_at(bounds, subwords, opening, closing)


def cut_passages(
    subwords: Subwords,
    candidates: Sequence[int],
    size: int,
    context: int,
    opening: Sequence[int],
    closing: Sequence[int],
) -> list[Window]:
    """Short windows that own the candidate words, given in order, and a few subwords on each side."""
    context = min(context, _PASSAGE_CONTEXT)
    edges: list[tuple[int, int]] = []
    for first in subwords.firsts[candidates].tolist():
        start, stop = first - _PASSAGE_MARGIN, first + 1 + 2 * _PASSAGE_MARGIN
        # Across a short gap, reading on costs less than two more contexts.
        if edges and start <= edges[-1][1] + 2 * context:
            start = edges.pop()[0]
        edges.append((start, stop))
    pieces = [(start, stop, -((start - stop) // size)) for start, stop in edges]
    cuts = [np.linspace(start, stop, count + 1).astype(int).tolist() for start, stop, count in pieces]
    edges = [pair for its in cuts for pair in pairwise(its)]
    return _windows_at(_with_context(edges, context), subwords, opening, closing)


def left_padded(windows: Iterable[Window], context: int, opening: Sequence[int]) -> list[Window]:
    """With masked padding for any context that is missing on the left, so that own words keep to the same positions."""
    padded = []
    for window in windows:
        missing = max(len(opening) + context - int(window.word_positions[window.own_slice.start]), 0)
        input_ids = np.insert(window.input_ids, len(opening), np.full(missing, _PADDING))
        padded.append(replace(window, input_ids=input_ids, word_positions=window.word_positions + missing))
    return padded


def _with_context(edges: Sequence[tuple[int, int]], context: int) -> list[tuple[int, ...]]:
    return [(max(start - context, 0), start, stop, stop + context) for start, stop in edges]


def _windows_at(
    bounds: Sequence[tuple[int, ...]], subwords: Subwords, opening: Sequence[int], closing: Sequence[int]
) -> list[Window]:
    """A window's bounds are the subwords at which its context begins, it begins, it ends and its context ends."""
    before, after = np.array(opening, np.int64), np.array(closing, np.int64)
    windows = []
    for (low, *_, high), words in zip(bounds, subwords.firsts.searchsorted(bounds).tolist(), strict=True):
        seen_start, own_start, own_stop, seen_stop = words
        if own_start < own_stop:
            input_ids = subwords.ids[low:high]
            if opening or closing:
                input_ids = np.concatenate([before, input_ids, after])
            positions = subwords.firsts[seen_start:seen_stop] + (len(opening) - low)
            windows.append(Window(input_ids, positions, range(seen_start, seen_stop), range(own_start, own_stop)))
    return windows


def pad(rows: Sequence[np.ndarray], value: int) -> np.ndarray:
    lengths = np.array([*map(len, rows)])
    padded = np.full((len(rows), lengths.max(), *rows[0].shape[1:]), value, rows[0].dtype)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
    return padded


class Batch(NamedTuple):
    """A tagger's inputs, one row a window."""

    input_ids: np.ndarray
    attention_mask: np.ndarray
    word_positions: np.ndarray

    @classmethod
    def of(cls, windows: Sequence[Window]) -> "Batch":
        input_ids = pad([window.input_ids for window in windows], _PADDING)
        positions = pad([window.word_positions for window in windows], NO_WORD)
        # Padding is masked, so any id serves.
        return cls(input_ids.clip(min=0), (input_ids >= 0).astype(np.int64), positions)
