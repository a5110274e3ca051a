"""Writing Excel workbooks. No cell of a user's text becomes a formula."""

import logging
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from codifica.io.exports.rows import Sheet

logger = logging.getLogger(__name__)

#: Excel's limits. It counts a cell's characters in UTF-16 units.
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_WIDTHS = {"mention": 32, "description": 40, "descriptions": 50, "sentence": 80, "behaviour": 24, "label": 24}
_WIDTHS |= {"reasons": 40, "evidence": 80, "reports": 30, "modifier": 40}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_xlsx(sheets: Iterable[Sheet], path: Path) -> None:
    """Write each view on a worksheet, going on in another if it has more rows than one holds."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    cut_cells = 0
    # The rows wait beside the output, and not in the system's temporary folder, where a kill would leave them for good.
    with tempfile.TemporaryDirectory(".tmp", path.name.removesuffix("tmp"), path.parent) as folder:
        book = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True, "nan_inf_to_errors": True})
        text_format = book.add_format({"num_format": "@"})
        try:
            for sheet in sheets:
                worksheet = _add_worksheet(book, sheet.name, sheet.columns, text_format)
                for number, row in enumerate(sheet.rows):
                    page, line = divmod(number, _SHEET_ROWS)
                    if page and not line:
                        worksheet = _add_worksheet(book, f"{sheet.name}{page}", sheet.columns, text_format)
                    cut_cells += _write_row(worksheet, line + 1, row, text_format)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for worksheet in book.worksheets():
                with suppress(OSError):
                    worksheet.row_data_fh.close()
    if cut_cells:
        remedy = "csv and jsonl hold them whole"
        logger.warning(f"{cut_cells:,} cells pass Excel's {_CELL_CHARACTERS:,} characters and end in …; {remedy}")


def _add_worksheet(book: Any, name: str, headings: Iterable[str], text_format: Any) -> Any:
    worksheet = book.add_worksheet(name)
    worksheet.freeze_panes(1, 0)
    for column, heading in enumerate(headings):
        worksheet.set_column(column, column, _WIDTHS.get(heading, 14))
    _write_row(worksheet, 0, headings, text_format)
    return worksheet


def _write_row(worksheet: Any, line: int, values: Iterable[Any], text_format: Any) -> int:
    """Write a row, and return how many of its cells had to be cut."""
    cut_cells = 0
    for column, value in enumerate(values):
        if isinstance(value, str) and value:
            if len(value) > _CELL_CHARACTERS // 2 and len(units := value.encode("utf-16-le")) > 2 * _CELL_CHARACTERS:
                value = units[: 2 * _CELL_CHARACTERS - 2].decode("utf-16-le", "ignore") + "…"
                cut_cells += 1
            # The library would take "<r>…</r>" for its own markup.
            worksheet.write_string(line, column, _NOT_XML.sub(" ", value).replace("</r>", "</r> "), text_format)
        elif value not in (None, ""):
            worksheet.write(line, column, value)
    return cut_cells
