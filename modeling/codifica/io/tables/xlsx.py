"""What calamine does not tell of an `.xlsx` workbook: its size, struck-out text, errors and numbers' leading zeros."""

import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from codifica.io.files import is_on, read_part, related_parts, stream_part
from codifica.io.tables.cells import (
    FAILED,
    UNCALCULATED,
    Detail,
    Extent,
    SheetDetails,
    Struck,
    padded_digits,
    without_struck_runs,
)


class _Style(NamedTuple):
    digits: int = 0
    is_struck: bool = False


_PLAIN = _Style()


class _Text(NamedTuple):
    """A shared or an inline string."""

    length: int
    #: Each run's text and whether it is struck out, or None where the cell's font decides. A plain string has none.
    runs: tuple[tuple[str, bool | None], ...] = ()


def xlsx_details(package: zipfile.ZipFile, extent: Extent) -> dict[str, SheetDetails]:
    """Return the details of each visible sheet by title, and count the sheets in `extent`."""
    book, parts = read_part(package, "xl/workbook.xml"), related_parts(package, "xl/workbook.xml")
    styles = dict(_styles(read_part(package, "xl/styles.xml")))
    strings = [_text(item) for item in stream_part(package, "xl/sharedStrings.xml", "si")]
    # Some programs store 0 for each formula, and leave the calculation to Excel.
    blanks = [None, "0"] if book.find("calcPr[@fullCalcOnLoad='1']") is not None else [None]

    def measured_detail(cell: Element) -> tuple[int, Detail]:
        """Return the length of a cell's value, and its detail."""
        style, kind, value = styles.get(cell.get("s", "0"), _PLAIN), cell.get("t"), cell.findtext("v")
        if kind == "s" and value:
            text = strings[int(value)]
        elif (inline := cell.find("is")) is not None:
            text = _text(inline)
        else:
            text = _Text(len(value or ""))
        runs = [(words, style.is_struck if is_struck is None else is_struck) for words, is_struck in text.runs]
        if any(is_struck for _, is_struck in runs):
            return text.length, without_struck_runs(runs)
        if style.is_struck and not runs:
            return text.length, Struck()
        if cell.find("f") is not None and (value or None) in blanks and not (value is not None and kind == "str"):
            return text.length, UNCALCULATED
        return text.length, FAILED if kind == "e" else style.digits

    def sheet_details(name: str) -> SheetDetails:
        details: SheetDetails = {}
        height = width = 0
        for line, cells in _filled_rows(package, name):
            measured = {column: measured_detail(cell) for column, cell in cells.items()}
            extent.add(filled_cells=len(cells), characters=sum(length for length, _ in measured.values()))
            if found := {column: detail for column, (_, detail) in measured.items() if detail != 0}:
                details.setdefault(line, {}).update(found)
            height, width = max(height, line), max(width, max(cells) + 1)
        extent.add(cells=height * width)
        return details

    visible = (sheet for sheet in book.iter("sheet") if sheet.get("state", "visible") == "visible")
    return {sheet.get("name", ""): sheet_details(parts[sheet.get("id", "")]) for sheet in visible}


def _styles(part: Element) -> Iterator[tuple[str, _Style]]:
    formats = {form.get("numFmtId"): form.get("formatCode", "") for form in part.iter("numFmt")}
    struck_fonts = {str(n) for n, font in enumerate(part.iterfind("fonts/font")) if is_on(font.find("strike"))}
    for number, style in enumerate(part.iterfind("cellXfs/xf")):
        digits = padded_digits(formats.get(style.get("numFmtId"), ""))
        yield str(number), _Style(digits, style.get("fontId") in struck_fonts)


def _text(item: Element) -> _Text:
    runs = []
    for run in item.findall("r"):
        # Excel writes a control character as its code.
        words = re.sub(r"_x(00[\dA-F]{2})_", lambda code: chr(int(code[1], 16)), run.findtext("t", ""))
        runs.append((words, None if run.find("rPr") is None else is_on(run.find("rPr/strike"))))
    if runs and (opening := item.findtext("t")):
        runs.insert(0, (opening, None))
    return _Text(sum(map(len, item.itertext())) + len(runs), tuple(runs))


def _filled_rows(package: zipfile.ZipFile, name: str) -> Iterator[tuple[int, dict[int, Element]]]:
    """Yield each row's number, and by column those of its cells that have a value or a formula."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    line = 0
    for row in stream_part(package, name, "row"):
        line, column = int(row.get("r", line + 1)), -1
        cells: dict[int, Element] = {}
        for cell in row:
            above, column = xl_cell_to_rowcol(cell.attrib["r"]) if cell.get("r") else (line - 1, column + 1)
            # calamine places a cell by its own reference, and holds even one that another replaces.
            if len(cell) and (above != line - 1 or column in cells):
                yield above + 1, {column: cell}
            elif len(cell):
                cells[column] = cell
        if cells:
            yield line, cells
