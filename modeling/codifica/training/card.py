"""A run's model card, from its recipe and its results."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import yaml

from codifica.hub.encoders import hub_ids
from codifica.models.checkpoint import ANNOTATE_CALL, CITATIONS, LIMITS, LINK_CALL, USAGE, card_metadata
from codifica.training.recipe import COMPACT, Recipe, SemanticSettings

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), trim_blocks=True, keep_trailing_newline=True
)
_METRIC_TYPES = {"MAP": "map", "accuracy": "accuracy"}
#: The Hub's licence identifiers that a model of this kind is likely to have.
_HUB_LICENCES = """
    afl-3.0 agpl-3.0 apache-2.0 artistic-2.0 bigscience-openrail-m bsd bsd-2-clause bsd-3-clause bsl-1.0 cc cc-by-2.0
    cc-by-2.5 cc-by-3.0 cc-by-4.0 cc-by-nc-2.0 cc-by-nc-3.0 cc-by-nc-4.0 cc-by-nc-nd-3.0 cc-by-nc-nd-4.0 cc-by-nc-sa-2.0
    cc-by-nc-sa-3.0 cc-by-nc-sa-4.0 cc-by-nd-4.0 cc-by-sa-3.0 cc-by-sa-4.0 cc0-1.0 creativeml-openrail-m epl-1.0 epl-2.0
    eupl-1.1 eupl-1.2 gpl gpl-2.0 gpl-3.0 isc lgpl lgpl-2.1 lgpl-3.0 mit mpl-2.0 odbl odc-by openrail openrail++ other
    unknown unlicense
"""


def write_card(recipe: Recipe, results: Mapping[str, Any] | None, twin: Mapping[str, Any] | None = None) -> str:
    """Return a model card as Markdown. `results` is None where no weights were trained.

    A model that learned from every case takes its figures from `twin`, the results of its recipe with cases held out.
    """
    name = results["name"] if results else recipe.name
    metadata = card_metadata(recipe.task, base_models(recipe), recipe.kind == "linker")
    metadata |= _licence_metadata(recipe.licence)
    if recipe.kind == "encoder":
        metadata |= {"pipeline_tag": "fill-mask", "tags": ["clinical"]}
    scored = results if results and "scores" in results else twin
    if scored:
        dataset = recipe.task or "custom"
        title = dataset if scored is results else f"{dataset}, by the same recipe with this split held out"
        split = "+".join(scored["splits"]["test"] or scored["splits"]["dev"])
        result = {
            "task": {"type": metadata["pipeline_tag"]},
            "dataset": {"name": title, "type": dataset, "split": split},
            "metrics": [
                {"name": f"{track} (strict)", "type": _METRIC_TYPES.get(track, "f1"), "value": value}
                for track, value in scored["scores"].items()
            ],
        }
        metadata["model-index"] = [{"name": name, "results": [result]}]
    settings = recipe.model_dump(mode="json", exclude_defaults=True, exclude={"description"})
    return _TEMPLATES.get_template("encoder-card.md" if recipe.kind == "encoder" else "card.md").render(
        metadata=yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True),
        name=name,
        recipe=recipe,
        recipe_text=yaml.safe_dump(_without_folders(settings), sort_keys=False, allow_unicode=True, width=110),
        results=results,
        scored=scored,
        usage=USAGE.format(call=LINK_CALL if recipe.kind == "linker" else ANNOTATE_CALL),
        limits=LIMITS,
        citations=CITATIONS,
    )


def draw_precision(results: Mapping[str, Any]) -> str | None:
    """Return the card's plot of precision against the share of mentions kept, as SVG, if the run measured it."""
    if "calibration" not in results or "scores" not in results:
        return None
    kept = results["calibration"]["kept"]
    floor = min(int(10 * min(row["precision"] for row in kept)) * 10, 90)

    def height(percent: float) -> float:
        return round(250 - 230 * (percent - floor) / (100 - floor), 1)

    step = 5 if floor > 50 else 10
    return _TEMPLATES.get_template("precision.svg").render(kept=kept, floor=floor, step=step, y=height)


def base_models(recipe: Recipe) -> list[str]:
    """Return the Hub ids of the pretrained models that a recipe builds on."""
    has_encoders = recipe.kind in ("tagger", "rotations", "encoder") and not recipe.base
    encoders = [recipe.encoder, recipe.second_encoder] if has_encoders else []
    names = [encoder.vectors if encoder.name == COMPACT else encoder.name for encoder in encoders if encoder]
    return hub_ids([*names, recipe.linker.encoder if isinstance(recipe.linker, SemanticSettings) else None])


def _licence_metadata(licence: str) -> dict[str, str]:
    """Return a card's licence fields. The Hub refuses a `license` that it does not know, so that becomes `other`."""
    name = re.sub(r"[^a-z0-9.+]+", "-", re.sub(r"\blicen[cs]e\b|\bversion\b", "", licence.lower())).strip("-")
    if name in _HUB_LICENCES.split():
        return {"license": name}
    return {"license": "other"} | ({"license_name": name.replace("+", "")} if name else {})


def _without_folders(value: Any) -> Any:
    """Cut each absolute path in a recipe's values to its last part, since the machine's folders are private."""
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
