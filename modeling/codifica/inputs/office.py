"""The text of Word and PDF files. Reading stops once it passes `limit` characters."""

import logging
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

from codifica.extras import require
from codifica.formats.text import opened
from codifica.messages import say
from codifica.model.errors import CodificaError

_MARKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}
#: A second copy of a text box, text that was moved away, and a paragraph's tab stops.
_NOT_TEXT = ("Fallback", "moveFrom", "pPr")


def read_docx(path: Path, limit: int) -> str:
    """The body in reading order, with its tables, text boxes and tracked insertions, which python-docx leaves out."""
    pieces, length, hidden = [], 0, 0
    try:
        with opened(path) as stream, zipfile.ZipFile(stream) as archive:
            name = next(name for name in sorted(archive.namelist()) if name.startswith("word/document"))
            for event, element in ElementTree.iterparse(archive.open(name), ("start", "end")):
                tag = element.tag.rpartition("}")[2]
                hidden += (tag in _NOT_TEXT) * (1 if event == "start" else -1)
                if event == "end":
                    if not hidden and (piece := element.text if tag == "t" else _MARKS.get(tag)):
                        pieces.append(piece)
                        length += len(piece)
                    element.clear()
                if length > limit:
                    break
    except (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, StopIteration, RuntimeError) as error:
        raise CodificaError(f"{path}: not a Word document, or damaged, or protected by a password") from error
    return "".join(pieces)


def read_pdf(path: Path, limit: int) -> str:
    try:
        pypdf = require("pypdf", "pdf")
    except CodificaError as error:
        raise CodificaError(f"{path}: {error}") from None
    # Its warnings quote the file's content.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages: list[str] = []
    with opened(path) as stream:
        try:
            for page in pypdf.PdfReader(stream).pages:
                pages.append(page.extract_text())
                if sum(map(len, pages)) > limit:
                    break
        except Exception as error:  # a damaged file raises nearly anything
            raise CodificaError(f"{path}: not a PDF, or damaged, or protected by a password") from error
    blank = [str(number) for number, text in enumerate(pages, 1) if not text.strip()]
    if len(blank) == len(pages):
        raise CodificaError(f"{path}: the PDF has no text layer, so it is probably a scan; run OCR on it first")
    if blank:
        say(f"warning: {path}: no text layer on page {', '.join(blank)}; a scanned page needs OCR first")
    return "\n".join(pages)
