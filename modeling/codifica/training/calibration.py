"""Fitting a model's calibration to held-out documents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from codifica.core.record import Document
from codifica.models.annotator import Annotator
from codifica.pipeline.calibration import calibrated, log_odds

_FEWEST_MENTIONS = 100
_FOLDS = 5
_BINS = 10


def calibrate(model: Annotator, documents: Sequence[Document]) -> dict[str, Any]:
    """Set the calibration, and report its error and the precision of the best-scored mentions.

    The error is cross-validated: each document's scores are calibrated by a curve that did not see it.
    """
    rows = []
    for number, (gold, found) in enumerate(zip(documents, model.annotate(documents), strict=True)):
        accepted = {(mention.offsets, mention.code) for mention in gold.mentions}
        rows += [(m.score, (m.offsets, m.code) in accepted, number % _FOLDS) for m in found.mentions]
    if len(rows) < _FEWEST_MENTIONS:
        return {}
    scores, right, folds = map(np.array, zip(*rows, strict=True))
    if right.all() or not right.any() or (curve := fit_curve(scores, right))[0] <= 0:
        return {}
    model.config.calibration = curve
    curves = [fit_curve(scores[folds != fold], right[folds != fold]) for fold in range(_FOLDS)]
    unseen = np.array([calibrated(score, curves[fold]) for score, fold in zip(scores, folds, strict=True)])
    best_first = np.argsort(-scores, kind="stable")
    kept = [best_first[: round(len(rows) * share / 100)] for share in range(5, 101, 5)]
    return {
        "calibration": {
            "curve": curve,
            "raw_error": round(calibration_error(scores, right), 4),
            "error": round(calibration_error(unseen, right), 4),
            "kept": [
                {
                    "share": round(len(its) / len(rows), 2),
                    "min_score": round(calibrated(scores[its[-1]], curve), 3),
                    "precision": round(float(right[its].mean()), 4),
                }
                for its in kept
            ],
        }
    }


def fit_curve(scores: np.ndarray, right: np.ndarray) -> list[float]:
    """Logistic regression on the log-odds, by Newton's method. A slight penalty keeps it finite."""
    inputs = np.array([[log_odds(score), 1.0] for score in scores])
    weights = np.zeros(2)
    for _ in range(25):
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        curvature = inputs.T @ (inputs * (probabilities * (1 - probabilities))[:, None]) + 0.1 * np.eye(2)
        weights += np.linalg.solve(curvature, inputs.T @ (right - probabilities) - 0.1 * weights)
    return [round(float(weight), 3) for weight in weights]


def calibration_error(scores: np.ndarray, right: np.ndarray) -> float:
    """The gap between score and accuracy in ten equal bins, weighted by the bins' sizes."""
    bins = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, scores - right)).sum() / len(scores))
