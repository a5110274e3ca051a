"""Coding a table of terms, such as a survey's job titles. The result has the table's rows and columns, and more."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from codifica.batch.options import PipelineOptions, read_local_rules
from codifica.core.errors import CodificaError
from codifica.io.exports.primaries import text_output
from codifica.io.exports.rows import Sheet, join_reasons
from codifica.io.exports.terminal import print_table
from codifica.io.tables.delimited import write_csv
from codifica.io.tables.term_table import TermTable, term_column
from codifica.io.tables.workbooks import write_xlsx
from codifica.pipeline.pipeline import plain_cell
from codifica.pipeline.term_coder import TermCoder

_Row = dict[str, Any]
_ADDED_COLUMNS = {"code": str, "isco_group": str, "description": str, "score": float, "alternatives": str}
_ADDED_COLUMNS |= {"needs_review": bool, "reasons": str}
_FilePath = str | os.PathLike[str]


class CodedTable:
    """The rows of a table with their terms' codes. `rows` is read once to code its terms, and again for each use."""

    def __init__(self, rows: Iterable[tuple[Any, _Row]], coder: TermCoder) -> None:
        self._rows, self._counts = rows, Counter[str]()
        names: dict[str, None] = {}
        for term, row in rows:
            self._counts[_as_term(term)] += 1
            names |= dict.fromkeys(row)
        self._coded = dict(zip(self._counts, coder.code([*self._counts]), strict=True))
        self._added = {name: kind for name, kind in _ADDED_COLUMNS.items() if name != "isco_group" or coder.has_groups}
        #: The heading of each of the table's columns, which gives way if it is one of the result's.
        self._headings: dict[str, str] = {}
        for name in names:
            heading = name
            while heading in self._added or (
                heading != name and (heading in names or heading in self._headings.values())
            ):
                heading = f"input_{heading}"
            self._headings[name] = heading

    def __iter__(self) -> Iterator[_Row]:
        for term, row in self._rows:
            coded = self._coded[_as_term(term)]
            added = {name: getattr(coded, name) for name in self._added}
            lists = {"alternatives": list(coded.alternatives), "reasons": list(coded.reasons)}
            yield {heading: row.get(name) for name, heading in self._headings.items()} | added | lists

    def write(self, path: Path | None, format: str, language: str) -> None:
        """Write the table to a file, or print it in one of the text formats."""
        columns = dict.fromkeys(self._headings.values(), str) | self._added
        sheet = Sheet("codes", columns, (self._cells(row, language) for row in self))
        if path and format == "xlsx":
            write_xlsx([sheet], path)
        elif path and format == "parquet":
            from codifica.io.tables.parquet import write_parquet

            write_parquet(sheet, path)
        else:
            with text_output(path, format) as stream:
                if format == "csv":
                    write_csv(sheet, stream)
                elif format == "jsonl":
                    stream.writelines(json.dumps(row) + "\n" for row in self)
                else:
                    print_table([dict(zip(columns, cells, strict=True)) for cells in sheet.rows], stream)

    def _cells(self, row: _Row, language: str) -> list[Any]:
        for heading in self._headings.values():
            if not isinstance(row[heading], str | None):
                row[heading] = json.dumps(row[heading], ensure_ascii=False)
        row |= {"alternatives": "; ".join(row["alternatives"]), "reasons": join_reasons(row["reasons"], language)}
        return list(row.values())

    def account(self) -> str:
        """Say how many rows are coded, need review, or have no answer to code."""
        rows = Counter[str]()
        for term, count in self._counts.items():
            coded = self._coded[term]
            rows["to review" if coded.needs_review else "coded" if coded.code else "without an answer"] += count
        kinds = ", ".join(f"{rows[kind]:,} {kind}" for kind in ("coded", "to review", "without an answer"))
        return f"{rows.total():,} row{'' if rows.total() == 1 else 's'}: {kinds}"


def _as_term(cell: Any) -> str:
    return "" if (plain := plain_cell(cell)) is None else str(plain)


def link(
    table: Any,
    text_column: str | None = None,
    model: _FilePath = "cantemist",
    *,
    terminology: _FilePath | None = None,
    terms: _FilePath | None = None,
    min_score: float | None = None,
    top_k: int = 5,
) -> list[dict[str, Any]]:
    """Return each row of a table with its term's code, as `codifica link --input` writes it.

    `table` is a file, a DataFrame, a dict of columns, rows, or the terms alone. `terms` is a table of your own codes.
    """
    rules = read_local_rules(str(model), None, Path(terms) if terms else None)
    pipeline = PipelineOptions(str(model), Path(terminology) if terminology else None, rules, workers=1).build()
    is_file = isinstance(table, str | os.PathLike)
    rows = TermTable(Path(table), text_column) if is_file else _rows_in_memory(table, text_column)
    return list(CodedTable(rows, TermCoder(pipeline, min_score, top_k)))


def _rows_in_memory(table: Any, text_column: str | None) -> list[tuple[Any, _Row]]:
    """Return each row's term with all its cells."""
    if hasattr(table, "to_pylist"):
        table = table.to_pylist()
    elif hasattr(table, "columns") or isinstance(table, Mapping):
        names = list(getattr(table, "columns", table))
        if len(set(names)) < len(names):
            raise CodificaError("two of the table's columns have one name; rename one")
        if any(isinstance(table[name], str) for name in names):
            raise CodificaError("expected a table, not one row; give a list of rows")
        table = [dict(zip(names, cells, strict=True)) for cells in zip(*(table[name] for name in names), strict=True)]
    given = [row if isinstance(row, Mapping) else {text_column or "term": row} for row in table]
    rows = [{str(name): cell for name, cell in row.items()} for row in given]
    headings = list(dict.fromkeys(name for row in rows for name in row))
    is_lone = len(headings) <= 1 and text_column is None
    column = "".join(headings) if is_lone or not rows else term_column(headings, text_column, "the table")
    return [(row.get(column), row) for row in rows]
