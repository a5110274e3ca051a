"""The words that results show to people, in Spanish and English."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError

_LOCALES = Path(__file__).parent / "locales"


@cache
def phrases(language: str) -> dict[str, Any]:
    if language not in ("es", "en"):
        raise CodificaError(f"no language {language!r}; choose es or en")
    return dict(json.loads((_LOCALES / f"{language}.json").read_bytes()))
