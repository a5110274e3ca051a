"""The folder that a run writes: what it was begun with, its checkpoints, and at last its model."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.io.storage import replacing
from codifica.pipeline.identity import Identity
from codifica.runtime.locating import former_bundled
from codifica.training.processes import processes
from codifica.training.recipe import Recipe, renamed

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
#: They have no effect on what is learned.
_FREE_TO_CHANGE = ("description", "heads.batch_size")
#: The digests of the models that release 1.0 bundled.
_FORMER_BUNDLED = {"cantemist": "e46f627b", "meddoprof": "2bf8e29e"}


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
            stored = json.loads((path / RUN_FILE).read_bytes())
            # Through the schema, so that a field added since then takes its default.
            begun, now = (
                _flat(its.model_dump(by_alias=False))
                for its in (Recipe.model_validate(renamed(stored["recipe"])), recipe)
            )
            if base is not None and "results" not in stored and _is_same_base(path, stored, base):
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


def as_begun(path: Path, recipe: Recipe) -> Recipe:
    """A run of release 1.0 keeps its own recipe, where the built-in one of that name is now word-level."""
    if recipe.encoder.level == "word" and (path / RUN_FILE).is_file():
        stored = json.loads((path / RUN_FILE).read_bytes())["recipe"]
        if "level" not in stored["encoder"] and stored["name"] == recipe.name:
            logger.warning(f"{path}: begun under release 1.0, so it keeps the recipe in its {RUN_FILE}")
            return Recipe.model_validate(renamed(stored))
    return recipe


def _is_same_base(path: Path, stored: dict[str, Any], base: Identity) -> bool:
    """False where the run does not say. An upgrade may put other weights under a bundled name."""
    name = stored["recipe"]["base"]
    if stored.get("base"):
        if stored["base"] != base.model:
            raise CodificaError(f"{path}: holds a run that was begun with other weights as its base, {name}")
    elif name in _FORMER_BUNDLED and base.legacy != _FORMER_BUNDLED[name]:
        remedy = former_bundled(name, "--set base=")
        raise CodificaError(f"{path}: begun with the {name} that release 1.0 bundled. To finish it, {remedy}")
    return bool(stored.get("base")) or name in _FORMER_BUNDLED


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With dotted keys, as `--set` takes them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def score_table(folder: Path) -> list[dict[str, object]]:
    """The held-out scores of an ended run, one row a model."""
    results = json.loads((folder / RUN_FILE).read_bytes())["results"]
    if "scores" not in results:
        return list(results.get("table", []))
    return [{"model": results["name"], "scored on": ", ".join(results["splits"]["test"]), **results["scores"]}]
