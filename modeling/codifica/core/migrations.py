"""Bringing what earlier releases stored up to today's formats. No other module knows an old format.

`tests/stored/` has a fixture of every released format.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from codifica.core.record import Document

#: Raised whenever a stored checkpoint would mean something else to newer code.
CHECKPOINT_FORMAT = 3
#: Format 2 had these model types in a model's identity, where format 3 has a `Tagger`'s.
_FORMAT_2_PAPER_TYPES = ("codifica-multihead", "codifica-two-experts-model")
#: The only settings that format 1 counted in a model's identity.
_FORMAT_1_SETTINGS = "window context constrained valid_codes_only ranking span_floor suggest calibration snomed_labels"
#: The digests of the models that release 1.0 bundled.
_FORMAT_1_BUNDLED = {"cantemist": "e46f627b", "meddoprof": "2bf8e29e"}
#: Release 1.0 lacked these recipe fields, and the built-in recipes now set them. Each has the value that it acted on.
_ADDED_RECIPE_FIELDS = {
    ("splits", "by_name"): False,
    ("heads", "padded"): False,
    ("heads", "whole_labels"): False,
    ("linker", "word_dropout"): 0.08,
}


def migrate_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return one model's config in today's format. The configs of its linker and its members are left as they are."""
    config = dict(stored)
    if config.get("format_version", CHECKPOINT_FORMAT) < CHECKPOINT_FORMAT:
        # Formats 1 and 2 saved a subclass as its base class, so the name of the class says nothing.
        config |= {"format_version": CHECKPOINT_FORMAT, "architectures": None}
        if config.get("model_type") in _FORMAT_2_PAPER_TYPES:
            config["former_type"] = config["model_type"]
    return config


def former_digest(weights_digest: str, parts: Sequence[Any]) -> str:
    """Return the digest that release 1.0 gave a model with these `identity.Part`s, as its stopped runs hold it."""
    described = weights_digest
    for part in parts:
        described += json.dumps([part.config.get(name) for name in _FORMAT_1_SETTINGS.split()]) + part.entries
        if part.model_type == "codifica-tagger":
            described += repr([[f"{scout.name}@{scout.former}" for scout in part.scouts], part.int8])
    return hashlib.sha256(described.encode()).hexdigest()[:8]


def migrate_recipe(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's values, or some changes to them, under today's field names."""
    if "distillation" in stored:
        # A recipe that also has the former name is then refused for its unknown field.
        return dict(stored)
    return {"distillation" if field == "teaching" else field: value for field, value in stored.items()}


def migrate_run(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the contents of a training's `run.json` in today's format."""
    recipe = migrate_recipe(stored["recipe"])
    # Every other field that was added since release 1.0 has a default that does what that release did.
    recipe["splits"] = {"by_name": False} | recipe["splits"]
    return {"base": _FORMAT_1_BUNDLED.get(recipe["base"]), **stored, "recipe": recipe}


def recipe_to_resume(stored_run: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the recipe that finishes a run of an earlier release, if the built-in recipe has changed since.

    `asked` has the values of the recipe that the user names today. The result is None where those values hold.
    """
    begun = migrate_run(stored_run)["recipe"]
    # The bundled models' recipes changed in many fields when they gained examples.
    if asked["examples"] and "examples" not in begun and begun.get("reranker") and begun["name"] == asked["name"]:
        return begun
    if "by_name" in stored_run["recipe"]["splits"]:
        return None
    is_rewritten = asked["base"] or (asked["encoder"]["level"] == "word" and "level" not in begun["encoder"])
    if is_rewritten and begun["name"] == asked["name"]:
        return begun | {"base": asked["base"]}
    recipe = dict(asked)
    for (section, field), former_value in _ADDED_RECIPE_FIELDS.items():
        if field in (recipe[section] or ()):
            recipe[section] = recipe[section] | {field: former_value}
    return recipe


def lacks_tumours(record: Document, codes_tumours: bool) -> bool:
    """Return whether a stopped run's record is a tumour model's of release 1.0, which must be coded again."""
    return codes_tumours and record.tumours is None


def review_state(document: Document) -> str:
    """Return a note's state in a review. Release 1.0's page stored none, and marked only the mentions."""
    is_started = document.rejected or any(mention.review for mention in document.mentions)
    return document.review or ("started" if is_started else "pending")


def count_unreviewed_mentions(documents: Sequence[Document]) -> int:
    """Count the undecided mentions in a file from release 1.0's review page, whose notes all count as labelled."""
    stateless = [document for document in documents if document.review is None]
    decisions = [mention.review for document in stateless for mention in (*document.mentions, *document.rejected)]
    return decisions.count(None) if any(decisions) else 0


def migrate_project(database: Any, register_schema: str, fill_register: Callable[[], None]) -> None:
    """Give a review project of format 1 its register, whole or not at all. Its notes and decisions stay as they are."""
    database.execute("BEGIN IMMEDIATE")
    # Another process may have been first.
    if database.execute("PRAGMA user_version").fetchone() == (1,):
        # `executescript` would end the transaction.
        for statement in re.sub("--.*", "", register_schema).split(";"):
            database.execute(statement)
        fill_register()
        database.execute("PRAGMA user_version = 2")
    database.execute("COMMIT")
