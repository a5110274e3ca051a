"""Choosing the floors on a span's probability and on a mention's score, from cross-validated candidates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SPAN_FLOORS = np.arange(20, 81) / 100
_SCORE_FLOORS = np.arange(0, 61) / 100
#: Floors within this much F1 of the best, or within so many mentions, are as good. The middle one is taken.
_TOLERANCE, _TOLERATED_MENTIONS = 0.001, 2


class Chosen(NamedTuple):
    """A span that the lowest floor would keep."""

    probability: float
    is_right: bool
    #: The probability of the linker's best code, and whether that and the span are both right.
    code_probability: float
    is_coded_right: bool


def choose_span_floor(chosen: Sequence[Chosen], mentions: int) -> tuple[float, float]:
    """With the F1 of the spans."""
    probabilities, is_right, _, _ = np.array(chosen).reshape(-1, 4).T
    return _best(probabilities, is_right, SPAN_FLOORS, mentions)


def choose_score_floor(chosen: Sequence[Chosen], mentions: int, span_floor: float) -> tuple[float, float]:
    """With the F1 of spans and codes together."""
    kept = [its for its in chosen if its.probability >= span_floor]
    probabilities, _, code_probabilities, is_right = np.array(kept).reshape(-1, 4).T
    return _best(probabilities * code_probabilities, is_right, _SCORE_FLOORS, mentions)


def _best(scores: np.ndarray, is_right: np.ndarray, floors: np.ndarray, mentions: int) -> tuple[float, float]:
    is_kept = scores >= floors[:, None]
    f1 = 2 * (is_kept @ is_right) / (is_kept.sum(1) + mentions)
    is_good = f1 >= f1.max() - max(_TOLERANCE, _TOLERATED_MENTIONS / mentions)
    return round(float(np.median(floors[is_good])), 2), float(f1.max())
