"""Scoring a run's model beside what it should beat: the dictionary of its own data, and the model that it began as."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from codifica.core.record import Document
from codifica.models.annotator import Annotator
from codifica.models.base import CodificaModel
from codifica.models.loading import load_checkpoint
from codifica.scoring.tracks import strict_figures
from codifica.training.data import TrainingData
from codifica.training.dictionary_training import build_dictionary
from codifica.training.recipe import Recipe
from codifica.training.synthetic import synthetic_texts
from codifica.training.wordlists import read_wordlist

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
