"""The record as Arrow types, for the Parquet records of a Ray run and the features of the datasets."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

import pyarrow as pa

from codifica.core.record import Document, is_record_part, record_fields
from codifica.core.task import Task
from codifica.registry.values import fact_types


def arrow_fields(part: Any, attributes: Mapping[str, type], integer: pa.DataType) -> dict[str, pa.DataType]:
    """Return the Arrow type of each field of a part of the record. A struct needs the `attributes` beforehand."""
    scalars = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), int: integer}
    attribute_types = {name: scalars[kind] for name, kind in attributes.items()}

    def arrow_type(kind: Any) -> pa.DataType:
        if is_record_part(kind):
            return pa.struct(arrow_fields(kind, attributes, integer))
        if get_origin(kind) in (list, tuple):
            return pa.list_(arrow_type(get_args(kind)[0]))
        if get_origin(kind) is dict:
            # Values of any type, as a table's other columns have, go in one JSON string.
            return pa.string() if get_args(kind)[1] is Any else pa.struct(attribute_types)
        return scalars[kind]

    facts = pa.struct({name: scalars[kind] for name, kind in fact_types().items()})
    return {field.name: facts if field.name == "facts" else arrow_type(field.type) for field in record_fields(part)}


def record_schema(task: Task) -> pa.Schema:
    """Return the schema that all of a run's batches share. A refused note is a row with only an `error`."""
    return pa.schema(arrow_fields(Document, task.attribute_types, pa.int64()) | {"error": pa.string()})


def record_table(documents: Sequence[Document], schema: pa.Schema, errors: Sequence[str] = ()) -> pa.Table:
    rows = [note.to_dict() | {"columns": json.dumps(note.columns, ensure_ascii=False)} for note in documents]
    return pa.Table.from_pylist(rows + [{"error": error} for error in errors], schema)
