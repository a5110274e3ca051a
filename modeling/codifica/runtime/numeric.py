"""Array functions that NumPy lacks."""

import numpy as np

_SHORT_AXIS = 32


def softmax(logits: np.ndarray) -> np.ndarray:
    # NumPy reduces a short last axis slowly.
    columns = logits.T.copy(order="C" if logits.shape[-1] < _SHORT_AXIS else "K")
    columns -= columns.max(0)
    np.exp(columns, out=columns)
    columns /= columns.sum(0)
    return np.ascontiguousarray(columns.T)


def top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's highest scores, best first."""
    count = min(count, scores.shape[1])
    best = np.sort(np.argpartition(-scores, count - 1, 1)[:, :count], 1)
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), 1, kind="stable"), 1)


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))
