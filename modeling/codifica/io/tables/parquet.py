"""Parquet tables. pyarrow is imported on first use, since it is slow to load."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.io.exports.rows import Sheet
from codifica.io.files import check_size, open_seekable
from codifica.io.reading import Reading, json_safe


def parquet_rows(path: Path, reading: Reading) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    with open_seekable(path, reading.max_file_bytes) as stream:
        try:
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            for group in map(table.metadata.row_group, range(table.num_row_groups)):
                for column in map(group.column, range(group.num_columns)):
                    # Many rows that are alike also shrink well, so only a column of large cells is checked.
                    if (size := column.total_uncompressed_size) > reading.max_characters / 20 * group.num_rows:
                        check_size(path, size, column.total_compressed_size, reading.max_bytes)
            for batch in table.iter_batches(64):
                yield from map(json_safe, batch.to_pylist())
        except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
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
            # The rows go through JSON because pyarrow imports pandas to read Python lists, which costs memory.
            lines = "\n".join(json.dumps(dict(zip(sheet.columns, row, strict=True))) for row in rows).encode()
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines))
            parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
            writer.write_table(pyarrow.json.read_json(pyarrow.BufferReader(lines), reading, parsing))
