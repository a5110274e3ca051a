"""The `primaries` command and function: putting reports into a register, which is a project's or a temporary one."""

import logging
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, count, tee
from pathlib import Path
from typing import Any

from codifica.batch.intake import Intake, opened_project, project_defaults
from codifica.batch.journal import Journal
from codifica.batch.options import PipelineOptions, build_pipeline, progress_bar
from codifica.batch.readings import PatientReading, ProjectReading, lacks_column
from codifica.core.errors import CodificaError
from codifica.core.record import Document, as_document
from codifica.core.task import Task
from codifica.io.columns import read_cell
from codifica.io.conventions import find_conventions
from codifica.io.lists.known_cases import KnownCase, read_known_cases
from codifica.io.sources import Source, count_notes, read_notes
from codifica.register.register import Register, temporary_register
from codifica.register.store import account_name
from codifica.register.summary import summarise
from codifica.registry.codes import SITE
from codifica.registry.primaries import Primary
from codifica.review.project import Project

logger = logging.getLogger(__name__)

_MORPHOLOGY = re.compile(r"[89]\d{3}/\d")


@dataclass
class ReportReading(PatientReading):
    """Reads reports, and keeps the tumours of those that are finished records."""

    needs_patients: bool = True
    warns_of_gaps: bool = True
    #: The file and line of the report that was read last.
    last_place: str = ""

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        note = super().finish(note, row, place)
        if "mentions" in row and row.get("reportable") is not None:
            try:
                note = Document.from_dict({**row, "id": note.id, "text": note.text, "columns": note.columns})
            except (KeyError, TypeError, AttributeError, ValueError):
                raise CodificaError(f"{place}: its 'tumours' or its 'mentions' are not those of a record") from None
            _check_tumours(note, place)
        self.last_place = str(place)
        return note


def store_reports(
    register: Register,
    sources: Sequence[Source],
    reading: ReportReading,
    options: PipelineOptions,
    journal: Journal | None,
) -> None:
    """Add the reports in some files. The model is loaded only if some report has no tumours yet."""
    # The places of the reports that are with the model, which keeps their order.
    places: deque[str] = deque()
    keys = count(1)

    def add(report: Document, place: str) -> None:
        _put_report(register, next(keys), report, reading, place)
        bar.update()

    def uncoded_reports() -> Iterator[Document]:
        for report in read_notes(sources, reading):
            if report.tumours is None:
                places.append(reading.last_place)
                yield report
            else:
                add(report, reading.last_place)

    with progress_bar(count_notes(sources, reading)) as bar:
        uncoded = uncoded_reports()
        if first := next(uncoded, None):
            pipeline = build_pipeline(options)
            if "registry" not in pipeline.stages:
                raise CodificaError(f"{pipeline.identity.name} is no tumour model")
            notes = chain([first], uncoded)
            for report in journal.records(pipeline, notes) if journal else pipeline.annotate(notes):
                add(report, places.popleft())


def _put_report(register: Register, key: int, report: Document, reading: PatientReading, place: str) -> None:
    summary = summarise(report, *reading.patient_and_date(report), place)
    if summary.is_empty and summary.version["status"] != "cancelled":
        logger.warning(f"{place}: the text is empty or a placeholder such as NULL, so the report is left out")
    register.put_report(key, summary, account_name())


@contextmanager
def project_register(project: Project) -> Iterator[Register]:
    """Open a project's register, in a transaction that writes."""
    with project.open(writes=True) as notes:
        task = notes.settings().get("task")
        if task and task["labels"] and not Task.from_dict(task).scheme.codes_tumours:
            raise CodificaError(f"{project.path}: not a project of tumours")
        yield notes.register


@contextmanager
def finished_primaries(
    register: Register, known_cases: Sequence[KnownCase], changed_only: bool, is_export: bool
) -> Iterator[Iterator[Primary]]:
    """Add the known cases and yield the primaries. An export is recorded if the block succeeds."""
    if known_cases:
        register.put_known_cases(known_cases, account_name())
        logger.info(f"known cases read: {len(known_cases):,}")
    register.refresh(account_name())
    if is_export:
        with register.exporting(account_name(), changed_only) as exported:
            yield exported
    else:
        yield register.primaries(changed_only)


def primaries(
    documents: Iterable[Document | Mapping[str, Any]] = (),
    patient: str | None = None,
    date: str | None = None,
    *,
    project: str | os.PathLike[str] | None = None,
    known_cases: str | os.PathLike[str] | None = None,
    changed: bool = False,
) -> list[dict[str, Any]]:
    """Return each patient's primaries, from annotated reports in any order.

    `patient` and `date` name two of the reports' `columns`, which are otherwise found by their usual names. A report
    that lacks a patient or a date still counts: a warning names it, and its primary needs review. With a `project`,
    the reports are added to that register, and the result has all its primaries or, if `changed`, those that have
    changed since the last export. `known_cases` is a table of the cases that the registry already has.
    """
    if changed and project is None:
        raise CodificaError("`changed` needs a project")
    known = list(read_known_cases(Path(known_cases))) if known_cases else []
    reports = _checked_reports(documents, patient, date)
    with ExitStack() as stack:
        if project is None:
            register, reading = (
                stack.enter_context(temporary_register()),
                ReportReading(patient_column=patient, date_column=date),
            )
            for key, (place, report) in enumerate(reports, 1):
                _put_report(register, key, reading.finish(report, {}, place), reading, place)
            reading.sum_up()
        else:
            opened = stack.enter_context(opened_project(Path(project), may_create=documents != () or bool(known)))
            adding = ProjectReading(patient_column=patient, date_column=date)
            options = PipelineOptions(project_defaults(opened, adding)[0])
            Intake(opened, adding, options).add_notes(
                adding.finish(report, report.to_dict(), place) for place, report in reports
            )
            register = stack.enter_context(project_register(opened))
        return [
            primary.row for primary in stack.enter_context(finished_primaries(register, known, changed, bool(project)))
        ]


def _checked_reports(
    documents: Iterable[Document | Mapping[str, Any]], patient: str | None, date: str | None
) -> Iterator[tuple[str, Document]]:
    """Yield a copy of each annotated report with its place, once it is known what its columns mean."""
    reports, ahead = tee(map(as_document, documents))
    conventions = find_conventions(report.columns for report in ahead)
    # Until it is deleted, the second iterator holds on to every report that it has not reached.
    del ahead
    for number, report in enumerate(reports, 1):
        place = f"report {number}"
        _check_tumours(report, place)
        for column in filter(None, (patient, date)):
            if read_cell(report, column) is None:
                raise CodificaError(f"{place}: {lacks_column(report, column)}")
        columns = report.columns | conventions.companions(report.columns)
        yield place, replace(report, columns=columns, evidence=[*report.evidence])


def _check_tumours(report: Document, place: object) -> None:
    if report.tumours is None:
        raise CodificaError(f"{place}: the report has no tumours field; annotate it with a tumour model first")
    for tumour in report.tumours:
        if not (_MORPHOLOGY.fullmatch(str(tumour.morphology)) and SITE.fullmatch(str(tumour.topography))):
            raise CodificaError(f"{place}: a tumour's codes are not of the forms 8140/3 and C18.7")
