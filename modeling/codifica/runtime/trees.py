"""Boosted oblivious trees. Each asks one question at each level, so all of them are read in a few array operations."""

from typing import NamedTuple

import numpy as np


class Trees(NamedTuple):
    #: Trees by levels: the column that is compared, and what it must exceed.
    columns: np.ndarray
    thresholds: np.ndarray
    #: Trees by leaves. The answer at each level is one bit of a leaf's number, the first level's lowest.
    leaves: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The sum over the trees, for each row."""
        by_column = np.ascontiguousarray(features.T)
        reached = np.zeros((len(self.leaves), len(features)), np.uint8)
        for level, (columns, thresholds) in enumerate(zip(self.columns.T, self.thresholds.T, strict=True)):
            reached |= (by_column[columns] > thresholds[:, None]).view(np.uint8) << level
        return np.asarray(np.take_along_axis(self.leaves, reached, 1).sum(0, dtype=np.float64))
