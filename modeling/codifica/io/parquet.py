"""Parquet tables. pyarrow is imported on first use, since it is slow to load."""

import json
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.io.rows import Sheet
from codifica.io.text import opened


def parquet_rows(path: Path) -> Iterable[dict[str, Any]]:
    import pyarrow.parquet

    with opened(path) as stream:
        try:
            for batch in pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False).iter_batches(64):
                yield from batch.to_pylist()
        except (pyarrow.ArrowException, OSError) as error:
            raise CodificaError(f"{path}: not a Parquet file, or damaged") from error


def count_parquet_rows(path: Path) -> int:
    import pyarrow.parquet

    return int(pyarrow.parquet.read_metadata(path).num_rows)


def write_parquet(sheet: Sheet, path: Path) -> None:
    import pyarrow.json
    import pyarrow.parquet

    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema({name: types[kind] for name, kind in sheet.columns.items()})
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while rows := list(islice(sheet.rows, 2_000)):
            # Through JSON, because pyarrow imports pandas to read Python lists, which costs memory.
            lines = "\n".join(json.dumps(dict(zip(sheet.columns, row, strict=True))) for row in rows).encode()
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines))
            parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
            writer.write_table(pyarrow.json.read_json(pyarrow.BufferReader(lines), reading, parsing))
