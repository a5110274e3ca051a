"""Fitting a model's calibration to held-out documents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from codifica.core.record import Document
from codifica.models.annotator import Annotator
from codifica.pipeline.calibration import calibrated, log_odds
from codifica.training.data import TrainingData

_FEWEST_MENTIONS = 50
_BINS = 10


def calibrate(model: Annotator, data: TrainingData) -> dict[str, Any]:
    """Set the calibration on some held-out documents. On the others, measure its error and the precision by score."""
    if data.dev and data.test:
        fitted, reported = data.dev, data.test
        names = {"fitted_on": " and ".join(data.splits.dev), "reported_on": " and ".join(data.splits.test)}
    else:
        held_out, name = data.dev or data.test, " and ".join(data.splits.dev or data.splits.test)
        fitted, reported = held_out[::2], held_out[1::2]
        names = {"fitted_on": f"every other document of {name}", "reported_on": f"the rest of {name}"}
    scores, right = _outcomes(model, fitted)
    if len(scores) < _FEWEST_MENTIONS or right.all() or not right.any() or (curve := fit_curve(scores, right))[0] <= 0:
        return {}
    raw, right = _outcomes(model, reported)
    if len(raw) < _FEWEST_MENTIONS:
        return {}
    model.config.calibration = curve
    scores = np.array([calibrated(score, curve) for score in raw])
    best_first = np.argsort(-raw, kind="stable")
    kept = [best_first[: round(len(raw) * share / 100)] for share in range(5, 101, 5)]
    return {
        "calibration": {
            "curve": curve,
            **names,
            "mentions": len(raw),
            "raw_error": round(calibration_error(raw, right), 4),
            "error": round(calibration_error(scores, right), 4),
            "kept": [
                {
                    "share": round(len(its) / len(raw), 2),
                    "min_score": round(float(scores[its[-1]]), 3),
                    "precision": round(float(right[its].mean()), 4),
                }
                for its in kept
            ],
        }
    }


def _outcomes(model: Annotator, documents: Sequence[Document]) -> tuple[np.ndarray, np.ndarray]:
    """Each predicted mention's score, and whether its span and its code are right."""
    scores, right = [], []
    for gold, found in zip(documents, model.annotate(documents), strict=True):
        accepted = {(mention.offsets, mention.code) for mention in gold.mentions}
        scores += [mention.score for mention in found.mentions]
        right += [(mention.offsets, mention.code) in accepted for mention in found.mentions]
    return np.array(scores), np.array(right, bool)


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
