"""The package's word lists, which are TOML files."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

#: transformers copies only Python files from a checkpoint, so a checkpoint's code holds the lists.
EMBEDDED: dict[str, str] = {}


def resource_text(name: str) -> str:
    return EMBEDDED.get(name) or (Path(__file__).parent.parent / name).read_text(encoding="utf-8")


@cache
def read_resource(name: str) -> dict[str, Any]:
    """`name` is a path inside the package. Callers give it as a literal, which is how `save_pretrained` finds it."""
    return tomllib.loads(resource_text(name))
