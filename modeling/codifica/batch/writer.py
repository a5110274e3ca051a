"""Each output format, from the documents of a run."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from codifica.core.local_rules import LocalRules
from codifica.core.record import Document, has_referents
from codifica.core.task import Task
from codifica.core.terminology import Terminology
from codifica.io.brat import brat_configuration, remove_stale, write_brat
from codifica.io.delimited import write_csv
from codifica.io.jsonl import write_records
from codifica.io.parquet import write_parquet
from codifica.io.rows import sheets
from codifica.io.storage import replacing
from codifica.io.submission import write_submission
from codifica.io.terminal import print_documents
from codifica.io.xlsx import write_xlsx
from codifica.review.page import render_page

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
