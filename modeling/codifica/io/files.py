"""Opening a file and decoding its text. Nothing is unpacked to disk.

A file may be gzipped or inside a zip archive. A Word, Excel or OpenDocument file is itself an archive, of XML parts.
"""

import gzip
import io
import math
import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NoReturn, TextIO, TypeVar, cast
from xml.etree import ElementTree

from charset_normalizer import from_bytes

from codifica.core.errors import CodificaError
from codifica.io.layout import ExpansionError

BOM = "\ufeff"
#: How much of a file its encoding is detected from.
SAMPLE_BYTES = 1 << 20
#: The encodings that are detected. The earlier one wins a tie.
_ENCODINGS = ["utf_8", "utf_16_le", "utf_16_be", "cp1252", "cp850", "latin_1"]
#: A character that is odd in Spanish, Catalan or Galician, such as a small letter amid capitals or the reverse.
#: UTF-8's accents come out as "├" and a second character in CP850, and that one is odd too.
_NOT_SPANISH = re.compile(
    r"[^\t\n\r -~áéíóúüñàèòïç·ÁÉÍÓÚÜÑÀÈÒÇ¿ºª“”’–\ufeff]|(?<=[A-Z]{2})[àé]|(?<=[a-z])[ÁÓÚÀÈÒÇ]|(?<=├)."
)
#: No real export is compressed by a higher factor.
_HIGHEST_RATIO = 100
#: How many tags a part may always have, and how many for each packed byte of a larger one.
_MOST_TAGS, _MOST_TAGS_PER_BYTE = 1_000_000, 10
ZIP_SIGNATURE, OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_Value = TypeVar("_Value")


def suffix_of(path: str | Path) -> str:
    """Return a file's extension in lower case, looking past any `.gz`."""
    return os.path.splitext(str(path).lower().removesuffix(".gz"))[1]


def _is_hidden(name: str) -> bool:
    """Return whether a file is hidden, is an Office lock file, or was left by a file browser."""
    return name.startswith((".", "~$", "__MACOSX")) or name.lower() in ("thumbs.db", "desktop.ini")


def _refuse(path: object, error: OSError) -> NoReturn:
    raise CodificaError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from error


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise CodificaError(f"{path}: damaged, cut short, or not the kind of file that its name says") from error
    except OSError as error:
        _refuse(path, error)


def walk_folder(folder: Path) -> Iterator[str]:
    """Yield the visible files at any depth. A link to a folder is listed like a file, and is not followed."""
    for parent, folders, names in os.walk(folder, onerror=lambda error: _refuse(error.filename, error)):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (os.path.join(parent, name) for name in sorted(names + links) if not _is_hidden(name))


def visible_files(folder: Path, suffix: str) -> list[Path]:
    return [Path(name) for name in walk_folder(folder) if name.lower().endswith(suffix)]


def walk_archive(path: Path) -> list[str]:
    """Return the visible files of a zip archive, as paths that lead through the archive."""
    with _explaining_errors(path):
        _, members = _open_archive(path, path.stat().st_mtime_ns)
    return [str(path / name) for name in sorted(members) if not any(map(_is_hidden, PurePosixPath(name).parts))]


@lru_cache(maxsize=1)
def _open_archive(path: Path, modified: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Return an archive and its files by name. `modified` only keeps the cache from going stale."""
    archive, members = zipfile.ZipFile(path), {}
    for number, member in enumerate(archive.infolist(), 1):
        name = "/".join(part for part in member.filename.replace("\\", "/").split("/") if part.strip("."))
        if not member.is_dir():
            # An archive may hold one name twice.
            members[f"{number}/{name}" if name in members else name] = member
    return archive, members


def _find_member(path: Path) -> tuple[zipfile.ZipFile, zipfile.ZipInfo] | None:
    # Listing the parents is slow, and a run may open a million files.
    if ".zip" not in str(path).lower():
        return None
    for parent in path.parents:
        if parent.suffix.lower() == ".zip" and parent.is_file():
            archive, members = _open_archive(parent, parent.stat().st_mtime_ns)
            member = members.get(path.relative_to(parent).as_posix())
            return (archive, member) if member else None
    return None


def is_file(path: Path) -> bool:
    """Return whether a path is a file or an archive's member, and not a pipe, which can be read only once."""
    return os.path.isfile(path) or _find_member(path) is not None


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open a file, unpacking it if it is gzipped or in an archive. Any failure is a `CodificaError`."""
    with _explaining_errors(path):
        archive, member = _find_member(path) or (None, None)
        if member and member.flag_bits & 1:
            raise CodificaError(f"{path}: protected by a password")
        with archive.open(member) if archive and member else path.open("rb") as stream:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream) if path.suffix.lower() == ".gz" else stream)


def read_bytes(path: Path, size: int = -1) -> bytes:
    with open_bytes(path) as stream:
        return stream.read(size)


@contextmanager
def open_seekable(path: Path, limit: int) -> Iterator[BinaryIO]:
    """Open a file of a format that is not read in order. A packed file is unpacked in memory, up to `limit` bytes."""
    with open_bytes(path) as stream:
        if not isinstance(stream, io.BufferedReader):
            stream = io.BytesIO(stream.read(limit + 1))
            check_size(path, len(stream.getbuffer()), 0, limit)
        yield stream


def check_size(place: object, unpacked: int, packed: int, limit: int) -> None:
    """Refuse what would fill the memory, before it is unpacked."""
    if unpacked > max(limit, _HIGHEST_RATIO * packed):
        raise CodificaError(f"{place}: unpacks to more than {limit:,} bytes; raise --max-characters")


def detect_encoding(data: bytes, place: object) -> str:
    """Return the encoding that gives the most Spanish text, among those that charset-normalizer finds to fit.

    The library's own ranking confuses Windows-1252 with CP850 in a short text. So does chardet's, which reads
    "Cáncer, SAI" in a Windows code list as CP850, and half of all CP850 sentences in capitals as Windows-1252.
    """
    # The sample must not end inside a character, as it may where the file or the sample was cut.
    sample = data.rstrip(b"\xc2\xc3")
    if len(data) >= SAMPLE_BYTES:
        length = len(data[:SAMPLE_BYTES].rstrip(bytes(range(128, 256))))
        sample = data[: length - length % 2]
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    oddities = {match.encoding: len(_NOT_SPANISH.findall(str(match))) for match in matches}
    encoding = min(sorted(oddities, key=_ENCODINGS.index), key=oddities.__getitem__)
    text = str(matches[encoding])
    if oddities[encoding] > 10 + len(text) / 3 and (encoding != "utf_8" or "\0" in text):
        remedy = "if it is text, give --encoding"
        raise CodificaError(f"{place}: not text in UTF-8, UTF-16, Windows-1252 or CP850; {remedy}")
    return encoding


def decode(data: bytes, place: object, encoding: str | None = None) -> str:
    """Return the text with its line endings and any BOM, since offsets count them."""
    return data.decode(encoding or detect_encoding(data, place), "replace")


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a file as text that keeps its line endings and starts after any BOM."""
    with open_bytes(path) as stream:
        encoding = encoding or detect_encoding(stream.read(SAMPLE_BYTES), path)
        stream.seek(0)
        text = io.TextIOWrapper(stream, encoding, "replace", newline="")
        if text.read(1) != BOM:
            text.seek(0)
        yield text


def text_lines(path: Path, limit: int = -1, encoding: str | None = None) -> Iterator[str]:
    """Yield each line with its ending. A line longer than `limit` is cut short."""
    with open_text(path, encoding) as text:
        while line := text.readline(limit):
            yield line
            while line and line[-1] not in "\r\n":
                line = text.readline(1 << 16)


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the place (`file:line`) and the text of each line that is not blank."""
    for number, line in enumerate(text_lines(path), 1):
        if line.strip():
            yield f"{path}:{number}", line.rstrip("\r\n")


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Turn any failure of a parser into an error which says that the file is not of this kind."""
    try:
        yield
    except (CodificaError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except ExpansionError as error:
        raise CodificaError(f"{path}: {error}") from None
    except BaseException as error:  # a damaged file raises nearly anything, and a panic in Rust is no Exception
        raise CodificaError(f"{path}: not a {kind}, or damaged, or protected by a password") from error


@contextmanager
def open_package(path: Path, kind: str, file_limit: int, part_limit: int) -> Iterator[zipfile.ZipFile]:
    """Open an office file as an archive, unless the file or one of its parts unpacks to more bytes than its limit."""
    with open_seekable(path, file_limit) as stream, reporting_damage(path, kind):
        package = zipfile.ZipFile(stream)
        for part in package.infolist():
            check_size(path, part.file_size, part.compress_size, part_limit)
        yield package


@lru_cache(maxsize=1024)
def _local_name(name: str) -> str:
    """Return an XML name without its namespace, which differs in Strict OOXML."""
    return name.rpartition("}")[2]


def _drop_namespaces(root: ElementTree.Element) -> ElementTree.Element:
    """Take the namespaces off the tags and the attributes of a tree, and return it."""
    for element in root.iter():
        element.tag = _local_name(element.tag)
        if "}" in "".join(element.keys()):
            element.attrib = {_local_name(key): value for key, value in element.items()}
    return root


class _NoDoctype:
    """A parser's target that refuses a DTD, whose entities could fill the memory. No office program writes one."""

    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> NoReturn:
        raise ExpansionError("its XML has a DTD; open the file and save it again")


def parse_xml(source: str) -> ElementTree.Element:
    """Return the tree of an office file that is plain XML, without namespaces."""
    ElementTree.XMLParser(target=_NoDoctype()).feed(source)
    return _drop_namespaces(ElementTree.fromstring(source))


def _part_chunks(package: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield a part's XML bit by bit, or an empty element's if there is no such part. A DTD or an excess is refused."""
    if name not in package.NameToInfo:
        yield b"<missing/>"
        return
    limit, tags = max(_MOST_TAGS, _MOST_TAGS_PER_BYTE * package.getinfo(name).compress_size), 0
    checker = ElementTree.XMLParser(target=_NoDoctype())
    with package.open(name) as part:
        while chunk := part.read(1 << 16):
            if (tags := tags + chunk.count(b"<")) > limit:
                raise ExpansionError(f"its XML unpacks to more than {limit:,} tags")
            checker.feed(chunk)
            yield chunk


def read_part(package: zipfile.ZipFile, name: str) -> ElementTree.Element:
    """Return a part's XML without namespaces, or an empty element if there is no such part."""
    return _drop_namespaces(ElementTree.fromstringlist(list(_part_chunks(package, name))))


def stream_part(package: zipfile.ZipFile, name: str, *tags: str) -> Iterator[ElementTree.Element]:
    """Yield a part's elements of some kinds, without namespaces. Each is emptied once the next is asked for."""
    parser: Any = ElementTree.XMLPullParser()
    for chunk in chain(_part_chunks(package, name), [b""]):
        # The parser may hold back the last elements until it is closed.
        if chunk:
            parser.feed(chunk)
        else:
            parser.close()
        for _, element in parser.read_events():
            if _local_name(element.tag) in tags:
                yield _drop_namespaces(element)
                element.clear()


def is_on(switch: ElementTree.Element | None) -> bool:
    """Return whether a property of Word's or Excel's, such as `<strike/>`, is present and not switched off."""
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def inherit_styles(styles: Mapping[str, tuple[str, dict[str, _Value]]]) -> dict[str, dict[str, _Value]]:
    """Return all the properties of each style, given its parent's name and the properties that it sets itself."""
    resolved: dict[str, dict[str, _Value]] = {}
    for name in styles:
        # The styles up to one that is already resolved. A damaged file may have a cycle.
        lineage: dict[str, dict[str, _Value]] = {}
        while name in styles and name not in resolved and name not in lineage:
            parent, lineage[name] = styles[name]
            name = parent
        properties = resolved.get(name, {})
        for descendant in reversed(lineage):
            resolved[descendant] = properties = properties | lineage[descendant]
    return resolved


def related_parts(package: zipfile.ZipFile, name: str) -> dict[str, str]:
    """Return the names of the parts that a part refers to, by the id of each reference."""
    folder, file = posixpath.split(name)
    return {
        link.get("Id", ""): posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))[1:]
        for link in read_part(package, f"{folder}/_rels/{file}.rels")
    }
