"""Workbooks: reading Excel's, OpenDocument's and the HTML that is exported as `.xls`, and writing Excel's."""

import io
import logging
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.storage import replacing
from codifica.io.columns import TOP_ROWS, Grid, count_usual_headings, find_header, is_filled
from codifica.io.exports.rows import Sheet
from codifica.io.files import (
    OLE_SIGNATURE,
    decode,
    open_package,
    open_seekable,
    read_bytes,
    reporting_damage,
)
from codifica.io.layout import CUT, GAP, HIDDEN, STRUCK
from codifica.io.notes.web import NOT_XML, parse_html, rows_with_cells, span_of, visible_text
from codifica.io.reading import Reading
from codifica.io.tables.cells import HIDDEN_SHEET, UNREAD_OBJECTS, Extent, SheetDetails, Struck, as_shown
from codifica.io.tables.excel_2003 import WORKBOOK_START, excel_2003_grids
from codifica.io.tables.ods import ods_details
from codifica.io.tables.xlsb import measure_xlsb
from codifica.io.tables.xlsx import xlsx_details

logger = logging.getLogger(__name__)

_WITHDRAWN = "a struck-out row was left out, as withdrawn"
#: Excel's limits. It counts a cell's characters in UTF-16 units.
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_WIDTHS = {"mention": 32, "description": 40, "descriptions": 50, "sentence": 80, "behaviour": 24, "label": 24}
_WIDTHS |= {"reasons": 40, "evidence": 80, "reports": 30, "modifier": 40}


def workbook_grids(path: Path, head: bytes, reading: Reading) -> dict[str, Grid]:
    """Return the visible sheets by title. `head` is the file's first bytes."""
    # xlrd is imported only when a workbook is read, so that the command starts quickly.
    from codifica.io.tables.xls import xls_grids

    grids = xls_grids(path, reading) if head.startswith(OLE_SIGNATURE) else _zipped_grids(path, reading)
    return _reporting_struck_cells(grids, path, reading)


def _zipped_grids(path: Path, reading: Reading) -> dict[str, Grid]:
    """Return the visible sheets of an `.xlsx`, `.xlsb` or `.ods` workbook by title."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open_seekable(path, reading.max_file_bytes) as stream, reporting_damage(path, "workbook"):
        extent = Extent(stream.seek(0, io.SEEK_END))
        with open_package(path, "workbook", reading.max_file_bytes, reading.max_bytes) as package:
            measure_xlsb(package, extent)
            details = xlsx_details(package, extent) | ods_details(package, extent)
            if any(name.startswith(("xl/comments", "xl/drawings/drawing")) for name in package.namelist()):
                reading.remark(path, UNREAD_OBJECTS)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)

    def rows(title: str, pending_details: SheetDetails) -> Grid:
        def shown(values: list[Any], line: int) -> list[str]:
            found = pending_details.pop(line, {})
            # calamine leaves out the last rows and columns if they have only formulas without values.
            values += [""] * (max(found, default=-1) + 1 - len(values))
            return [as_shown(value, found.get(column, 0)) for column, value in enumerate(values)]

        with reporting_damage(path, "workbook"):
            sheet = book.get_sheet_by_name(title)
            if start := sheet.start:
                # calamine's rows begin at the sheet's first, but its cells at the first column that has any.
                for line, values in enumerate(sheet.iter_rows(), 1):
                    if values.count("") < len(values) or line in pending_details:
                        yield line, shown([""] * start[1] + values, line)
            for line in sorted(pending_details):
                yield line, shown([], line)

    grids = {}
    for sheet in book.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:
            reading.remark(f"{path}[{sheet.name}]", HIDDEN_SHEET)
        elif sheet.typ == SheetTypeEnum.WorkSheet:
            grids[sheet.name] = rows(sheet.name, details.get(sheet.name, {}))
    return grids


def html_grids(path: Path, reading: Reading) -> dict[str, Grid]:
    """Return a page's visible outermost tables by number, or the visible sheets of Excel 2003's XML by title."""
    data = read_bytes(path, reading.max_file_bytes + 1)
    if len(data) > reading.max_file_bytes:
        raise CodificaError(f"{path}: too large for a table in HTML or XML; save it as CSV")
    source, extent = decode(data, path, reading.encoding), Extent(len(data))
    if WORKBOOK_START.match(source):
        return _reporting_struck_cells(excel_2003_grids(source, path, reading), path, reading)
    if "urn:schemas-microsoft-com:office:excel" in source:
        # Excel hides the end of a text that is wider than its column, but that is still the cell's value.
        source = re.sub(r"<span\s+style='display:\s*none'>", "<span>", source)
    with reporting_damage(path, "workbook"):
        page = parse_html(source)

    def rows(table: Any) -> Grid:
        with reporting_damage(path, "workbook"):
            for line, (_, elements) in enumerate(rows_with_cells(table), 1):
                spans = [span_of(element, "colspan") for element in elements]
                extent.add(cells=sum(spans))
                cells: list[str] = []
                for element, span in zip(elements, spans, strict=True):
                    cells += [_html_cell(element)] + [""] * (span - 1)
                yield line, cells

    grids = {}
    for number, table in enumerate(page.xpath("//table[not(ancestor::table)]"), 1):
        if table.xpath("ancestor-or-self::*[@hidden]"):
            reading.remark(f"{path}[{number}]", HIDDEN_SHEET)
        else:
            grids[str(number)] = rows(table)
            if table.xpath(".//*[@hidden][ancestor::td][normalize-space()]"):
                reading.remark(path, HIDDEN)
    return _reporting_struck_cells(grids, path, reading)


def _html_cell(element: Any) -> str:
    content = element.text_content()
    if CUT in content or GAP in content:
        return Struck(visible_text(element))
    return visible_text(element) if len(element) else content.strip()


def _reporting_struck_cells(grids: dict[str, Grid], path: Path, reading: Reading) -> dict[str, Grid]:
    """Return the same sheets, which say where text was struck out, and count the withdrawn rows, as they are read."""

    def rows(title: str) -> Grid:
        used = ((line, cells) for line, cells in grids[title] if cells and any(map(_is_used, cells)))
        top = list(islice(used, TOP_ROWS))
        header_line = _find_header_line(top, reading, is_only_sheet=len(grids) == 1)
        for line, cells in chain(top, used):
            if Struck in map(type, cells):
                is_withdrawn = not any(map(is_filled, cells))
                reading.remark(f"{path}[{title}]:{line}", _WITHDRAWN if is_withdrawn else STRUCK)
                if is_withdrawn and header_line is not None and line > header_line:
                    reading.replaced += 1
                cells = [str(cell) if isinstance(cell, Struck) else cell for cell in cells]
            yield line, cells

    return {title: rows(title) for title in grids}


def _is_used(cell: str) -> bool:
    return is_filled(cell) or isinstance(cell, Struck)


def _find_header_line(top: list[tuple[int, list[str]]], reading: Reading, is_only_sheet: bool) -> int | None:
    """Return the line of a sheet's header, or None for a sheet without reports, such as a cover or a legend."""
    if not (filled := [(line, cells) for line, cells in top if any(map(is_filled, cells))]):
        return None
    line, header = filled[find_header([cells for _, cells in filled], reading)]
    return line if is_only_sheet or count_usual_headings(header, reading) > 1 else None


def write_xlsx(sheets: Iterable[Sheet], path: Path) -> None:
    """Write each view on a worksheet, or on several if it is too long for one. No text becomes a formula."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    cut_cells = 0
    # The rows wait beside the output, and not in the system's temporary folder, where a kill would leave them for good.
    with replacing(path) as file, tempfile.TemporaryDirectory(".tmp", f"{file.stem}.", path.parent) as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True, "nan_inf_to_errors": True})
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
            worksheet.write_string(line, column, NOT_XML.sub(" ", value).replace("</r>", "</r> "), text_format)
        elif value not in (None, ""):
            worksheet.write(line, column, value)
    return cut_cells
