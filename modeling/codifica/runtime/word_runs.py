"""Runs of words in sentences that follow one another. No run crosses from one into the next."""

import numpy as np

from codifica.runtime.lstm import Bounds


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
