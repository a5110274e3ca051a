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

_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_WIDTHS = {"mention": 32, "description": 40, "descriptions": 50, "sentence": 80, "behaviour": 24, "label": 24}
_WIDTHS |= {"reasons": 40, "evidence": 80, "reports": 30, "modifier": 40}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_xlsx(sheets: Iterable[Sheet], path: Path) -> None:
    """A view with more rows than a worksheet holds goes on in another."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    cut = 0

    def write_row(worksheet: Any, row: int, values: Iterable[Any]) -> None:
        nonlocal cut
        for column, value in enumerate(values):
            if isinstance(value, str) and value:
                # Excel counts UTF-16 units.
                if (
                    len(value) > _CELL_CHARACTERS // 2
                    and len(units := value.encode("utf-16-le")) > 2 * _CELL_CHARACTERS
                ):
                    value, cut = units[: 2 * _CELL_CHARACTERS - 2].decode("utf-16-le", "ignore") + "…", cut + 1
                # The library would take "<r>…</r>" for its own markup.
                text = _NOT_XML.sub(" ", value).replace("</r>", "</r> ")
                worksheet.write_string(row, column, text, as_text)
            elif value not in (None, ""):
                worksheet.write(row, column, value)

    # The rows wait beside the output, and not in the system's temporary folder, where a kill would leave them for good.
    with tempfile.TemporaryDirectory(".tmp", path.name.removesuffix("tmp"), path.parent) as waiting:
        book = Workbook(
            path, {"constant_memory": True, "tmpdir": waiting, "use_zip64": True, "nan_inf_to_errors": True}
        )
        as_text = book.add_format({"num_format": "@"})

        def new_worksheet(sheet: Sheet, number: int) -> Any:
            worksheet = book.add_worksheet(f"{sheet.name}{number or ''}")
            worksheet.freeze_panes(1, 0)
            for column, heading in enumerate(sheet.columns):
                worksheet.set_column(column, column, _WIDTHS.get(heading, 14))
            write_row(worksheet, 0, sheet.columns)
            return worksheet

        try:
            for sheet in sheets:
                worksheet = new_worksheet(sheet, 0)
                for number, row in enumerate(sheet.rows):
                    if number and number % _SHEET_ROWS == 0:
                        worksheet = new_worksheet(sheet, number // _SHEET_ROWS)
                    write_row(worksheet, 1 + number % _SHEET_ROWS, row)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for worksheet in book.worksheets():
                with suppress(OSError):
                    worksheet.row_data_fh.close()
    if cut:
        logger.warning(
            f"{cut:,} cells pass Excel's {_CELL_CHARACTERS:,} characters and end in …; csv and jsonl hold them whole"
        )
