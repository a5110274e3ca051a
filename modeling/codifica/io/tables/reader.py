"""Reading a table in any format, as a stream of notes or of plain rows."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.columns import (
    TOP_ROWS,
    Columns,
    Grid,
    Row,
    choose_columns,
    is_text_heading,
    named_rows,
    record_columns,
)
from codifica.io.conventions import Conventions, find_conventions
from codifica.io.files import OLE_SIGNATURE, ZIP_SIGNATURE, is_file, read_bytes, suffix_of
from codifica.io.identifiers import id_key
from codifica.io.reading import RESULT_COLUMNS, Reading, SilentReading
from codifica.io.tables.delimited import csv_grid
from codifica.io.tables.jsonl import json_rows
from codifica.io.tables.workbooks import html_grids, workbook_grids
from codifica.text.labels import fields_named

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".xls", *_WORKBOOK_SUFFIXES, ".parquet", *JSON_SUFFIXES)
_MARKUP_START = re.compile(
    rb"(?i)[\x80-\xff\s]*<(html|table|!doctype|\?xml|meta|head|style|body|div|!--|\?mso|[\w:]*workbook)"
)
_Rows = Iterator[tuple[int, Row]]


class _Table(NamedTuple):
    #: The sheet's title, or "" for a file that is one table.
    title: str
    place: str
    #: The column names, which are none where each row names its own cells.
    header: list[str]
    rows: _Rows


def sheet_grids(path: Path, reading: Reading) -> dict[str, Grid] | None:
    """Return a workbook's sheets by title, or None for delimited text. The content counts for more than the name."""
    head = read_bytes(path, 500)
    if head.startswith((ZIP_SIGNATURE, OLE_SIGNATURE)) or suffix_of(path) in _WORKBOOK_SUFFIXES:
        return workbook_grids(path, head, reading)
    return html_grids(path, reading) if _MARKUP_START.match(head.replace(b"\0", b"")) else None


def open_tables(path: Path, reading: Reading) -> list[_Table]:
    if suffix_of(path) == ".parquet":
        from codifica.io.tables.parquet import parquet_rows

        return [_Table("", str(path), [], enumerate(parquet_rows(path, reading), 1))]
    if suffix_of(path) in JSON_SUFFIXES:
        return [_Table("", str(path), [], json_rows(path, reading))]
    sheets = sheet_grids(path, reading)
    if sheets is None:
        return [_Table("", str(path), *named_rows(csv_grid(path, reading), reading, path))]
    places = {title: f"{path}[{title}]" for title in sheets}
    return [_Table(title, place, *named_rows(sheets[title], reading, place)) for title, place in places.items()]


def read_table(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """Yield the notes of every sheet that has some, and warn of the others, such as a cover or a legend.

    A row without an id is named after the file and its line.
    """
    failures: list[tuple[int, CodificaError]] = []
    readable: list[Iterator[Document]] = []
    tables = open_tables(path, reading)
    with_patients = [table for table in tables if _names_patients(table.header, reading)]
    for number, table in enumerate(tables):
        try:
            # A cover is often one column under the heading "Notes".
            if len(table.header) == 1 and any(len(other.header) > 1 for other in tables) and not reading.text_columns:
                raise CodificaError(f"{table.place}: one column beside a wider table; to read it, give --text-column")
            if len(tables) > 1 and re.match("(?i)anul|cancel", table.title):
                raise CodificaError(f"{table.place}: its title says that its reports are cancelled")
            if reading.needs_patients and with_patients and table not in with_patients:
                raise CodificaError(f"{table.place}: it has no column of patients, as another sheet has")
            top = list(islice(table.rows, TOP_ROWS))
            columns = _table_columns(table, top, reading)
            id_prefix = f"{name}-{table.title}" if readable else name
            conventions = find_conventions(_rows_ahead(path, number, top, reading))
            for column in sorted(conventions.month_first):
                reading.remark(table.place, f"the dates of {column!r} are month first, and are read so", logging.INFO)
            for column in sorted(conventions.swapped):
                reading.remark(
                    table.place, f"a spreadsheet swapped days and months in {column!r}; they are swapped back"
                )
            readable.append(_notes(chain(top, table.rows), columns, conventions, table.place, id_prefix, reading))
        except CodificaError as error:
            # An empty sheet is not worth a word.
            if table.header or not table.title:
                failures.append((len(table.header), error))
    if not readable:
        # The widest sheet is the one that was most likely meant.
        raise max(failures, key=lambda pair: pair[0])[1] if failures else CodificaError(f"{path}: the table is empty")
    for _, failure in failures:
        reading.remark(path, f"a sheet was passed over: {str(failure).removeprefix(str(path))}")
    yield from chain.from_iterable(readable)


def _table_columns(table: _Table, top: list[tuple[int, Row]], reading: Reading) -> Columns:
    if not top and not table.header:
        raise CodificaError(f"{table.place}: the table is empty")
    sample = [row for _, row in top if isinstance(row, dict)]
    names = table.header or list(dict.fromkeys(chain.from_iterable(sample)))
    if not names:
        line, cause = top[0]
        raise CodificaError(f"{table.place}:{line}: {cause or 'no columns'}")
    columns = choose_columns(names, sample, reading, table.place, is_grid=bool(table.header))
    if reading.join_rows and columns.id is None:
        raise CodificaError(f"{table.place}: --join-rows needs a column of ids; name it with --id-column")
    if not top:
        reading.remark(table.place, "the table has no rows below its header")
    return columns


def _silent(reading: Reading) -> Reading:
    """Return the settings for looking into a table that the real reading will report on."""
    return SilentReading(reading.text_columns, reading.id_column, reading.max_characters, reading.encoding)


def _rows_ahead(path: Path, sheet: int, top: list[tuple[int, Row]], reading: Reading) -> Iterator[dict[str, Any]]:
    """Yield a table's rows, or its records' columns. Only the rows below the top take a second reading."""

    def rest() -> _Rows:
        with suppress(CodificaError):
            if len(top) == TOP_ROWS and is_file(path):
                yield from islice(open_tables(path, _silent(reading))[sheet].rows, TOP_ROWS, None)

    for _, row in chain(top, rest()):
        if isinstance(row, dict):
            yield record_columns(row) if "mentions" in row else row


def _notes(
    rows: _Rows, columns: Columns, conventions: Conventions, place: str, id_prefix: str, reading: Reading
) -> Iterator[Document]:
    sound = _sound_rows(rows, columns, place, reading)
    # Without joining, a note does not wait for the next row, so that faults are reported in the order of the lines.
    for line, group in _joined_rows(sound, columns) if reading.join_rows else ((line, [row]) for line, row in sound):
        with reading.refusing():
            yield columns.note(group, f"{id_prefix}-{line}", conventions, reading, f"{place}:{line}")


def _sound_rows(rows: _Rows, columns: Columns, place: str, reading: Reading) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row that is not broken, with its line, and refuse the others."""
    last_id = ""
    for line, row in rows:
        with reading.refusing():
            if isinstance(row, str):
                raise CodificaError(f"{place}:{line}: {row}")
            columns.check(row, reading, f"{place}:{line}")
            if last_id and columns.row_id(row) in ("", last_id) and not reading.join_rows and "mentions" not in row:
                remedy = "if they are parts of one report, give --join-rows"
                reading.remark(f"{place}:{line}", f"a row has the id of the one above, or none; {remedy}")
            last_id = columns.row_id(row) or last_id
            yield line, row


def _joined_rows(rows: Iterator[tuple[int, dict[str, Any]]], columns: Columns) -> Iterator[tuple[int, list[Any]]]:
    """Yield the first line and the rows of each report. Successive rows of one id are apart if their patients are."""
    reports: dict[tuple[str | None, ...], tuple[int, list[Any]]] = {}
    last_id, last = None, None
    for line, row in rows:
        row_id, identity = id_key(columns.row_id(row)), columns.row_identity(row)
        # Some exports fill the patient's cells only in a report's first row.
        is_same = last is not None and all(cell in (None, above) for cell, above in zip(identity, last, strict=True))
        if not last_id or (row_id != last_id and (row_id or not is_same)):
            yield from reports.values()
            reports, last_id, is_same = {}, row_id, False
        last = last if is_same and last is not None else identity
        reports.setdefault(last, (line, []))[1].append(row)
    yield from reports.values()


def _names_patients(names: list[str], reading: Reading) -> bool:
    return any("patient" in fields_named(name) or name == reading.patient_column for name in names)


def holds_reports(path: Path, reading: Reading) -> bool:
    """Return whether a table has patients and their reports, and so is no index, list of gold codes or result."""
    with suppress(CodificaError):
        for table in open_tables(path, _silent(reading)):
            names = table.header or next((list(row) for _, row in islice(table.rows, 1) if isinstance(row, dict)), [])
            has_text = any(is_text_heading(name, reading.text_columns) for name in names)
            if _names_patients(names, reading) and has_text and RESULT_COLUMNS.isdisjoint(names):
                return True
    return False


def table_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the place and the cells of each row of a table, or of a workbook's first sheet. It need hold no notes."""
    for table in open_tables(path, SilentReading())[:1]:
        for line, row in table.rows:
            if isinstance(row, str):
                raise CodificaError(f"{path}:{line}: {row}")
            yield f"{path}:{line}", row


def count_rows(path: Path, reading: Reading) -> int:
    """Count a table's rows. Return 0 for a pipe, or for a file whose fault the real reading will report."""
    with suppress(ValueError, OSError):
        if is_file(path) and suffix_of(path) == ".parquet":
            import pyarrow.parquet

            return int(pyarrow.parquet.read_metadata(path).num_rows)
        if is_file(path):
            return sum(1 for table in open_tables(path, _silent(reading)) for _ in table.rows)
    return 0
