"""The array operations that the NumPy networks share, and their view of a checkpoint's weights."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from codifica.core.errors import CodificaError

#: NumPy reduces a last axis slowly if it is shorter than this.
_SHORT_AXIS = 32


class Weights(NamedTuple):
    """The arrays of a checkpoint whose names begin with `prefix`. `source` names the checkpoint in errors."""

    arrays: Mapping[str, np.ndarray]
    source: str = ""
    prefix: str = ""

    def under(self, module: str) -> "Weights":
        return self._replace(prefix=f"{self.prefix}{module}.")

    def stored(self, name: str, *shape: int) -> np.ndarray:
        """Return an array in the precision that it was saved in, which keeps a large table small."""
        if (array := self.arrays.get(self.prefix + name)) is None:
            raise CodificaError(f"{self.source}: the weight file lacks {self.prefix}{name}")
        if array.shape != shape:
            raise CodificaError(f"{self.source}: the weights do not fit the config")
        return array

    def get(self, name: str, *shape: int) -> np.ndarray:
        return np.asarray(self.stored(name, *shape), np.float32)

    def get_all(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
        return {name: self.get(name, *shape) for name, shape in shapes.items()}


def softmax(logits: np.ndarray) -> np.ndarray:
    columns = logits.T.copy(order="C" if logits.shape[-1] < _SHORT_AXIS else "K")
    columns -= columns.max(0)
    np.exp(columns, out=columns)
    columns /= columns.sum(0)
    return np.ascontiguousarray(columns.T)


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the columns of each row's highest scores, best first."""
    left, rows = scores.copy(), np.arange(len(scores))
    best = np.empty((len(scores), min(count, scores.shape[1])), np.int64)
    # For so few, one `argmax` each is many times faster than `argpartition`.
    for column in best.T:
        left[rows, left.argmax(1, out=column)] = -np.inf
    return best


def ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the positions from each start up to its stop, one run after another."""
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths))


class Packed(NamedTuple):
    """Runs of a flat array, laid out step by step as in torch's `PackedSequence`, so that none needs padding."""

    #: The first position of every run, then the second of each that has one, and so on. Longer runs come first.
    positions: np.ndarray
    #: How many runs reach each step.
    counts: list[int]

    @classmethod
    def from_runs(cls, starts: np.ndarray, stops: np.ndarray, reverse: bool = False) -> "Packed":
        order = np.argsort(starts - stops, kind="stable")
        counts = len(starts) - np.bincount(stops - starts).cumsum()[:-1]
        steps, runs = np.arange(len(counts)).repeat(counts), order[ranges(np.zeros_like(counts), counts)]
        return cls(stops[runs] - 1 - steps if reverse else starts[runs] + steps, counts.tolist())

    def steps(self) -> Iterator[tuple[slice, slice | None]]:
        """Yield each step's part of `positions`, and the part that the same runs had one step earlier."""
        start, earlier = 0, None
        for count in self.counts:
            yield slice(start, start + count), None if earlier is None else slice(earlier, earlier + count)
            start, earlier = start + count, start
