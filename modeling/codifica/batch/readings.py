"""Reading reports together with their patients and dates, for `primaries` and for a review project."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.columns import may_be_id, read_cell
from codifica.io.details import ReportColumns
from codifica.io.identifiers import id_key, is_damaged_id
from codifica.io.printouts import add_header, find_reports
from codifica.io.reading import NO_NOTES, RESULT_COLUMNS, Reading, WrongTable
from codifica.registry.second_opinion import READING_DOUBTS
from codifica.review.project import ReviewReading
from codifica.text.labels import headings_by_field

logger = logging.getLogger(__name__)

_ANOTHER_PATIENT = "the text's header names another patient"
_FLAGS = "--patient-column and --date-column say otherwise"


@dataclass
class PatientReading(Reading):
    """Checks that each report has a patient and a date, and says which columns give them."""

    #: The columns that the command line named. The first row of a table must have them.
    required_columns: Sequence[str | None] = ()
    #: How many reports have a date that is there and cannot be read.
    bad_dates: int = 0
    #: Warn of each report that lacks a patient or a date.
    warns_of_gaps: bool = False
    _last_guess: tuple[str, ...] = ()

    @property
    def columns(self) -> ReportColumns:
        return ReportColumns(self.patient_column, self.date_column)

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        _check_holds_note(note, row, place)
        if row and not note.evidence:
            self._read_header(note)
        # A report with a header of its own, or from HL7, needs no column.
        is_identified = any(span.field in ("patient", "date") for span in note.evidence)
        if row and not is_identified and "report_number" not in note.columns:
            self._check_named_columns(note, "mentions" in row, place)
            self._say_columns(note, place)
        if fault := self.columns.date_fault(note):
            self.bad_dates += 1
            logger.error(f"{place}: {fault}. The report counts, without that date")
        if self.warns_of_gaps:
            self._remark_on_gaps(note, place)
        return super().finish(note, row, place)

    def patient_and_date(self, note: Document) -> tuple[str | None, str | None]:
        """Return a note's patient and its ISO date. Either is None if it is missing or cannot be read."""
        return self.columns.patient_id(note), next(iter(self.columns.dates(note).values()), None)

    def _read_header(self, note: Document) -> None:
        """Take the patient from the header in a row's text or, if a column gives it, check and complete that."""
        reports = [report for report in find_reports(note.text) if report.fields]
        stated = {id_key(report.fields["patient"].value) for report in reports if "patient" in report.fields} - {None}
        given = id_key(self.columns.patient_id(note))
        # An id of another form is of another kind, such as a study's pseudonym.
        is_other = given and given not in stated and any(len(str(key)) == len(given) for key in stated)
        if is_other or len(stated) > 1:
            note.columns[READING_DOUBTS] = _ANOTHER_PATIENT
        elif reports and not self.columns.patient_headings(note):
            add_header(note, reports[0]._replace(start=0))
        elif reports:
            lacking = {"patient_name", "sex", "birth_date", "age"} - headings_by_field(tuple(note.columns)).keys()
            fields = {name: field for name, field in reports[0].fields.items() if name in lacking}
            add_header(note, reports[0]._replace(start=0, fields=fields))

    def _check_named_columns(self, note: Document, is_record: bool, place: object) -> None:
        for column in filter(None, self.required_columns):
            if read_cell(note, column) is not None:
                continue
            if not (is_record and column == self.patient_column and may_be_id(column)):
                raise WrongTable(f"{place}: {lacks_column(note, column)}")
            # The records of a table with no other id may have the patient's number only as their id.
            self.remark(place, f"no column {column!r}, so a record's id is taken for its patient")
            self.patient_column = "id"
        self.required_columns = ()

    def _say_columns(self, note: Document, place: object) -> None:
        patients, dates = self.columns.patient_headings(note), self.columns.date_headings(note)
        is_guess = (patients, dates) != ([self.patient_column], [self.date_column])
        if is_guess and (*patients, "", *dates) != self._last_guess and (patients or self.needs_patients):
            self._last_guess = (*patients, "", *dates)
            patient, date = (", else ".join(map(repr, names)) or "no column" for names in (patients, dates))
            level = logging.INFO if patients and dates else logging.WARNING
            self.remark(place, f"patients are from {patient} and dates from {date}; {_FLAGS}", level)

    def _remark_on_gaps(self, note: Document, place: object) -> None:
        """Warn of a report that has no patient or no date, and so needs review if it has a tumour."""
        patient, date = self.patient_and_date(note)
        outcome = "so its tumours join no other report's, and need review"
        if not patient and any(is_damaged_id(read_cell(note, name)) for name in self.columns.patient_headings(note)):
            cause = "a spreadsheet has rounded the patient's id, as in 2,8E+11"
            self.remark(place, f"{cause}, {outcome}; export that column again as text")
        elif not patient:
            self.remark(place, f"the patient's id is missing or a placeholder, {outcome}")
        if not date and not self.columns.date_fault(note):
            self.remark(place, "the date is missing or a placeholder, so the report counts without one")


@dataclass
class ProjectReading(PatientReading, ReviewReading):
    """Reads notes and records for a project, with any decisions that the records hold."""


def lacks_column(note: Document, column: str) -> str:
    return f"no column {column!r}; the columns are {', '.join(map(repr, ['id', *note.columns]))}"


def _check_holds_note(note: Document, row: Mapping[str, Any], place: object) -> None:
    """Refuse a Ray run's row that holds only an error, and a table of results without the notes' text."""
    if "mentions" in row and row.get("error") and not note.text:
        raise CodificaError(f"{place}: the run that wrote this refused a report: {row['error']}")
    # The sentences that a table of mentions or tumours quotes would be taken for the notes.
    if row.keys() >= RESULT_COLUMNS and not isinstance(row.get("mentions"), list):
        raise WrongTable(f"{place}: {NO_NOTES}")
