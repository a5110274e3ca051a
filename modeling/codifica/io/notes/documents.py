"""Reading a file that is one note. The content decides its format, since exports are often named wrongly."""

import sys
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.io.archives import OLE_SIGNATURE, ZIP_SIGNATURE
from codifica.io.files import is_file, open_bytes, suffix_of
from codifica.io.notes.office import read_office
from codifica.io.notes.pdf import read_pdf
from codifica.io.reading import Reading

STANDARD_INPUT = "-"
_PDF_SIGNATURE = b"%PDF-"


def read_document(path: Path, reading: Reading) -> str:
    """Return the text of a file, or of standard input."""
    if str(path) == STANDARD_INPUT:
        place = "standard input"
        text = reading.repaired(_decode(sys.stdin.buffer.read(reading.max_bytes + 1), place, reading), place)
    else:
        place, text = str(path), _read_file(path, reading)
    reading.check_text(text, place)
    return text


def _read_file(path: Path, reading: Reading) -> str:
    # The file is opened only once for plain text, since it may be a pipe.
    with open_bytes(path) as stream:
        data = stream.read(len(_PDF_SIGNATURE))
        if data.startswith(ZIP_SIGNATURE):
            return read_office(path, reading)
        if data == _PDF_SIGNATURE or suffix_of(path) == ".pdf":
            return read_pdf(path, reading)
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
