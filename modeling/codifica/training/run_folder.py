"""The folder that a run writes: what it was begun with, its checkpoints, and which process writes them."""

import json
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from accelerate import PartialState

from codifica.core.errors import CodificaError
from codifica.core.migrations import migrate_run, recipe_to_resume
from codifica.core.storage import replacing
from codifica.hub.devices import choose_device
from codifica.pipeline.identity import Identity
from codifica.training.recipe import Recipe, read_recipe

# MERGED Under `torchrun`, every process trains and one writes.


def processes() -> Any:
    """Joins the process group, if this process was launched as one of several."""
    is_launched = int(os.environ.get("WORLD_SIZE", "1")) > 1
    return PartialState(cpu=choose_device().type == "cpu") if is_launched else _Alone()


class _Alone:
    is_main_process, num_processes = True, 1

    def wait_for_everyone(self) -> None:
        pass


# MERGED The folder that a run writes: what it was begun with, its checkpoints, and at last its model.

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
#: They have no effect on what is learned, or only one that the data's digest shows.
_FREE_TO_CHANGE = ("description", "heads.batch_size", "training.report_to", "splits.train")


class RunFolder:
    def __init__(self, path: Path, recipe: Recipe, data_digest: str, base: Identity | None = None) -> None:
        """Take a folder that is new or empty, or that holds this very run. `base` is the model that it starts from."""
        self.path = path
        self.checkpoints = path / "checkpoints"
        self._run: dict[str, Any] = {"format_version": 1, "recipe": recipe.model_dump(), "data": data_digest}
        self._run["base"] = base and base.model
        is_begun = (path / RUN_FILE).is_file()
        is_taken = path.is_file() or (path.is_dir() and any(path.iterdir()))
        # All look before one writes.
        processes().wait_for_everyone()
        if is_begun:
            stored = migrate_run(json.loads((path / RUN_FILE).read_bytes()))
            begun, now = _flat(read_recipe(stored["recipe"]).model_dump()), _flat(recipe.model_dump())
            if base is not None and "results" not in stored and stored["base"]:
                # An upgrade may put other weights under a bundled name, so the digest decides and not the name.
                if stored["base"] not in (base.model, base.former):
                    cause = f"other weights as its base, {begun['base']}; name those with --set base="
                    raise CodificaError(f"{path}: holds a run that was begun with {cause}")
                now["base"] = begun["base"]
            changed = [key for key in begun | now if begun.get(key) != now.get(key) and key not in _FREE_TO_CHANGE]
            if changed or stored["data"] != data_digest:
                cause = f"{changed[0]}={json.dumps(begun.get(changed[0]))}" if changed else "other data"
                raise CodificaError(f"{path}: holds a run that was begun with {cause}; choose another folder")
            self._run = stored
        elif is_taken:
            raise CodificaError(f"{path}: already exists and is not a training run; choose another folder")
        else:
            self._write()

    @property
    def results(self) -> dict[str, Any] | None:
        """None until the run has ended."""
        return self._run.get("results")

    def finish(self, results: dict[str, Any]) -> None:
        self._run["results"] = results
        self._write()
        # They hold the optimizer's pickles, which have no place in a folder that is shared.
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def _write(self) -> None:
        if processes().is_main_process:
            with replacing(self.path / RUN_FILE) as partial:
                partial.write_text(json.dumps(self._run, indent=1) + "\n", encoding="utf-8", newline="\n")
        processes().wait_for_everyone()


def recipe_for_folder(path: Path, recipe: Recipe) -> Recipe:
    """Return the recipe itself, unless the folder holds a run that must end with an earlier release's settings."""
    run_file = path / RUN_FILE
    if run_file.is_file() and (values := recipe_to_resume(json.loads(run_file.read_bytes()), recipe.model_dump())):
        logger.warning(f"{path}: begun by an earlier release, so it keeps the settings in its {RUN_FILE}")
        return read_recipe(values)
    return recipe


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With dotted keys, as `--set` takes them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def score_table(folder: Path) -> list[dict[str, object]]:
    """The scores of an ended run. Each model has its baselines after it."""
    results = json.loads((folder / RUN_FILE).read_bytes())["results"]
    checks = results.get("checks", {})
    if "scores" in results:
        test, dev = (", ".join(results["splits"][role]) for role in ("test", "dev"))
        checks = {
            test or f"{dev}, which chose the checkpoint": {"model": results["scores"]} | results.get("baselines", {})
        }
    rows = [
        {"model": results["name"] if name == "model" else f"its {name}", "scored on": where, **scores}
        for where, by_model in checks.items()
        for name, scores in by_model.items()
    ]
    return rows or list(results.get("table", []))
