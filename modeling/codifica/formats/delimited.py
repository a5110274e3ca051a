"""Rows of a TSV or CSV file, with their places."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from codifica.formats.text import BOM, read_text
from codifica.model.errors import CodificaError

_SEPARATORS = "\t;,"


def numbered_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each row that is not blank, after its place (`file:line`), with its cells trimmed."""
    text = read_text(path).removeprefix(BOM)
    lines = [line for line in text.splitlines()[:50] if line.strip()]
    # Descriptions are full of commas, so a tab or a semicolon on many of the lines outranks them.
    common = (sep for sep in _SEPARATORS if 2 * sum(sep in line for line in lines) >= len(lines))
    separator = "\t" if "\t" in text else next(common, "\t")
    if lines and all(re.match(r"[^\t;,]*\|", line) for line in lines):
        separator = "|"
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield f"{path}:{line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise CodificaError(f"{path}:{line}: a quotation mark is not closed, or not doubled inside a cell") from error
