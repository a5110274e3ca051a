"""What Word, Excel and OpenDocument files share: a zip archive of XML parts."""

import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from codifica.core.errors import CodificaError
from codifica.io.files import check_size, seekable
from codifica.io.reading import Reading

ZIP_SIGNATURE, OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def office_package(path: Path, reading: Reading, kind: str) -> Iterator[zipfile.ZipFile]:
    with seekable(path, 8 * reading.max_bytes) as stream, as_damage(path, kind), zipfile.ZipFile(stream) as package:
        for part in package.infolist():
            check_size(path, part.file_size, part.compress_size, reading.max_bytes)
        yield package


@contextmanager
def as_damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (CodificaError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a damaged file raises nearly anything, and a panic in Rust is no Exception
        raise CodificaError(f"{path}: not a {kind}, or damaged, or protected by a password") from error


def local_name(name: str) -> str:
    """Without its namespace, which differs in Strict OOXML."""
    return name.rpartition("}")[2]


def read_part(package: zipfile.ZipFile, name: str) -> Element:
    """With local names. An empty element stands for a part that is not there."""
    root = ElementTree.parse(package.open(name)).getroot() if name in package.NameToInfo else Element("")
    for element in root.iter():
        element.tag = local_name(element.tag)
        element.attrib = {local_name(key): value for key, value in element.items()}
    return root


def related_parts(package: zipfile.ZipFile, name: str) -> dict[str, str]:
    """By id, the parts that a part refers to."""
    folder, file = posixpath.split(name)
    return {
        its.get("Id", ""): posixpath.normpath(posixpath.join("/", folder, its.get("Target", "")))[1:]
        for its in read_part(package, f"{folder}/_rels/{file}.rels")
    }
