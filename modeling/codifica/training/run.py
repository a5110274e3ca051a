"""A whole run: recipe and data in, a scored checkpoint out."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from codifica.hardware import best_device, describe_hardware
from codifica.loading import load, quietly
from codifica.messages import say
from codifica.model.annotator import Annotator
from codifica.model.base import CodificaModel
from codifica.model.document import Document
from codifica.scoring.tracks import strict_figures
from codifica.training.data import Corpus, DataSource, TrainingData, gather, read_corpus
from codifica.training.dictionary_training import build_dictionary
from codifica.training.linkers import train_linker
from codifica.training.recipe import Recipe
from codifica.training.recipe_files import RecipeSource, read_recipe
from codifica.training.rotations import ensembles, member_recipes
from codifica.training.run_folder import RunFolder, score_table
from codifica.training.tagger_training import train_tagger

FilePath = str | os.PathLike[str]


def train(
    recipe: RecipeSource,
    data: DataSource,
    out: FilePath,
    terminology: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """Train a recipe's model, save it in `out` and return it. The same call again resumes a run that was stopped."""
    recipe = read_recipe(recipe, overrides)
    run = _train_rotations if recipe.kind == "rotations" else _train_model
    return run(recipe, read_corpus(data), Path(out), terminology)


def _train_rotations(recipe: Recipe, corpus: Corpus, out: Path, terminology: FilePath | None) -> CodificaModel:
    """Each member and each ensemble gets a folder in `out`. Returns the two-step ensemble."""
    members = [member for group in member_recipes(recipe).values() for member in group]
    data = gather(recipe, corpus, terminology)
    folder = RunFolder(out, recipe, data.digest())
    rows = []
    for number, member in enumerate(members, 1):
        say(f"model {number} of {len(members)}: {member.name}")
        _train_model(member, corpus, out / member.name, terminology)
        rows += score_table(out / member.name)
    for model in ensembles(recipe, out, load):
        its_folder = RunFolder(out / model.config.name, recipe, data.digest())
        if its_folder.results is None:
            _finish(model.to(best_device()), data, its_folder, {})
        rows += score_table(its_folder.path)
    folder.finish({"table": rows})
    return model


def _train_model(recipe: Recipe, corpus: Corpus, out: Path, terminology: FilePath | None) -> CodificaModel:
    began = time.monotonic()
    data = gather(recipe, corpus, terminology)
    folder = RunFolder(out, recipe, data.digest())
    if folder.results is not None:
        say(f"{out}: this run has already ended")
        return load(out)
    model = _fit(recipe, data, folder.checkpoints)
    if recipe.half_precision_file:
        model.half().float()
    _finish(model, data, folder, {"minutes": round((time.monotonic() - began) / 60, 1)})
    return model


def _finish(model: CodificaModel, data: TrainingData, folder: RunFolder, results: dict[str, Any]) -> None:
    results |= {
        "name": model.config.name,
        "splits": data.splits.model_dump(include={"train", "dev", "test"}),
        "documents": len(data.train),
        "hardware": describe_hardware(model.device),
    }
    if data.test:
        results["scores"] = held_out_scores(model, data.test)
        say(f"strict scores on {', '.join(data.splits.test)}: {results['scores']}")
    with quietly():
        model.save_pretrained(folder.path)
    folder.finish(results)


def _fit(recipe: Recipe, data: TrainingData, checkpoints: Path) -> CodificaModel:
    if recipe.kind == "dictionary":
        return build_dictionary(data, recipe.name)
    return (train_linker if recipe.kind == "linker" else train_tagger)(recipe, data, checkpoints)


def held_out_scores(model: CodificaModel, documents: Sequence[Document]) -> dict[str, float]:
    if isinstance(model, Annotator):
        return strict_figures(model.task.name, documents, model.annotate(documents))
    mentions = [mention for document in documents for mention in document.mentions if mention.code]
    answers = model.link([mention.text for mention in mentions], 1, [mention.label for mention in mentions])
    right = sum(bool(found) and found[0].code == m.code for found, m in zip(answers, mentions, strict=True))
    return {"accuracy": round(100 * right / max(len(mentions), 1), 2)}
