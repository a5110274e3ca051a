"""The package's word lists, which are TOML files."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

#: Each file's text by its path. A checkpoint's code fills this, because transformers copies only Python files.
EMBEDDED: dict[str, str] = {}


def resource_text(name: str) -> str:
    return EMBEDDED.get(name) or (Path(__file__).parent.parent / name).read_text(encoding="utf-8")


@cache
def read_resource(name: str) -> dict[str, Any]:
    """Parse a TOML file of the package. Give its path as a literal, which is how `save_pretrained` finds it."""
    return tomllib.loads(resource_text(name))
