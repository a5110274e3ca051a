"""Files that codifica keeps for later runs, and writing any file whole or not at all."""

import glob
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from codifica.core.errors import CodificaError


def home_folder() -> Path:
    """Return the folder for stored code lists, int8 encoders and term indexes."""
    return Path(os.environ.get("CODIFICA_HOME") or user_data_path("codifica", appauthor=False))


def create_with_permissions(path: Path, original: Path) -> None:
    """Create an empty file with the permissions of `original`, if that exists, so that no more people can read it."""
    path.write_bytes(b"")
    if original.is_file():
        path.chmod(stat.S_IMODE(original.stat().st_mode) | stat.S_IWUSR)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, and keeps its permissions, if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        create_with_permissions(partial, path)
        yield partial
        partial.replace(path)
    except OSError as error:
        # A full disk names no file, and the temporary name would mean nothing.
        if error.strerror and (not error.filename or partial.stem in str(error.filename)):
            error.filename = path
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from writing an output, and delete the temporary files that a killed run left there."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock_file = path.with_name(f".{path.name}.lock")
    try:
        lock = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise CodificaError(f"{path}: another run is writing it") from None
    try:
        with lock:
            beside = path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.tmp")
            inside = (file for kind in ("txt", "ann", "tsv") for file in path.rglob(f".*.{kind}.[0-9]*.tmp"))
            for leftover in (*beside, *inside):
                remove = shutil.rmtree if leftover.is_dir() else os.remove
                remove(leftover)
            yield
    finally:
        lock_file.unlink(missing_ok=True)
