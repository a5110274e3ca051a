"""The size of an `.xlsb` workbook, measured before calamine holds its sheets in memory."""

import zipfile
from collections.abc import Iterator

from codifica.io.files import related_parts
from codifica.io.tables.cells import Extent

#: The types of the records that matter here. Each cell's record begins with its column.
_ROW, _SHARED_STRING_CELL, _SHARED_STRING = 0, 7, 19
_FILLED_CELLS = range(2, 12)


def measure_xlsb(package: zipfile.ZipFile, extent: Extent) -> None:
    """Count the sheets in `extent`."""
    strings = _records(package, "xl/sharedStrings.bin")
    lengths = [_integer(record, 1) for kind, record in strings if kind == _SHARED_STRING]
    for name in related_parts(package, "xl/workbook.bin").values():
        line = height = width = 0
        for kind, record in _records(package, name) if name.startswith("xl/worksheets/") else ():
            if kind == _ROW:
                line = _integer(record, 0) + 1
            elif kind in _FILLED_CELLS:
                height, width = max(height, line), max(width, _integer(record, 0) + 1)
                length = lengths[_integer(record, 8)] if kind == _SHARED_STRING_CELL else 0
                extent.add(filled_cells=1, characters=length)
        extent.add(cells=height * width)


def _integer(record: bytes, offset: int) -> int:
    return int.from_bytes(record[offset : offset + 4], "little")


def _records(package: zipfile.ZipFile, name: str) -> Iterator[tuple[int, bytes]]:
    """Yield each record's type and content."""
    data, position = package.read(name) if name in package.NameToInfo else b"", 0

    def number() -> int:
        """Read a number that has seven bits in each byte. The eighth bit says that another byte follows."""
        nonlocal position
        value = 0
        for shift in (0, 7, 14, 21):
            byte, position = data[position], position + 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    while position < len(data):
        kind, size = number(), number()
        position += size
        yield kind, data[position - size : position]
