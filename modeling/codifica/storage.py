"""Where codifica keeps what it downloads or computes for later runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("CODIFICA_CACHE") or user_cache_path("codifica", appauthor=False))
