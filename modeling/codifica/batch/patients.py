"""The `primaries` command and function: reading reports, coding those that need it, and storing their tumours."""

import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, tee
from typing import Any

from codifica.batch.journal import Journal
from codifica.batch.options import PipelineOptions, build_pipeline, progress_bar
from codifica.batch.patient_store import PatientStore, patient_store
from codifica.batch.readings import PatientReading, lacks_column
from codifica.core.errors import CodificaError
from codifica.core.record import Document, Tumour, as_document
from codifica.io.columns import read_cell
from codifica.io.conventions import find_conventions
from codifica.io.sources import Source, count_notes, read_notes
from codifica.registry.codes import SITE

logger = logging.getLogger(__name__)

_MORPHOLOGY = re.compile(r"[89]\d{3}/\d")
#: What a finished record says of its report, besides its tumours.
_VERDICT_FIELDS = ("reportable", "needs_review", "review", "reviewed_at")


@dataclass
class ReportReading(PatientReading):
    """Reads reports, and keeps the tumours of those that are finished records."""

    needs_patients: bool = True
    #: The file and line of the report that was read last.
    last_place: str = ""

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        note = super().finish(note, row, place)
        if "mentions" in row and row.get("reportable") is not None:
            try:
                note.tumours = list(map(Tumour.from_dict, row["tumours"]))
                note.reasons = list(map(str, row.get("reasons") or ()))
            except (KeyError, TypeError, AttributeError):
                raise CodificaError(f"{place}: 'tumours' is not a list of tumours") from None
            vars(note).update({name: row.get(name) for name in _VERDICT_FIELDS})
            _check_tumours(note, place)
        self.remark_on_gaps(note, place)
        self.last_place = str(place)
        return note


def store_reports(
    store: PatientStore,
    sources: Sequence[Source],
    reading: ReportReading,
    options: PipelineOptions,
    journal: Journal | None,
) -> None:
    """Add the reports in some files. The model is loaded only if some report has no tumours yet."""
    # The places of the reports that are with the model, which keeps their order.
    places: deque[str] = deque()

    def add(report: Document, place: str) -> None:
        store.add(report, reading.columns, place)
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


def primaries(
    documents: Iterable[Document | Mapping[str, Any]], patient: str | None = None, date: str | None = None
) -> list[dict[str, Any]]:
    """Return each patient's primaries, from annotated reports in any order.

    `patient` and `date` name two of the reports' `columns`, which are otherwise found by their usual names. A report
    that lacks a patient or a date still counts: a warning names it, and its primary needs review.
    """
    reading = ReportReading(patient_column=patient, date_column=date)
    reports, ahead = tee(map(as_document, documents))
    conventions = find_conventions(report.columns for report in ahead)
    # Until it is deleted, the second iterator holds on to every report that it has not reached.
    del ahead
    with patient_store() as store:
        for number, report in enumerate(reports, 1):
            place = f"report {number}"
            _check_tumours(report, place)
            for column in filter(None, (patient, date)):
                if read_cell(report, column) is None:
                    raise CodificaError(f"{place}: {lacks_column(report, column)}")
            report = replace(report, columns=report.columns | conventions.companions(report.columns))
            store.add(reading.finish(report, {}, place), reading.columns, place)
        reading.sum_up()
        store.settle()
        return [primary.row for primary in store.primaries()]


def _check_tumours(report: Document, place: object) -> None:
    if report.tumours is None:
        raise CodificaError(f"{place}: the report has no tumours field; annotate it with a tumour model first")
    for tumour in report.tumours:
        if not (_MORPHOLOGY.fullmatch(str(tumour.morphology)) and SITE.fullmatch(str(tumour.topography))):
            raise CodificaError(f"{place}: a tumour's codes are not of the forms 8140/3 and C18.7")
