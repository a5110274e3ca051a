"""Writing a folder of annotations again without losing what a person has changed there.

A hidden manifest, in the format of `sha256sum`, lists the files as codifica wrote them. No other is ever touched.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.storage import make_private_folder, replacing
from codifica.io.files import walk_folder

_MANIFEST = ".codifica.sha256"
#: A file's path inside the folder, and the digest of its content.
_Entry = tuple[str, str]


def replace_files(folder: Path, make_files: Callable[[], Iterable[tuple[str, str]]]) -> None:
    """Write files in place of an earlier run's. `make_files` gives each one's path and content, and is called twice."""
    new = {name: _digest(content.encode()) for name, content in make_files()}
    check_unedited(folder, new.items())
    make_private_folder(folder)
    earlier = _read_manifest(folder)
    # If the run stops from here on, the folder has files of both runs.
    _write_manifest(folder, earlier | new.items())
    # These go first, since a file system that ignores case may take a new file for one of them.
    for name in ({name for name, _ in earlier} - new.keys()).intersection(_file_names(folder)):
        (folder / name).unlink()
    for name, content in make_files():
        with replacing(folder / name) as partial:
            partial.write_bytes(content.encode())
    _write_manifest(folder, new.items())


def check_unedited(folder: Path, new: Collection[_Entry] = ()) -> None:
    """Refuse a folder where an `.ann`, or a file that a run writes, is neither as codifica wrote it nor as it will."""
    if not folder.is_dir():
        return
    harmless = _read_manifest(folder).union(new)
    names = {name for name, _ in harmless} | {name for name in _file_names(folder) if name.lower().endswith(".ann")}
    present = (name for name in sorted(names) if (folder / name).is_file())
    if edited := [name for name in present if (name, _digest((folder / name).read_bytes())) not in harmless]:
        others = f" (and {len(edited) - 1:,} more)" if edited[1:] else ""
        doubt = "changed since codifica wrote it, or not known as its own, so it may hold a person's corrections"
        remedy = "choose another -o, or move such files out of the folder"
        raise CodificaError(f"{folder / edited[0]}{others}: {doubt}; {remedy}")


def _file_names(folder: Path) -> list[str]:
    return [Path(path).relative_to(folder).as_posix() for path in walk_folder(folder)]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_manifest(folder: Path) -> set[_Entry]:
    lines = (folder / _MANIFEST).read_bytes().splitlines() if (folder / _MANIFEST).is_file() else []
    return {(name, digest) for digest, _, name in (line.decode(errors="replace").partition("  ") for line in lines)}


def _write_manifest(folder: Path, entries: Iterable[_Entry]) -> None:
    with replacing(folder / _MANIFEST) as partial:
        partial.write_bytes("".join(f"{digest}  {name}\n" for name, digest in sorted(entries)).encode())
