"""Grouping the tumours of many reports into each patient's primaries."""

import json
import logging
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, NamedTuple

from codifica.batch.options import PipelineOptions, build_pipeline, progress_bar
from codifica.core.errors import CodificaError
from codifica.core.record import Document, Tumour, as_document
from codifica.io.columns import may_be_id, read_cell
from codifica.io.dates import read_date
from codifica.io.exports.canreg import patient_details
from codifica.io.reading import NO_NOTES, RESULT_COLUMNS, Reading, WrongTable
from codifica.io.sources import Source, count_notes, is_table, read_notes
from codifica.registry.codes import SITE, is_reportable
from codifica.registry.primaries import ReportedTumour, find_primaries

logger = logging.getLogger(__name__)

_MORPHOLOGY = re.compile(r"[89]\d{3}/\d")
#: The columns that carry a note's patient and date through the model.
_PATIENT, _DATE = " patient", " date"


class Primary(NamedTuple):
    """One primary tumour of a patient, with what CanReg5's format needs besides its row."""

    row: dict[str, Any]
    #: The primary's number among the patient's, from 1, and how many primaries the patient has.
    number: int
    total: int
    #: What the reports say of the patient and of the samples, by CanReg5's names.
    details: dict[str, str]


@dataclass
class ReportReading(Reading):
    """Reads each row's patient and date, and the tumours of a row that is a finished record."""

    #: Once a row has had both columns, one that lacks them is a bad row, and no sign of a wrong table.
    _has_seen_columns: bool = False

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        check_holds_note(note, row, place)
        lacks_patient = not self._has_seen_columns and read_cell(note, self.patient_column) is None
        if "mentions" in row and lacks_patient and may_be_id(self.patient_column or ""):
            # In a table with no other id, `annotate` took the patient's number for the record's id.
            logger.warning(f"{place}: no column {self.patient_column!r}, so a record's id is taken for its patient")
            self.patient_column = "id"
        failure = CodificaError if self._has_seen_columns else WrongTable
        check_has_columns(note, (self.patient_column, self.date_column), place, failure)
        patient = _read_patient(note, self.patient_column, place)
        if "mentions" in row and row.get("reportable") is not None:
            try:
                note.tumours = list(map(Tumour.from_dict, row["tumours"]))
            except (KeyError, TypeError, AttributeError):
                raise CodificaError(f"{place}: 'tumours' is not a list of tumours") from None
            note.reportable, note.needs_review = row["reportable"], row.get("needs_review")
            _check_tumours(note, place)
        self._has_seen_columns = True
        note.columns[_PATIENT] = patient
        try:
            note.columns[_DATE] = read_date(read_cell(note, self.date_column)).isoformat()
        except CodificaError as error:
            self.refuse(CodificaError(f"{place}: {error}. The report counts, without a date"))
        return note


class PatientStore:
    """Holds reportable tumours in a temporary SQLite database, which sorts them on disk, so that memory stays flat."""

    def __init__(self, keeps_details: bool = False) -> None:
        # Only CanReg5's format needs the details, and they take a second reading of each report.
        self._keeps_details = keeps_details
        # With no name, the database is a file that the system deletes when the process ends.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE sightings (patient, report, date, tumour, details)")
        #: How many reports were added, and how many of them are not reportable and yet need review.
        self.reports = self.doubtful = 0

    def add(self, patient: str, date: str | None, report: Document) -> None:
        self.reports += 1
        self.doubtful += bool(report.needs_review and not report.reportable)
        for number, tumour in enumerate(report.tumours or ()):
            # A registry's own model may record a tumour that the general rule does not, such as a borderline one.
            if is_reportable(tumour.morphology, tumour.topography) or (report.reportable and number == 0):
                details = patient_details(report, tumour) if self._keeps_details else {"Bas": ""}
                row = patient, report.id, date, json.dumps(tumour.to_dict()), json.dumps(details)
                self._database.execute("INSERT INTO sightings VALUES (?, ?, ?, ?, ?)", row)

    def add_files(self, sources: Sequence[Source], reading: ReportReading, options: PipelineOptions) -> None:
        """Add the reports in some files. The model is loaded only if some report has no tumours yet."""
        for source in sources:
            if not is_table(source, reading):
                raise CodificaError(f"{source.path}: not a table, so it has no patient and no date")

        def add(report: Document) -> None:
            self.add(report.columns[_PATIENT], report.columns.get(_DATE), report)
            bar.update()

        def uncoded_reports() -> Iterator[Document]:
            for report in read_notes(sources, reading):
                if report.tumours is None:
                    yield report
                else:
                    add(report)

        with progress_bar(count_notes(sources, reading)) as bar:
            uncoded = uncoded_reports()
            if first := next(uncoded, None):
                pipeline = build_pipeline(options)
                if "registry" not in pipeline.stages:
                    raise CodificaError(f"{pipeline.identity.name} is no tumour model")
                for report in pipeline.annotate(chain([first], uncoded)):
                    add(report)

    def primaries(self) -> Iterator[Primary]:
        """Yield the primaries, by patient and then by date."""
        stored = self._database.execute("SELECT * FROM sightings ORDER BY patient, date IS NULL, date, report")
        for patient, group in groupby(stored, lambda row: row[0]):
            sightings, all_details = [], []
            for _, report, date, tumour, details in group:
                sightings.append(ReportedTumour(report, date, Tumour.from_dict(json.loads(tumour))))
                all_details.append((report, json.loads(details)))
            rows = find_primaries(patient, sightings)
            for number, row in enumerate(rows, 1):
                samples = [details for report, details in all_details if report in row["reports"]]
                # The first report gives the age, and the best sample gives the basis of diagnosis.
                merged = {name: value for details in reversed(samples) for name, value in details.items()}
                yield Primary(row, number, len(rows), merged | {"Bas": max(details["Bas"] for details in samples)})

    def close(self) -> None:
        self._database.close()


def primaries(documents: Iterable[Document | Mapping[str, Any]], patient: str, date: str) -> list[dict[str, Any]]:
    """Return each patient's primaries, from annotated reports in any order.

    `patient` and `date` name two of the reports' `columns`. A report whose date cannot be read still counts: a warning
    names it, and its primary needs review.
    """
    with closing(PatientStore()) as store:
        for number, report in enumerate(map(as_document, documents), 1):
            place = f"report {number}"
            _check_tumours(report, place)
            check_has_columns(report, (patient, date), place, CodificaError)
            patient_id = _read_patient(report, patient, place)
            try:
                iso_date = read_date(read_cell(report, date)).isoformat()
            except CodificaError as error:
                logger.warning(f"{place}: {error}")
                iso_date = None
            store.add(patient_id, iso_date, report)
        return [primary.row for primary in store.primaries()]


def check_has_columns(note: Document, columns: Iterable[str | None], place: object, error: type[Exception]) -> None:
    """Raise `error` if the note lacks a column. `WrongTable` ends the reading, and `CodificaError` refuses one row."""
    for column in filter(None, columns):
        if read_cell(note, column) is None:
            raise error(f"{place}: no column {column!r}; the columns are {', '.join(map(repr, ['id', *note.columns]))}")


def check_holds_note(note: Document, row: Mapping[str, Any], place: object) -> None:
    """Refuse a Ray run's row that holds only an error, and a table of results without the notes' text."""
    if "mentions" in row and row.get("error") and not note.text:
        raise CodificaError(f"{place}: the run that wrote this refused a report: {row['error']}")
    # The sentences that a table of mentions or tumours quotes would be taken for the notes.
    if row.keys() >= RESULT_COLUMNS and not isinstance(row.get("mentions"), list):
        raise WrongTable(f"{place}: {NO_NOTES}")


def _read_patient(report: Document, column: str | None, place: object) -> str:
    if not (patient := read_cell(report, column)):
        raise CodificaError(f"{place}: {column!r} is empty, so the report has no patient")
    return patient


def _check_tumours(report: Document, place: object) -> None:
    if report.tumours is None:
        raise CodificaError(f"{place}: the report has no tumours field; annotate it with a tumour model first")
    for tumour in report.tumours:
        if not (_MORPHOLOGY.fullmatch(str(tumour.morphology)) and SITE.fullmatch(str(tumour.topography))):
            raise CodificaError(f"{place}: a tumour's codes are not of the forms 8140/3 and C18.7")
