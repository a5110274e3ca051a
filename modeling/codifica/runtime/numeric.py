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
    left, rows = scores.copy(), np.arange(len(scores))
    best = np.empty((len(scores), min(count, scores.shape[1])), np.int64)
    # For so few, one `argmax` each is many times faster than `argpartition`.
    for column in best.T:
        left[rows, left.argmax(1, out=column)] = -np.inf
    return best


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))
