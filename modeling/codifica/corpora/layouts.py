"""Finding things in a corpus, however it was unpacked."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from codifica.core.errors import CodificaError


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """A folder as it is, or a zip in a temporary folder. Errors name files by their place in the zip."""
    if not source.exists():
        raise CodificaError(f"{source}: no such file or folder")
    if source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory() as temporary:
        try:
            with zipfile.ZipFile(source) as archive:
                archive.extractall(temporary)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise CodificaError(f"{source}: not a folder or a whole zip archive") from error
        except RuntimeError as error:
            raise CodificaError(f"{source}: has a password or an unusual compression; unpack it first") from error
        try:
            yield Path(temporary)
        except CodificaError as error:
            raise type(error)(*(fault.replace(temporary, str(source)) for fault in error.args)) from None


def folders_named(root: Path, *names: str) -> list[Path]:
    """The folders with one of these names, the root included."""
    folders = [root, *sorted(path for path in root.rglob("*") if path.is_dir() and "__MACOSX" not in path.parts)]
    return [folder for folder in folders if folder.resolve().name.lower() in names]


def child(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).exists()), None)
