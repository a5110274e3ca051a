"""Tables with a note in each row. They are read as a stream."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.archives import OLE_SIGNATURE, ZIP_SIGNATURE
from codifica.io.columns import (
    TOP_ROWS,
    Columns,
    Grid,
    Row,
    header_place,
    is_surely_header,
    named_rows,
    names_text,
    usual_headings,
)
from codifica.io.files import head_of, is_file, suffix_of
from codifica.io.reading import Reading, SilentReading
from codifica.io.tables.delimited import csv_grid, delimited_rows
from codifica.io.tables.jsonl import json_rows
from codifica.io.tables.parquet import count_parquet_rows, parquet_rows
from codifica.io.tables.workbooks import html_grids, workbook_grids

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".xls", *_WORKBOOK_SUFFIXES, ".parquet", *JSON_SUFFIXES)
#: The names of a table's columns, unless its rows have their own, and its rows after their lines.
_Table = tuple[list[str] | None, Iterator[tuple[int, Row]]]


def sheet_grids(path: Path, reading: Reading) -> dict[str, Grid] | None:
    """None for delimited text. What a file holds counts for more than its name."""
    head = head_of(path, 500)
    if head.startswith((ZIP_SIGNATURE, OLE_SIGNATURE)) or suffix_of(path) in _WORKBOOK_SUFFIXES:
        return workbook_grids(path, head, reading)
    is_markup = re.match(
        rb"(?i)[\x80-\xff\s]*<(html|table|!doctype|\?xml|meta|head|style|body|div)", head.replace(b"\0", b"")
    )
    return html_grids(path, reading) if is_markup else None


def _tables(path: Path, reading: Reading) -> dict[str, _Table]:
    """By the title of its sheet, or "" for a file that is one table."""
    if suffix_of(path) == ".parquet":
        return {"": (None, enumerate(parquet_rows(path, reading), 1))}
    if suffix_of(path) in JSON_SUFFIXES:
        return {"": (None, json_rows(path, reading))}
    grids = {"": csv_grid(path, reading)} if (sheets := sheet_grids(path, reading)) is None else sheets
    return {title: named_rows(grid, reading, _place(path, title)) for title, grid in grids.items()}


def _place(path: Path, title: str) -> str:
    return f"{path}[{title}]" if title else str(path)


def is_tab_separated(path: Path, reading: Reading) -> bool:
    """Whether a `.txt` file is a table of notes, as Excel saves one, and not a note."""
    with suppress(CodificaError):
        if is_file(path) and b"\t" in head_of(path, 500):
            top = islice(delimited_rows(path, "\t", reading), TOP_ROWS)
            rows = [cells for _, cells in top if cells and any(cells)] or [[]]
            header, *below = rows[header_place(rows, reading) :]
            is_even = len(header) > 1 and 3 * sum(len(cells) == len(header) for cells in rows) > 2 * len(rows)
            is_named = is_surely_header(header, reading) and any(names_text(cell, reading) for cell in header)
            # A note's own fields, as in "Diagnóstico, tab, melanoma", have one usual heading in a row.
            return bool(below) and is_even and is_named and usual_headings(header, reading) > 1
    return False


def read_table(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """Every sheet that has notes. The others, such as a cover or a legend, are named in a warning.

    A row without an id is named after the file and its line.
    """
    failures: list[tuple[int, CodificaError]] = []
    readable: list[Iterator[Document]] = []
    tables = _tables(path, reading)
    has_wide_sheet = any(len(names or ()) > 1 for names, _ in tables.values())
    for title, (names, rows) in tables.items():
        place = _place(path, title)
        try:
            # A cover is often one column under the heading "Notes".
            if len(names or ()) == 1 and has_wide_sheet and not reading.text_columns:
                raise CodificaError(f"{place}: one column beside a wider table; to read it, give --text-column")
            readable.append(_notes(names, rows, place, f"{name}-{title}" if readable else name, reading))
        except CodificaError as error:
            failures += [(len(names or ()), error)] if names or not title else []
    if not readable:
        raise max(failures, key=lambda its: its[0], default=(0, CodificaError(f"{path}: the table is empty")))[1]
    for _, failure in failures:
        reading.remark(path, f"a sheet was passed over: {str(failure).removeprefix(str(path))}")
    yield from chain.from_iterable(readable)


def _notes(
    names: Sequence[str] | None, rows: Iterator[tuple[int, Row]], place: str, name: str, reading: Reading
) -> Iterator[Document]:
    top = list(islice(rows, TOP_ROWS))
    sample = [row for _, row in top if isinstance(row, dict)]
    if not (found := names or list(dict.fromkeys(key for row in sample for key in row))):
        raise CodificaError(
            f"{place}:{top[0][0]}: {top[0][1] or 'no columns'}" if top else f"{place}: the table is empty"
        )
    columns = Columns.choose(found, sample, reading, place, bool(names))
    if reading.join_rows and columns.id is None:
        raise CodificaError(f"{place}: --join-rows needs a column of ids; name it with --id-column")
    if not top:
        reading.remark(place, "the table has no rows below its header")

    def notes() -> Iterator[Document]:
        for line, group in _reports(chain(top, rows), columns, place, reading):
            try:
                yield columns.note(group, f"{name}-{line}", reading, f"{place}:{line}")
            except CodificaError as error:
                reading.refuse(error)

    return notes()


def _reports(
    rows: Iterator[tuple[int, Row]], columns: Columns, place: str, reading: Reading
) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    """The sound rows of each note, after the first one's line."""
    group: list[dict[str, Any]] = []
    first, last_id = 0, None
    for line, row in rows:
        try:
            if isinstance(row, str):
                raise CodificaError(f"{place}:{line}: {row}")
            columns.check(row, reading, f"{place}:{line}")
        except CodificaError as error:
            reading.refuse(error)
            continue
        goes_on = bool(last_id) and columns.id_of(row) in ("", last_id)
        last_id = columns.id_of(row) or last_id
        if not reading.join_rows:
            if goes_on and "mentions" not in row:
                remedy = "if they are parts of one report, give --join-rows"
                reading.remark(f"{place}:{line}", f"a row has the id of the one above, or none; {remedy}")
            yield line, [row]
        elif goes_on:
            group.append(row)
        else:
            yield from [(first, group)] if group else ()
            first, group = line, [row]
    yield from [(first, group)] if group else ()


def table_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of a table that need hold no notes, each after its place. Of a workbook, the first sheet."""
    for line, row in next(iter(_tables(path, SilentReading()).values()), (None, ()))[1]:
        if isinstance(row, str):
            raise CodificaError(f"{path}:{line}: {row}")
        yield f"{path}:{line}", row


def count_rows(path: Path, reading: Reading) -> int:
    """A pass over the table that takes a small part of the time that coding it will."""
    try:
        if not is_file(path):
            return 0
        if suffix_of(path) == ".parquet":
            return count_parquet_rows(path)
        return sum(1 for _, rows in _tables(path, SilentReading.like(reading)).values() for _ in rows)
    except (ValueError, OSError):
        # Reading it will say why.
        return 0
