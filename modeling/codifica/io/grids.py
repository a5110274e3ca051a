"""What CSV and workbooks share: rows of cells, with a header somewhere near the top."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from codifica.io.columns import is_heading, names_text
from codifica.io.reading import Reading

#: Rows after their line numbers. None is a row that could not be split.
Grid = Iterable[tuple[int, list[str] | None]]
#: A row by column name, or the reason why there is none.
Row = dict[str, Any] | str

TOP_ROWS = 30


def header_place(rows: Sequence[Sequence[str]], reading: Reading) -> int:
    """The first row that names a text column or else is as wide as any. A title above a wider table is neither."""
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    named = [place for place, cells in enumerate(rows) if any(names_text(cell, reading) for cell in cells)]
    named = [place for place in named if all(map(is_heading, rows[place]))]
    wide = [place for place in named if widths[place] >= max(widths) - 1 and widths[place] > 1]
    is_one_column = (
        named and (widths[named[0]] > 1 or len(rows[named[0]]) == 1) and widths.count(max(widths)) <= len(rows) / 2
    )
    return (wide or (named if is_one_column or max(widths) == 1 else []) or [widths.index(max(widths))])[0]


def named_rows(grid: Grid, reading: Reading) -> tuple[list[str], Iterator[tuple[int, Row]]]:
    """The column names, and the rows below them."""
    filled = ((line, cells) for line, cells in grid if cells is None or any(cell.strip() for cell in cells))
    top = list(islice(filled, TOP_ROWS))
    if not top:
        return [], iter(())
    place = header_place([cells or [] for _, cells in top], reading)
    header = top[place][1] or []
    names: list[str] = []
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        names.append(name if name not in names else f"{name} {number}")

    def named(cells: list[str] | None) -> Row:
        if cells is None:
            return "a quotation mark is not closed or not doubled inside a cell, or the cell is too long"
        if any(cell.strip() for cell in cells[len(names) :]):
            return (
                f"the row has more cells than the header's {len(names)}; a text with separators needs quotation marks"
            )
        padded = zip(names, header, [*cells, *[""] * len(names)], strict=False)
        return {name: cell for name, heading, cell in padded if heading.strip() or cell}

    return names, ((line, named(cells)) for line, cells in chain(top[place + 1 :], filled) if cells != header)
