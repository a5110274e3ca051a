"""The XML workbooks of Excel 2003, which laboratory systems export as `.xls` or `.xml`."""

import datetime
import re
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from codifica.core.errors import CodificaError
from codifica.io.columns import Grid
from codifica.io.files import inherit_styles, parse_xml, reporting_damage
from codifica.io.layout import close_gaps, struck_out
from codifica.io.reading import Reading
from codifica.io.tables.cells import FAILED, HIDDEN_SHEET, UNCALCULATED, Extent, Struck, as_shown, padded_digits

#: The root element, after any declarations and comments.
WORKBOOK_START = re.compile(r"[\s\ufeff]*+(?:(?><\?.*?\?>|<!--.*?-->)\s*+)*+<(?:\w+:)?Workbook\b", re.DOTALL)
#: The day of a cell that holds only a time.
_NO_DAY = datetime.date(1899, 12, 31)


def excel_2003_grids(source: str, path: Path, reading: Reading) -> dict[str, Grid]:
    """Return the visible sheets by title."""
    with reporting_damage(path, "workbook"):
        try:
            book = parse_xml(source.lstrip("\ufeff \t\r\n").rstrip("\0\x1a"))
        except ParseError as error:
            raise CodificaError(f"{path}:{error.position[0]}: the workbook's XML is damaged or cut short") from None
    declared = {}
    for style in book.iterfind("Styles/Style"):
        properties = {
            name: part.get(name, "") for part in style for name in ("StrikeThrough", "Format") if part.get(name)
        }
        declared[style.get("ID", "")] = style.get("Parent", ""), properties
    styles, extent = inherit_styles(declared), Extent(len(source))

    def rows(sheet: Element) -> Grid:
        with reporting_damage(path, "workbook"):
            column_styles: list[str | None] = []
            for column in sheet.iterfind("Table/Column"):
                skipped, count = max(int(column.get("Index", 1)) - 1 - len(column_styles), 0), 1 + _span(column, "Span")
                extent.add(filled_cells=skipped + count)
                column_styles += [None] * skipped + [column.get("StyleID")] * count
            line = width = 0
            for row in sheet.iterfind("Table/Row"):
                line = int(row.get("Index", line + 1))
                cells: list[str] = []
                for cell in row.iterfind("Cell"):
                    skipped, merged = max(int(cell.get("Index", 1)) - 1 - len(cells), 0), _span(cell, "MergeAcross")
                    extent.add(cells=skipped + 1 + merged)
                    cells += [""] * skipped
                    names = [cell.get("StyleID"), row.get("StyleID"), *column_styles[len(cells) : len(cells) + 1]]
                    cells += [_cell_text(cell, styles.get(next(filter(None, names), ""), {}))] + [""] * merged
                # A row's last empty cells are not written.
                width = max(width, len(cells))
                extent.add(cells=width - len(cells))
                yield line, cells + [""] * (width - len(cells))
                line += _span(row, "Span")

    grids = {}
    for number, sheet in enumerate(book.iterfind("Worksheet"), 1):
        title = sheet.get("Name", str(number))
        if "Hidden" in sheet.findtext("WorksheetOptions/Visible", ""):
            reading.remark(f"{path}[{title}]", HIDDEN_SHEET)
        else:
            grids[f"{title} {number}" if title in grids else title] = rows(sheet)
    return grids


def _span(element: Element, attribute: str) -> int:
    return max(int(element.get(attribute) or 0), 0)


def _cell_text(cell: Element, style: dict[str, str]) -> str:
    if (data := cell.find("Data")) is None:
        return UNCALCULATED if cell.get("Formula") else ""
    if data.find(".//S") is not None:
        return Struck(close_gaps(_marked_text(data)).strip())
    text = "".join(data.itertext()).strip()
    if text and style.get("StrikeThrough") == "1":
        return Struck()
    with suppress(ValueError):
        match data.get("Type"):
            case "Error":
                return FAILED
            case "Boolean":
                return str(bool(int(text)))
            case "DateTime":
                moment = datetime.datetime.fromisoformat(text)
                return as_shown(moment.time() if moment.date() == _NO_DAY else moment)
            case "Number":
                # A float would round a long id.
                digits = padded_digits(style.get("Format", ""))
                return text.zfill(digits) if text.isdigit() else as_shown(float(text), digits)
    return text


def _marked_text(element: Element) -> str:
    if element.tag == "S":
        return struck_out("".join(element.itertext()))
    return (element.text or "") + "".join(_marked_text(child) + (child.tail or "") for child in element)
