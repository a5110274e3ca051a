"""Reading notes for a review project."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codifica.batch.patients import check_has_columns, check_holds_note
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.columns import heading_words, read_cell
from codifica.io.dates import read_date
from codifica.io.reading import WrongTable
from codifica.review.project import ReviewReading

_PATIENT_WORDS = {"nhc", "hc", "historia", "cip", "cipa", "nuhsa", "sip", "paciente", "pacient", "patient", "mrn"}
NUMBER_WORDS = {"id", "n", "no", "nro", "num", "numero", "number", "cod", "codigo"}
#: In a table that also has a record number, these headings hold the patient's name or history.
_VAGUE_HEADINGS = (["paciente"], ["pacient"], ["patient"], ["historia"], ["historia", "clinica"])
_DATE_WORDS = {"fecha", "date", "data"}
#: A longer cell under "historia" is the history itself, and not its number.
_LONGEST_PATIENT_ID = 60


@dataclass
class ProjectReading(ReviewReading):
    """Reads notes and records for a project. A patient's or date's column that is not named is guessed."""

    #: The columns that the command line named. The first row must have them.
    required_columns: Sequence[str | None] = ()
    _last_guess: tuple[str | None, ...] = ()

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        check_holds_note(note, row, place)
        # In a table with no other id, the patient's number was taken for the note's id.
        if (heading := self._patient_heading(row)) and heading in row.keys() - {"id", *note.columns}:
            note.columns[heading] = row[heading]
            if not self.id_column:
                self.remark(place, f"the notes' ids are the patients', from {heading!r}; --id-column says otherwise")
        check_has_columns(note, self.required_columns, place, WrongTable)
        self.required_columns = ()
        patients, dates = self._patient_heading(note.columns), self._date_heading(note.columns)
        is_guess = (patients, dates) not in ((self.patient_column, self.date_column), self._last_guess)
        if is_guess and (patients or self.patient_column):
            self._last_guess = patients, dates
            guess = f"patients are from {patients or 'no column'} and dates from {dates or 'no column'}"
            self.remark(place, f"{guess}; --patient-column and --date-column say otherwise", logging.INFO)
        try:
            if date := read_cell(note, dates):
                read_date(date)
        except CodificaError as error:
            self.remark(place, f"{error}. The note is kept, without a date")
        return super().finish(note, row, place)

    def _patient_heading(self, headings: Collection[str]) -> str | None:
        """Return the heading of the patients' column: the one that was named, or else the best guess."""
        if _is_among(self.patient_column, headings):
            return self.patient_column
        guesses = filter(_names_patient, headings)
        return min(guesses, key=lambda name: heading_words(name) in _VAGUE_HEADINGS, default=None)

    def _date_heading(self, headings: Collection[str]) -> str | None:
        """Return the heading of the dates' column: the one that was named, or else the first that is not of birth."""
        if _is_among(self.date_column, headings):
            return self.date_column
        for name in headings:
            words = heading_words(name)
            if _DATE_WORDS.intersection(words) and not any(word.startswith(("nac", "naix", "birth")) for word in words):
                return name
        return None

    def patient_and_date(self, note: Document) -> tuple[str | None, str | None]:
        """Return a note's patient and its ISO date. Either is None if it is missing or cannot be read."""
        cell = read_cell(note, self._patient_heading(note.columns))
        patient = cell if cell and len(cell) <= _LONGEST_PATIENT_ID else None
        try:
            return patient, read_date(read_cell(note, self._date_heading(note.columns))).isoformat()
        except CodificaError:
            return patient, None


def _is_among(column: str | None, headings: Collection[str]) -> bool:
    return heading_words(column) in map(heading_words, ["id", *headings]) if column else False


def _names_patient(heading: str) -> bool:
    words = set(heading_words(heading))
    return bool(words & _PATIENT_WORDS) and words <= _PATIENT_WORDS | NUMBER_WORDS | {"de", "del", "clinica"}
