"""The binary workbooks of Excel 95 to 2003.

xlrd reads them because calamine tells nothing of their fonts, and copies a shared text into every cell that uses it.
"""

import io
from itertools import pairwise
from pathlib import Path
from typing import Any

import xlrd
import xlrd.compdoc

from codifica.io.columns import Grid
from codifica.io.files import open_seekable, reporting_damage
from codifica.io.reading import Reading
from codifica.io.tables.cells import (
    FAILED,
    HIDDEN_SHEET,
    UNREAD_OBJECTS,
    Extent,
    Struck,
    as_shown,
    padded_digits,
    without_struck_runs,
)

# xlrd has no setting for this. It would refuse a whole workbook for one emoji that is divided between two records.
xlrd.book.unicode = xlrd.biffh.unicode = lambda data, encoding: data.decode(encoding, "surrogatepass")


def xls_grids(path: Path, reading: Reading) -> dict[str, Grid]:
    """Return the visible sheets by title."""
    grids = {}
    with open_seekable(path, reading.max_file_bytes) as stream, reporting_damage(path, "workbook"):
        extent = Extent(len(data := stream.read()))
        _check_sector_chains(data)
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            # Some exporters write a sector table that xlrd finds wrong and Excel accepts.
            ignore_workbook_corruption=True,
            # xlrd's warnings would go to standard output, and may quote a cell.
            logfile=io.StringIO(),
        )
        for sheet in map(book.sheet_by_index, range(book.nsheets)):
            _measure(sheet, extent)
            if sheet.visibility:
                reading.remark(f"{path}[{sheet.name}]", HIDDEN_SHEET)
                continue
            grids[sheet.name] = _rows(sheet, path)
            if sheet.cell_note_map:
                reading.remark(path, UNREAD_OBJECTS)
    return grids


def _check_sector_chains(data: bytes) -> None:
    """Refuse a damaged file in which a short stream's sectors form a loop, which xlrd would follow for ever."""
    container = xlrd.compdoc.CompDoc(data, logfile=io.StringIO())
    for stream in container.dirlist:
        if stream.name.lower() in ("workbook", "book") and stream.tot_size < container.min_size_std_stream:
            sector, seen = stream.first_SID, set()
            while sector >= 0:
                if sector in seen:
                    raise ValueError("a loop of sectors")
                seen.add(sector)
                sector = container.SSAT[sector]


def _measure(sheet: Any, extent: Extent) -> None:
    extent.add(cells=sheet.nrows * sheet.ncols, characters=sum(map(len, sheet.rich_text_runlist_map.values())))
    for row in range(sheet.nrows):
        values = list(filter(None, sheet.row_values(row)))
        extent.add(filled_cells=len(values), characters=sum(len(value) for value in values if isinstance(value, str)))


def _rows(sheet: Any, path: Path) -> Grid:
    """Yield the rows that have a value, each as far as the sheet's last filled column."""
    with reporting_damage(path, "workbook"):
        last_columns = {row: _last_filled(sheet.row_values(row)) for row in range(sheet.nrows)}
        width = max(last_columns.values(), default=-1) + 1
        for row, last in last_columns.items():
            if last >= 0:
                yield row + 1, [_cell_text(sheet, row, column) if column <= last else "" for column in range(width)]


def _last_filled(values: list[Any]) -> int:
    return max((column for column, value in enumerate(values) if value != ""), default=-1)


def _cell_text(sheet: Any, row: int, column: int) -> str:
    book, kind, value = sheet.book, sheet.cell_type(row, column), sheet.cell_value(row, column)
    if value == "":
        return ""
    style = book.xf_list[sheet.cell_xf_index(row, column)]
    # Each run is an offset and a font. The text before the first run is in the cell's own font.
    runs = [(0, style.font_index), *sheet.rich_text_runlist_map.get((row, column), ())]
    are_struck = [font < len(book.font_list) and bool(book.font_list[font].struck_out) for _, font in runs]
    if kind == xlrd.XL_CELL_TEXT:
        # The offsets count UTF-16 units.
        units, edges = value.encode("utf-16-le", "surrogatepass"), [*(2 * offset for offset, _ in runs), None]
        texts = [units[start:stop].decode("utf-16-le", "replace") for start, stop in pairwise(edges)]
        return without_struck_runs(list(zip(texts, are_struck, strict=True)))
    if are_struck[0]:
        return Struck()
    if kind == xlrd.XL_CELL_ERROR:
        return FAILED
    if kind == xlrd.XL_CELL_DATE:
        return _date_text(value, book.datemode)
    if kind == xlrd.XL_CELL_NUMBER and style.format_key in book.format_map:
        return as_shown(value, padded_digits(book.format_map[style.format_key].format_str or ""))
    return as_shown(bool(value) if kind == xlrd.XL_CELL_BOOLEAN else value)


def _date_text(days: float, date_mode: int) -> str:
    """Return a date, a time of day, or the number itself if it is too large or too small for a date."""
    try:
        moment = xlrd.xldate_as_datetime(days, date_mode)
    except (OverflowError, ValueError):
        return as_shown(days)
    return as_shown(moment.time() if 0 <= days < 1 else moment)
