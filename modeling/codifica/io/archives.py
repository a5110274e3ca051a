"""What Word, Excel and OpenDocument files share: a zip archive of XML parts."""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from codifica.core.errors import CodificaError
from codifica.io.files import check_size, open_seekable
from codifica.io.reading import Reading

ZIP_SIGNATURE, OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Turn any failure of a parser into an error which says that the file is not of this kind."""
    try:
        yield
    except (CodificaError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a damaged file raises nearly anything, and a panic in Rust is no Exception
        raise CodificaError(f"{path}: not a {kind}, or damaged, or protected by a password") from error


@contextmanager
def open_package(path: Path, reading: Reading, kind: str) -> Iterator[zipfile.ZipFile]:
    """Open an office file as an archive, unless one of its parts would fill the memory."""
    with open_seekable(path, reading.max_file_bytes) as stream, reporting_damage(path, kind):
        package = zipfile.ZipFile(stream)
        for part in package.infolist():
            check_size(path, part.file_size, part.compress_size, reading.max_bytes)
        yield package


def local_name(name: str) -> str:
    """Return an XML name without its namespace, which differs in Strict OOXML."""
    return name.rpartition("}")[2]


def read_part(package: zipfile.ZipFile, name: str) -> ElementTree.Element:
    """Return a part's XML without namespaces, or an empty element if there is no such part."""
    root = ElementTree.fromstring(package.read(name) if name in package.NameToInfo else "<missing/>")
    for element in root.iter():
        element.tag = local_name(element.tag)
        element.attrib = {local_name(key): value for key, value in element.items()}
    return root


def related_parts(package: zipfile.ZipFile, name: str) -> dict[str, str]:
    """Return the names of the parts that a part refers to, by the id of each reference."""
    folder, file = posixpath.split(name)
    return {
        link.get("Id", ""): posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))[1:]
        for link in read_part(package, f"{folder}/_rels/{file}.rels")
    }
