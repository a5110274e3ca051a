"""Reading workbooks: Excel's and OpenDocument's through calamine, and the HTML that is exported as `.xls`."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from codifica.core.errors import CodificaError
from codifica.io.archives import ZIP_SIGNATURE, as_damage, local_name, office_package, read_part, related_parts
from codifica.io.columns import Grid, Unread
from codifica.io.files import decode, seekable
from codifica.io.markup import html_text
from codifica.io.reading import Reading

#: calamine holds every cell up to a sheet's furthest one.
_MOST_CELLS = 30_000_000
_UNCALCULATED = Unread.because("is a formula with no stored value; open the workbook and save it again")
_FAILED = Unread.because("holds a formula's error")
#: By row and column: a cell's unread value, or the number of digits that it is shown with.
_Peculiar = dict[tuple[int, int], Unread | int]


def workbook_grids(path: Path, head: bytes, reading: Reading) -> dict[str, Grid]:
    """The visible sheets, by name."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    peculiar: dict[str, _Peculiar] = {}
    if head.startswith(ZIP_SIGNATURE):
        with office_package(path, reading, "workbook") as package:
            peculiar = _peculiar_cells(package, path)
            if any(re.match(r"xl/(comments|drawings/drawing)", name) for name in package.namelist()):
                reading.remark(path, "its comments, text boxes and pictures were not read")
    with seekable(path, 8 * reading.max_bytes) as stream, as_damage(path, "workbook"):
        book = CalamineWorkbook.from_filelike(stream)

    def rows(name: str) -> Grid:
        with as_damage(path, "workbook"):
            sheet, its = book.get_sheet_by_name(name), peculiar.get(name, {})
            # Its rows begin at the sheet's first, and its cells at the first column that has any.
            left, line = sheet.start[1] if sheet.start else 0, 0
            for line, values in enumerate(sheet.iter_rows() if sheet.start else (), 1):
                cells = enumerate([*[""] * left, *values])
                yield line, [_shown(value, its.pop((line, column), 0)) for column, value in cells]
            for (row, column), cell in its.items():
                if isinstance(cell, Unread) and row > line:
                    yield row, [*[""] * column, cell]

    grids = {}
    for sheet in book.sheets_metadata:
        if sheet.visible != SheetVisibleEnum.Visible:
            reading.remark(f"{path}[{sheet.name}]", "a hidden sheet was passed over")
        elif sheet.typ == SheetTypeEnum.WorkSheet:
            grids[sheet.name] = rows(sheet.name)
    return grids


def _shown(value: Any, peculiarity: Unread | int) -> str:
    """A cell as the spreadsheet shows it, so that 42 in the format 00000 keeps its zeros."""
    if isinstance(peculiarity, Unread):
        return peculiarity
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value)).zfill(peculiarity)
    return str(value)


def _peculiar_cells(package: zipfile.ZipFile, path: Path) -> dict[str, _Peculiar]:
    """What calamine does not tell of an XLSX file, by sheet."""
    styles = read_part(package, "xl/styles.xml")
    formats = {its.get("numFmtId"): its.get("formatCode", "") for its in styles.iter("numFmt")}
    codes = (formats.get(its.get("numFmtId"), "") for its in styles.iterfind("cellXfs/xf"))
    digits = {str(number): len(code) for number, code in enumerate(codes) if re.fullmatch("0+", code)}
    parts, found = related_parts(package, "xl/workbook.xml"), {}
    book = read_part(package, "xl/workbook.xml")
    # Some programs store 0 for each formula, and leave the rest to Excel.
    no_values = (None, "0") if book.find("calcPr[@fullCalcOnLoad='1']") is not None else (None,)
    for sheet in book.iter("sheet"):
        cells: _Peculiar = {}
        height = width = 0
        for row, column, cell in _cells(package.open(parts[sheet.get("id", "")])):
            content = {local_name(child.tag): child.text for child in cell}
            if "f" in content and content.get("v") in no_values and not ("v" in content and cell.get("t") == "str"):
                cells[row, column] = _UNCALCULATED
            elif cell.get("t") == "e" or cell.get("s") in digits:
                cells[row, column] = _FAILED if cell.get("t") == "e" else digits[cell.attrib["s"]]
            height, width = max(height, row), max(width, column + 1)
        if height * width > _MOST_CELLS:
            raise CodificaError(f"{path}: a sheet spans {height:,} rows of {width:,} cells; save it as CSV")
        found[sheet.get("name", "")] = cells
    return found


def _cells(part: Any) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Those that hold something, after their row from 1 and their column from 0."""
    row = 0
    for _, element in ElementTree.iterparse(part):
        if local_name(element.tag) == "row":
            row, column = int(element.get("r", row + 1)), -1
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")[:3]
                column = (
                    sum((ord(its) - 64) * 26**n for n, its in enumerate(letters[::-1])) - 1 if letters else column + 1
                )
                if len(cell):
                    yield row, column, cell
            element.clear()


def html_grids(path: Path, reading: Reading) -> dict[str, Grid]:
    """Each outermost table, by its number. The XML of Excel 2003 has the same shape."""
    import lxml.html

    with seekable(path, 8 * reading.max_bytes) as stream:
        if len(data := stream.read(8 * reading.max_bytes + 1)) > 8 * reading.max_bytes:
            raise CodificaError(f"{path}: too large for a table in HTML; save it as CSV")
    with as_damage(path, "workbook"):
        parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
        page = lxml.html.document_fromstring(decode(data, path, reading.encoding).encode(), parser)

    def rows(table: Any) -> Grid:
        for line, row in enumerate(table.xpath("tr | */tr | row"), 1):
            cells: list[str] = []
            for cell in row.xpath("td | th | cell"):
                cells += [""] * (_number(cell.get("ss:index")) - 1 - len(cells))
                inside = lxml.html.tostring(cell, encoding="unicode", with_tail=False)
                is_plain = cell.tag == "cell" or not len(cell)
                cells += [cell.text_content().strip() if is_plain else html_text(inside)]
                cells += [""] * (_number(cell.get("colspan")) - 1)
            yield line, cells

    return {str(n): rows(table) for n, table in enumerate(page.xpath("//table[not(ancestor::table)]"), 1)}


def _number(attribute: str | None) -> int:
    return int(attribute) if attribute and re.fullmatch(r"[0-9]{1,3}", attribute) else 1
