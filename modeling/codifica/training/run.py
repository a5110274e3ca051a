"""A whole run: recipe and data in, a scored checkpoint out."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.hub.acceleration import accelerate
from codifica.hub.host import as_paper_host, unhosted
from codifica.hub.loading import load_checkpoint, load_general
from codifica.hub.pushing import create_repository, upload_folder
from codifica.io.lists.terminology import find_terminology
from codifica.models.base import Annotator, BaseTagger, CodificaModel
from codifica.models.ensemble import Ensemble
from codifica.models.tagger import Tagger
from codifica.models.tensors import choose_device, describe_hardware, quietly
from codifica.pipeline.pipeline import joined_hashes, text_hash
from codifica.training.adaptation import adapt_encoder
from codifica.training.card import draw_precision, write_card
from codifica.training.data import DataSource, FilePath, TrainingData, gather, read_corpus, read_texts
from codifica.training.fitting import PushCheckpoints
from codifica.training.linkers import train_linker
from codifica.training.recipe import Recipe, RecipeSource, read_recipe, with_changes
from codifica.training.run_folder import RUN_FILE, RunFolder, processes, recipe_for_folder, score_table
from codifica.training.scores import build_dictionary, calibrate, score_with_baselines
from codifica.training.taggers.retraining import learn_corrections
from codifica.training.taggers.training import train_tagger

logger = logging.getLogger(__name__)

#: Divides the run's corpus for a recipe. A teacher or a member of an ensemble may have splits of its own.
_DataFor = Callable[[Recipe], TrainingData]


def train(
    recipe: RecipeSource,
    data: DataSource,
    out: FilePath,
    terminology: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    unlabelled: Sequence[FilePath] = (),
    push_to: str | None = None,
    private: bool = True,
) -> Any:
    """Train a recipe's model, save it in `out` and return it. The same call again resumes a run that was stopped.

    With `push_to`, a tagger's checkpoints and the final model are uploaded to that repository of the Hub.
    """
    out = Path(out)
    if recipe == "registry":
        raise CodificaError("`registry` is no recipe; call codifica.train_registry(data, out)")
    recipe = recipe_for_folder(out, read_recipe(recipe, overrides))
    if push_to:
        # Now, and not after hours of training, is the time to learn that the token is wrong.
        push_to = create_repository(push_to, private, None)
    texts = read_texts([unlabelled] if isinstance(unlabelled, str | os.PathLike) else unlabelled)
    if recipe.kind == "encoder":
        encoder = adapt_encoder(recipe, data, out, texts)
        if push_to and processes().is_main_process:
            upload_folder(out, push_to, None, ignore_patterns=[RUN_FILE])
        return encoder
    corpus = read_corpus(data, recipe.splits.by_name)
    data_for = partial(gather, corpus=corpus, terminology_file=terminology, texts=texts)
    if recipe.kind == "rotations":
        model = _train_rotations(recipe, data_for, out)
    else:
        model = _train_model(recipe, data_for, out, [PushCheckpoints(push_to, private)] if push_to else [])
    model.terminology = find_terminology(Path(terminology) if terminology else None, model.task.scheme)
    if push_to and processes().is_main_process:
        with quietly():
            model.push_to_hub(push_to, private=private)
    return unhosted(model)


def _train_model(recipe: Recipe, data_for: _DataFor, out: Path, callbacks: Sequence[PushCheckpoints] = ()) -> Any:
    """Train one dictionary, linker or tagger into `out`, or load it if that run has ended."""
    began, recipe = time.monotonic(), recipe_for_folder(out, recipe)
    data = data_for(recipe)
    folder = RunFolder(out, recipe, data.digest(), data.base and data.base._identify())
    if folder.results is not None:
        logger.info(f"{out}: this run has already ended")
        return load_checkpoint(out)
    data.announce()
    model: CodificaModel
    teacher = None
    if recipe.kind == "dictionary":
        model = build_dictionary(data, recipe.name)
    elif recipe.kind == "linker":
        model = train_linker(recipe, data, folder.checkpoints)
    else:
        teacher = _teacher(recipe, data_for, data, folder.checkpoints)
        model = train_tagger(recipe, data, folder.checkpoints, teacher, callbacks)
    if recipe.half_precision_file:
        model.half().float()
    if isinstance(model, Tagger) and data.base:
        # The base is loaded again, since the run has trained its encoder in place.
        count = learn_corrections(model, data.train, load_general(str(recipe.base)))
        logger.info(f"phrases that it remembers as they were corrected: {count}")
    if isinstance(model, Annotator):
        inherited = [earlier.config.training_texts for earlier in (data.base, teacher) if earlier is not None]
        model.config.training_texts = joined_hashes([*inherited, *(text_hash(note.text) for note in data.train)])
    model = as_paper_host(model)
    _finish(model, recipe, data, folder, minutes=round((time.monotonic() - began) / 60, 1))
    return model


def _teacher(recipe: Recipe, data_for: _DataFor, data: TrainingData, checkpoints: Path) -> Annotator | None:
    """Load or train the recipe's teachers, and return their ensemble."""
    if recipe.distillation is None:
        return None
    if not data.unlabelled:
        remedy = "give them with --unlabelled, or set distillation=null"
        raise CodificaError(f"distillation needs unlabelled notes; {remedy}")
    shared = recipe.model_dump() | {"distillation": None, "linker": None}
    members = []
    for number, teacher in enumerate(recipe.distillation.teachers, 1):
        if isinstance(teacher, str):
            members.append(load_checkpoint(teacher))
        else:
            teacher_recipe = read_recipe(teacher if "extends" in teacher else with_changes(shared, teacher))
            members.append(_train_model(teacher_recipe, data_for, checkpoints / f"teacher{number}"))
    device, taggers = choose_device(), [member for member in members if isinstance(member, BaseTagger)]
    # The first compact teacher picks the passages that the pretrained ones read.
    scout = next((tagger for tagger in taggers if tagger.is_compact), None)
    for tagger in taggers:
        if not tagger.is_compact:
            accelerate(tagger, int8=recipe.distillation.int8 and device.type == "cpu", scout=scout)
    return Ensemble.from_members(members, "teacher").to(device)


def _finish(model: CodificaModel, recipe: Recipe, data: TrainingData, folder: RunFolder, **results: Any) -> None:
    """Score and calibrate a trained model, save it with its card, and record the results in its folder."""
    if processes().is_main_process:
        results |= {
            "name": model.config.name,
            "splits": data.splits.model_dump(include={"train", "dev", "test"}),
            "documents": len(data.train),
            "taught_on": len(data.unlabelled) if recipe.distillation else 0,
            "hardware": describe_hardware(model.device),
            "processes": processes().num_processes,
        }
        results |= score_with_baselines(model, recipe, data)
        if isinstance(model, BaseTagger) and model.config.ranking == "any" and model.config.calibration is None:
            results |= calibrate(model, data)
            # Too little was held out to calibrate anew, but the base's curve holds as long as its reranker does.
            if "calibration" not in results and data.base and getattr(model, "reranker", None) is data.base.reranker:
                model.config.calibration = data.base.config.calibration
        model.card, model.plot = write_card(recipe, results), draw_precision(results)
        with quietly():
            model.save_pretrained(folder.path)
    folder.finish(results)


def _train_rotations(recipe: Recipe, data_for: _DataFor, out: Path) -> CodificaModel:
    """Follow the CANTEMIST paper (2.4): train each system once for each development set, then build the ensembles.

    Each member and each ensemble gets a folder in `out`. Return the last ensemble, the vote of the systems' votes.
    """
    systems = member_recipes(recipe).values()
    members = [member for system in systems for member in system]
    data = data_for(recipe)
    folder = RunFolder(out, recipe, data.digest())
    rows = []
    for number, member in enumerate(members, 1):
        logger.info(f"model {number} of {len(members)}: {member.name}")
        _train_model(member, data_for, out / member.name)
        rows.append(score_table(out / member.name)[0])
    for ensemble in _ensembles([[load_checkpoint(out / member.name) for member in system] for system in systems]):
        ensemble_folder = RunFolder(out / ensemble.config.name, recipe, data.digest())
        if ensemble_folder.results is None:
            _finish(ensemble.to(choose_device()), recipe, data, ensemble_folder)
        row, *baselines = score_table(ensemble_folder.path)
        rows.append(row)
    folder.finish({"table": rows + baselines})
    return load_checkpoint(ensemble_folder.path)


def member_recipes(recipe: Recipe) -> dict[str, list[Recipe]]:
    """Return, for each system of a recipe of kind `rotations`, one recipe for each split that is held out."""
    if not recipe.systems or not recipe.rotations:
        raise CodificaError("a recipe of kind rotations needs `systems` and `rotations`")
    shared = recipe.model_dump(exclude={"systems", "rotations"}) | {"kind": "tagger"}
    members: dict[str, list[Recipe]] = {system: [] for system in recipe.systems}
    for seed, (system, dev) in enumerate(product(recipe.systems, recipe.rotations), recipe.seed):
        overrides = {"name": f"{system}-{dev}", "splits.dev": [dev], "splits.test": recipe.splits.test, "seed": seed}
        members[system].append(read_recipe(with_changes(shared, recipe.systems[system]), overrides))
    return members


def _ensembles(systems: Sequence[Sequence[CodificaModel]]) -> Iterator[Ensemble]:
    """Yield each system's vote (the paper's S1 to S3), the flat vote of all members (S4) and the vote of votes (S5)."""
    votes = [Ensemble.from_members(members, f"S{number}") for number, members in enumerate(systems, 1)]
    yield from votes
    yield Ensemble.from_members([member for members in systems for member in members], f"S{len(systems) + 1}")
    yield Ensemble.from_members(votes, f"S{len(systems) + 2}")
