"""Finding the files among the inputs, naming them, and reading each as notes or as a table of them."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.files import is_file, read_bytes, suffix_of, walk_archive, walk_folder
from codifica.io.notes.hl7 import is_hl7
from codifica.io.notes.reader import PICTURE_SUFFIXES, STANDARD_INPUT, read_file
from codifica.io.reading import Reading
from codifica.io.tables.delimited import is_tab_separated
from codifica.io.tables.reader import TABLE_SUFFIXES, count_rows, holds_reports, read_table
from codifica.io.unfinished import check_finished
from codifica.text.words import fold

_USUAL_NOTES, _OTHER_NOTES = (".txt", ".docx", ".pdf"), (".rtf", ".odt", ".doc", ".hl7", *PICTURE_SUFFIXES)
_WEB_PAGES = (".html", ".htm")
_BRAT_FILES = (".ann", ".conf")
#: The name of a file that explains a delivery.
_READ_ME = re.compile(
    r"[\W\d_]*(?:le[ea][ _-]?me|lee[rd](?:me)?|read[ _-]?me|llegeix[ _-]?me|llegiu[ _-]?me|instrucci[oó]n[e]?s"
    r"|licen[cs][ei]a?|diccionari[o]?)(?![a-z])"
)


class Source(NamedTuple):
    """A file that holds one note or a table of notes."""

    #: A note's id or, for a table without an id column, the beginning of its rows' ids.
    name: str
    #: The path is a string because a million `Path` objects would take a gigabyte.
    path: str


def find_sources(inputs: Sequence[Path], reading: Reading) -> list[Source]:
    """Return each file of the inputs once, in the order given."""
    paths: dict[str, str] = {}
    for given in inputs:
        with reading.refusing():
            for path in _list_files(given, reading):
                paths.setdefault(os.path.abspath("stdin" if path == STANDARD_INPUT else path), path)
    return list(map(Source, _distinct_names([path.removesuffix(".gz") for path in paths]), paths.values()))


def _list_files(given: Path, reading: Reading) -> list[str]:
    check_finished(given)
    if str(given) != STANDARD_INPUT and not given.exists():
        raise CodificaError(f"{given}: no such file or folder")
    if str(given) == STANDARD_INPUT or not (given.is_dir() or given.suffix.lower() == ".zip"):
        return [str(given)]
    files = list(walk_folder(given)) if given.is_dir() else walk_archive(given)
    kinds = {path: _kind_of_file(path) for path in files}
    present = set(kinds.values())
    # A page is often a review. A read-me is a note only where there is nothing else.
    wanted = {"note", "table"} if present & {"note", "table"} else {"page"} if "page" in present else {"read-me"}
    # A table beside notes is more often their index or their gold codes, unless it has reports of its own.
    has_notes = any(kind == "note" and suffix_of(path) in _USUAL_NOTES for path, kind in kinds.items())
    chosen = []
    for path, kind in kinds.items():
        if kind == "table" and has_notes and not holds_reports(Path(path), reading):
            reading.remark(
                path, "not read: a table beside notes is passed over, unless it has patients and their reports"
            )
        elif kind in wanted:
            chosen.append(path)
        elif kind == "read-me":
            reading.remark(path, "not read: a read-me is passed over unless it is named", logging.INFO)
        elif (suffix := suffix_of(path)) not in _BRAT_FILES:
            kind = f"{suffix} files" if suffix[1:].isalpha() else "links to folders and files of no known kind"
            reading.remark(path, f"not read: in a folder or an archive, {kind} are passed over unless they are named")
    if not chosen:
        raise CodificaError(f"{given}: holds no note (.txt, .docx, .pdf, .rtf, .odt, .hl7) and no table")
    return chosen


def _kind_of_file(path: str) -> str | None:
    """Return `note`, `table`, `page` or `read-me`, or None for a file that a folder's reading passes over."""
    suffix = suffix_of(path)
    if suffix in _USUAL_NOTES + _OTHER_NOTES:
        return "read-me" if _READ_ME.match(fold(os.path.basename(path))) else "note"
    if suffix in TABLE_SUFFIXES or _is_xml_workbook(path):
        return "table"
    if suffix in _WEB_PAGES:
        return "page"
    # An interface engine saves messages under any extension, or none.
    with suppress(CodificaError):
        return (
            "note"
            if suffix not in _BRAT_FILES and is_file(Path(path)) and is_hl7(read_bytes(Path(path), 1000))
            else None
        )
    return None


def _distinct_names(paths: Sequence[str]) -> list[str]:
    """Name each file without its extension, adding as much of its path as it takes to tell it from the others."""
    # Case is ignored, because names become those of output files, and many file systems ignore it.
    stem_counts = Counter(os.path.splitext(path)[0].lower() for path in paths)
    names = []
    for path in paths:
        stem = os.path.splitext(path)[0]
        names.append(os.path.basename(path if stem_counts[stem.lower()] > 1 else stem))
    for depth in range(2, max((path.count(os.sep) for path in paths), default=0) + 1):
        counts = Counter(map(str.lower, names))
        for index, name in enumerate(names):
            if counts[name.lower()] > 1 and depth < len(parts := PurePath(paths[index]).parts):
                names[index] = f"{parts[-depth]}/{name}"
    # A name that is not valid in the file system's encoding could not be written out.
    return [name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in names]


def is_table(source: Source, reading: Reading) -> bool:
    if (suffix := suffix_of(source.path)) in (".txt", ".tab", ".dat"):
        return bool(reading.text_columns) or is_tab_separated(Path(source.path), reading)
    return suffix in TABLE_SUFFIXES or _is_xml_workbook(source.path)


def _is_xml_workbook(path: str) -> bool:
    """Return whether a file is the XML of Excel 2003, under the extension that Excel itself gives it."""
    return suffix_of(path) == ".xml" and b"office:spreadsheet" in read_bytes(Path(path), 2000).replace(b"\0", b"")


def count_notes(sources: Sequence[Source], reading: Reading) -> int:
    """Return about how many notes there are, for the progress bar. A `.txt` file counts as one, and is not opened."""
    tables = [Path(source.path) for source in sources if suffix_of(source.path) in TABLE_SUFFIXES]
    return len(sources) - len(tables) + sum(count_rows(path, reading) for path in tables)


def read_notes(sources: Sequence[Source], reading: Reading) -> Iterator[Document]:
    """Yield the notes of each source. A file or a row that cannot be read is refused, and the reading goes on."""
    for source in sources:
        with reading.refusing():
            read = read_table if is_table(source, reading) else read_file
            yield from read(Path(source.path), source.name, reading)
    reading.sum_up()
