"""Writing a command's results in each format. A file appears whole or not at all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from codifica.core.record import REVIEW_STATES, Document, has_referents
from codifica.core.task import LocalRules, Task, Terminology
from codifica.io.annotations.brat import write_brat
from codifica.io.annotations.submission import write_submission
from codifica.io.exports.primaries import text_output
from codifica.io.exports.rows import sheets
from codifica.io.exports.terminal import print_documents
from codifica.io.tables.delimited import write_csv
from codifica.io.tables.jsonl import record_line
from codifica.io.tables.workbooks import write_xlsx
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
            with text_output(path, self.format) as stream:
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
