"""Libraries that the base install leaves out."""

from importlib import import_module
from typing import Any

from codifica.core.errors import CodificaError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise CodificaError(f'this needs the {extra} extra: pip install "codifica[{extra}]"') from error
