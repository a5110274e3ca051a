"""Finding the files among the inputs, naming them, and reading each as one note or as a table of notes."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.files import OLE_SIGNATURE, ZIP_SIGNATURE, is_file, open_bytes, suffix_of, walk_archive, walk_folder
from codifica.io.notes.office import read_office
from codifica.io.notes.pdf import read_pdf
from codifica.io.reading import Reading
from codifica.io.tables.delimited import is_tab_separated
from codifica.io.tables.reader import TABLE_SUFFIXES, count_rows, read_table

_USUAL_NOTES, _OTHER_NOTES, _WEB_PAGES = (".txt", ".docx", ".pdf"), (".rtf", ".odt", ".doc"), (".html", ".htm")
_SCANS = (".tif", ".tiff", ".jpg", ".jpeg", ".png", ".bmp")
_BRAT_FILES = (".ann", ".conf")
_STANDARD_INPUT = "-"
_PDF_SIGNATURE = b"%PDF-"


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
                paths.setdefault(os.path.abspath("stdin" if path == _STANDARD_INPUT else path), path)
    return list(map(Source, _distinct_names([path.removesuffix(".gz") for path in paths]), paths.values()))


def _list_files(given: Path, reading: Reading) -> list[str]:
    if str(given) != _STANDARD_INPUT and not given.exists():
        raise CodificaError(f"{given}: no such file or folder")
    if str(given) == _STANDARD_INPUT or not (given.is_dir() or given.suffix.lower() == ".zip"):
        return [str(given)]
    files = list(walk_folder(given)) if given.is_dir() else walk_archive(given)
    present = set(map(suffix_of, files))
    # A table beside notes is more often their index or their gold codes, and a page is often a review.
    wanted = (_USUAL_NOTES if present.intersection(_USUAL_NOTES) else TABLE_SUFFIXES) + _OTHER_NOTES
    wanted = wanted if present.intersection(wanted) else _WEB_PAGES
    for path in files:
        suffix = suffix_of(path)
        if suffix in _SCANS:
            reading.refuse(CodificaError(f"{path}: a picture, which has no text; run OCR on it first"))
        elif suffix not in wanted + _BRAT_FILES:
            kind = f"{suffix} files" if suffix[1:].isalpha() else "links to folders and files of no known kind"
            reading.remark(path, f"not read: in a folder or an archive, {kind} are passed over unless they are named")
    if not present.intersection(wanted):
        raise CodificaError(f"{given}: holds no note (.txt, .docx, .pdf, .rtf, .odt) and no table")
    return [path for path in files if suffix_of(path) in wanted]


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
    return suffix in TABLE_SUFFIXES


def count_notes(sources: Sequence[Source], reading: Reading) -> int:
    """Return about how many notes there are, for the progress bar. A `.txt` file counts as one, and is not opened."""
    tables = [Path(source.path) for source in sources if suffix_of(source.path) in TABLE_SUFFIXES]
    return len(sources) - len(tables) + sum(count_rows(path, reading) for path in tables)


def read_notes(sources: Sequence[Source], reading: Reading) -> Iterator[Document]:
    """Yield the notes of each source. A file or a row that cannot be read is refused, and the reading goes on."""
    for source in sources:
        with reading.refusing():
            if is_table(source, reading):
                yield from read_table(Path(source.path), source.name, reading)
            else:
                yield Document(source.name, _read_note(Path(source.path), reading))
    reading.sum_up()


def _read_note(path: Path, reading: Reading) -> str:
    """Return the text of a file, or of standard input."""
    if str(path) == _STANDARD_INPUT:
        place = "standard input"
        text = reading.repaired(_decode(sys.stdin.buffer.read(reading.max_bytes + 1), place, reading), place)
    else:
        place, text = str(path), _read_file(path, reading)
    reading.check_text(text, place)
    return text


def _read_file(path: Path, reading: Reading) -> str:
    """Return a file's text. The content decides the format, since exports are often named wrongly."""
    # The file is opened only once for plain text, since it may be a pipe.
    with open_bytes(path) as stream:
        data = stream.read(len(_PDF_SIGNATURE))
        if data.startswith(ZIP_SIGNATURE):
            return read_office(path, reading)
        if data == _PDF_SIGNATURE or suffix_of(path) == ".pdf":
            return "\n".join(page.text for page in read_pdf(path, reading))
        data += stream.read(reading.max_bytes)
    if suffix_of(path) in (".docx", ".odt", ".doc") and not data.lstrip().startswith((b"{\\rtf", b"<", OLE_SIGNATURE)):
        raise CodificaError(f"{path}: not a Word or OpenDocument file, or damaged")
    text = _decode(data, path, reading)
    # Gold offsets count the text as it is.
    return text if is_file(path.with_suffix(".ann")) else reading.repaired(text, path)


def _decode(data: bytes, place: object, reading: Reading) -> str:
    if data.startswith(OLE_SIGNATURE):
        raise CodificaError(f"{place}: an old or password-protected Office file; save it as .docx or .xlsx")
    if data.startswith((_PDF_SIGNATURE, ZIP_SIGNATURE)):
        raise CodificaError(f"{place}: a PDF or an Office file, which must be given by its name")
    if len(data) > reading.max_bytes:
        raise reading.too_long(place)
    return reading.decode(data, place)
