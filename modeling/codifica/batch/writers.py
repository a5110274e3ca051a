"""Writing documents, primaries and a project's records in each output format."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from codifica.batch.patients import Primary
from codifica.core.local_rules import LocalRules
from codifica.core.record import REVIEW_STATES, Document, has_referents
from codifica.core.storage import replacing
from codifica.core.task import Task, Terminology
from codifica.io.annotations.brat import brat_configuration, remove_stale, write_brat
from codifica.io.annotations.submission import write_submission
from codifica.io.exports.canreg import VARIABLES, canreg_row
from codifica.io.exports.fhir import write_bundle
from codifica.io.exports.rows import TUMOUR_COLUMNS, Sheet, sheets, tumour_cells
from codifica.io.exports.terminal import print_documents, print_primaries
from codifica.io.exports.xlsx import write_xlsx
from codifica.io.tables.delimited import write_csv
from codifica.io.tables.jsonl import write_records
from codifica.io.tables.parquet import write_parquet
from codifica.registry.values import fact_types
from codifica.review.page import render_page
from codifica.review.project import Project, refreshed

# MERGED Each output format, from the documents of a run.

TEXT_FORMATS = ("table", "jsonl", "csv", "html")


@dataclass
class Writer:
    format: str
    rows: str
    language: str
    task: Task
    terminology: Terminology | None
    rules: LocalRules

    @property
    def reads_once(self) -> bool:
        """The other formats go through the documents several times."""
        return self.format in ("table", "jsonl")

    def print(self, documents: Iterable[Document]) -> None:
        self._write_text(documents, sys.stdout)

    def save(self, documents: Iterable[Document], path: Path) -> None:
        """A file appears whole or not at all."""
        if self.format == "brat":
            configuration = path / "annotation.conf"
            is_own = configuration.is_file() and b"needs_review\tArg" in configuration.read_bytes()
            remove_stale(path, write_brat(documents, path), is_own)
            with replacing(configuration) as partial:
                partial.write_bytes(brat_configuration(self.task).encode())
        elif self.format == "submission":
            write_submission(documents, path, has_referents(self.task.attributes))
        else:
            with replacing(path) as partial:
                self._write_file(documents, partial)

    def _write_file(self, documents: Iterable[Document], path: Path) -> None:
        if self.format in TEXT_FORMATS:
            # Excel reads a CSV file as UTF-8 only if it has the mark.
            with path.open("w", encoding="utf-8-sig" if self.format == "csv" else "utf-8", newline="") as stream:
                return self._write_text(documents, stream)
        views = sheets(documents, self.task, self.language, self.rules)
        if self.format == "parquet":
            return write_parquet(views[self.rows], path)
        return write_xlsx([views.pop(self.rows), *views.values()], path)

    def _write_text(self, documents: Iterable[Document], stream: TextIO) -> None:
        if self.format == "csv":
            write_csv(sheets(documents, self.task, self.language, self.rules)[self.rows], stream)
        elif self.format == "html":
            stream.write(render_page(documents, self.task, self.terminology, self.language))
        elif self.format == "jsonl":
            write_records(documents, stream)
        else:
            print_documents(documents, stream, self.rows != "tumours")


# MERGED Each output format of the primaries.


def write_primaries(primaries: Iterable[Primary], format: str, path: Path | None, language: str) -> None:
    """A file appears whole or not at all."""
    if path is None:
        return _write_text(primaries, format, sys.stdout, language)
    with replacing(path) as partial:
        if format == "xlsx":
            return write_xlsx([_sheet(primaries, language)], partial)
        # Excel reads a CSV file as UTF-8 only if it has the mark.
        with partial.open("w", encoding="utf-8-sig" if format == "csv" else "utf-8", newline="") as stream:
            return _write_text(primaries, format, stream, language)


def _write_text(primaries: Iterable[Primary], format: str, stream: TextIO, language: str) -> None:
    rows = (primary.row for primary in primaries)
    if format == "csv":
        write_csv(_sheet(primaries, language), stream)
    elif format == "canreg":
        write_csv(Sheet("canreg", dict.fromkeys(VARIABLES, str), (canreg_row(*its) for its in primaries)), stream)
    elif format == "jsonl":
        stream.writelines(json.dumps(row) + "\n" for row in rows)
    else:
        (write_bundle if format == "fhir" else print_primaries)(rows, stream)


def _sheet(primaries: Iterable[Primary], language: str) -> Sheet:
    rows = (tumour_cells(its.row, language) | {"reports": "; ".join(its.row["reports"])} for its in primaries)
    columns = {"patient": str, "date": str} | TUMOUR_COLUMNS | {"omop": str, "reports": str} | fact_types()
    return Sheet("primaries", columns, ([*map(row.get, columns)] for row in rows))


# MERGED A review project's records and tables.


@dataclass
class Export:
    """Can be read more than once, as the tables need."""

    project: Project
    task: Task
    terminology: Terminology | None
    language: str
    rules: LocalRules
    done_only: bool = False

    def __iter__(self) -> Iterator[Document]:
        records = self.project.records(("done",) if self.done_only else REVIEW_STATES)
        return (refreshed(record, self.task.scheme, self.terminology) for record in records)

    def save(self, format: str, path: Path) -> None:
        rows = "tumours" if self.task.scheme.codes_tumours else "mentions"
        Writer(format, rows, self.language, self.task, self.terminology, self.rules).save(self, path)
