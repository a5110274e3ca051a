"""A review project's records and tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from codifica.batch.writer import Writer
from codifica.core.local_rules import LocalRules
from codifica.core.record import REVIEW_STATES, Document
from codifica.core.task import Task
from codifica.core.terminology import Terminology
from codifica.review.project import Project
from codifica.review.records import refreshed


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
