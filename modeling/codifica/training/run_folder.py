"""The folder that a run writes: what it was begun with, its checkpoints, and at last its model and its results."""

import json
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from accelerate import PartialState

from codifica.core.errors import CodificaError
from codifica.core.migrations import migrate_run, recipe_to_resume
from codifica.core.storage import replacing
from codifica.models.tensors import choose_device
from codifica.pipeline.identity import Identity
from codifica.training.recipe import Recipe, read_recipe

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
#: These fields have no effect on what is learned, or only one that the data's digest shows.
_FREE_TO_CHANGE = ("description", "heads.batch_size", "training.report_to", "splits.train")


def processes() -> Any:
    """Join and return the run's group of processes. Under `torchrun`, all of them train and the main one writes."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        return PartialState(cpu=choose_device().type == "cpu")
    return SimpleNamespace(is_main_process=True, num_processes=1, wait_for_everyone=lambda: None)


class RunFolder:
    """A folder that is new, is empty or holds this very run. `base` identifies the model that the run starts from."""

    def __init__(self, path: Path, recipe: Recipe, data_digest: str, base: Identity | None = None) -> None:
        self.path, self.checkpoints = path, path / "checkpoints"
        is_begun = (path / RUN_FILE).is_file()
        is_taken = path.is_file() or (path.is_dir() and any(path.iterdir()))
        # Every process looks before one writes.
        processes().wait_for_everyone()
        if is_begun:
            self._run = migrate_run(json.loads((path / RUN_FILE).read_bytes()))
            self._check_same_run(recipe, data_digest, base)
        elif is_taken:
            raise CodificaError(f"{path}: already exists and is not a training run; choose another folder")
        else:
            self._run = {"format_version": 1, "recipe": recipe.model_dump(), "data": data_digest}
            self._write(base=base and base.model)

    @property
    def results(self) -> dict[str, Any] | None:
        """The run's results, or None until it has ended."""
        return self._run.get("results")

    def finish(self, results: dict[str, Any]) -> None:
        """Record the results, and remove the checkpoints, whose pickles have no place in a folder that is shared."""
        self._write(results=results)
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def _check_same_run(self, recipe: Recipe, data_digest: str, base: Identity | None) -> None:
        begun, now = _dotted(read_recipe(self._run["recipe"]).model_dump()), _dotted(recipe.model_dump())
        refusal = f"{self.path}: holds a run that was begun with"
        if base is not None and self.results is None and self._run["base"]:
            # An upgrade may put other weights under a bundled name, so the digest decides and not the name.
            if self._run["base"] not in (base.model, base.former):
                cause = f"other weights as its base, {begun['base']}"
                raise CodificaError(f"{refusal} {cause}; name those with --set base=")
            now["base"] = begun["base"]
        for key in begun | now:
            if begun.get(key) != now.get(key) and key not in _FREE_TO_CHANGE:
                raise CodificaError(f"{refusal} {key}={json.dumps(begun.get(key))}; choose another folder")
        if self._run["data"] != data_digest:
            raise CodificaError(f"{refusal} other data; choose another folder")

    def _write(self, **fields: Any) -> None:
        self._run |= fields
        if processes().is_main_process:
            with replacing(self.path / RUN_FILE, private=False) as partial:
                partial.write_text(json.dumps(self._run, indent=1) + "\n", encoding="utf-8", newline="\n")
        processes().wait_for_everyone()


def _dotted(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested values under dotted keys, as `--set` takes them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def recipe_for_folder(path: Path, recipe: Recipe) -> Recipe:
    """Return the recipe itself, unless the folder holds a run that must end with an earlier release's settings."""
    run_file = path / RUN_FILE
    if run_file.is_file() and (values := recipe_to_resume(json.loads(run_file.read_bytes()), recipe.model_dump())):
        logger.warning(f"{path}: begun by an earlier release, so it keeps the settings in its {RUN_FILE}")
        return read_recipe(values)
    return recipe


def describe_held_out(dev: Sequence[str], test: Sequence[str]) -> str:
    """Name the splits that a run is scored on."""
    return ", ".join(test) or f"{', '.join(dev)}, which chose the checkpoint"


def score_table(folder: Path) -> list[dict[str, object]]:
    """Return the scores of an ended run as rows, in which each model is followed by its baselines."""
    results = json.loads((folder / RUN_FILE).read_bytes())["results"]
    checks = results.get("checks", {})
    if "scores" in results:
        where = describe_held_out(results["splits"]["dev"], results["splits"]["test"])
        checks = {where: {"model": results["scores"], **results.get("baselines", {})}}
    rows = [
        {"model": results["name"] if name == "model" else f"its {name}", "scored on": where, **scores}
        for where, by_model in checks.items()
        for name, scores in by_model.items()
    ]
    return rows or list(results.get("table", []))
