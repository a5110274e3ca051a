"""Tables with a note in each row. They are read as a stream."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any

from codifica.formats.text import opened, text_lines
from codifica.inputs.columns import Columns
from codifica.inputs.grids import Row, csv_grid, named_rows, sheet_grids
from codifica.inputs.reading import Reading
from codifica.messages import say
from codifica.model.document import Document
from codifica.model.errors import CodificaError

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *_WORKBOOK_SUFFIXES, ".parquet", *JSON_SUFFIXES)
_SAMPLE_ROWS = 30
#: JSON may spell a character in six.
_JSON_GROWTH = 6


def read_table(path: Path, name: str, reading: Reading) -> Iterator[Document]:
    """A row without an id is named after the file and its line."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        yield from _read_workbook(path, name, reading)
    elif path.suffix.lower() in (".parquet", *JSON_SUFFIXES):
        yield from _notes(None, keyed_rows(path, reading), str(path), name, reading)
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
            say(f"warning: a sheet was passed over: {failure}")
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


def keyed_rows(path: Path, reading: Reading) -> Iterator[tuple[int, Row]]:
    """The rows of Parquet or JSON Lines, numbered from 1."""
    if path.suffix.lower() == ".parquet":
        return enumerate(map(plain, _parquet_rows(path)), 1)
    limit = _JSON_GROWTH * reading.max_characters + 10_000
    lines = enumerate(text_lines(path, limit), 1)
    return (
        (n, json_row(line) if len(line) < limit else "the line is too long; raise --max-characters")
        for n, line in lines
        if line.strip()
    )


def json_row(line: str) -> Row:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    return plain(row) if isinstance(row, dict) else "not a JSON object; JSON Lines has one on each line"


def _parquet_rows(path: Path) -> Iterable[dict[str, Any]]:
    import pyarrow.parquet

    with opened(path) as stream:
        try:
            for batch in pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False).iter_batches(64):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise CodificaError(f"{path}: not a Parquet file, or damaged") from error


def plain(value: Any) -> Any:
    """A value that JSON in UTF-8 can hold."""
    if isinstance(value, dict):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str):
        # Half of an emoji, as a cut-off export leaves it.
        return value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="codifica-windows")
    return value if value is None or isinstance(value, int | float) else str(value)


def count_rows(path: Path, reading: Reading) -> int:
    """A pass over the table that takes a small part of the time that coding it will."""
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            return 0
        if suffix == ".parquet":
            import pyarrow.parquet

            return int(pyarrow.parquet.read_metadata(path).num_rows)
        if suffix in JSON_SUFFIXES:
            return sum(1 for line in text_lines(path, 100) if line.strip())
        with sheet_grids(path) if suffix in _WORKBOOK_SUFFIXES else nullcontext({"": csv_grid(path, reading)}) as grids:
            return sum(1 for grid in grids.values() for _ in named_rows(grid, reading)[1])
    except (ValueError, OSError):
        # Reading it will say why.
        return 0
