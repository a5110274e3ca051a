"""Runs of a flat array, laid out step by step, so that a recurrence over all of them needs no padding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Packed(NamedTuple):
    #: The first position of every run, then the second of each that has one, and so on. Longer runs come first.
    positions: np.ndarray
    #: How many runs reach each step.
    counts: list[int]

    @classmethod
    def of(cls, starts: np.ndarray, stops: np.ndarray, reverse: bool = False) -> "Packed":
        order = np.argsort(starts - stops, kind="stable")
        counts = len(starts) - np.bincount(stops - starts).cumsum()[:-1]
        steps, runs = np.arange(len(counts)).repeat(counts), order[ranges(np.zeros_like(counts), counts)]
        return cls(stops[runs] - 1 - steps if reverse else starts[runs] + steps, counts.tolist())

    def steps(self) -> Iterator[tuple[slice, slice | None]]:
        """Each step's part of `positions`, and the same runs' part one step earlier."""
        start, earlier = 0, None
        for count in self.counts:
            yield slice(start, start + count), None if earlier is None else slice(earlier, earlier + count)
            start, earlier = start + count, start


def ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The positions of one run after another."""
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths))
