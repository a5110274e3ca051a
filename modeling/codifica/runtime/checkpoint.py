"""The names and the version of a checkpoint's files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError

#: Raised whenever a stored checkpoint would mean something else to newer code.
FORMAT_VERSION = 2
CONFIG_FILE = "config.json"
WEIGHT_FILE = "model.safetensors"

#: Gives the local path of one of a model's own files.
Fetch = Callable[[str], Path]


def check_format(config: Mapping[str, Any], source: str) -> None:
    if (version := config.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
        raise CodificaError(
            f"{source}: the checkpoint has format {version}, newer than {FORMAT_VERSION}; upgrade codifica"
        )
