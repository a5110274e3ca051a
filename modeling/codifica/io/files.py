"""Opening a file, which may be gzipped or inside a zip archive. Nothing is unpacked onto the disk."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, cast

from codifica.core.errors import CodificaError

#: No real export shrinks this much.
_HIGHEST_RATIO = 100


def suffix_of(path: str | Path) -> str:
    return os.path.splitext(str(path).lower().removesuffix(".gz"))[1]


def is_hidden(name: str) -> bool:
    """Also Office's lock files, and what file browsers leave behind."""
    return name.startswith((".", "~$", "__MACOSX")) or name.lower() in ("thumbs.db", "desktop.ini")


def walk(folder: Path) -> Iterator[str]:
    """The visible files at any depth. A link to a folder is listed like a file, and not followed."""

    def unreadable(error: OSError) -> None:
        raise CodificaError(f"{error.filename}: {(error.strerror or 'cannot be read').lower()}") from error

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (os.path.join(parent, name) for name in sorted([*names, *links]) if not is_hidden(name))


def visible_files(folder: Path, suffix: str) -> list[Path]:
    return [Path(name) for name in walk(folder) if name.lower().endswith(suffix)]


def members(archive: Path) -> list[str]:
    """The visible files of a zip archive, as paths that lead through it."""
    with _errors(archive):
        listed = _archive(archive, archive.stat().st_mtime_ns)[1]
    return [str(archive / name) for name in sorted(listed) if not any(map(is_hidden, PurePosixPath(name).parts))]


@lru_cache(maxsize=1)
def _archive(path: Path, version: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    archive, listed = zipfile.ZipFile(path), {}
    for number, member in enumerate(archive.infolist(), 1):
        name = "/".join(part for part in member.filename.replace("\\", "/").split("/") if part.strip("."))
        if not member.is_dir():
            # An archive may hold one name twice.
            listed[f"{number}/{name}" if name in listed else name] = member
    return archive, listed


def _member(path: Path) -> tuple[zipfile.ZipFile, zipfile.ZipInfo] | None:
    for parent in path.parents if ".zip" in str(path).lower() else ():
        if parent.suffix.lower() == ".zip" and parent.is_file():
            archive, listed = _archive(parent, parent.stat().st_mtime_ns)
            return (archive, member) if (member := listed.get(path.relative_to(parent).as_posix())) else None
    return None


def is_file(path: Path) -> bool:
    """False for a pipe, which can be read only once."""
    return os.path.isfile(path) or _member(path) is not None


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    with _errors(path):
        stream: Any
        if not (found := _member(path)):
            stream = path.open("rb")
        elif found[1].flag_bits & 1:
            raise CodificaError(f"{path}: protected by a password")
        else:
            stream = found[0].open(found[1])
        with stream:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if path.suffix.lower() == ".gz" else stream


@contextmanager
def _errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise CodificaError(f"{path}: damaged, cut short, or not the kind of file that its name says") from error
    except OSError as error:
        raise CodificaError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error


def head_of(path: Path, size: int) -> bytes:
    with opened(path) as stream:
        return stream.read(size)


@contextmanager
def seekable(path: Path, limit: int) -> Iterator[BinaryIO]:
    """For formats that are not read in order. A packed file is unpacked in memory."""
    with opened(path) as stream:
        if not isinstance(stream, io.BufferedReader):
            stream = io.BytesIO(stream.read(limit + 1))
            check_size(path, len(stream.getbuffer()), 0, limit)
        yield stream


def check_size(place: object, unpacked: int, packed: int, limit: int) -> None:
    """Refuse what would fill the memory, before it is unpacked."""
    if unpacked > max(limit, _HIGHEST_RATIO * packed):
        raise CodificaError(f"{place}: unpacks to more than {limit:,} bytes; raise --max-characters")
