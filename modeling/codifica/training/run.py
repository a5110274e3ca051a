"""A whole run: recipe and data in, a scored checkpoint out."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.hub.devices import choose_device, describe_hardware, quietly
from codifica.hub.host import as_paper_host, unhosted
from codifica.hub.loading import load_checkpoint, load_general
from codifica.hub.pushing import create_repository, upload_folder
from codifica.io.lists.terminology import find_terminology
from codifica.models.base import Annotator, BaseTagger, CodificaModel
from codifica.models.ensemble import Ensemble
from codifica.models.tagger import Tagger
from codifica.pipeline.stages import joined_hashes, text_hash
from codifica.training.adaptation import adapt_encoder
from codifica.training.card import draw_precision, write_card
from codifica.training.data import Corpus, DataSource, TrainingData, gather, read_corpus, read_texts
from codifica.training.fitting import PushCheckpoints
from codifica.training.linkers.training import train_linker
from codifica.training.recipe import Recipe, RecipeSource, overlaid, read_recipe
from codifica.training.run_folder import RUN_FILE, RunFolder, processes, recipe_for_folder, score_table
from codifica.training.scores import calibrate, compare
from codifica.training.taggers.corrections import learn_corrections
from codifica.training.taggers.dictionary import build_dictionary
from codifica.training.taggers.training import assemble_teacher, train_tagger

# MERGED The CANTEMIST paper's procedure: each system trained once for each development set, then the five ensembles.


def member_recipes(recipe: Recipe) -> dict[str, list[Recipe]]:
    """By system, one recipe for each rotation."""
    if not recipe.systems or not recipe.rotations:
        raise CodificaError("a recipe of kind rotations needs `systems` and `rotations`")
    shared = recipe.model_dump(exclude={"systems", "rotations"}) | {"kind": "tagger"}
    return {
        system: [
            read_recipe(
                overlaid(shared, changes),
                {"name": f"{system}-{dev}", "splits.dev": [dev], "splits.test": recipe.splits.test}
                | {"seed": recipe.seed + number * len(recipe.rotations) + turn},
            )
            for turn, dev in enumerate(recipe.rotations)
        ]
        for number, (system, changes) in enumerate(recipe.systems.items())
    }


def ensembles(recipe: Recipe, out: Path, load: Callable[[Path], CodificaModel]) -> Iterator[Ensemble]:
    """One for each system (S1 to S3 in the paper), the flat vote of all members (S4), and the vote of votes (S5)."""
    groups: list[Sequence[CodificaModel]] = [
        [load(out / member.name) for member in members] for members in member_recipes(recipe).values()
    ]
    first_round = [Ensemble.of(group, f"S{number}") for number, group in enumerate(groups, 1)]
    yield from first_round
    yield Ensemble.of([member for group in groups for member in group], f"S{len(groups) + 1}")
    yield Ensemble.of(first_round, f"S{len(groups) + 2}")


logger = logging.getLogger(__name__)

FilePath = str | os.PathLike[str]


@dataclass
class _Sources:
    corpus: Corpus
    terminology: FilePath | None
    unlabelled: list[Document]

    def gathered(self, recipe: Recipe) -> TrainingData:
        return gather(recipe, self.corpus, self.terminology, self.unlabelled)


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
    recipe = recipe_for_folder(Path(out), read_recipe(recipe, overrides))
    if push_to:
        # Now, and not after hours of training, is the time to learn that the token is wrong.
        push_to = create_repository(push_to, private, None)
    texts = read_texts([unlabelled] if isinstance(unlabelled, str | os.PathLike) else unlabelled)
    if recipe.kind == "encoder":
        encoder = adapt_encoder(recipe, data, Path(out), texts)
        if push_to and processes().is_main_process:
            upload_folder(Path(out), push_to, None, ignore_patterns=[RUN_FILE])
        return encoder
    sources = _Sources(read_corpus(data, recipe.splits.by_name), terminology, texts)
    if recipe.kind == "rotations":
        model = _train_rotations(recipe, sources, Path(out))
    else:
        model = _train_model(recipe, sources, Path(out), [PushCheckpoints(push_to, private)] if push_to else [])
    model.terminology = find_terminology(Path(terminology) if terminology else None, model.task.scheme)
    if push_to and processes().is_main_process:
        with quietly():
            model.push_to_hub(push_to, private=private)
    return unhosted(model)


def _train_rotations(recipe: Recipe, sources: _Sources, out: Path) -> CodificaModel:
    """Each member and each ensemble gets a folder in `out`. Returns the two-step ensemble."""
    members = [member for group in member_recipes(recipe).values() for member in group]
    data = sources.gathered(recipe)
    folder = RunFolder(out, recipe, data.digest())
    rows = []
    for number, member in enumerate(members, 1):
        logger.info(f"model {number} of {len(members)}: {member.name}")
        _train_model(member, sources, out / member.name)
        rows += score_table(out / member.name)[:1]
    for model in ensembles(recipe, out, load_checkpoint):
        its_folder = RunFolder(out / model.config.name, recipe, data.digest())
        if its_folder.results is None:
            _finish(model.to(choose_device()), recipe, data, its_folder, {})
        rows += score_table(its_folder.path)[:1]
    folder.finish({"table": rows + score_table(its_folder.path)[1:]})
    return load_checkpoint(its_folder.path)


def _train_model(recipe: Recipe, sources: _Sources, out: Path, callbacks: Sequence[PushCheckpoints] = ()) -> Any:
    began, recipe = time.monotonic(), recipe_for_folder(out, recipe)
    data = sources.gathered(recipe)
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
        teacher = _teacher(recipe, sources, data, folder.checkpoints)
        model = train_tagger(recipe, data, folder.checkpoints, teacher, callbacks)
    if recipe.half_precision_file:
        model.half().float()
    if isinstance(model, Tagger) and data.base:
        # The run has trained the base's encoder in place.
        count = learn_corrections(model, data.train, load_general(str(recipe.base)))
        logger.info(f"phrases that it remembers as they were corrected: {count}")
    if isinstance(model, Annotator):
        inherited = [earlier.config.training_texts for earlier in (data.base, teacher) if earlier is not None]
        model.config.training_texts = joined_hashes([*inherited, *(text_hash(note.text) for note in data.train)])
    model = as_paper_host(model)
    _finish(model, recipe, data, folder, {"minutes": round((time.monotonic() - began) / 60, 1)})
    return model


def _teacher(recipe: Recipe, sources: _Sources, data: TrainingData, checkpoints: Path) -> Annotator | None:
    if recipe.distillation is None:
        return None
    if not data.unlabelled:
        raise CodificaError(
            "distillation needs unlabelled notes; give them with --unlabelled, or set distillation=null"
        )
    shared = overlaid(recipe.model_dump(), {"distillation": None, "linker": None})
    members = []
    for number, teacher in enumerate(recipe.distillation.teachers, 1):
        if isinstance(teacher, str):
            members.append(load_checkpoint(teacher))
        else:
            its_recipe = read_recipe(teacher if "extends" in teacher else overlaid(shared, teacher))
            members.append(_train_model(its_recipe, sources, checkpoints / f"teacher{number}"))
    return assemble_teacher(members, recipe.distillation.int8)


def _finish(
    model: CodificaModel, recipe: Recipe, data: TrainingData, folder: RunFolder, results: dict[str, Any]
) -> None:
    if processes().is_main_process:
        results |= {
            "name": model.config.name,
            "splits": data.splits.model_dump(include={"train", "dev", "test"}),
            "documents": len(data.train),
            "taught_on": len(data.unlabelled) if recipe.distillation else 0,
            "hardware": describe_hardware(model.device),
            "processes": processes().num_processes,
        }
        results |= compare(model, recipe, data)
        if isinstance(model, BaseTagger) and model.config.ranking == "any" and model.config.calibration is None:
            results |= calibrate(model, data)
            if (
                data.base
                and model.config.calibration is None
                and getattr(model, "reranker", None) is data.base.reranker
            ):
                model.config.calibration = data.base.config.calibration
        model.card, model.plot = write_card(recipe, results), draw_precision(results)
        with quietly():
            model.save_pretrained(folder.path)
    folder.finish(results)
