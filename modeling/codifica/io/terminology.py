"""Code lists: a code in the first column or under its heading, with its description and any synonyms."""

import re
from collections.abc import Iterator
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.schemes import Scheme
from codifica.core.terminology import Terminology
from codifica.io.delimited import numbered_rows, trimmed_rows
from codifica.io.reading import Reading
from codifica.io.tables import sheet_grids

_CODE_HEADINGS = {"code", "codes", "codigo", "código", "cod", "id"}


def read_terminology(path: Path, scheme: Scheme) -> Terminology:
    terms: dict[str, list[str]] = {}
    code_column, is_top, sheet = 0, True, ""
    for place, columns in _rows(path):
        # Titles and a header may come before a sheet's first code.
        is_top, sheet = is_top or place.rpartition(":")[0] != sheet, place.rpartition(":")[0]
        if is_top and (named := [n for n, cell in enumerate(columns) if cell.lower() in _CODE_HEADINGS]):
            code_column = min(named, key=lambda number: columns[number].lower() == "id")
            continue
        code = scheme.canonical(columns.pop(code_column) if code_column < len(columns) else "")
        if is_top and not (scheme.fits(code) or re.search(r"\d[./]|^\d", code)):
            continue
        scheme.check(code, place)
        known, is_top = terms.setdefault(code, []), False
        for cell in columns:
            # A row number is no description.
            for synonym in () if cell.isdigit() else cell.split("|"):
                if (synonym := " ".join(synonym.split())) and synonym not in known:
                    known.append(synonym)
    if not terms:
        raise CodificaError(f"{path}: no usable row; expected a code in the first column, then its description")
    return Terminology(terms, scheme)


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    if (sheets := sheet_grids(path, Reading())) is None:
        yield from numbered_rows(path)
    for title, grid in (sheets or {}).items():
        rows = list(trimmed_rows(grid, f"{path}[{title}]"))
        # A sheet's table need not begin in its first column.
        indent = min((next(n for n, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
        yield from ((place, cells[indent:]) for place, cells in rows)
