"""Tables with a note in each row. They are read as a stream."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.columns import Columns
from codifica.io.delimited import csv_grid
from codifica.io.grids import Row, named_rows
from codifica.io.jsonl import json_rows
from codifica.io.parquet import count_parquet_rows, parquet_rows
from codifica.io.reading import Reading
from codifica.io.text import text_lines
from codifica.io.values import json_safe
from codifica.io.xlsx import sheet_grids

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *_WORKBOOK_SUFFIXES, ".parquet", *JSON_SUFFIXES)
_SAMPLE_ROWS = 30


def read_table(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """A row without an id is named after the file and its line."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        yield from _read_workbook(path, name, reading)
    elif path.suffix.lower() == ".parquet":
        yield from _notes(None, enumerate(map(json_safe, parquet_rows(path)), 1), str(path), name, reading)
    elif path.suffix.lower() in JSON_SUFFIXES:
        yield from _notes(None, json_rows(path, reading.max_characters), str(path), name, reading)
    else:
        yield from _notes(*named_rows(csv_grid(path, reading), reading), str(path), name, reading)


def _read_workbook(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """Every sheet that has notes. The others, such as a cover or a legend, are named in a warning."""
    failures: list[tuple[int, CodificaError]] = []
    readable: list[Iterator[Document]] = []
    with sheet_grids(path) as grids:
        tables = {title: named_rows(grid, reading) for title, grid in grids.items()}
        has_wide_sheet = any(len(names) > 1 for names, _ in tables.values())
        for title, (names, rows) in tables.items():
            place = f"{path}[{title}]"
            try:
                # A cover is often one column under the heading "Notes".
                if len(names) == 1 and has_wide_sheet and not reading.text_column:
                    raise CodificaError(f"{place}: one column beside a wider table; to read it, give --text-column")
                readable.append(_notes(names, rows, place, f"{name}-{title}" if readable else name, reading))
            except CodificaError as error:
                failures += [(len(names), error)] if names else []
        if not readable:
            raise max(
                failures, key=lambda failure: failure[0], default=(0, CodificaError(f"{path}: the table is empty"))
            )[1]
        for _, failure in failures:
            logger.warning(f"a sheet was passed over: {failure}")
        yield from chain.from_iterable(readable)


def choose_columns(
    names: Sequence[str] | None, top: Sequence[tuple[int, Row]], place: str, reading: Reading
) -> Columns:
    sample = [row for _, row in top if isinstance(row, dict)]
    if names := names or list(dict.fromkeys(key for row in sample for key in row)):
        return Columns.choose(names, sample, reading, place)
    raise CodificaError(f"{place}:{top[0][0]}: {top[0][1] or 'no columns'}" if top else f"{place}: the table is empty")


def _notes(
    names: Sequence[str] | None, rows: Iterator[tuple[int, Row]], place: str, name: str, reading: Reading
) -> Iterator[Document]:
    top = list(islice(rows, _SAMPLE_ROWS))
    columns = choose_columns(names, top, place, reading)

    def notes() -> Iterator[Document]:
        for line, row in chain(top, rows):
            try:
                yield row_note(columns, row, f"{name}-{line}", reading, f"{place}:{line}")
            except CodificaError as error:
                reading.refuse(error)

    return notes()


def row_note(columns: Columns, row: Row, fallback_id: str, reading: Reading, place: str) -> Document:
    if isinstance(row, str):
        raise CodificaError(f"{place}: {row}")
    return columns.note(row, fallback_id, reading, place)


def table_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of a table that need hold no notes, each after its place. Of a workbook, the first sheet."""
    for line, row in _rows(path, Reading()):
        if isinstance(row, str):
            raise CodificaError(f"{path}:{line}: {row}")
        yield f"{path}:{line}", row


def _rows(path: Path, reading: Reading) -> Iterator[tuple[int, Row]]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        yield from enumerate(map(json_safe, parquet_rows(path)), 1)
    elif suffix in JSON_SUFFIXES:
        yield from json_rows(path, reading.max_characters)
    elif suffix in _WORKBOOK_SUFFIXES:
        with sheet_grids(path) as grids:
            yield from named_rows(next(iter(grids.values()), ()), reading)[1]
    else:
        yield from named_rows(csv_grid(path, reading), reading)[1]


def count_rows(path: Path, reading: Reading) -> int:
    """A pass over the table that takes a small part of the time that coding it will."""
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            return 0
        if suffix == ".parquet":
            return count_parquet_rows(path)
        if suffix in JSON_SUFFIXES:
            return sum(1 for line in text_lines(path, 100) if line.strip())
        with sheet_grids(path) if suffix in _WORKBOOK_SUFFIXES else nullcontext({"": csv_grid(path, reading)}) as grids:
            return sum(1 for grid in grids.values() for _ in named_rows(grid, reading)[1])
    except (ValueError, OSError):
        # Reading it will say why.
        return 0
