"""Reading a file that is no table, as one note or as the several reports that it holds."""

import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.files import OLE_SIGNATURE, ZIP_SIGNATURE, is_file, open_bytes, suffix_of
from codifica.io.notes.hl7 import is_hl7, read_hl7
from codifica.io.notes.ocr import read_picture
from codifica.io.notes.office import read_office
from codifica.io.notes.pages import Page
from codifica.io.notes.pdf import read_pdf
from codifica.io.printouts import PrintedReport, add_header, find_reports
from codifica.io.reading import Reading
from codifica.registry.second_opinion import READING_DOUBTS

STANDARD_INPUT = "-"
PICTURE_SUFFIXES = (".tif", ".tiff", ".jpg", ".jpeg", ".png", ".bmp")
_PDF_SIGNATURE = b"%PDF-"
#: Why a report needs review, by the origin of one of its pages.
_PAGE_DOUBTS = {"ocr": "the text was read from a scan", "unread": "a page beside this report could not be read"}
#: A file of many reports has at least two in this many characters.
_OPENING = 200_000
_LINE_END = re.compile(r"\r\n?|\n")


def read_file(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """Yield the notes of a file, or of standard input. The content decides the format: exports are often misnamed."""
    place = "standard input" if str(path) == STANDARD_INPUT else str(path)
    # Gold offsets count the text as it is.
    is_annotated = str(path) != STANDARD_INPUT and is_file(path.with_suffix(".ann"))
    content = _read_content(path, reading)
    if isinstance(content, bytes) and is_hl7(content[:1000]):
        for note in read_hl7(content, name, place, reading):
            with reading.refusing():
                yield reading.finish(note, {}, f"{place}[{note.id}]")
        return
    if isinstance(content, bytes):
        text = _decode(content, place, reading)
        content = [Page(text if is_annotated else reading.repaired(text, place))]
    yield from _printed_notes(content, name, place, reading, reading.splits_files and not is_annotated)


def _read_content(path: Path, reading: Reading) -> bytes | Iterable[Page]:
    """Return the pages of a document or a picture, and the bytes of any other file."""
    if str(path) == STANDARD_INPUT:
        return sys.stdin.buffer.read(reading.max_printout + 1)
    if suffix_of(path) in PICTURE_SUFFIXES:
        return read_picture(path, reading)
    # The file is opened only once for plain text, since it may be a pipe.
    with open_bytes(path) as stream:
        data = stream.read(len(_PDF_SIGNATURE))
        if data.startswith(ZIP_SIGNATURE):
            return [Page(read_office(path, reading))]
        if data == _PDF_SIGNATURE or suffix_of(path) == ".pdf":
            return read_pdf(path, reading)
        data += stream.read(reading.max_printout)
    if len(data) > reading.max_printout:
        raise reading.too_long(path)
    if suffix_of(path) in (".docx", ".odt", ".doc") and not data.lstrip().startswith((b"{\\rtf", b"<", OLE_SIGNATURE)):
        raise CodificaError(f"{path}: not a Word or OpenDocument file, or damaged")
    return data


def _decode(data: bytes, place: object, reading: Reading) -> str:
    if data.startswith(OLE_SIGNATURE):
        raise CodificaError(f"{place}: an old or password-protected Office file; save it as .docx or .xlsx")
    if data.startswith((_PDF_SIGNATURE, ZIP_SIGNATURE)):
        raise CodificaError(f"{place}: a PDF or an Office file, which must be given by its name")
    if len(data) > reading.max_printout:
        raise reading.too_long(place)
    return reading.decode(data, place)


def _printed_notes(pages: Iterable[Page], name: str, place: str, reading: Reading, splits: bool) -> Iterator[Document]:
    """Yield a note for each report in some pages. One of several is named by its number, and a lone one by its file."""
    text, page_starts, origins = _join_pages(pages, place, reading)
    # A text that is too long for a note is refused at once, unless it opens as a file of many reports does.
    if len(text) > reading.max_characters and not (splits and len(find_reports(text[:_OPENING])) > 1):
        raise reading.too_long(place)
    unread = [start for start, origin in zip(page_starts, origins, strict=True) if origin == "unread"]
    reports = find_reports(text, page_starts, unread)
    if not splits and len(reports) > 1:
        reports = [PrintedReport(0, len(text), {})]
    line = 1
    for number, report in enumerate(reports, 1):
        page, last_page = bisect_right(page_starts, report.start) - 1, bisect_left(page_starts, report.end) - 1
        note, where = Document(name, text[report.start : report.end]), place
        add_header(note, report)
        if len(reports) > 1:
            note.id = note.columns.get("report_number", f"{name}-{number}")
            where = f"{place}, page {page + 1}" if len(page_starts) > 1 else f"{place}:{line}"
            line += len(_LINE_END.findall(note.text))
        if doubts := [doubt for origin, doubt in _PAGE_DOUBTS.items() if origin in origins[page : last_page + 1]]:
            note.columns[READING_DOUBTS] = "; ".join(doubts)
        with reading.refusing():
            reading.check_text(note.text, where)
            yield reading.finish(note, {}, where)


def _join_pages(pages: Iterable[Page], place: str, reading: Reading) -> tuple[str, list[int], list[str]]:
    """Return the text of some pages, with the offset and the origin of each."""
    texts, starts, origins, length = [], [], [], 0
    for page in pages:
        texts.append(page.text)
        starts.append(length)
        origins.append(str(page.origin))
        if (length := length + len(page.text) + 1) > reading.max_printout + 1:
            raise reading.too_long(place)
    return "\n".join(texts), starts, origins
