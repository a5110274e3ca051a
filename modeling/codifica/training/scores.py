"""Scoring a run's model beside its baselines, and calibrating it on held-out documents."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codifica.core.record import Document
from codifica.hub.loading import load_checkpoint
from codifica.models.base import Annotator, CodificaModel
from codifica.pipeline.codes import calibrated, log_odds
from codifica.scoring.tracks import strict_figures
from codifica.training.data import TrainingData
from codifica.training.recipe import Recipe
from codifica.training.synthetic import synthetic_texts
from codifica.training.taggers.dictionary import build_dictionary
from codifica.training.wordlists import read_wordlist

# MERGED Fitting a model's calibration to held-out documents.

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


# MERGED Scoring a run's model beside what it should beat: the dictionary of its own data, and the model that it began as.

logger = logging.getLogger(__name__)

_MADE_UP_LINES = 1000
_WORDLISTS = {"icdo": "tumours", "esco": "occupations"}
#: In points of F1. A smaller loss is within the noise of any training.
_NOISE = 0.5


def compare(model: CodificaModel, recipe: Recipe, data: TrainingData) -> dict[str, Any]:
    """The held-out `scores` and `baselines`. With nothing held out, there are only weaker `checks`."""
    rivals: dict[str, CodificaModel] = {}
    if recipe.kind != "dictionary":
        rivals["dictionary"] = build_dictionary(data, "dictionary")
    if recipe.base:
        # The run has trained the base's encoder in place.
        rivals["base"] = load_checkpoint(recipe.base)
    finds_mentions = isinstance(model, Annotator)

    def scored(documents: Sequence[Document], where: str, names: Sequence[str]) -> dict[str, dict[str, float]]:
        models = {"model": model} | {name: rivals[name] for name in names}
        scores = {name: _scores(its, model.task.name, documents, finds_mentions) for name, its in models.items()}
        logger.info(f"strict scores on {where}: {'; '.join(f'{name} {its}' for name, its in scores.items())}")
        track = next(its for its in ("NORM" * bool(model.task.codes), "NER", "accuracy") if its in scores["model"])
        # A dictionary is bound to do well on the notes that it was made from.
        for name in (name for name in names if name == "base" or documents is not data.train):
            if (own := scores["model"][track]) < (other := scores[name][track]) - _NOISE * (name == "base"):
                logger.warning(f"the model is worse than its {name} on {where}: {track} {own} against {other}")
        return scores

    if data.test or data.dev:
        where = ", ".join(data.splits.test) or f"{', '.join(data.splits.dev)}, which chose the checkpoint"
        scores = scored(data.test or data.dev, where, [*rivals])
        return {"scores": scores.pop("model"), "baselines": scores}
    checks = {"the notes that it learned": scored(data.train, "the notes that it learned", [*rivals])}
    # The project's own terms in report lines, which show whether it has forgotten what the notes do not say.
    wordlist = read_wordlist(_WORDLISTS.get(data.task.scheme.name))
    if recipe.base and (lines := synthetic_texts(replace(data, wordlist=wordlist), _MADE_UP_LINES, recipe.seed + 1)):
        numbered = [replace(line, id=str(number)) for number, line in enumerate(lines)]
        checks["made-up lines"] = scored(numbered, "made-up lines", ["base"])
    return {"checks": checks}


def _scores(model: CodificaModel, task: str, documents: Sequence[Document], finds_mentions: bool) -> dict[str, float]:
    if finds_mentions:
        return strict_figures(task, documents, model.annotate(documents))
    mentions = [mention for document in documents for mention in document.mentions if mention.code]
    linked = model.link([mention.text for mention in mentions], 1, [mention.label for mention in mentions])
    right = sum(bool(found) and found[0].code == m.code for found, m in zip(linked, mentions, strict=True))
    return {"accuracy": round(100 * right / max(len(mentions), 1), 2)}
