"""Each output format, from the documents of a run."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from codifica.formats.brat import write_brat
from codifica.formats.records import write_records
from codifica.formats.terminology import Terminology
from codifica.model.document import Document
from codifica.model.task import Task
from codifica.outputs.page import render_page
from codifica.outputs.rows import sheets
from codifica.outputs.spreadsheets import write_csv, write_parquet, write_xlsx
from codifica.outputs.submission import write_submission
from codifica.outputs.terminal import print_documents
from codifica.storage import replacing

TEXT_FORMATS = ("table", "jsonl", "csv", "html")


@dataclass
class Writer:
    format: str
    rows: str
    language: str
    task: Task
    terminology: Terminology | None

    @property
    def reads_once(self) -> bool:
        """The other formats go through the documents several times."""
        return self.format in ("table", "jsonl")

    def print(self, documents: Iterable[Document]) -> None:
        self._write_text(documents, sys.stdout)

    def save(self, documents: Iterable[Document], path: Path) -> None:
        """A file appears whole or not at all."""
        if self.format == "brat":
            write_brat(documents, path)
            (path / "annotation.conf").write_bytes(_brat_configuration(self.task).encode())
        elif self.format == "submission":
            write_submission(documents, path, "class" in self.task.attributes)
        else:
            with replacing(path) as partial:
                self._write_file(documents, partial)

    def _write_file(self, documents: Iterable[Document], path: Path) -> None:
        if self.format in TEXT_FORMATS:
            # Excel reads a CSV file as UTF-8 only if it has the mark.
            with path.open("w", encoding="utf-8-sig" if self.format == "csv" else "utf-8", newline="") as stream:
                return self._write_text(documents, stream)
        views = sheets(documents, self.task, self.language)
        if self.format == "parquet":
            return write_parquet(views[self.rows], path)
        return write_xlsx([views.pop(self.rows), *views.values()], path)

    def _write_text(self, documents: Iterable[Document], stream: TextIO) -> None:
        if self.format == "csv":
            write_csv(sheets(documents, self.task, self.language)[self.rows], stream)
        elif self.format == "html":
            stream.write(render_page(documents, self.task.scheme, self.terminology, self.language))
        else:
            (write_records if self.format == "jsonl" else print_documents)(documents, stream)


def _brat_configuration(task: Task) -> str:
    attributes = [f"{flag}\tArg:<ENTITY>" for flag in ("negated", "uncertain", "family", "needs_review")]
    attributes += [f"{name}\tArg:<ENTITY>, Value:{'|'.join(values)}" for name, values in task.attributes.items()]
    overlap = "<OVERLAP>\tArg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>"
    sections = {
        "entities": [*task.labels, *task.entities],
        "relations": [overlap],
        "events": [],
        "attributes": attributes,
    }
    return "\n".join(f"[{name}]\n" + "".join(f"{line}\n" for line in lines) for name, lines in sections.items())
