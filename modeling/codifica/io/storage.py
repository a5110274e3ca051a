"""Files that codifica keeps for later runs, and writing any file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from codifica.core.errors import CodificaError


def home_folder() -> Path:
    return Path(os.environ.get("CODIFICA_HOME") or user_data_path("codifica", appauthor=False))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Two runs on one output would write each note twice. The system frees the lock of a killed run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_file = path.with_name(f".{path.name}.lock")
    try:
        lock = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise CodificaError(f"{path}: another run is writing it") from None
    try:
        with lock:
            yield
    finally:
        lock_file.unlink(missing_ok=True)
