"""Excel workbooks. No cell of a user's text becomes a formula."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.io.grids import Grid
from codifica.io.rows import Sheet
from codifica.io.text import opened

_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_WIDTHS = {"mention": 32, "description": 40, "descriptions": 50, "sentence": 80, "behaviour": 24, "label": 24}
_WIDTHS |= {"reasons": 40, "evidence": 80, "reports": 30}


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


def write_xlsx(sheets: Iterable[Sheet], path: Path) -> None:
    """A view with more rows than a worksheet holds goes on in another."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.utils import get_column_letter

    def cell(worksheet: Any, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        legal = ILLEGAL_CHARACTERS_RE.sub(" ", value).replace("\uffff", " ").replace("\ufffe", " ")
        text = WriteOnlyCell(worksheet, legal[:_CELL_CHARACTERS])
        text.data_type, text.number_format = "s", "@"
        return text

    book = Workbook(write_only=True)

    def new_worksheet(sheet: Sheet) -> Any:
        worksheet = book.create_sheet(sheet.name)
        worksheet.freeze_panes = "A2"
        for number, heading in enumerate(sheet.columns, 1):
            worksheet.column_dimensions[get_column_letter(number)].width = _WIDTHS.get(heading, 14)
        worksheet.append([cell(worksheet, heading) for heading in sheet.columns])
        return worksheet

    for sheet in sheets:
        worksheet = new_worksheet(sheet)
        for number, row in enumerate(sheet.rows):
            if number and number % _SHEET_ROWS == 0:
                worksheet = new_worksheet(sheet)
            worksheet.append([cell(worksheet, value) for value in row])
    book.save(path)
