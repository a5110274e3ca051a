"""A run's model card, from its recipe and its results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import yaml

from codifica.models.default_card import ANNOTATE_CALL, LIMITS, USAGE
from codifica.training.licences import licence_metadata
from codifica.training.recipe import COMPACT, Recipe, SemanticLinker

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), trim_blocks=True, keep_trailing_newline=True
)
_METRIC_TYPES = {"MAP": "map", "accuracy": "accuracy"}


def write_card(recipe: Recipe, results: Mapping[str, Any] | None, twin: Mapping[str, Any] | None = None) -> str:
    """`results` is None where no weights were trained. `twin` holds those of the same recipe with cases held out."""
    name = results["name"] if results else recipe.name
    metadata: dict[str, Any] = {
        "language": ["es"],
        **licence_metadata(recipe.licence),
        "library_name": "transformers",
        "pipeline_tag": "text-classification" if recipe.kind == "linker" else "token-classification",
        "tags": ["codifica", "clinical", "custom_code"],
    }
    if bases := _base_models(recipe):
        metadata["base_model"] = bases
    if results and "scores" in results:
        dataset = {"name": recipe.task or "custom", "type": recipe.task or "custom"}
        result = {
            "task": {"type": metadata["pipeline_tag"]},
            "dataset": dataset | {"split": "+".join(results["splits"]["test"])},
            "metrics": [
                {"name": f"{track} (strict)", "type": _METRIC_TYPES.get(track, "f1"), "value": value}
                for track, value in results["scores"].items()
            ],
        }
        metadata["model-index"] = [{"name": name, "results": [result]}]
    return _TEMPLATES.get_template("card.md").render(
        metadata=yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True),
        name=name,
        recipe=recipe,
        recipe_text=yaml.safe_dump(_shareable(recipe), sort_keys=False, allow_unicode=True, width=110),
        results=results,
        scored=results if results and "scores" in results else twin,
        usage=USAGE.format(
            call='print(model.link(["albañil"], top_k=5))' if recipe.kind == "linker" else ANNOTATE_CALL
        ),
        limits=LIMITS,
    )


def draw_precision(results: Mapping[str, Any]) -> str | None:
    """The card's plot, as SVG."""
    if "calibration" not in results or "scores" not in results:
        return None
    kept = results["calibration"]["kept"]
    floor = min(int(10 * min(row["precision"] for row in kept)) * 10, 90)

    def height(percent: float) -> float:
        return round(250 - 230 * (percent - floor) / (100 - floor), 1)

    return _TEMPLATES.get_template("precision.svg").render(
        kept=kept, floor=floor, step=5 if floor > 50 else 10, y=height
    )


def _base_models(recipe: Recipe) -> list[str]:
    encoders = (
        [recipe.encoder, recipe.second_encoder] if recipe.kind in ("tagger", "rotations") and not recipe.base else []
    )
    names = [encoder.vectors if encoder.name == COMPACT else encoder.name for encoder in encoders if encoder]
    names += [recipe.linker.encoder] if isinstance(recipe.linker, SemanticLinker) else []
    return [name for name in dict.fromkeys(names) if name and name.count("/") == 1 and not Path(name).exists()]


def _shareable(recipe: Recipe) -> Any:
    """Without the folders of the machine that it ran on."""

    def without_folders(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_folders(item) for key, item in value.items()}
        if isinstance(value, list):
            return [without_folders(item) for item in value]
        return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value

    return without_folders(
        recipe.model_dump(mode="json", by_alias=False, exclude_defaults=True, exclude={"description"})
    )
