"""What calamine does not tell of an `.ods` workbook: its size, struck-out text, errors and numbers' leading zeros."""

import re
import zipfile
from bisect import bisect_right
from xml.etree.ElementTree import Element

from codifica.io.files import read_part, stream_part
from codifica.io.layout import STRUCK, plain_text
from codifica.io.notes.opendocument import StyledText
from codifica.io.tables.cells import FAILED, Detail, Extent, SheetDetails, Struck


def ods_details(package: zipfile.ZipFile, extent: Extent) -> dict[str, SheetDetails]:
    """Return the details of each sheet by title, and count the sheets in `extent`. calamine loads hidden ones too."""
    styles = read_part(package, "styles.xml").findall("styles/style")
    details = {}
    sheet = _Sheet(StyledText(styles, set()), extent)
    for element in stream_part(package, "content.xml", "automatic-styles", "table-column", "table-row", "table"):
        if element.tag == "automatic-styles":
            sheet.styled = StyledText([*styles, *element.iter("style")], set())
        elif element.tag == "table-column":
            sheet.add_columns(element)
        elif element.tag == "table-row":
            sheet.add_rows(element)
        else:
            extent.add(cells=sheet.height * sheet.width)
            details[element.get("name", "")], sheet = sheet.details, _Sheet(sheet.styled, extent)
    return details


class _Sheet:
    """What has been read of a sheet so far."""

    def __init__(self, styled: StyledText, extent: Extent) -> None:
        self.styled, self.extent = styled, extent
        self.details: SheetDetails = {}
        #: How many rows have been read, and how far the filled cells reach.
        self.rows = self.height = self.width = 0
        #: Where each run of columns ends, and the style of its cells.
        self.column_ends: list[int] = []
        self.column_styles: list[str] = []

    def add_columns(self, columns: Element) -> None:
        self.column_ends.append(sum(self.column_ends[-1:]) + _repeats(columns, "columns"))
        self.column_styles.append(columns.get("default-cell-style-name", ""))

    def add_rows(self, row: Element) -> None:
        copies, end = _repeats(row, "rows"), 0
        details: dict[int, Detail] = {}
        for cell in row:
            start, end = end, end + _repeats(cell, "columns")
            if not len(cell) and not any(name == "formula" or "value" in name for name in cell.attrib):
                continue
            count = copies * (end - start)
            self.extent.add(filled_cells=count, characters=count * _length(cell))
            self.height, self.width = self.rows + copies, max(self.width, end)
            index = bisect_right(self.column_ends, start)
            default_style = row.get("default-cell-style-name") or "".join(self.column_styles[index : index + 1])
            if (detail := self._detail(cell, default_style)) != 0:
                details |= dict.fromkeys(range(start, end), detail)
        if details:
            self.details |= dict.fromkeys(range(self.rows + 1, self.rows + copies + 1), details)
        self.rows += copies

    def _detail(self, cell: Element, default_style: str) -> Detail:
        cell.attrib.setdefault("style-name", default_style)
        self.styled.omissions.clear()
        text = self.styled.text(cell)
        if STRUCK in self.styled.omissions:
            return Struck(plain_text(text).removesuffix("\n"))
        is_padded = "value" in cell.attrib and re.fullmatch(r"0\d+\n", text)
        return FAILED if cell.get("value-type") == "error" else len(text.strip()) if is_padded else 0


def _repeats(element: Element, direction: str) -> int:
    return max(int(element.get(f"number-{direction}-repeated", 1)), 1)


def _length(cell: Element) -> int:
    """Return how many characters a cell takes, with its formula and with each run of spaces written out."""
    spaces = sum(max(int(run.get("c", 1)), 1) for run in cell.iter("s"))
    stored = len(cell.get("string-value", "")) + len(cell.get("formula", ""))
    return spaces + stored + sum(len(part.text or "") + len(part.tail or "") + 1 for part in cell.iter())
