"""The text of a Word file. Reading stops once it passes `limit` characters."""

import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

from codifica.core.errors import CodificaError
from codifica.io.text import opened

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
