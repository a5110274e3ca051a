"""What CSV and workbooks share: rows of cells, with a header somewhere near the top."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, Self

from codifica.io.headings import digits_masked, is_heading, is_surely_header, names_text
from codifica.io.reading import Reading

#: Rows after their line numbers. None is a row that could not be split.
Grid = Iterable[tuple[int, list[str] | None]]
#: A row by column name, or the reason why there is none.
Row = dict[str, Any] | str

TOP_ROWS = 30


class Unread(str):
    """An empty cell that stands for one whose value the file does not give."""

    cause: str

    @classmethod
    def because(cls, cause: str) -> Self:
        cell = cls()
        cell.cause = cause
        return cell


MISSING = Unread.because("is missing: the row has fewer cells than the header")


def _width(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def header_place(rows: Sequence[Sequence[str]], reading: Reading) -> int:
    """The first row that names a text column or else is as wide as most. No row of data can be above it."""
    widths = [*map(_width, rows)]
    usual = max(Counter(widths).most_common(), key=lambda item: (item[1] * (item[0] > 1), item[0]))[0]
    for place, cells in enumerate(rows):
        is_named = any(names_text(cell, reading) for cell in cells) and all(map(is_heading, cells))
        # A title may name a text too, but is narrower than its table.
        is_wide = widths[place] >= max(usual - 1, 2) or (len(cells) == 1 and 2 * widths.count(usual) <= len(rows))
        is_wide |= (known := usual_headings(cells, reading)) > 1
        # A row may also group the headings below it.
        below = rows[place + 1] if place + 1 < len(rows) else ()
        is_over_header = _width(below) >= widths[place] and usual_headings(below, reading) > known
        if is_named and (is_wide or usual == 1) and not is_over_header:
            above = [its for its, width in zip(rows[:place], widths, strict=False) if width >= widths[place]]
            # Such as "Hospital: Norte" above a table of two columns.
            are_labels = all(is_heading(cell) for its in above for cell in its) and is_surely_header(cells, reading)
            if not above or (
                are_labels and not any(is_surely_header(its, reading) and _is_over_ids(its, rows) for its in above)
            ):
                return place
    return next(place for place, width in enumerate(widths) if width >= min(usual, max(usual - 1, 2)))


def usual_headings(cells: Sequence[str], reading: Reading) -> int:
    return sum(is_surely_header([cell], reading) for cell in cells)


def _is_over_ids(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    below = rows[rows.index(cells) + 1]
    return bool(below) and "9" in digits_masked(below[0])


def named_rows(grid: Grid, reading: Reading, place: object) -> tuple[list[str], Iterator[tuple[int, Row]]]:
    """The column names, and the rows below them."""
    filled = (
        (line, cells)
        for line, cells in grid
        if cells is None or any(cell.strip() or isinstance(cell, Unread) for cell in cells)
    )
    top = list(islice(filled, TOP_ROWS))
    if not top:
        return [], iter(())
    first = header_place([cells or [] for _, cells in top], reading)
    header, below = top[first][1] or [], [cells or [""] for _, cells in top[first + 1 :]]
    # R gives its row numbers no heading.
    is_numbered = all(len(cells) == len(header) + 1 and cells[0] == str(n) for n, cells in enumerate(below, 1))
    if len(below) > 1 and is_numbered and not any(cell.startswith(" ") for cells in below for cell in cells):
        header = ["", *header]
    if above := [line for line, cells in top[:first] if not (cells and cells[0].startswith("sep="))]:
        lines = f"line {above[0]}" if len(above) == 1 else f"lines {above[0]} to {above[-1]}"
        reading.remark(place, f"{lines}, above the header, passed over", logging.INFO)
    names: dict[str, str] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        while name in names:
            name = f"{name} {number}"
        names[name] = cell

    def named(cells: list[str] | None) -> Row:
        if cells is None:
            return "a quotation mark is not closed or not doubled inside a cell, or the cell is too long"
        if _width(cells[len(names) :]):
            return (
                f"the row has more cells than the header's {len(names)}; a text with separators needs quotation marks"
            )
        padded = zip(names.items(), chain(cells, [MISSING] * len(names)), strict=False)
        return {name: cell for (name, heading), cell in padded if heading.strip() or cell}

    rows = chain(top[first + 1 :], filled)
    # An export that was joined from several repeats its header.
    return [*names], ((line, named(cells)) for line, cells in rows if cells != header)
