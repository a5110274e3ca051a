"""Workbooks: reading Excel's, OpenDocument's and the HTML that is exported as `.xls`, and writing Excel's."""

import datetime
import logging
import re
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from codifica.core.errors import CodificaError
from codifica.core.storage import replacing
from codifica.io.columns import Grid, Unread
from codifica.io.exports.rows import Sheet
from codifica.io.files import (
    ZIP_SIGNATURE,
    decode,
    local_name,
    open_package,
    open_seekable,
    read_bytes,
    read_part,
    related_parts,
    reporting_damage,
)
from codifica.io.markup import render_html
from codifica.io.reading import Reading

logger = logging.getLogger(__name__)

#: calamine holds every cell up to a sheet's furthest one.
_MOST_CELLS = 30_000_000
_UNCALCULATED = Unread.because("is a formula with no stored value; open the workbook and save it again")
_FAILED = Unread.because("holds a formula's error")
#: What calamine does not tell, by row and column: that a cell has no value, or how many digits it is padded to.
_CellDetails = dict[tuple[int, int], Unread | int]

#: Excel's limits. It counts a cell's characters in UTF-16 units.
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_WIDTHS = {"mention": 32, "description": 40, "descriptions": 50, "sentence": 80, "behaviour": 24, "label": 24}
_WIDTHS |= {"reasons": 40, "evidence": 80, "reports": 30, "modifier": 40}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def workbook_grids(path: Path, head: bytes, reading: Reading) -> dict[str, Grid]:
    """Return the visible sheets by title. `head` is the file's first bytes."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    details: dict[str, _CellDetails] = {}
    if head.startswith(ZIP_SIGNATURE):
        with open_package(path, "workbook", reading.max_file_bytes, reading.max_bytes) as package:
            details = _workbook_details(package, path)
            if any(name.startswith(("xl/comments", "xl/drawings/drawing")) for name in package.namelist()):
                reading.remark(path, "its comments, text boxes and pictures were not read")
    with open_seekable(path, reading.max_file_bytes) as stream, reporting_damage(path, "workbook"):
        book = CalamineWorkbook.from_filelike(stream)

    def rows(title: str, unused_details: _CellDetails) -> Grid:
        with reporting_damage(path, "workbook"):
            sheet, line = book.get_sheet_by_name(title), 0
            if sheet.start:
                # calamine's rows begin at the sheet's first, but its cells at the first column that has any.
                for line, values in enumerate(sheet.iter_rows(), 1):
                    cells = enumerate([""] * sheet.start[1] + values)
                    yield line, [_as_shown(value, unused_details.pop((line, column), 0)) for column, value in cells]
            # calamine leaves out the last rows if they have only formulas without values.
            for (row, column), cell in unused_details.items():
                if isinstance(cell, Unread) and row > line:
                    yield row, [""] * column + [cell]

    grids = {}
    for sheet in book.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:
            reading.remark(f"{path}[{sheet.name}]", "a hidden sheet was passed over")
        elif sheet.typ == SheetTypeEnum.WorkSheet:
            grids[sheet.name] = rows(sheet.name, details.get(sheet.name, {}))
    return grids


def _as_shown(value: Any, detail: Unread | int) -> str:
    """Return a cell as the spreadsheet shows it, so that 42 in the format 00000 keeps its zeros."""
    if isinstance(detail, Unread):
        return detail
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value)).zfill(detail)
    return str(value)


def _workbook_details(package: zipfile.ZipFile, path: Path) -> dict[str, _CellDetails]:
    styles, book = read_part(package, "xl/styles.xml"), read_part(package, "xl/workbook.xml")
    formats = {form.get("numFmtId"): form.get("formatCode", "") for form in styles.iter("numFmt")}
    style_formats = [formats.get(style.get("numFmtId"), "") for style in styles.iterfind("cellXfs/xf")]
    digits = {str(style): len(form) for style, form in enumerate(style_formats) if re.fullmatch("0+", form)}
    # Some programs store 0 for each formula, and leave the calculation to Excel.
    blanks = [None, "0"] if book.find("calcPr[@fullCalcOnLoad='1']") is not None else [None]
    parts = related_parts(package, "xl/workbook.xml")
    return {
        sheet.get("name", ""): _sheet_details(package.open(parts[sheet.get("id", "")]), digits, blanks, path)
        for sheet in book.iter("sheet")
    }


def _sheet_details(part: IO[bytes], digits: dict[str, int], blanks: Sequence[str | None], path: Path) -> _CellDetails:
    """Scan a sheet's XML. `digits` is the padding of each style, and `blanks` are the values of unworked formulas."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    details: _CellDetails = {}
    row = height = width = 0
    for _, element in ElementTree.iterparse(part):
        if local_name(element.tag) != "row":
            continue
        row, column = int(element.get("r", row + 1)), -1
        for cell in element:
            column = xl_cell_to_rowcol(cell.attrib["r"])[1] if cell.get("r") else column + 1
            if not (content := {local_name(child.tag): child.text for child in cell}):
                continue
            if "f" in content and content.get("v") in blanks and not ("v" in content and cell.get("t") == "str"):
                details[row, column] = _UNCALCULATED
            elif cell.get("t") == "e" or cell.get("s") in digits:
                details[row, column] = _FAILED if cell.get("t") == "e" else digits[cell.attrib["s"]]
            height, width = max(height, row), max(width, column + 1)
        element.clear()
    if height * width > _MOST_CELLS:
        raise CodificaError(f"{path}: a sheet spans {height:,} rows of {width:,} cells; save it as CSV")
    return details


def html_grids(path: Path, reading: Reading) -> dict[str, Grid]:
    """Return a page's outermost tables by number. This also reads the XML of Excel 2003, which has the same shape."""
    import lxml.html

    data = read_bytes(path, reading.max_file_bytes + 1)
    if len(data) > reading.max_file_bytes:
        raise CodificaError(f"{path}: too large for a table in HTML; save it as CSV")
    with reporting_damage(path, "workbook"):
        parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
        page = lxml.html.document_fromstring(decode(data, path, reading.encoding).encode(), parser)

    def rows(table: Any) -> Grid:
        for line, row in enumerate(table.xpath("tr | */tr | row"), 1):
            cells: list[str] = []
            for cell in row.xpath("td | th | cell"):
                cells += [""] * (_small_number(cell.get("ss:index", "")) - 1 - len(cells))
                source = lxml.html.tostring(cell, encoding="unicode", with_tail=False)
                is_plain = cell.tag == "cell" or not len(cell)
                cells.append(cell.text_content().strip() if is_plain else render_html(source))
                cells += [""] * (_small_number(cell.get("colspan", "")) - 1)
            yield line, cells

    return {str(n): rows(table) for n, table in enumerate(page.xpath("//table[not(ancestor::table)]"), 1)}


def _small_number(attribute: str) -> int:
    return int(attribute) if re.fullmatch(r"[0-9]{1,3}", attribute) else 1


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
            worksheet.write_string(line, column, _NOT_XML.sub(" ", value).replace("</r>", "</r> "), text_format)
        elif value not in (None, ""):
            worksheet.write(line, column, value)
    return cut_cells
