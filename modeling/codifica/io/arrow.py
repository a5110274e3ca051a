"""The record as Arrow types, for the Parquet records of a Ray run and the features of the datasets."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

import pyarrow as pa

from codifica.core.record import Document, is_part, record_fields
from codifica.core.task import Task
from codifica.registry.values import fact_types


def arrow_fields(part: Any, attributes: Mapping[str, type], integer: pa.DataType) -> dict[str, pa.DataType]:
    """A struct needs its keys beforehand, hence the names and types of the mentions' `attributes`."""
    scalars = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), int: integer}

    def arrow_type(kind: Any) -> pa.DataType:
        if is_part(kind):
            return pa.struct(arrow_fields(kind, attributes, integer))
        if get_origin(kind) in (list, tuple):
            return pa.list_(arrow_type(get_args(kind)[0]))
        if get_origin(kind) is dict:
            # Values of any type, as a table's other columns have, go in one JSON string.
            is_free = get_args(kind)[1] is Any
            return pa.string() if is_free else pa.struct({name: scalars[its] for name, its in attributes.items()})
        return scalars[kind]

    facts = pa.struct({name: scalars[kind] for name, kind in fact_types().items()})
    return {field.name: facts if field.name == "facts" else arrow_type(field.type) for field in record_fields(part)}


def record_schema(task: Task) -> pa.Schema:
    """One schema however the batches differ. A refused note is a row with only an `error`."""
    return pa.schema(arrow_fields(Document, task.attribute_types, pa.int64()) | {"error": pa.string()})


def record_table(documents: Sequence[Document], schema: pa.Schema, errors: Sequence[str] = ()) -> pa.Table:
    rows = [d.to_dict() | {"columns": json.dumps(d.columns, ensure_ascii=False)} for d in documents]
    return pa.Table.from_pylist([*rows, *({"error": error} for error in errors)], schema)
