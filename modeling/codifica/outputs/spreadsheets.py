"""Flat rows as CSV, XLSX and Parquet. No cell of a user's text becomes a formula."""

import csv
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from codifica.outputs.rows import Sheet

_FORMULA_SIGNS = ("=", "+", "-", "@")
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_WIDTHS = {"mention": 32, "description": 40, "descriptions": 50, "sentence": 80, "behaviour": 24, "label": 24}


def write_csv(sheet: Sheet, stream: TextIO) -> None:
    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) else cell

    writer = csv.writer(stream)
    writer.writerow(map(inert, sheet.columns))
    writer.writerows(map(inert, row) for row in sheet.rows)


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


def write_parquet(sheet: Sheet, path: Path) -> None:
    import pyarrow.parquet

    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema({name: types[kind] for name, kind in sheet.columns.items()})
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while rows := list(islice(sheet.rows, 10_000)):
            writer.write_table(pyarrow.table([list(column) for column in zip(*rows, strict=True)], schema=schema))
