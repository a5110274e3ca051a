"""A file that is one note. Its content says what it is, since exports are often named wrongly."""

import sys
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.io.archives import OLE_SIGNATURE, ZIP_SIGNATURE, office_package
from codifica.io.files import decode, is_file, opened, suffix_of
from codifica.io.markup import PICTURES
from codifica.io.notes.office import docx_text, odt_text
from codifica.io.notes.pdf import read_pdf
from codifica.io.reading import Reading

STANDARD_INPUT = "-"
_PDF_SIGNATURE = b"%PDF-"


def read_document(path: Path, reading: Reading) -> str:
    if str(path) == STANDARD_INPUT:
        return _plain_text(sys.stdin.buffer.read(reading.max_bytes + 1), "standard input", reading, True)
    with opened(path) as stream:
        data = stream.read(len(_PDF_SIGNATURE))
        is_text = not data.startswith((_PDF_SIGNATURE, ZIP_SIGNATURE))
        data += stream.read(reading.max_bytes) if is_text else b""
    if data.startswith(ZIP_SIGNATURE):
        return reading.checked(_office_text(path, reading), path)
    if not is_text or suffix_of(path) == ".pdf":
        return reading.checked(read_pdf(path, reading), path)
    if suffix_of(path) in (".docx", ".odt", ".doc") and not data.lstrip().startswith((b"{\\rtf", b"<", OLE_SIGNATURE)):
        raise CodificaError(f"{path}: not a Word or OpenDocument file, or damaged")
    # Gold offsets count the text as it is.
    return _plain_text(data, path, reading, not is_file(path.with_suffix(".ann")))


def _plain_text(data: bytes, place: object, reading: Reading, may_repair: bool) -> str:
    if data.startswith(OLE_SIGNATURE):
        raise CodificaError(f"{place}: an old or password-protected Office file; save it as .docx or .xlsx")
    if data.startswith((_PDF_SIGNATURE, ZIP_SIGNATURE)):
        raise CodificaError(f"{place}: a PDF or an Office file, which must be given by its name")
    if len(data) > reading.max_bytes:
        raise reading.too_long(place)
    text = decode(data, place, reading.encoding_of(data, place))
    return reading.checked(reading.plain(text, place) if may_repair else text, place)


def _office_text(path: Path, reading: Reading) -> str:
    with office_package(path, reading, "Word or OpenDocument file") as package:
        names = package.namelist()
        text = odt_text(package, path, reading) if "content.xml" in names else docx_text(package, path, reading)
        has_pictures = any(name.startswith(("word/media/", "media/", "Pictures/")) for name in names)
    if has_pictures and not text.strip():
        raise CodificaError(f"{path}: it has a picture and no text, so it is probably a scan; run OCR on it first")
    if has_pictures:
        reading.remark(path, PICTURES)
    return text
