"""Reading a tumour's codes and its side from the cells of a registry's own table."""

import re
from collections.abc import Mapping
from typing import Any

from codifica.core.errors import CodificaError
from codifica.text.words import fold

#: Each axis's pattern, the template of its standard form, and an example for messages.
_CODES = {
    "morphology": (re.compile(r"(?:m\W*)?([89]\d{3})\W?([0-369])\d?(?:/h)?"), r"\1/\2", "8140/3"),
    "topography": (re.compile(r"c?\W*(\d\d)[.,]?(\d)"), r"C\1.\2", "C18.7"),
}
#: Each laterality in English, Spanish or Catalan, by its word, its initial or its NAACCR number.
_SIDES = {
    "right": re.compile(r"[rd1]\b|right|rt\b|der|dch|drch|dret"),
    "left": re.compile(r"[lie2]\b|left|lt\b|iz|esq"),
    "bilateral": re.compile(r"[b4]\b|bil|both|amb"),
}


def cell_text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def read_codes(row: Mapping[str, Any], axis: str, place: str) -> list[str]:
    """Return the one or more codes in a row's `morphology` or `topography`, in their standard form."""
    pattern, template, example = _CODES[axis]
    cells = row[axis] if isinstance(row.get(axis), list) else re.split(r"[;|]", cell_text(row.get(axis)))
    # A histology of four digits has its behaviour in another column.
    behaviour = cell_text(row.get("behaviour")) if axis == "morphology" else ""
    codes = (cell.lower() + (behaviour if len(cell) == 4 else "") for cell in map(cell_text, cells))
    matches = list(map(pattern.fullmatch, codes))
    if not matches or not all(matches):
        raise CodificaError(f"{place}: {axis!r} is not a code such as {example}")
    return [match.expand(template) for match in matches if match]


def read_morphologies(row: Mapping[str, Any], place: str) -> list[str]:
    # Registries record the primary, so the behaviours /6 (metastatic) and /9 count as /3.
    return [re.sub("/[69]", "/3", code) for code in read_codes(row, "morphology", place)]


def read_side(cell: str) -> str | None:
    """Return `right`, `left` or `bilateral`, or None for any other cell, such as "desconocida"."""
    return next((side for side, pattern in _SIDES.items() if pattern.match(fold(cell))), None)
