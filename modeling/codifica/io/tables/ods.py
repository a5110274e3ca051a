"""What calamine does not tell of an `.ods` workbook: its size, struck-out text, errors and numbers' leading zeros."""

import zipfile
from bisect import bisect_right
from xml.etree.ElementTree import Element

from codifica.io.files import read_part, stream_part
from codifica.io.layout import STRUCK, ExpansionError, plain_text
from codifica.io.notes.opendocument import StyledText
from codifica.io.tables.cells import FAILED, Detail, Extent, SheetDetails, Struck

#: calamine drops what lies beyond these without a word.
_MOST_ROWS, _MOST_COLUMNS = 1_048_576, 16_384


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
            if self.height > _MOST_ROWS or self.width > _MOST_COLUMNS:
                raise ExpansionError(f"a sheet has more than {_MOST_ROWS:,} rows or {_MOST_COLUMNS:,} columns")
            if (detail := self._detail(cell, row, start)) != 0:
                details |= dict.fromkeys(range(start, end), detail)
        if details:
            self.details |= dict.fromkeys(range(self.rows + 1, self.rows + copies + 1), details)
        self.rows += copies

    def _detail(self, cell: Element, row: Element, column: int) -> Detail:
        if self.styled.has_line_through:
            index = bisect_right(self.column_ends, column)
            default = row.get("default-cell-style-name") or "".join(self.column_styles[index : index + 1])
            cell.attrib.setdefault("style-name", default)
            self.styled.omissions.clear()
            text = self.styled.text(cell)
            if STRUCK in self.styled.omissions:
                return Struck(plain_text(text).removesuffix("\n"))
        if cell.get("value-type") == "error":
            return FAILED
        number = cell.findtext("p", "") if "value" in cell.attrib else ""
        return len(number) if number.startswith("0") and number.isdigit() else 0


def _repeats(element: Element, direction: str) -> int:
    return max(int(element.get(f"number-{direction}-repeated", 1)), 1)


def _length(cell: Element) -> int:
    """Return how many characters a cell takes, with its formula and with each run of spaces written out."""
    length = len(cell.get("string-value", "")) + len(cell.get("formula", ""))
    for part in cell.iter():
        length += len(part.text or "") + len(part.tail or "") + max(int(part.get("c", 1)), 1)
    return length
