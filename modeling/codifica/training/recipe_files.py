"""Reading recipes: built-in ones by name, YAML files, `extends`, and overrides."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from codifica.core.errors import CodificaError
from codifica.io.text import read_text
from codifica.training.recipe import COMPACT, FORMER_NAMES, Recipe, renamed

BUILT_IN_FOLDER = Path(__file__).parent / "recipes"
RecipeSource = str | os.PathLike[str] | Mapping[str, Any] | Recipe
#: An LSTM's rate would wipe out what a pretrained encoder knows, and at that encoder's rate an LSTM learns nothing.
_COMPACT_RATES = {"learning_rate": 3e-3, "head_learning_rate": None}
_FINE_TUNING_RATES = {"learning_rate": 5e-5, "head_learning_rate": 1e-3}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose first value YAML would drop in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in BUILT_IN_FOLDER.glob("*.yaml"))


def read_recipe(source: RecipeSource, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A validated recipe. The keys of `overrides` are dotted, as in `training.epochs`."""
    files: list[Path] = []
    values = source.model_dump() if isinstance(source, Recipe) else _values(source, Path(), files)
    # The encoder goes first, since a change of its kind resets the learning rates.
    for key, value in sorted((overrides or {}).items(), key=lambda item: not item[0].startswith("encoder")):
        for name in reversed(key.split(".")):
            value = {name: value}
        values = overlaid(values, value)
    try:
        return Recipe.model_validate(renamed(values))
    except ValidationError as error:
        first = error.errors()[0]
        # Pydantic puts the linker's kind in the path.
        keys = [str(key) for key in first["loc"] if key not in ("ngram", "seq2seq", "semantic")]
        field, cause = ".".join(keys), "no such field" if first["type"] == "extra_forbidden" else first["msg"]
        overridden = any(f"{key}.".startswith(f"{field}.") for key in overrides or {})
        places = (place for path in files if not overridden and (place := _place_of(keys, path)))
        raise CodificaError(f"{next(places, 'recipe')}: {field}: {cause}") from None


def parse_overrides(settings: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not key:
            raise CodificaError(f"--set {setting}: expected KEY=VALUE, such as training.epochs=4")
        try:
            overrides[key] = yaml.load(value, _Loader)
        except yaml.YAMLError:
            raise CodificaError(f"--set {setting}: the value is not valid YAML") from None
    return overrides


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's values with some of them changed. Another kind of encoder comes with rates that suit it."""
    base, changes = renamed(base), renamed(changes)
    merged = _merged(base, changes)
    if _is_compact(merged) == _is_compact(base) or not isinstance(base.get("training"), Mapping):
        return merged
    return _merged(_merged(base, {"training": _COMPACT_RATES if _is_compact(merged) else _FINE_TUNING_RATES}), changes)


def _is_compact(values: Mapping[str, Any]) -> bool:
    encoder = values.get("encoder")
    return not isinstance(encoder, Mapping) or encoder.get("name", COMPACT) == COMPACT


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        old = result.get(key)
        # Another kind of linker shares no field with the old one.
        is_update = isinstance(value, Mapping) and isinstance(old, Mapping)
        keeps_kind = is_update and (key != "linker" or value.get("kind", old.get("kind")) == old.get("kind"))  # type: ignore[union-attr]
        result[key] = _merged(result[key], value) if keeps_kind else value
    return result


def _values(source: str | os.PathLike[str] | Mapping[str, Any], folder: Path, files: list[Path]) -> dict[str, Any]:
    if isinstance(source, Mapping):
        values = dict(source)
    else:
        path = BUILT_IN_FOLDER / f"{source}.yaml" if source in built_in_recipes() else folder / source
        if not path.is_file():
            raise CodificaError(f"{source}: no such recipe file; the built-in ones are {', '.join(built_in_recipes())}")
        if path.resolve() in map(Path.resolve, files):
            raise CodificaError(f"{path}: the recipe extends itself")
        files.append(path)
        values, folder = _parse(path), path.parent
    parent = values.pop("extends", None)
    return values if parent is None else overlaid(_values(str(parent), folder, files), values)


def _parse(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(read_text(path), _Loader)
    except yaml.MarkedYAMLError as error:
        raise CodificaError(
            f"{path}:{error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
        ) from None
    except yaml.YAMLError:
        raise CodificaError(f"{path}: not a YAML file") from None
    if not isinstance(values, dict):
        raise CodificaError(f"{path}:1: expected fields such as 'extends: cantemist', one to a line")
    return values


def _place_of(keys: Iterable[str], path: Path) -> str | None:
    node, line = yaml.compose(read_text(path), _Loader), 0
    for key in keys:
        if not isinstance(node, yaml.MappingNode):
            break
        found = [pair for pair in node.value if key in (pair[0].value, FORMER_NAMES.get(pair[0].value))]
        if not found:
            return None
        node, line = found[0][1], found[0][0].start_mark.line
    return f"{path}:{line + 1}"
