"""The text layer of a PDF. Reading stops once it passes `limit` characters."""

import logging
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.extras import require
from codifica.io.text import opened

logger = logging.getLogger(__name__)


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
        logger.warning(f"{path}: no text layer on page {', '.join(blank)}; a scanned page needs OCR first")
    return "\n".join(pages)
