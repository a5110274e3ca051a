"""CSV and TSV. Rows are read with their line numbers, and no cell of a user's text is written as a formula."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from codifica.core.errors import CodificaError
from codifica.io import columns
from codifica.io.columns import TOP_ROWS, Grid
from codifica.io.exports.rows import Sheet
from codifica.io.files import BOM, SAMPLE_BYTES, is_file, read_bytes, text_lines
from codifica.io.reading import Reading

SEPARATORS = "\t;,|"
BROKEN_QUOTING = "a quotation mark is not closed, or not doubled inside a cell"
#: A separator that no text has, which reads a file as one column.
NO_SEPARATOR = "\x1f"
_FORMULA_SIGNS = ("=", "+", "-", "@")
#: A negative number is no formula, and surveys write a missing answer as one.
_NEGATIVE = re.compile(r"-[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")


def delimited_rows(path: Path, separator: str, reading: Reading) -> Grid:
    """Return the rows, each with the line on which it starts. A row with broken quoting, or too long, is None."""
    longest_cell = 2 * reading.max_characters + 1000
    return _split_lines(text_lines(path, 2 * longest_cell, reading.encoding), separator, longest_cell)


def _split_lines(lines: Iterator[str], separator: str, longest_cell: int) -> Grid:
    row_lines: list[str] = []
    put_back: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, ""):
            row_lines.append(line)
            yield line

    csv.field_size_limit(max(longest_cell, csv.field_size_limit()))
    number, reader = 1, csv.reader(feed(), delimiter=separator, strict=True)
    while True:
        row_lines.clear()
        try:
            cells: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            cells = None
        if cells is None or _are_several_rows(row_lines, separator):
            # The quotation mark may have swallowed good rows, so reading goes on from the next line.
            put_back.extendleft(reversed(row_lines[1:]))
            del row_lines[1:]
            reader = csv.reader(feed(), delimiter=separator, strict=True)
            # Databases write tab-separated files with no quoting at all.
            cells = row_lines[0].rstrip("\r\n").split("\t") if separator == "\t" else None
        was_cut_short = max(map(len, row_lines)) >= 2 * longest_cell
        yield number, None if was_cut_short else cells
        number += len(row_lines)


def _are_several_rows(lines: Sequence[str], separator: str) -> bool:
    """Return whether the lines of one row are really several rows between two stray quotation marks."""
    if len(lines) < 2:
        return False
    rows = [line.split(separator) for line in lines if line.strip()]
    # In prose, a space follows a comma or a semicolon.
    if len(rows) < 2 or any(len(cells) < 2 or cells[1].startswith(" ") for cells in rows):
        return False
    shape, *other_shapes = {columns.id_shape(cells[0]) for cells in rows}
    may_be_decimals = shape == "9" and separator == "," and len(rows[-1]) != len(rows[0])
    start_with_ids = "9" in shape and not other_shapes and not may_be_decimals
    return start_with_ids or (separator == "\t" and len(set(map(len, rows))) == 1 and len(rows[0]) > 2)


def _top_rows(grid: Grid) -> list[list[str]]:
    return [cells for _, cells in islice(grid, TOP_ROWS) if cells and any(cells)] or [[]]


def csv_grid(path: Path, reading: Reading) -> Grid:
    """Return the rows of a table of notes, split at whichever separator gives the best header."""
    lines = io.StringIO(reading.decode(read_bytes(path, SAMPLE_BYTES), path).removeprefix(BOM), newline="").readlines()

    def header_quality(separator: str) -> tuple[int, ...]:
        rows = _top_rows(_split_lines(iter(lines), separator, SAMPLE_BYTES))
        index = columns.find_header(rows, reading)
        header, *below = rows[index:]
        is_even = len(header) > 1 and 2 * sum(len(cells) == len(header) for cells in below) > len(below)
        width = len(header) if all(map(columns.could_be_heading, header)) else 0
        # Prose has commas, and never a tab.
        shape = separator == "\t" and len(header) > 1, is_even and separator != ",", width
        if not any(columns.is_text_heading(cell, reading.text_columns) for cell in header):
            return 0, columns.count_usual_headings(header, reading), *shape
        return 1, columns.count_usual_headings(header, reading), is_even, -index, *shape

    return delimited_rows(path, max(NO_SEPARATOR + SEPARATORS, key=header_quality), reading)


def is_tab_separated(path: Path, reading: Reading) -> bool:
    """Return whether a `.txt` file is a table of notes, as Excel saves one, and not a note."""
    with suppress(CodificaError):
        if is_file(path) and b"\t" in read_bytes(path, 500):
            rows = _top_rows(delimited_rows(path, "\t", reading))
            header, *below = rows[columns.find_header(rows, reading) :]
            is_even = 3 * sum(len(cells) == len(header) for cells in rows) > 2 * len(rows)
            names_text = any(columns.is_text_heading(cell, reading.text_columns) for cell in header)
            # A note's own fields, as in "Diagnóstico, tab, melanoma", have one usual heading in a row.
            is_header = all(map(columns.could_be_heading, header)) and columns.count_usual_headings(header, reading) > 1
            return bool(below) and is_even and names_text and is_header
    return False


def list_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Return the `trimmed_rows` of a file whose first column is short, such as a code or a document's name."""
    # Later columns are full of commas and bars, so only the first separator of each line counts.
    firsts = (re.search(f"[{SEPARATORS}]", line) for line in islice(text_lines(path), 200))
    counts = Counter(match[0] for match in firsts if match)
    return trimmed_rows(delimited_rows(path, max(SEPARATORS, key=counts.__getitem__), Reading()), str(path))


def trimmed_rows(grid: Grid, name: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each filled row's place (`name:line`), and its cells without spaces around them or empty ones after."""
    for number, row in grid:
        if row is None:
            raise CodificaError(f"{name}:{number}: {BROKEN_QUOTING}")
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and cells != ["sep="]:
            yield f"{name}:{number}", cells


def defused(cell: Any) -> Any:
    """Return a cell that a spreadsheet will not take for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_SIGNS) and not _NEGATIVE.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def write_csv(sheet: Sheet, stream: TextIO) -> None:
    writer = csv.writer(stream)
    writer.writerow(map(defused, sheet.columns))
    writer.writerows(map(defused, row) for row in sheet.rows)
