"""Reading a table that has a term in each row, such as a survey with a column of job titles.

Unlike a table of notes, it loses no row, however blank or like the header, since its result must line up with it.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.io.columns import TOP_ROWS, Grid, Unread, column_names, count_usual_headings, matching_columns
from codifica.io.files import SAMPLE_BYTES, is_file, read_bytes, suffix_of
from codifica.io.reading import Reading, SilentReading
from codifica.io.tables.delimited import BROKEN_QUOTING, NO_SEPARATOR, SEPARATORS, delimited_rows
from codifica.io.tables.reader import JSON_SUFFIXES, sheet_grids, table_rows

#: The headings that are taken for the column of terms if the user names none.
_USUAL_HEADINGS = ("ocupacion", "profesion", "oficio", "puesto", "occupation", "diagnostico", "termino", "term", "text")
_Row = dict[str, Any]
_Lines = list[tuple[int, list[str] | None]]


def _term_columns(names: Sequence[str], given: str | None) -> list[str]:
    return [name for heading in ([given] if given else _USUAL_HEADINGS) for name in matching_columns(names, heading)]


def term_column(names: Sequence[str], given: str | None, place: object) -> str:
    """Return the column that the user named, or else the only one with a usual heading."""
    if len(found := _term_columns(names, given)) == 1:
        return found[0]
    raise _no_column(names, given, place)


def _no_column(names: Sequence[str], given: str | None, place: object) -> CodificaError:
    found = _term_columns(names, given)
    cause = "say which column has the terms with --text-column"
    if given:
        cause = f"several columns are named like {given!r}" if found else f"no column {given!r}"
    # A first row that is no header is somebody's data, and must not be quoted.
    is_header = bool(found) or count_usual_headings(names, Reading()) > 0
    hint = f"the columns are {', '.join(map(repr, names))}" if is_header else "if the table has no header, add one"
    return CodificaError(f"{place}: {cause}; {hint}")


@dataclass
class TermTable:
    """Every row of every sheet that has the column of terms. It can be read many times, and keeps no row in memory."""

    path: Path
    column: str | None = None
    encoding: str | None = None
    _is_read: bool = field(default=False, init=False)

    def __iter__(self) -> Iterator[tuple[Any, _Row]]:
        """Yield each row's term with all its cells. A row that cannot be read is an error."""
        if self.path.exists() and not is_file(self.path):
            raise CodificaError(f"{self.path}: a table of terms must be an ordinary file")
        reading = (SilentReading if self._is_read else Reading)(encoding=self.encoding)
        self._is_read, is_empty = True, True
        has_named_cells = suffix_of(self.path) in (".parquet", *JSON_SUFFIXES)
        for place, column, row in self._records() if has_named_cells else self._grid_rows(reading):
            if isinstance(term := row.get(column), Unread | list | dict):
                raise CodificaError(f"{place}: the term's cell {getattr(term, 'cause', 'is not text')}")
            for cause in {cell.cause for cell in row.values() if isinstance(cell, Unread)}:
                reading.remark(place, f"a cell {cause}; it is left empty")
            is_empty = False
            yield term, row
        if is_empty:
            raise CodificaError(f"{self.path}: the table has no rows")

    def _records(self) -> Iterator[tuple[str, str, _Row]]:
        # JSON may leave out the cell of a blank answer, so the first row need not name the column.
        if names := [*dict.fromkeys(name for _, row in table_rows(self.path) for name in row)]:
            column = term_column(names, self.column, self.path)
            yield from ((place, column, row) for place, row in table_rows(self.path))

    def _grid_rows(self, reading: Reading) -> Iterator[tuple[str, str, _Row]]:
        sheets = sheet_grids(self.path, reading)
        grids = {f"{self.path}[{title}]": iter(grid) for title, grid in (sheets or {}).items()}
        if sheets is None:
            grids = {str(self.path): iter(self._delimited(reading))}
        tops = {place: top for place, grid in grids.items() if (top := [*islice(grid, TOP_ROWS)])}
        headers = {place: self._header_index(top) for place, top in tops.items()}
        if tops and set(headers.values()) == {None}:
            widest = max((cells or [] for top in tops.values() for _, cells in top), key=len)
            raise _no_column([*filter(None, widest)], self.column, self.path)
        for place, index in headers.items():
            if index is None:
                reading.remark(place, "the sheet lacks the column of terms, and was passed over")
                continue
            header, *below = tops[place][index:]
            if index:
                reading.remark(place, f"the lines above the header, line {header[0]}, were passed over", logging.INFO)
            column = term_column(column_names(header[1] or []), self.column, place)
            for line, row in _rows(header, chain(below, grids[place]), sheets is not None, place):
                yield f"{place}:{line}", column, row

    def _delimited(self, reading: Reading) -> Grid:
        """Return a text file's rows, split at the separator that first shows the column of terms."""
        # This remarks on an encoding that had to be guessed.
        reading.decode(read_bytes(self.path, SAMPLE_BYTES), self.path)

        def misfit(separator: str) -> tuple[int, int]:
            top = [*islice(delimited_rows(self.path, separator, reading), TOP_ROWS)] or [(1, None)]
            named = self._naming_rows(top)
            return named[0] if named else TOP_ROWS, -len(top[named[0] if named else 0][1] or ())

        return delimited_rows(self.path, min(NO_SEPARATOR + SEPARATORS, key=misfit), reading)

    def _naming_rows(self, top: _Lines) -> list[int]:
        return [index for index, (_, cells) in enumerate(top) if _term_columns(cells or [], self.column)]

    def _header_index(self, top: _Lines) -> int | None:
        """Return the place of the first row that names the column of terms, unless that is a wider header's title."""
        named = self._naming_rows(top)
        widths = [sum(bool(cell.strip()) for cell in cells or ()) for _, cells in top]
        if not named:
            return None
        index = named[len(named) > 1 and widths[named[0]] == 1 < widths[named[1]]]
        # Below rows as wide as its own, a usual heading such as "oficio" may be somebody's answer.
        return None if self.column is None and max(widths[:index], default=0) >= widths[index] else index


def _rows(header: tuple[int, list[str] | None], below: Grid, is_sheet: bool, place: str) -> Iterator[tuple[int, _Row]]:
    """Yield the rows below a header by their columns' names, each with its line."""
    last_line, headings = header[0], header[1] or []
    width = max(number for number, heading in enumerate(headings, 1) if heading.strip())
    empty_lines = []
    for line, cells in below:
        if cells is None:
            raise CodificaError(f"{place}:{line}: {BROKEN_QUOTING}")
        if not cells:
            empty_lines.append(line)
            continue
        filled = max((number for number, cell in enumerate(cells, 1) if cell), default=0)
        if filled > len(headings) and not is_sheet:
            remedy = "a text with separators needs quotation marks"
            raise CodificaError(f"{place}:{line}: the row has more cells than the header's {len(headings)}; {remedy}")
        names = column_names([*headings, *[""] * filled][: max(width, filled)])
        # A sheet leaves out its blank rows. In a text file of one column, an empty line is a blank answer.
        blanks = range(last_line + 1, line) if is_sheet else empty_lines if len(headings) == 1 else ()
        yield from ((blank, dict.fromkeys(names, "")) for blank in blanks)
        yield line, dict(zip_longest(names, cells[: len(names)], fillvalue=""))
        last_line, empty_lines = line, []
