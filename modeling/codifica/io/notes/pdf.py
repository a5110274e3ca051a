"""The text layer of a PDF, with the values of its form. Reading stops once it passes the limit."""

import logging
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError, require
from codifica.io.archives import as_damage
from codifica.io.files import seekable
from codifica.io.markup import PICTURES
from codifica.io.reading import Reading

logger = logging.getLogger(__name__)


def read_pdf(path: Path, reading: Reading) -> str:
    try:
        pypdf = require("pypdf", "pdf")
    except CodificaError as error:
        raise CodificaError(f"{path}: {error}") from None
    # Its warnings quote the file's content.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages: list[str] = []
    with seekable(path, 8 * reading.max_bytes) as stream, as_damage(path, "PDF"):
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
    return "\n".join(pages)


def _page_text(page: Any) -> str:
    """A field's value goes after the label on its left, so that "Metástasis: no" is read as one."""
    annotations = (its.get_object() for its in page["/Annots"]) if "/Annots" in page else ()
    fields = [([*map(float, its["/Rect"])], value) for its in annotations if (value := _value(its))]
    if not fields:
        return str(page.extract_text())
    pieces: list[list[Any]] = []

    def keep(text: str, cm: list[float], tm: list[float], *font: Any) -> None:
        pieces.append([tm[4] * cm[0] + tm[5] * cm[2] + cm[4], tm[4] * cm[1] + tm[5] * cm[3] + cm[5], text])

    page.extract_text(visitor_text=keep)
    rest = []
    for (left, bottom, _, top), value in sorted(fields, key=lambda field: (-field[0][3], field[0][0])):
        beside = [its for its in pieces if its[2].strip() and bottom - 3 <= its[1] <= top]
        if value in "☒☐" and (after := [its for its in beside if its[0] > left]):
            min(after)[2] = f"{value} {min(after)[2]}"
        elif before := [its for its in beside if its[0] <= left]:
            label = max(before)
            label[2] = f"{label[2].rstrip()} {value}{label[2][len(label[2].rstrip()) :]}"
        else:
            rest.append(value)
    return "\n".join(["".join(its[2] for its in pieces), *rest])


def _value(annotation: Any) -> str:
    is_hidden = annotation.get("/F", 0) & 2
    if is_hidden or annotation.get("/Subtype") not in ("/Widget", "/FreeText"):
        return ""
    if annotation["/Subtype"] == "/FreeText":
        return str(annotation.get("/Contents", ""))
    if (kind := annotation.get_inherited("/FT")) == "/Btn":
        return "" if "/AS" not in annotation else "☐" if annotation["/AS"] == "/Off" else "☒"
    value = annotation.get_inherited("/V", "") if kind != "/Sig" else ""
    # A list's entry may be a code with the words that are shown for it.
    shown = {str(its[0]): str(its[1]) for its in annotation.get_inherited("/Opt", []) if isinstance(its, list)}
    values = value if isinstance(value, list) else [value]
    return "; ".join(shown.get(its, its) for its in values if isinstance(its, str))
