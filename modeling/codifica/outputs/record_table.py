"""Whole records as an Arrow table, with one schema however the batches differ."""

import json
from collections.abc import Sequence

import pyarrow as pa

from codifica.model.document import Document
from codifica.model.task import Task


def record_table(documents: Sequence[Document], task: Task, errors: Sequence[str] = ()) -> pa.Table:
    """A refused note is a row with only an `error`. Carried `columns` are one JSON string."""
    text, flag = pa.string(), pa.bool_()
    coded = {"code": text, "score": pa.float64(), "description": text, "isco_group": text}
    span = {"start": pa.int64(), "end": pa.int64(), "text": text, "label": text}
    attributes = dict.fromkeys(task.attributes, text) | dict.fromkeys(("negated", "uncertain", "family"), flag)
    mention = span | coded | {"attributes": pa.struct(attributes), "alternatives": pa.list_(pa.struct(coded))}
    fields = {
        **dict.fromkeys(("id", "model", "text"), text),
        "mentions": pa.list_(pa.struct(mention | {"needs_review": flag})),
        "codes": pa.list_(pa.struct(coded | {"affirmed": flag, "suggested": flag})),
        "entities": pa.list_(pa.struct(span | {"score": pa.float64()})),
        **dict.fromkeys(("columns", "error"), text),
    }
    rows = [d.to_dict() | {"columns": json.dumps(d.columns, ensure_ascii=False)} for d in documents]
    return pa.Table.from_pylist([*rows, *({"error": error} for error in errors)], pa.schema(fields))
