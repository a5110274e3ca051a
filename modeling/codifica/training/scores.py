"""Scoring a run's model beside its baselines, a dictionary and any base, and calibrating it on held-out documents."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

import numpy as np

from codifica.core.record import Document, Mention
from codifica.hub.loading import load_checkpoint
from codifica.models.base import Annotator, CodificaModel
from codifica.models.configuration import DictionaryConfig
from codifica.models.dictionary import Dictionary
from codifica.pipeline.analysis import SHORTLIST
from codifica.pipeline.codes import calibrated, log_odds
from codifica.scoring.tracks import strict_figures
from codifica.text.words import Words, wording
from codifica.training.data import TrainingData, mentions_in
from codifica.training.recipe import Recipe
from codifica.training.run_folder import describe_held_out
from codifica.training.synthetic import synthetic_texts
from codifica.training.wordlist import read_wordlist

logger = logging.getLogger(__name__)

_MADE_UP_LINES = 1000
_WORDLIST_OF_SCHEME = {"icdo": "tumours", "esco": "occupations"}
#: A loss of fewer points of F1 against the base is within the noise of any training.
_NOISE = 0.5
_FEWEST_MENTIONS_TO_CALIBRATE = 50
_CALIBRATION_BINS = 10


def score_with_baselines(model: CodificaModel, recipe: Recipe, data: TrainingData) -> dict[str, Any]:
    """Return the held-out `scores`, and the `baselines` of the data's dictionary and of the model's base.

    With nothing held out, return weaker `checks` instead.
    """
    # The base is loaded again, since the run has trained its encoder in place.
    base = {"base": load_checkpoint(recipe.base)} if recipe.base else {}
    baselines = base if recipe.kind == "dictionary" else {"dictionary": build_dictionary(data, "dictionary"), **base}

    def score(documents: Sequence[Document], where: str, rivals: Mapping[str, CodificaModel]) -> dict[str, Any]:
        scores = {name: _scores(scored, documents, model) for name, scored in {"model": model, **rivals}.items()}
        logger.info(f"strict scores on {where}: {'; '.join(f'{name} {scores[name]}' for name in scores)}")
        track = "NER" if isinstance(model, Annotator) else "accuracy"
        if model.task.codes and "NORM" in scores["model"]:
            track = "NORM"
        for name in rivals:
            ours, theirs = scores["model"][track], scores[name][track]
            # A dictionary is bound to do well on the notes that it was made from.
            is_worse = ours < theirs - _NOISE if name == "base" else ours < theirs and documents is not data.train
            if is_worse:
                logger.warning(f"the model is worse than its {name} on {where}: {track} {ours} against {theirs}")
        return scores

    if data.test or data.dev:
        scores = score(data.test or data.dev, describe_held_out(data.splits.dev, data.splits.test), baselines)
        return {"scores": scores.pop("model"), "baselines": scores}
    checks = {"the notes that it learned": score(data.train, "the notes that it learned", baselines)}
    # The project's own terms in report lines show whether the model has forgotten what the notes do not say.
    wordlist = read_wordlist(_WORDLIST_OF_SCHEME.get(data.task.scheme.name))
    if base and (lines := synthetic_texts(replace(data, wordlist=wordlist), _MADE_UP_LINES, recipe.seed + 1)):
        numbered = [replace(line, id=str(number)) for number, line in enumerate(lines)]
        checks["made-up lines"] = score(numbered, "made-up lines", base)
    return {"checks": checks}


def _scores(model: CodificaModel, documents: Sequence[Document], trained: CodificaModel) -> dict[str, float]:
    """Score a model at what the `trained` one does: finding and coding mentions, or only coding the gold ones."""
    if isinstance(trained, Annotator):
        return strict_figures(trained.task.name, documents, model.annotate(documents))
    mentions = [mention for mention in mentions_in(documents) if mention.code]
    rankings = model.link([mention.text for mention in mentions], 1, [mention.label for mention in mentions])
    right = sum(ranking[0].code == mention.code for ranking, mention in zip(rankings, mentions, strict=True) if ranking)
    return {"accuracy": round(100 * right / max(len(mentions), 1), 2)}


def build_dictionary(data: TrainingData, name: str) -> Dictionary:
    """Build the baseline that looks up the wordings of the training mentions."""
    by_wording = defaultdict(list)
    for mention in mentions_in(data.train):
        if mention.label in data.task.labels and wording(mention.text):
            by_wording[wording(mention.text)].append(mention)
    entries = {key: _dictionary_entry(mentions, data.task.attributes) for key, mentions in by_wording.items()}
    dictionary = Dictionary(DictionaryConfig(name=name, task=data.task.to_dict(), ranking="any"))
    dictionary.set_entries(entries)

    # Each match counts for its entry where it was annotated, and against it where it was not.
    balance: Counter[str] = Counter()
    for document in data.train:
        words, gold = Words.from_text(document.text), {(mention.start, mention.end) for mention in document.mentions}
        for span, key in dictionary.matches(words, range(len(words)), strict=False):
            balance[key] += 1 if words.offsets(span) in gold else -1
    for key, entry in entries.items():
        entry["usually_annotated"] = balance[key] >= 0
    return dictionary.eval()


def _dictionary_entry(mentions: Sequence[Mention], attributes: Iterable[str]) -> dict[str, Any]:
    codes = Counter(mention.code for mention in mentions if mention.code)
    values = {name: [m.attributes[name] for m in mentions if name in m.attributes] for name in attributes}
    return {
        "label": mode(mention.label for mention in mentions),
        "attributes": {name: mode(values[name]) for name in values if values[name]},
        "codes": [[code, count / codes.total()] for code, count in codes.most_common(SHORTLIST)],
    }


def calibrate(model: Annotator, data: TrainingData) -> dict[str, Any]:
    """Set the calibration on some held-out documents. On the others, measure its error and the precision by score."""
    if data.dev and data.test:
        fitted, reported = data.dev, data.test
        names = {"fitted_on": " and ".join(data.splits.dev), "reported_on": " and ".join(data.splits.test)}
    else:
        held_out, name = data.dev or data.test, " and ".join(data.splits.dev or data.splits.test)
        fitted, reported = held_out[::2], held_out[1::2]
        names = {"fitted_on": f"every other document of {name}", "reported_on": f"the rest of {name}"}
    scores, is_right = _outcomes(model, fitted)
    if len(scores) < _FEWEST_MENTIONS_TO_CALIBRATE or is_right.all() or not is_right.any():
        return {}
    curve = fit_curve(scores, is_right)
    raw, is_right = _outcomes(model, reported)
    # A curve that does not rise would reverse the order of the scores.
    if curve[0] <= 0 or len(raw) < _FEWEST_MENTIONS_TO_CALIBRATE:
        return {}
    model.config.calibration = curve
    scores = np.array([calibrated(score, curve) for score in raw])
    best_first, kept = np.argsort(-raw, kind="stable"), []
    for percent in range(5, 101, 5):
        best = best_first[: round(len(raw) * percent / 100)]
        lowest, precision = round(float(scores[best[-1]]), 3), round(float(is_right[best].mean()), 4)
        kept.append({"share": round(len(best) / len(raw), 2), "min_score": lowest, "precision": precision})
    errors = {"raw_error": round(calibration_error(raw, is_right), 4)}
    errors["error"] = round(calibration_error(scores, is_right), 4)
    return {"calibration": {"curve": curve, **names, "mentions": len(raw), **errors, "kept": kept}}


def _outcomes(model: Annotator, documents: Sequence[Document]) -> tuple[np.ndarray, np.ndarray]:
    """Return each predicted mention's score, and whether its span and its code are right."""
    scores, is_right = [], []
    for gold, predicted in zip(documents, model.annotate(documents), strict=True):
        accepted = {(mention.offsets, mention.code) for mention in gold.mentions}
        scores += [mention.score for mention in predicted.mentions]
        is_right += [(mention.offsets, mention.code) in accepted for mention in predicted.mentions]
    return np.array(scores), np.array(is_right, bool)


def fit_curve(scores: np.ndarray, is_right: np.ndarray) -> list[float]:
    """Return the slope and intercept of Platt scaling, by Newton's method. A slight penalty keeps them finite."""
    inputs = np.array([[log_odds(score), 1.0] for score in scores])
    weights = np.zeros(2)
    for _ in range(25):
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        curvature = inputs.T @ (inputs * (probabilities * (1 - probabilities))[:, None]) + 0.1 * np.eye(2)
        weights += np.linalg.solve(curvature, inputs.T @ (is_right - probabilities) - 0.1 * weights)
    return [round(float(weight), 3) for weight in weights]


def calibration_error(scores: np.ndarray, is_right: np.ndarray) -> float:
    """Return the gap between score and accuracy in ten equal bins, weighted by the bins' sizes."""
    bins = np.minimum((scores * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, scores - is_right)).sum() / len(scores))
