"""CSV and TSV. Rows are read with their line numbers, and no cell of a user's text is written as a formula."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from codifica.core.errors import CodificaError
from codifica.io.columns import TOP_ROWS, Grid, digits_masked, header_place, is_heading, names_text, usual_headings
from codifica.io.exports.rows import Sheet
from codifica.io.files import BOM, SAMPLE_BYTES, decode, head_of, text_lines
from codifica.io.reading import Reading

SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"
_FORMULA_SIGNS = ("=", "+", "-", "@")


def delimited_rows(path: Path, separator: str, reading: Reading) -> Grid:
    """Each row after the line on which it starts. A row whose quoting is broken, or that is too long, is None."""
    longest = 2 * reading.max_characters + 1000
    return _split(text_lines(path, 2 * longest, reading.encoding), separator, longest)


def _split(given: Iterable[str], separator: str, longest_cell: int) -> Iterator[tuple[int, list[str] | None]]:
    lines = iter(given)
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
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells is None or _are_rows(taken, separator):
            # The quotation mark may have swallowed good rows, so reading goes on from the next line.
            put_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(feed(), delimiter=separator, strict=True)
            # Databases write tab-separated files with no quoting at all.
            cells = taken[0].rstrip("\r\n").split("\t") if separator == "\t" else None
        # Such a line was cut short.
        yield number, cells if max(map(len, taken)) < 2 * longest_cell else None
        number += len(taken)


def _are_rows(lines: Sequence[str], separator: str) -> bool:
    """Whether the lines of one row are rather several rows between two stray quotation marks."""
    if len(lines) < 2:
        return False
    rows = [line.split(separator) for line in lines if line.strip()]
    # In prose, a space follows a comma or a semicolon.
    if not all(len(cells) > 1 and not cells[1].startswith(" ") for cells in rows):
        return False
    ids = {digits_masked(cells[0]) for cells in rows}
    are_ids = (
        len(ids) == 1 and "9" in min(ids) and (min(ids) != "9" or separator != "," or len(rows[-1]) == len(rows[0]))
    )
    return len(rows) > 1 and (are_ids or (len({*map(len, rows)}) == 1 and len(rows[0]) > 2 and separator == "\t"))


def numbered_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The rows of a table whose first column is short, after their places (`file:line`), trimmed, and none blank."""
    # Later columns are full of commas and bars, so only the first separator of each line counts.
    firsts = Counter(m[0] for line in islice(text_lines(path), 200) if (m := re.search(f"[{SEPARATORS}]", line)))
    return trimmed_rows(delimited_rows(path, max(SEPARATORS, key=firsts.__getitem__), Reading()), str(path))


def trimmed_rows(grid: Grid, name: str) -> Iterator[tuple[str, list[str]]]:
    for number, row in grid:
        if row is None:
            raise CodificaError(f"{name}:{number}: a quotation mark is not closed, or not doubled inside a cell")
        cells = [*map(str.strip, row)]
        while cells and not cells[-1]:
            cells.pop()
        if cells and cells != ["sep="]:
            yield f"{name}:{number}", cells


def csv_grid(path: Path, reading: Reading) -> Grid:
    """Split at whichever separator gives the best header."""
    head = head_of(path, SAMPLE_BYTES)
    encoding = reading.encoding_of(head, path)
    lines = io.StringIO(decode(head, path, encoding).removeprefix(BOM), newline="").readlines()

    def header_quality(separator: str) -> tuple[int, ...]:
        top = [cells for _, cells in islice(_split(lines, separator, SAMPLE_BYTES), TOP_ROWS) if cells and any(cells)]
        header, *below = top[(place := header_place(top, reading)) :] if top else [[]]
        is_even = len(header) > 1 and 2 * sum(len(cells) == len(header) for cells in below) > len(below)
        # Prose has commas, and never a tab.
        shape = (
            separator == "\t" and len(header) > 1,
            is_even and separator != ",",
            len(header) * all(map(is_heading, header)),
        )
        if not any(names_text(cell, reading) for cell in header):
            return 0, usual_headings(header, reading), *shape
        return 1, usual_headings(header, reading), is_even, -place, *shape

    return delimited_rows(path, max(_NO_SEPARATOR + SEPARATORS, key=header_quality), reading)


def write_csv(sheet: Sheet, stream: TextIO) -> None:
    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) else cell

    writer = csv.writer(stream)
    writer.writerow(map(inert, sheet.columns))
    writer.writerows(map(inert, row) for row in sheet.rows)
