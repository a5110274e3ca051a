"""CSV, TSV and XLSX: rows of cells, with a header somewhere near the top."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from codifica.formats.delimited import SEPARATORS, delimited_rows
from codifica.formats.text import opened
from codifica.inputs.columns import is_heading, names_text
from codifica.inputs.reading import Reading
from codifica.model.errors import CodificaError

#: Rows after their line numbers. None is a row that could not be split.
Grid = Iterable[tuple[int, list[str] | None]]
#: A row by column name, or the reason why there is none.
Row = dict[str, Any] | str

_TOP_ROWS = 30
_NO_SEPARATOR = "\x1f"


def csv_grid(path: Path, reading: Reading) -> Grid:
    """Split at whichever separator gives the widest header."""
    longest = 2 * reading.max_characters + 1000

    def header_quality(separator: str) -> tuple[bool, bool, int]:
        top = [
            cells for _, cells in islice(delimited_rows(path, separator, longest), _TOP_ROWS) if cells and any(cells)
        ]
        header = top[_header_place(top, reading)] if top else []
        # Prose has every separator but the tab.
        has_tabs = separator == "\t" and len(header) > 1
        return any(names_text(cell, reading) for cell in header), has_tabs, len(header) * all(map(is_heading, header))

    return delimited_rows(path, max(_NO_SEPARATOR + SEPARATORS, key=header_quality), longest)


def _header_place(rows: Sequence[Sequence[str]], reading: Reading) -> int:
    """The first row that names a text column or else is as wide as any. A title above a wider table is neither."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    named = [place for place, cells in enumerate(rows) if any(names_text(cell, reading) for cell in cells)]
    named = [place for place in named if all(map(is_heading, rows[place]))]
    wide = [place for place in named if widths[place] >= max(widths) - 1 and widths[place] > 1]
    is_one_column = (
        named and (widths[named[0]] > 1 or len(rows[named[0]]) == 1) and widths.count(max(widths)) <= len(rows) / 2
    )
    return (wide or (named if is_one_column or max(widths) == 1 else []) or [widths.index(max(widths))])[0]


def named_rows(grid: Grid, reading: Reading) -> tuple[list[str], Iterator[tuple[int, Row]]]:
    """The column names, and the rows below them."""
    filled = ((line, cells) for line, cells in grid if cells is None or any(cell.strip() for cell in cells))
    top = list(islice(filled, _TOP_ROWS))
    if not top:
        return [], iter(())
    place = _header_place([cells or [] for _, cells in top], reading)
    header = top[place][1] or []
    names: list[str] = []
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        names.append(name if name not in names else f"{name} {number}")

    def named(cells: list[str] | None) -> Row:
        if cells is None:
            return "a quotation mark is not closed or not doubled inside a cell, or the cell is too long"
        if any(cell.strip() for cell in cells[len(names) :]):
            return (
                f"the row has more cells than the header's {len(names)}; a text with separators needs quotation marks"
            )
        padded = zip(names, header, [*cells, *[""] * len(names)], strict=False)
        return {name: cell for name, heading, cell in padded if heading.strip() or cell}

    return names, ((line, named(cells)) for line, cells in chain(top[place + 1 :], filled) if cells != header)


@contextmanager
def sheet_grids(path: Path) -> Iterator[dict[str, Grid]]:
    """The visible sheets, by name."""
    import openpyxl

    with opened(path) as stream:
        try:
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
            raise CodificaError(f"{path}: not an XLSX workbook, or damaged, or protected by a password") from error
        yield {sheet.title: _sheet_rows(sheet, path) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _sheet_rows(sheet: Any, path: Path) -> Grid:
    # Some exporters state a wrong size, at which reading would stop.
    sheet.reset_dimensions()
    try:
        for line, row in enumerate(sheet.iter_rows(), 1):
            yield line, [_shown(cell) for cell in row]
    except (zipfile.BadZipFile, zlib.error, ValueError, SyntaxError) as error:
        raise CodificaError(f"{path}: the sheet {sheet.title!r} is damaged") from error


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, so that 42 in the format 00000 keeps its zeros."""
    value = cell.value
    if isinstance(value, str):
        return re.sub("_x(00[01][0-9A-F]|005F)_", lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if value is None else str(value)
