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
from codifica.training.recipe import Recipe
from codifica.training.recipe_files import overlaid, read_recipe

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
#: They have no effect on what is learned, or only one that the data's digest shows.
_FREE_TO_CHANGE = ("description", "heads.batch_size", "training.report_to", "splits.train")
#: Release 1.0 lacked them, and its recipes now set them.
_ADDED_FIELDS = ("splits.by_name", "heads.padded", "heads.whole_labels", "linker.word_dropout")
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
            begun, now = (_flat(its.model_dump(by_alias=False)) for its in (_stored_recipe(stored["recipe"]), recipe))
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
    """A run of release 1.0 ends as it was begun, though the built-in recipes and the default splits have changed."""
    if not (path / RUN_FILE).is_file():
        return recipe
    stored = json.loads((path / RUN_FILE).read_bytes())["recipe"]
    if "by_name" in stored["splits"]:
        return recipe
    logger.warning(f"{path}: begun by an earlier release, so it keeps the settings in its {RUN_FILE}")
    begun = _stored_recipe(stored)
    is_rewritten = recipe.base or (recipe.encoder.level == "word" and "level" not in stored["encoder"])
    if is_rewritten and stored["name"] == recipe.name:
        return begun.model_copy(update={"base": recipe.base})
    former, now = _flat(begun.model_dump()), _flat(recipe.model_dump())
    return read_recipe(recipe, {key: former[key] for key in _ADDED_FIELDS if key in former and key in now})


def _stored_recipe(values: dict[str, Any]) -> Recipe:
    """A field that was added since takes its default, which is what release 1.0 did, but for the splits."""
    return Recipe.model_validate(overlaid({"splits": {"by_name": False}}, values))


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
