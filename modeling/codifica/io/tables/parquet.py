"""Parquet tables, and the record as Arrow types. pyarrow is slow to load, so import this module only to use it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, get_args, get_origin

import pyarrow.json
import pyarrow.parquet

from codifica.core.record import Document, is_record_part, record_fields
from codifica.core.storage import replacing
from codifica.core.task import Task
from codifica.io.exports.rows import Sheet
from codifica.io.files import check_size, open_seekable, reporting_damage
from codifica.io.reading import Reading, json_safe
from codifica.io.unfinished import check_finished
from codifica.registry.values import fact_types


def parquet_rows(path: Path, reading: Reading) -> Iterator[dict[str, Any]]:
    check_finished(path)
    with open_seekable(path, reading.max_file_bytes) as stream, reporting_damage(path, "Parquet file"):
        table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        for group in map(table.metadata.row_group, range(table.num_row_groups)):
            for column in map(group.column, range(group.num_columns)):
                # Many rows that are alike also shrink well, so only a column of large cells is checked.
                if (size := column.total_uncompressed_size) > reading.max_characters / 20 * group.num_rows:
                    check_size(path, size, column.total_compressed_size, reading.max_bytes)
        for batch in table.iter_batches(64):
            yield from map(json_safe, batch.to_pylist())


def write_parquet(sheet: Sheet, path: Path) -> None:
    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema({name: types[kind] for name, kind in sheet.columns.items()})
    with replacing(path) as partial, pyarrow.parquet.ParquetWriter(partial, schema) as writer:
        while rows := list(islice(sheet.rows, 2_000)):
            # The rows go through JSON because pyarrow imports pandas to read Python lists, which costs memory.
            lines = "\n".join(json.dumps(dict(zip(sheet.columns, row, strict=True))) for row in rows).encode()
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines))
            parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
            writer.write_table(pyarrow.json.read_json(pyarrow.BufferReader(lines), reading, parsing))


def arrow_fields(part: Any, attributes: Mapping[str, type], integer: pyarrow.DataType) -> dict[str, pyarrow.DataType]:
    """Return the Arrow type of each field of a part of the record. A struct needs the `attributes` beforehand."""
    scalars = {str: pyarrow.string(), bool: pyarrow.bool_(), float: pyarrow.float64(), int: integer}
    attribute_types = {name: scalars[kind] for name, kind in attributes.items()}

    def arrow_type(kind: Any) -> pyarrow.DataType:
        if is_record_part(kind):
            return pyarrow.struct(arrow_fields(kind, attributes, integer))
        if get_origin(kind) in (list, tuple):
            return pyarrow.list_(arrow_type(get_args(kind)[0]))
        if get_origin(kind) is dict:
            # Values of any type, as a table's other columns have, go in one JSON string.
            return pyarrow.string() if get_args(kind)[1] is Any else pyarrow.struct(attribute_types)
        return scalars[kind]

    facts = pyarrow.struct({name: scalars[kind] for name, kind in fact_types().items()})
    return {field.name: facts if field.name == "facts" else arrow_type(field.type) for field in record_fields(part)}


def record_schema(task: Task) -> pyarrow.Schema:
    """Return the schema that all of a run's batches share. A refused note is a row with only an `error`."""
    return pyarrow.schema(arrow_fields(Document, task.attribute_types, pyarrow.int64()) | {"error": pyarrow.string()})


def record_table(documents: Sequence[Document], schema: pyarrow.Schema, errors: Sequence[str] = ()) -> pyarrow.Table:
    rows = [note.to_dict() | {"columns": json.dumps(note.columns, ensure_ascii=False)} for note in documents]
    return pyarrow.Table.from_pylist(rows + [{"error": error} for error in errors], schema)
