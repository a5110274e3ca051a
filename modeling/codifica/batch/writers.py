"""Writing a command's results in each format. A file appears whole or not at all."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any, TextIO

from codifica.batch.patient_store import Primary
from codifica.core.record import REVIEW_STATES, Document, has_referents
from codifica.core.storage import replacing
from codifica.core.task import LocalRules, Task, Terminology
from codifica.io.annotations.brat import write_brat
from codifica.io.annotations.submission import write_submission
from codifica.io.exports.canreg import VARIABLES, canreg_row
from codifica.io.exports.fhir import write_bundle
from codifica.io.exports.rows import TUMOUR_COLUMNS, Sheet, sheets, tumour_cells
from codifica.io.exports.terminal import print_documents, print_primaries
from codifica.io.tables.delimited import write_csv
from codifica.io.tables.jsonl import record_line
from codifica.io.tables.workbooks import write_xlsx
from codifica.registry.values import fact_types
from codifica.review.page import render_page
from codifica.review.project import Project, refresh_record


@dataclass
class Rereadable:
    """Documents that are read anew for each pass: a table needs several passes, and memory must stay flat."""

    read: Callable[[], Iterable[Document]]

    def __iter__(self) -> Iterator[Document]:
        return iter(self.read())


@dataclass
class Writer:
    """Writes documents in one of the formats of `codifica annotate`."""

    task: Task
    terminology: Terminology | None
    rules: LocalRules
    language: str
    format: str
    #: What one row of a table stands for: `mentions`, `documents` or `tumours`.
    rows: str

    def write(self, documents: Iterable[Document], path: Path | None) -> None:
        """Write to a file, or to a folder for `brat` and `submission`. With no path, print one of the text formats."""
        if path and self.format == "brat":
            write_brat(documents, path, self.task)
        elif path and self.format == "submission":
            write_submission(documents, path, has_referents(self.task.attributes))
        elif path and self.format == "parquet":
            from codifica.io.tables.parquet import write_parquet

            write_parquet(sheets(documents, self.task, self.language, self.rules)[self.rows], path)
        elif path and self.format == "xlsx":
            views = sheets(documents, self.task, self.language, self.rules)
            write_xlsx([views.pop(self.rows), *views.values()], path)
        else:
            with _text_output(path, self.format) as stream:
                if self.format == "csv":
                    write_csv(sheets(documents, self.task, self.language, self.rules)[self.rows], stream)
                elif self.format == "html":
                    stream.write(render_page(documents, self.task, self.terminology, self.language))
                elif self.format == "jsonl":
                    stream.writelines(map(record_line, documents))
                else:
                    print_documents(documents, stream, self.rows != "tumours")

    def save_project(self, project: Project, path: Path, done_only: bool) -> None:
        def read() -> Iterator[Document]:
            for record in project.records(("done",) if done_only else REVIEW_STATES):
                yield refresh_record(record, self.task.scheme, self.terminology)

        self.write(Rereadable(read), path)


def write_primaries(primaries: Iterable[Primary], format: str, path: Path | None, language: str) -> None:
    """Write one of the formats of `codifica primaries`, to standard output if there is no path."""
    rows = (primary.row for primary in primaries)
    if path and format == "xlsx":
        return write_xlsx([_primaries_sheet(rows, language)], path)
    with _text_output(path, format) as stream:
        if format == "csv":
            write_csv(_primaries_sheet(rows, language), stream)
        elif format == "canreg":
            write_csv(Sheet("canreg", dict.fromkeys(VARIABLES, str), starmap(canreg_row, primaries)), stream)
        elif format == "jsonl":
            stream.writelines(json.dumps(row) + "\n" for row in rows)
        elif format == "fhir":
            write_bundle(rows, stream)
        else:
            print_primaries(rows, stream)


def _primaries_sheet(rows: Iterable[dict[str, Any]], language: str) -> Sheet:
    cells = (tumour_cells(row, language) | {"reports": "; ".join(row["reports"])} for row in rows)
    columns = {"patient": str, "date": str} | TUMOUR_COLUMNS | {"omop": str, "reports": str} | fact_types()
    return Sheet("primaries", columns, (list(map(row.get, columns)) for row in cells))


@contextmanager
def _text_output(path: Path | None, format: str) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
    else:
        # Excel reads a CSV file as UTF-8 only if it has the byte order mark.
        encoding = "utf-8-sig" if format == "csv" else "utf-8"
        with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as stream:
            yield stream
