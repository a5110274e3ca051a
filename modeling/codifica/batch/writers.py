"""Writing a command's results: each format, and where it may be written. A file appears whole or not at all."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, starmap
from pathlib import Path
from typing import Any, TextIO

from codifica.batch.patients import Primary
from codifica.core.errors import CodificaError
from codifica.core.record import REVIEW_STATES, Document, has_referents
from codifica.core.storage import locked, replacing
from codifica.core.task import LocalRules, Task, Terminology
from codifica.io.annotations.brat import write_brat_project
from codifica.io.annotations.submission import write_submission
from codifica.io.exports.canreg import VARIABLES, canreg_row
from codifica.io.exports.fhir import write_bundle
from codifica.io.exports.rows import TUMOUR_COLUMNS, Sheet, sheets, tumour_cells
from codifica.io.exports.terminal import print_documents, print_primaries
from codifica.io.sources import Source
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
            write_brat_project(documents, path, self.task)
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


@dataclass
class Destination:
    """Where a command writes, and what it may do with an output that is already there."""

    path: Path
    format: str
    overwrite: bool
    #: None for a command that has no `--resume`, and so no journal.
    resume: bool | None = None
    on_ray: bool = False

    @property
    def unfinished(self) -> Path:
        """The journal, or a Ray run's folder of parts, which holds the records until the run ends."""
        path = self.path.resolve()
        if self.on_ray:
            return path.with_name(f"{path.name}.partial")
        return path if self.format == "jsonl" or self.resume is None else path.with_name(f"{path.name}.partial.jsonl")

    @property
    def has_output(self) -> bool:
        return any(self.path.iterdir()) if self.path.is_dir() else self.path.exists()

    @contextmanager
    def claimed(self, sources: Sequence[Source], *other_inputs: Path | None) -> Iterator[None]:
        """Check that the command may write here, and lock other runs out."""
        if self.resume and self.overwrite:
            raise CodificaError("give --resume or --overwrite, not both")
        is_folder = self.on_ray or self.format in ("brat", "submission")
        if self.path.exists() and not (self.path.is_dir() if is_folder else self.path.is_file()):
            wanted = "a folder" if is_folder else "an ordinary file"
            raise CodificaError(f"{self.path}: this command writes {wanted}, and this is not one")
        for path in filter(Path.exists, {self.path.resolve(), self.unfinished}):
            _protect_inputs(path, chain((source.path for source in sources), filter(None, other_inputs)))
        # Checked before the lock, which tidies the folder, and again under it, since another run may have just ended.
        self._check_is_free()
        with locked(self.path):
            self._check_is_free()
            yield

    def _check_is_free(self) -> None:
        if not (self.resume or self.overwrite) and (self.has_output or self.unfinished.exists()):
            path = self.path if self.has_output else self.unfinished
            go_on = "" if self.resume is None else "go on with --resume, or "
            raise CodificaError(f"{path}: already exists; {go_on}replace it with --overwrite")


def _protect_inputs(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is, or holds, an input or the gold `.ann` beside one. No flag overrides this."""
    target = os.path.join(os.path.realpath(output), "")
    for given in inputs:
        annotations = f"{os.path.splitext(given)[0]}.ann"
        if any(f"{os.path.realpath(path)}{os.sep}".startswith(target) for path in (given, annotations)):
            raise CodificaError(f"{output}: this would write over the inputs or their .ann files; choose another -o")
