"""The text layer of a PDF, with the values of its form."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError, require
from codifica.io.files import open_seekable, reporting_damage
from codifica.io.markup import PICTURES
from codifica.io.notes.pages import Page
from codifica.io.reading import Reading

logger = logging.getLogger(__name__)


@dataclass(order=True)
class _Piece:
    x: float
    y: float
    text: str


def read_pdf(path: Path, reading: Reading) -> list[Page]:
    """Return the pages. Reading stops once the text is longer than a note may be."""
    try:
        pypdf = require("pypdf", "pdf")
    except CodificaError as error:
        raise CodificaError(f"{path}: {error}") from None
    # pypdf's warnings quote the file's content.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages: list[str] = []
    with open_seekable(path, reading.max_file_bytes) as stream, reporting_damage(path, "PDF"):
        for page in pypdf.PdfReader(stream).pages:
            pages.append(_page_text(page))
            if sum(map(len, pages)) > reading.max_characters:
                break
            if pages[-1].strip() and page.images:
                reading.remark(path, PICTURES)
    blank = [str(number) for number, text in enumerate(pages, 1) if not text.strip()]
    if len(blank) == len(pages):
        raise CodificaError(f"{path}: the PDF has no text layer, so it is probably a scan; run OCR on it first")
    if blank:
        logger.warning(f"{path}: no text layer on page {', '.join(blank)}; a scan needs OCR first")
    return list(map(Page, pages))


def _page_text(page: Any) -> str:
    """Return a page's text with each field's value beside its label, so that "Metástasis: no" is read as one."""
    annotations = [annotation.get_object() for annotation in page.annotations or ()]
    fields = [(list(map(float, field["/Rect"])), value) for field in annotations if (value := _field_value(field))]
    if not fields:
        return str(page.extract_text())
    pieces: list[_Piece] = []

    def keep(text: str, cm: list[float], tm: list[float], *font: Any) -> None:
        pieces.append(_Piece(tm[4] * cm[0] + tm[5] * cm[2] + cm[4], tm[4] * cm[1] + tm[5] * cm[3] + cm[5], text))

    page.extract_text(visitor_text=keep)
    unlabelled = []
    for (left, bottom, _, top), value in sorted(fields, key=lambda field: (-field[0][3], field[0][0])):
        line = [piece for piece in pieces if piece.text.strip() and bottom - 3 <= piece.y <= top]
        # A check box has its label on the right, and any other field on the left.
        if value in "☒☐" and (label := min((piece for piece in line if piece.x > left), default=None)):
            label.text = f"{value} {label.text}"
        elif label := max((piece for piece in line if piece.x <= left), default=None):
            words = label.text.rstrip()
            label.text = f"{words} {value}{label.text.removeprefix(words)}"
        else:
            unlabelled.append(value)
    return "\n".join(["".join(piece.text for piece in pieces), *unlabelled])


def _field_value(annotation: Any) -> str:
    """Return what a form's field or a typed-on text shows, and "" for any other annotation."""
    is_hidden = annotation.get("/F", 0) & 2
    if is_hidden or annotation.get("/Subtype") not in ("/Widget", "/FreeText"):
        return ""
    if annotation["/Subtype"] == "/FreeText":
        return str(annotation.get("/Contents", ""))
    kind = annotation.get_inherited("/FT")
    if kind == "/Btn":
        return ("☐" if annotation["/AS"] == "/Off" else "☒") if "/AS" in annotation else ""
    value = annotation.get_inherited("/V", "") if kind != "/Sig" else ""
    # A list's entry may be a code with the words that are shown for it.
    shown = {str(entry[0]): str(entry[1]) for entry in annotation.get_inherited("/Opt", []) if isinstance(entry, list)}
    values = value if isinstance(value, list) else [value]
    return "; ".join(shown.get(entry, entry) for entry in values if isinstance(entry, str))
