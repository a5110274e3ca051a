"""CSV and TSV. Rows are read with their line numbers, and no cell of a user's text is written as a formula."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from codifica.core.errors import CodificaError
from codifica.io.columns import is_heading, names_text
from codifica.io.grids import TOP_ROWS, Grid, header_place
from codifica.io.reading import Reading
from codifica.io.rows import Sheet
from codifica.io.text import text_lines

SEPARATORS = "\t;,|"
_LONGEST_CELL = 2**26
_NO_SEPARATOR = "\x1f"
_FORMULA_SIGNS = ("=", "+", "-", "@")


def delimited_rows(
    path: Path, separator: str, longest_cell: int = _LONGEST_CELL
) -> Iterator[tuple[int, list[str] | None]]:
    """Each row after the line on which it starts. A row whose quoting is broken, or that is too long, is None."""
    lines = text_lines(path, 2 * longest_cell)
    taken: list[str] = []
    put_back: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
            yield line

    csv.field_size_limit(max(longest_cell, csv.field_size_limit()))
    number, reader = 1, csv.reader(feed(), delimiter=separator, strict=True)
    while True:
        taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            # The quotation mark may have swallowed good rows, so reading goes on from the next line.
            put_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(feed(), delimiter=separator, strict=True)
            # Databases write tab-separated files with no quoting at all.
            yield number, taken[0].rstrip("\r\n").split("\t") if separator == "\t" else None
        else:
            yield number, cells
        number += len(taken)


def numbered_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The rows of a table whose first column is short, after their places (`file:line`), trimmed, and none blank."""
    # Later columns are full of commas and bars, so only the first separator of each line counts.
    firsts = Counter(m[0] for line in islice(text_lines(path), 200) if (m := re.search(f"[{SEPARATORS}]", line)))
    name = str(path)
    for number, row in delimited_rows(path, max(SEPARATORS, key=firsts.__getitem__)):
        if row is None:
            raise CodificaError(f"{path}:{number}: a quotation mark is not closed, or not doubled inside a cell")
        cells = [*map(str.strip, row)]
        while cells and not cells[-1]:
            cells.pop()
        if cells and cells != ["sep="]:
            yield f"{name}:{number}", cells


def csv_grid(path: Path, reading: Reading) -> Grid:
    """Split at whichever separator gives the widest header."""
    longest = 2 * reading.max_characters + 1000

    def header_quality(separator: str) -> tuple[bool, bool, int]:
        top = [cells for _, cells in islice(delimited_rows(path, separator, longest), TOP_ROWS) if cells and any(cells)]
        header = top[header_place(top, reading)] if top else []
        # Prose has every separator but the tab.
        has_tabs = separator == "\t" and len(header) > 1
        return any(names_text(cell, reading) for cell in header), has_tabs, len(header) * all(map(is_heading, header))

    return delimited_rows(path, max(_NO_SEPARATOR + SEPARATORS, key=header_quality), longest)


def write_csv(sheet: Sheet, stream: TextIO) -> None:
    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) else cell

    writer = csv.writer(stream)
    writer.writerow(map(inert, sheet.columns))
    writer.writerows(map(inert, row) for row in sheet.rows)
