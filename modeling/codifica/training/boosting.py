"""Gradient boosting of oblivious trees, for a probability."""

import numpy as np

from codifica.runtime.numeric import sigmoid
from codifica.runtime.trees import Trees

_BINS = 24
#: The learning rate is this over the number of trees.
_TOTAL_RATE = 12
_LEAF_PENALTY = 10
_COLUMN_SHARE = 0.3


def boost(features: np.ndarray, is_right: np.ndarray, log_odds: np.ndarray, count: int, depth: int, seed: int) -> Trees:
    """The trees that correct the given log-odds."""
    random = np.random.default_rng(seed)
    # Most rows are easy, so the bins follow the uncertain ones.
    weights = sigmoid(log_odds) * sigmoid(-log_odds) + 0.01
    edges = np.quantile(features, np.arange(1, _BINS) / _BINS, 0, method="inverted_cdf", weights=weights).T
    # In the precision of a checkpoint's file.
    edges = edges.astype(np.float16).astype(np.float32)
    bins = np.stack([its.searchsorted(column) for its, column in zip(edges, features.T, strict=True)])
    trees = Trees(np.zeros((count, depth), np.int64), *(np.zeros((count, n), np.float32) for n in (depth, 2**depth)))
    for tree in range(count):
        predicted = sigmoid(log_odds)
        moments = is_right - predicted, predicted * (1 - predicted)
        reached = np.zeros(len(features), np.int64)
        for level in range(depth):
            columns = random.permutation(len(bins))[: round(_COLUMN_SHARE * len(bins))]
            gains = np.stack([_gains(reached * _BINS + bins[column], moments, 2**level) for column in columns])
            best, edge = np.unravel_index(gains.argmax(), gains.shape)
            trees.columns[tree, level], trees.thresholds[tree, level] = columns[best], edges[columns[best], edge]
            reached += (bins[columns[best]] > edge) << level
        gradient, curvature = (np.bincount(reached, its, 2**depth) for its in moments)
        trees.leaves[tree] = min(_TOTAL_RATE / count, 0.5) * gradient / (curvature + _LEAF_PENALTY)
        log_odds = log_odds + trees.leaves[tree, reached]
    return trees


def _gains(cells: np.ndarray, moments: tuple[np.ndarray, np.ndarray], nodes: int) -> np.ndarray:
    """Of splitting every node after each bin."""
    gradient, curvature = (np.bincount(cells, its, nodes * _BINS).reshape(nodes, -1).cumsum(1) for its in moments)
    left = gradient**2 / (curvature + _LEAF_PENALTY)
    right = (gradient[:, -1:] - gradient) ** 2 / (curvature[:, -1:] - curvature + _LEAF_PENALTY)
    return np.asarray((left + right).sum(0)[:-1])
