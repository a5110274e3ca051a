"""Making any cell's value fit a record."""

import math
from typing import Any

from codifica.core.errors import CodificaError
from codifica.io.text import decode


def json_safe(value: Any) -> Any:
    """A value that JSON in UTF-8 can hold."""
    if isinstance(value, dict):
        return {json_safe(str(key)): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str):
        # Half of an emoji, as a cut-off export leaves it.
        return value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        try:
            return decode(value, "")
        except CodificaError:
            return value.hex()
    return value if value is None or isinstance(value, int | float) else str(value)
