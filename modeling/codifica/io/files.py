"""Opening a file, which may be gzipped or inside a zip archive, and decoding its text."""

import gzip
import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, cast

from charset_normalizer import from_bytes

from codifica.core.errors import CodificaError

# MERGED Opening a file, which may be gzipped or inside a zip archive. Nothing is unpacked onto the disk.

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


# MERGED Bytes to text, the same way for every format.

BOM = "\ufeff"
_ENCODINGS = ["utf_8", "utf_16_le", "utf_16_be", "cp1252", "cp850", "latin_1"]
#: Catalan's and Galician's letters count as Spanish. A small letter amid capitals does not, nor the reverse.
_NOT_SPANISH = re.compile(r"[^\t\n\r -~áéíóúüñàèòïç·ÁÉÍÓÚÜÑÀÈÒÇ¿ºª“”’–\ufeff]|(?<=[A-Z]{2})[àé]|(?<=[a-z])[ÁÓÚÀÈÒÇ]")
SAMPLE_BYTES, _BLOCK = 1 << 20, 1 << 16


def encoding_of(data: bytes, name: object) -> str:
    """Of those that fit, the one that gives Spanish. Unaided, the library takes short Windows-1252 for CP850."""
    # A sample must not end inside a character.
    sample = (
        data.rstrip(b"\xc2\xc3")
        if len(data) < SAMPLE_BYTES
        else data[: len(data[:SAMPLE_BYTES].rstrip(bytes(range(128, 256)))) & ~1]
    )
    fitting = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = min(fitting, key=lambda its: (len(_NOT_SPANISH.findall(str(its))), _ENCODINGS.index(its.encoding)))
    if len(_NOT_SPANISH.findall(text := str(best))) > 10 + len(text) / 3 and (best.encoding != "utf_8" or "\0" in text):
        raise CodificaError(f"{name}: not text in UTF-8, UTF-16, Windows-1252 or CP850; if it is text, give --encoding")
    return best.encoding


def decode(data: bytes, name: object, encoding: str | None = None) -> str:
    """Line endings and the BOM stay, since offsets count them."""
    return data.decode(encoding or encoding_of(data, name), "replace")


def read_text(path: Path) -> str:
    with opened(path) as stream:
        return decode(stream.read(), path)


def text_stream(stream: BinaryIO, name: object, encoding: str | None) -> io.TextIOWrapper:
    encoding = encoding or encoding_of(stream.read(SAMPLE_BYTES), name)
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, "replace", newline="")


def text_lines(path: Path, limit: int = -1, encoding: str | None = None) -> Iterator[str]:
    """Each line with its ending, and without the file's BOM. A line longer than `limit` is cut short."""
    with opened(path) as stream:
        text = text_stream(stream, path, encoding)
        line = text.readline(limit).removeprefix(BOM)
        while line:
            yield line
            while line and line[-1] not in "\r\n":
                line = text.readline(_BLOCK)
            line = text.readline(limit)


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place (`file:line`)."""
    for number, line in enumerate(text_lines(path), 1):
        if line.strip():
            yield f"{path}:{number}", line.rstrip("\r\n")


def one_line(text: str) -> str:
    """A span's text with each tab and line-break character as a space, so its length stays."""
    return re.sub(r"[^\S \xa0]", " ", text)
