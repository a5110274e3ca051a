"""Finding the files among the inputs, naming them, and reading the notes in each."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.docx import read_docx
from codifica.io.pdf import read_pdf
from codifica.io.reading import Reading
from codifica.io.tables import TABLE_SUFFIXES, count_rows, read_table
from codifica.io.text import read_stream, read_text, walk

logger = logging.getLogger(__name__)

STANDARD_INPUT = "-"
_DOCUMENT_SUFFIXES = (".txt", ".docx", ".pdf")


class Source(NamedTuple):
    #: A note's id or, for a table without an id column, the beginning of its rows' ids.
    name: str
    #: A string, because a million `Path` objects would take a gigabyte.
    path: str


def find_sources(inputs: Sequence[Path], reading: Reading) -> list[Source]:
    """The files in the order given, each once."""
    paths: dict[str, str] = {}
    for given in inputs:
        try:
            for path in _files(given):
                paths.setdefault(os.path.abspath("stdin" if path == STANDARD_INPUT else path), path)
        except CodificaError as error:
            reading.refuse(error)
    return list(map(Source, _names(list(paths)), paths.values()))


def _files(given: Path) -> list[str]:
    if str(given) == STANDARD_INPUT or (given.exists() and not given.is_dir()):
        return [str(given)]
    if not given.exists():
        raise CodificaError(f"{given}: no such file or folder")
    documents, tables = list(walk(given, *_DOCUMENT_SUFFIXES)), list(walk(given, *TABLE_SUFFIXES))
    # A table beside notes is more often their index or their gold codes than more notes.
    if documents and tables:
        logger.info(f"note: {given} also holds tables, such as {tables[0]}; name a table to have it read")
    if others := next(walk(given, ".doc", ".rtf", ".odt", ".xls", ".ods"), None):
        logger.info(f"note: {given} holds files that cannot be read, such as {others}; save them as .docx or .xlsx")
    if not documents and not tables:
        raise CodificaError(f"{given}: the folder holds no {', '.join(_DOCUMENT_SUFFIXES)} file or table")
    return documents or tables


def _names(paths: Sequence[str]) -> list[str]:
    """A file's name without its extension, with as much more of its path as it takes to tell it from the others."""
    names = [os.path.splitext(os.path.basename(path))[0] for path in paths]
    # Without case, because names become those of output files, and many file systems ignore it.
    places = Counter(os.path.splitext(path)[0].lower() for path in paths)
    names = [
        os.path.basename(p) if places[os.path.splitext(p)[0].lower()] > 1 else n
        for n, p in zip(names, paths, strict=True)
    ]
    for depth in range(2, max((path.count(os.sep) for path in paths), default=0) + 1):
        counts = Counter(map(str.lower, names))
        for index, name in enumerate(names):
            if counts[name.lower()] > 1 and depth < len(parts := PurePath(paths[index]).parts):
                names[index] = f"{parts[-depth]}/{name}"
    # A name that is not valid in the file system's encoding could not be written out.
    return [name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in names]


def is_table(source: Source, reading: Reading) -> bool:
    path = source.path.lower()
    return path.endswith(TABLE_SUFFIXES) or (bool(reading.text_column) and path.endswith((".txt", ".tab", ".dat")))


def count_notes(sources: Sequence[Source], reading: Reading) -> int:
    """About how many notes there are, for the time left."""
    return sum(count_rows(Path(source.path), reading) if is_table(source, reading) else 1 for source in sources)


def read_notes(sources: Sequence[Source], reading: Reading) -> Iterator[Document]:
    """What cannot be read is refused, and the rest goes on."""
    for source in sources:
        try:
            if is_table(source, reading):
                yield from read_table(Path(source.path), source.name, reading)
            else:
                yield Document(source.name, _text(source.path, reading))
        except CodificaError as error:
            reading.refuse(error)


def _text(path: str, reading: Reading) -> str:
    limit = reading.max_characters + 1
    if path == STANDARD_INPUT:
        return reading.checked(read_stream(sys.stdin.buffer, "standard input", limit), "standard input")
    reader = {".docx": read_docx, ".pdf": read_pdf}.get(os.path.splitext(path)[1].lower(), read_text)
    return reading.checked(reader(Path(path), limit), path)
