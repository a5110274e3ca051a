"""Runs of words in sentences that follow one another. No run crosses from one into the next."""

import numpy as np

from codifica.runtime.lstm import Bounds
from codifica.runtime.packing import ranges


class WordRuns:
    def __init__(self, lengths: np.ndarray) -> None:
        #: For each word, where its sentence begins and ends.
        self._stops = lengths.cumsum().repeat(lengths)
        self._starts = self._stops - lengths.repeat(lengths)

    def around(self, starts: np.ndarray, stops: np.ndarray, reach: int) -> Bounds:
        """The runs with so many more words on each side, within their sentences."""
        return np.maximum(starts - reach, self._starts[starts]), np.minimum(stops + reach, self._stops[starts])

    def near(self, words: np.ndarray, reach: int) -> Bounds:
        """The runs of words that are near the given ones, which are in order."""
        starts, stops = self.around(words, words + 1, reach)
        is_apart = (starts[1:] > stops[:-1]) | (self._starts[words[1:]] != self._starts[words[:-1]])
        return starts[np.append(True, is_apart)], stops[np.append(is_apart, True)]

    def cut_edges(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """The first and last words of the runs that are not also a sentence's."""
        return np.concatenate([starts[starts > self._starts[starts]], stops[stops < self._stops[starts]] - 1])

    def extended(self, runs: Bounds, edges: np.ndarray, reach: int) -> np.ndarray:
        """The words of the runs that have these edges, and those near the edges."""
        starts, stops = (its[runs[1].searchsorted(edges, "right")] for its in runs)
        is_wanted = np.zeros(len(self._starts), bool)
        is_wanted[ranges(starts, stops)] = is_wanted[ranges(*self.around(edges, edges + 1, reach))] = True
        return np.flatnonzero(is_wanted)
