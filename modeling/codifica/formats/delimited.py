"""Rows of a TSV or CSV file, with their line numbers."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from codifica.formats.text import text_lines
from codifica.model.errors import CodificaError

SEPARATORS = "\t;,|"
_LONGEST_CELL = 2**26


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
    for number, row in delimited_rows(path, max(SEPARATORS, key=firsts.__getitem__)):
        if row is None:
            raise CodificaError(f"{path}:{number}: a quotation mark is not closed, or not doubled inside a cell")
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and cells != ["sep="]:
            yield f"{path}:{number}", cells
