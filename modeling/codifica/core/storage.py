"""Files that codifica keeps for later runs, and writing any file privately, and whole or not at all."""

import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from codifica.core.errors import CodificaError


def home_folder() -> Path:
    """Return the folder for stored code lists, int8 encoders and term indexes."""
    return Path(os.environ.get("CODIFICA_HOME") or user_data_path("codifica", appauthor=False))


def open_private(path: Path, buffering: int = 0) -> IO[bytes]:
    """Open a file to append to it. If it is new, only its owner can read it."""
    return open(path, "ab", buffering, opener=partial(os.open, mode=0o600))


def make_private_folder(folder: Path) -> None:
    """Create a folder and those above it that are missing, so that only their owner can open them."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def move_over(source: Path, target: Path) -> None:
    """Rename a file. If it replaces another, it takes that one's permissions and, where it may, its group."""
    if target.is_file():
        original = target.stat()
        if original.st_gid != source.stat().st_gid:
            with suppress(OSError):
                shutil.chown(source, group=original.st_gid)
        source.chmod(stat.S_IMODE(original.st_mode))
    source.replace(target)


@contextmanager
def replacing(path: Path, private: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, and keeps its permissions, if the block ends without an error.

    A new file or folder is its owner's alone, unless `private` is false, as it may be where there is no patient data.
    """
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    if private:
        make_private_folder(path.parent)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        temporary.unlink(missing_ok=True)
        temporary.touch(0o600 if private else 0o666, exist_ok=False)
        yield temporary
        move_over(temporary, path)
    except OSError as error:
        # A full disk names no file, and the temporary name would mean nothing.
        if error.strerror and (not error.filename or temporary.stem in str(error.filename)):
            error.filename = path
        raise
    finally:
        temporary.unlink(missing_ok=True)


def describe_os_error(error: OSError) -> str:
    return (error.strerror or "cannot be written").lower()


@contextmanager
def temporary_space() -> Iterator[str]:
    """Yield the folder for temporary files, and blame it for any `OSError` in the block."""
    # Where TMPDIR is full or missing, `tempfile` would put the notes in another folder without a word.
    folder = os.environ.get("TMPDIR") or tempfile.gettempdir()
    try:
        yield folder
    except OSError as error:
        remedy = "set TMPDIR to a folder that has room for temporary files"
        raise CodificaError(f"{folder}: {describe_os_error(error)}; {remedy}") from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs from writing an output, and delete the temporary files that a killed run left there."""
    path = path.resolve()
    make_private_folder(path.parent)
    lock_file = path.with_name(f".{path.name}.lock")
    try:
        lock = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise CodificaError(f"{path}: another run is writing it") from None
    try:
        with lock:
            beside = path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.tmp")
            journals = path.parent.glob(f".{glob.escape(path.name)}.partial.jsonl.[0-9]*.tmp")
            kinds = ("txt", "ann", "tsv", "conf", "sha256")
            inside = (file for kind in kinds for file in path.rglob(f".*.{kind}.[0-9]*.tmp"))
            for leftover in (*beside, *journals, *inside):
                remove = shutil.rmtree if leftover.is_dir() else os.remove
                remove(leftover)
            yield
    finally:
        lock_file.unlink(missing_ok=True)
