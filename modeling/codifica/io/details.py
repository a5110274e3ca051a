"""Whose a report is, of which day, and which version of it, from its columns and its own words."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.columns import is_report_number, read_cell
from codifica.io.conventions import AS_READ
from codifica.io.dates import DATE_IN_TEXT, is_placeholder_date, read_date
from codifica.io.identifiers import clean_id, id_key
from codifica.io.printouts import AMENDMENT, REPORT_DATES
from codifica.text.labels import fields_named, headings_by_field
from codifica.text.words import fold

Status = Literal["preliminary", "final", "addendum", "corrected", "cancelled"]
#: A longer cell under "historia" is the history itself, and not its number.
_LONGEST_PATIENT_ID = 60
#: From this rank on, a patient's id is a national one, which no hospital's own number is likely to equal.
_NATIONAL_ID_RANK = 2
#: What a column of states says, once it is folded, and then what a report says of itself.
_STATUS_CELLS: dict[Status, str] = {
    "cancelled": "anul|cancel|retirad|elimina|sustituido|reemplazado|obsolet|x$",
    "corrected": "rectific|corre|modific|enmend|amend|c$",
    "preliminary": "prelim|provisional|borrador|p$",
    "addendum": "adend|addend|complement|amplia",
}
_STATUS_WORDS: dict[Status, re.Pattern[str]] = {
    "corrected": AMENDMENT,
    # An addendum that cancels an earlier diagnosis or version cancels no report.
    "cancelled": re.compile(
        r"(?im)(?:(?:^|\. )\W*(?:este )?(?:informe:? (?:queda |ha sido )?)?(?:anul|cancel)[·.l]*a(?:do|t)"
        r"|\bse anula (?:el|este) (?:presente )?informe)\b(?! (?:el diagn|anterior|previo|inicial|provisional|del))"
    ),
    "addendum": re.compile(
        r"(?i)\b(?:add?end(?:a|um)|informe (?:complementari|adicional|amplia)|ampliaci[oó]n? del? )"
    ),
    "preliminary": re.compile(r"(?i)\binforme (?:provisional|preliminar)"),
}
#: What a laboratory adds to the number of an amended report, as in B24-0312-R1.
_VERSION_SUFFIX = re.compile(r"(?i)(?<=\d)[ (/._-]*(?:r|v|rect|rev|bis)\.? ?\d?\)?$")
_AMENDMENT_SUFFIX = re.compile(r"(?<=\d{3})[/.-]\d$")
#: An amendment with a number of its own names the report that it replaces.
_REPLACED_NUMBER = re.compile(
    rf"(?i)\b(?:sustituye|reemplaza|substitueix|rectifica)\b[^\d\n]{{0,40}}?(?<!\w)(?!{DATE_IN_TEXT})([a-z]{{0,3}}-?\d[\w/-]{{3,}}\w)"
)


class ReportColumns(NamedTuple):
    """The columns that the user named. Each one that is None, or that a note lacks, is found by its usual names."""

    patient: str | None = None
    date: str | None = None

    def patient_headings(self, note: Document) -> list[str]:
        """Return the columns that may give the patient: the best one, and any national ids for where it is empty."""
        if self.patient and read_cell(note, self.patient) is not None:
            return [self.patient]
        headings = [name for name in _headings(note, "patient") if _holds_patient_id(note, name)]
        return headings[:1] + [name for name in headings[1:] if fields_named(name)["patient"] >= _NATIONAL_ID_RANK]

    def patient_id(self, note: Document) -> str | None:
        for heading in self.patient_headings(note):
            cell, fields = read_cell(note, heading) or "", fields_named(heading)
            # In a column of numbers, a word such as PARTICULAR says why there is none.
            is_word = fields.get("patient", 1) != 1 and "patient_name" not in fields and re.fullmatch(r"\D{6,}", cell)
            if not is_word and (patient := clean_id(cell)):
                return patient
        return None

    def date_headings(self, note: Document) -> list[str]:
        """Return the columns that may give the date: of sampling, else of reception, else of the report."""
        if self.date and read_cell(note, self.date) is not None:
            return [self.date]
        return [name for field in REPORT_DATES for name in _headings(note, field)]

    def dates(self, note: Document) -> dict[str, str]:
        """Return each date that can be read, in ISO form, by its column. The first is the report's."""
        return dict(_readable_dates(note, self.date_headings(note)))

    def date_fault(self, note: Document) -> CodificaError | None:
        """Return why a date that would be the report's cannot be read, unless it is only a placeholder."""
        cells = (read_cell(note, name) for name in self.date_headings(note))
        try:
            if cell := next((cell for cell in cells if not is_placeholder_date(cell)), None):
                read_date(cell)
        except CodificaError as error:
            return error
        return None


def _headings(note: Document, field: str) -> list[str]:
    return [name for name in headings_by_field(tuple(note.columns)).get(field, ()) if not name.endswith(AS_READ)]


def _holds_patient_id(note: Document, heading: str) -> bool:
    """Return whether a cell is a patient's id or lacks one, and is not a name or a clinical history."""
    cell = read_cell(note, heading) or ""
    is_name = "patient_name" in fields_named(heading) and heading != "patient" and not any(map(str.isdigit, cell))
    return len(cell) <= _LONGEST_PATIENT_ID and len(cell.split()) < 6 and not is_name


def _readable_dates(note: Document, headings: list[str]) -> Iterator[tuple[str, str]]:
    for name in headings:
        with suppress(CodificaError):
            yield name, read_date(read_cell(note, name)).isoformat()


def birth_date(note: Document, date: str | None) -> str | None:
    """Return the patient's birth date. A year of two digits is the last that is not after the report's `date`."""
    for heading, born in _readable_dates(note, _headings(note, "birth_date")):
        is_too_late = date and (born > date or int(date[:4]) - int(born[:4]) + 90 < (stated_age(note) or 0))
        has_century = re.search(r"\d{4}", read_cell(note, heading) or "")
        return f"{int(born[:4]) - 100}{born[4:]}" if is_too_late and not has_century else born
    return None


def stated_age(note: Document) -> int | None:
    """Return the patient's age in years, if a column gives it."""
    cells = (read_cell(note, name) or "" for name in _headings(note, "age"))
    ages = (int(match[1]) for cell in cells if (match := re.fullmatch(r"(?i)(\d{1,3})(?:[.,]0)? ?(?:a\w*\.?)?", cell)))
    # 99 may be an age, but 999 is none.
    return next((age for age in ages if age < 130), None)


def patient_name(note: Document) -> str:
    """Return the patient's name, from one column or from several for its parts."""
    cells = (read_cell(note, name) or "" for name in _headings(note, "patient_name"))
    return " ".join(cell for cell in cells if clean_id(cell) and not any(map(str.isdigit, cell)))


def report_number(note: Document, status: Status, patient: str | None) -> str | None:
    """Return the key that all versions of a report share: that of its number, or else of its id."""
    # A sample's or a request's number is second to a table's own id.
    headings = [name for name in _headings(note, "report_number") if fields_named(name)["report_number"] < 2]
    number = next(filter(is_report_number, (read_cell(note, name) or "" for name in headings)), note.id)
    if any(span.field == "report_number" for span in note.evidence):
        number = str(note.columns.get("report_number", number))
    if status == "corrected":
        cited = _REPLACED_NUMBER.search(note.text)
        number = cited[1] if cited else _AMENDMENT_SUFFIX.sub("", number)
    if id_key(number) in (None, id_key(patient)):
        return None
    # B24-0104 is B24/104.
    *series, serial = re.findall(r"[^\W\d_]+|\d+", _VERSION_SUFFIX.sub("", clean_id(number) or "").upper())
    return " ".join([*series, serial.lstrip("0").zfill(4) if serial.isdigit() else serial])


def report_version(note: Document) -> int:
    cells = (read_cell(note, name) or "" for name in _headings(note, "version"))
    return next((int(match[1]) for cell in cells if (match := re.fullmatch(r"(?i)v?(\d\d?)", cell))), 0)


def report_status(note: Document) -> Status:
    """Return what a report's column of states says of it, or else what its own words say."""
    marks = (fold(read_cell(note, name) or "") for name in _headings(note, "cancelled"))
    if any(mark in ("s", "si", "x", "1", "true", "verdadero") for mark in marks):
        return "cancelled"
    for cell in (fold(read_cell(note, name) or "") for name in _headings(note, "status")):
        for status, pattern in _STATUS_CELLS.items():
            if re.match(f"(?:informe )?(?:{pattern})", cell):
                return status
    return next((status for status, pattern in _STATUS_WORDS.items() if pattern.search(note.text)), "final")
