"""The text of a Word or OpenDocument file, as its reader sees it.

The XML is walked in `word.py` and `opendocument.py` because python-docx, docx2python, mammoth, odfdo and odfpy all show
hidden text, and most show a form's prompts or lose its answers. Either fault changes the diagnosis.
"""

from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.io.files import open_package
from codifica.io.layout import PICTURES, join_sections
from codifica.io.notes.opendocument import opendocument_sections
from codifica.io.notes.word import word_sections
from codifica.io.reading import Reading


def read_office(path: Path, reading: Reading) -> str:
    """Return a file's text, with each section between its page headers and its footers."""
    omissions: set[str] = set()
    with open_package(path, "Word or OpenDocument file", reading.max_file_bytes, reading.max_bytes) as package:
        names = package.namelist()
        is_word = "content.xml" not in names
        sections = word_sections(package, path, omissions) if is_word else opendocument_sections(package, omissions)
        text = join_sections(sections)
    if any(name.startswith(("word/media/", "media/", "Pictures/")) for name in names):
        if not any(section.body.strip() for section in sections):
            raise CodificaError(f"{path}: it has a picture and no text, so it is probably a scan; run OCR on it first")
        omissions.add(PICTURES)
    for message in sorted(omissions):
        reading.remark(path, message)
    return text
