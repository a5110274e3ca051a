"""Sliding windows of subwords, with context on each side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from codifica.text.subwords import Subwords

#: The value that pads the positions of words.
NO_WORD = -1
_PADDING = -1
#: A passage has a margin of subwords before a candidate word and twice that after it, and at most this much context.
_PASSAGE_MARGIN, _PASSAGE_CONTEXT = 3, 16


@dataclass
class Window:
    """The part of a text that a tagger reads in one pass: the words that it predicts, and their context."""

    input_ids: np.ndarray
    #: Where in `input_ids` each word begins, the context's words included.
    word_positions: np.ndarray
    #: The text's words that `word_positions` stands for.
    seen: range
    #: The text's words that this window predicts: those that begin inside it.
    own: range

    @property
    def predicted_slice(self) -> slice:
        """The window's own words, as a slice of `word_positions`."""
        return slice(self.own.start - self.seen.start, self.own.stop - self.seen.start)


class Batch(NamedTuple):
    """A tagger's inputs, one row a window."""

    input_ids: np.ndarray
    attention_mask: np.ndarray
    word_positions: np.ndarray

    @classmethod
    def from_windows(cls, windows: Sequence[Window]) -> "Batch":
        input_ids = pad([window.input_ids for window in windows], _PADDING)
        return cls.from_padded(input_ids, pad([window.word_positions for window in windows], NO_WORD))

    @classmethod
    def from_padded(cls, input_ids: np.ndarray, positions: np.ndarray) -> "Batch":
        # Padding is masked, so any id serves.
        return cls(input_ids.clip(min=0), (input_ids >= 0).astype(np.int64), positions)


@dataclass
class Windows:
    """Many windows of one run of subwords, as arrays."""

    subwords: Subwords
    #: For each window, four places among the subwords: its context's start, its start, its end and its context's end.
    bounds: np.ndarray
    #: The same four places among the words.
    words: np.ndarray
    opening: Sequence[int]
    closing: Sequence[int]
    #: How much masked padding follows each window's opening.
    padding: np.ndarray

    @classmethod
    def from_bounds(cls, bounds: Any, subwords: Subwords, opening: Sequence[int], closing: Sequence[int]) -> "Windows":
        """Return the windows with these bounds, less those in which no word begins."""
        bounds = np.asarray(bounds, np.int64).reshape(-1, 4).clip(0, len(subwords.ids))
        words = subwords.firsts.searchsorted(bounds)
        has_words = words[:, 1] < words[:, 2]
        return cls(subwords, bounds[has_words], words[has_words], opening, closing, np.zeros(has_words.sum(), np.int64))

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray(len(self.opening) + self.padding + self.bounds[:, 3] - self.bounds[:, 0] + len(self.closing))

    def left_padded(self, context: int) -> "Windows":
        """Pad any context that is missing on the left, so that the predicted words always start at one position."""
        before = self.subwords.firsts[self.words[:, 1]] - self.bounds[:, 0]
        return replace(self, padding=(context - before).clip(min=0))

    def only(self, rows: np.ndarray) -> "Windows":
        return replace(self, bounds=self.bounds[rows], words=self.words[rows], padding=self.padding[rows])

    def batch(self) -> Batch:
        """Return what `Batch.from_windows(list(self))` would, but faster."""
        (lows, _, _, highs), (seen_starts, _, _, seen_stops) = self.bounds.T[..., None], self.words.T[..., None]
        lengths, shifts = self.lengths, len(self.opening) + self.padding[:, None] - lows
        places = np.arange(lengths.max(initial=0)) - shifts
        input_ids = np.where((lows <= places) & (places < highs), self.subwords.ids.take(places, mode="clip"), _PADDING)
        input_ids[:, : len(self.opening)] = self.opening
        for back, token in enumerate(reversed(self.closing), 1):
            input_ids[np.arange(len(lengths)), lengths - back] = token
        words = seen_starts + np.arange((seen_stops - seen_starts).max(initial=0))
        positions = np.where(words < seen_stops, self.subwords.firsts.take(words, mode="clip") + shifts, NO_WORD)
        return Batch.from_padded(input_ids, positions)

    def __iter__(self) -> Iterator[Window]:
        ids, firsts = self.subwords.ids, self.subwords.firsts
        rows = zip(self.bounds.tolist(), self.words.tolist(), self.padding.tolist(), strict=True)
        for (low, *_, high), (seen_start, own_start, own_stop, seen_stop), padding in rows:
            before = [*self.opening, *[_PADDING] * padding]
            input_ids = np.array([*before, *ids[low:high].tolist(), *self.closing])
            positions = firsts[seen_start:seen_stop] + (len(before) - low)
            yield Window(input_ids, positions, range(seen_start, seen_stop), range(own_start, own_stop))


def cut_windows(
    subwords: Subwords, size: int, context: int, opening: Sequence[int], closing: Sequence[int], shift: int = 0
) -> Windows:
    """Return windows that predict every word exactly once. `shift` moves their edges back by so many subwords."""
    starts = np.arange(-shift, len(subwords.ids), size)
    return Windows.from_bounds(starts[:, None] + [-context, 0, size, size + context], subwords, opening, closing)


def cut_sentences(
    subwords: Subwords,
    starts: Sequence[int],
    size: int,
    context: int,
    opening: Sequence[int],
    closing: Sequence[int],
    is_read: np.ndarray | None = None,
) -> Windows:
    """Return a window for each sentence that `is_read` marks, or several for a long one. None leaves its sentence."""
    edges = _edges(subwords, starts)
    counts = np.ceil(np.diff(edges) / size).astype(int) * (True if is_read is None else is_read)
    # Each window gets its sentence's two edges, and the number of that sentence's first window.
    lows, highs, firsts = np.stack([edges[:-1], edges[1:], counts.cumsum() - counts]).repeat(counts, 1)[..., None]
    bounds = lows + size * (np.arange(len(lows))[:, None] - firsts) + [-context, 0, size, size + context]
    return Windows.from_bounds(bounds.clip(lows, highs), subwords, opening, closing)


def cut_passages(
    subwords: Subwords,
    candidates: Sequence[int],
    size: int,
    context: int,
    opening: Sequence[int],
    closing: Sequence[int],
    starts: Sequence[int] = (0,),
) -> Windows:
    """Return short windows around the candidate words, given in order. None reaches across a word of `starts`."""
    context = min(context, _PASSAGE_CONTEXT)
    bounds = []
    firsts = subwords.firsts[candidates]
    for low, high in pairwise(_edges(subwords, starts).tolist()):
        inside = firsts[slice(*firsts.searchsorted([low, high]))] - low
        for start, stop in _passages(inside.tolist(), size, context):
            bounds.append((low + np.array([start - context, start, stop, stop + context])).clip(low, high))
    return Windows.from_bounds(bounds, subwords, opening, closing)


def _passages(firsts: Sequence[int], size: int, context: int) -> Iterator[tuple[int, int]]:
    """Yield the start and the stop of each stretch, of at most `size` subwords, around these subwords."""
    edges: list[tuple[int, int]] = []
    for first in firsts:
        start, stop = first - _PASSAGE_MARGIN, first + 1 + 2 * _PASSAGE_MARGIN
        # Across a short gap, reading on costs less than two more contexts.
        if edges and start <= edges[-1][1] + 2 * context:
            start = edges.pop()[0]
        edges.append((start, stop))
    for start, stop in edges:
        yield from pairwise(np.linspace(start, stop, 1 - (start - stop) // size).astype(int).tolist())


def _edges(subwords: Subwords, starts: Sequence[int]) -> np.ndarray:
    """Return the first subword of each of these words, and then the number of subwords."""
    return np.append(subwords.firsts, len(subwords.ids))[[*starts, -1]]


def pad(rows: Sequence[np.ndarray], value: int) -> np.ndarray:
    """Stack arrays of different lengths, with `value` after the shorter ones."""
    lengths = np.array([*map(len, rows)])
    padded = np.full((len(rows), lengths.max(), *rows[0].shape[1:]), value, rows[0].dtype)
    padded[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(rows)
    return padded
