"""Grouping reports by patient. They wait in a temporary SQLite database, so memory stays flat."""

import json
import logging
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

from codifica.batch.options import PipelineOptions, progress_bar
from codifica.core.errors import CodificaError
from codifica.core.record import Document, Tumour, as_document
from codifica.io.columns import find_cell, may_be_id
from codifica.io.dates import read_date
from codifica.io.exports.canreg import patient_details
from codifica.io.reading import Reading, WrongTable, check_is_no_result
from codifica.io.sources import Source, count_notes, is_table, read_notes
from codifica.pipeline.pipeline import Pipeline
from codifica.registry.codes import SITE, is_reportable
from codifica.registry.primaries import Sighting, find_primaries

# MERGED Grouping reports by patient. They wait in a temporary SQLite database, which sorts them on disk.

logger = logging.getLogger(__name__)

_MORPHOLOGY = re.compile(r"[89]\d{3}/\d")


class Primary(NamedTuple):
    row: dict[str, Any]
    #: Its number among the patient's, from 1, and how many they are.
    number: int
    total: int
    #: What the reports say of the patient and of the samples, by CanReg5's names.
    details: dict[str, str]


class PatientStore:
    def __init__(self, keeps_details: bool = False) -> None:
        """Only CanReg5's format needs the details, and they take a second reading of each report."""
        self._keeps_details = keeps_details
        # With no name, the database is a file that the system deletes when the process ends.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE sightings (patient, report, date, tumour, details)")
        #: The reports that were added, and those of them that are not reportable and yet need review.
        self.reports = self.doubtful = 0

    def add(self, patient: str, date: str | None, document: Document) -> None:
        self.reports += 1
        self.doubtful += bool(document.needs_review and not document.reportable)
        for tumour in document.tumours or ():
            if is_reportable(tumour.morphology, tumour.topography):
                details = patient_details(document, tumour) if self._keeps_details else {"Bas": ""}
                stored = json.dumps(tumour.to_dict()), json.dumps(details)
                self._database.execute(
                    "INSERT INTO sightings VALUES (?, ?, ?, ?, ?)", (patient, document.id, date, *stored)
                )

    def primaries(self) -> Iterator[Primary]:
        """By patient, and then by date."""
        rows = self._database.execute("SELECT * FROM sightings ORDER BY patient, date IS NULL, date, report")
        for patient, group in groupby(rows, lambda row: row[0]):
            own = list(group)
            found = find_primaries(patient, (Sighting(r[1], r[2], Tumour.from_dict(json.loads(r[3]))) for r in own))
            for number, row in enumerate(found, 1):
                details = [json.loads(its[4]) for its in own if its[1] in row["reports"]]
                # The first report gives the age, and the best sample the basis.
                merged = {name: value for its in reversed(details) for name, value in its.items()}
                yield Primary(row, number, len(found), merged | {"Bas": max(its["Bas"] for its in details)})

    def close(self) -> None:
        self._database.close()


def patient_of(document: Document, column: str) -> str:
    if not (patient := str(cell_of(document, column) or "").strip()):
        raise CodificaError(f"{column!r} is empty, so the report has no patient")
    return patient


def cell_of(document: Document, column: str) -> object:
    """A `KeyError` where there is no such column. A report's id counts as the column `id`."""
    return find_cell({"id": document.id} | document.columns, column)


def check_tumours(document: Document) -> None:
    if document.tumours is None:
        raise CodificaError("the report has no tumours field; annotate it with a tumour model first")
    for tumour in document.tumours:
        if not (_MORPHOLOGY.fullmatch(str(tumour.morphology)) and SITE.fullmatch(str(tumour.topography))):
            raise CodificaError("a tumour's codes are not of the forms 8140/3 and C18.7")


def primaries(documents: Iterable[Document | Mapping[str, Any]], patient: str, date: str) -> list[dict[str, Any]]:
    """Each patient's primaries, from annotated reports in any order. `patient` and `date` name two of their `columns`.

    A report whose date cannot be read still counts. A warning names it, and its primary needs review.
    """
    with closing(PatientStore()) as store:
        for number, document in enumerate(map(as_document, documents), 1):
            place = f"report {number}"
            try:
                check_tumours(document)
                who, cell = patient_of(document, patient), cell_of(document, date)
            except KeyError as error:
                raise CodificaError(f"{place}: no column {error}; the columns are {[*document.columns]}") from None
            except CodificaError as error:
                raise CodificaError(f"{place}: {error}") from None
            try:
                when = read_date(cell).isoformat()
            except CodificaError as error:
                logger.warning(f"{place}: {error}")
                when = None
            store.add(who, when, document)
        return [its.row for its in store.primaries()]


# MERGED Filling a patient store from files of reports, which may be notes or finished records.


#: The columns that carry a note's patient and date through the model.
_PATIENT, _DATE = " patient", " date"


@dataclass(kw_only=True)
class ReportReading(Reading):
    patient_column: str
    date_column: str
    _has_columns: bool = False

    @property
    def kept_columns(self) -> tuple[str, ...]:
        return self.patient_column, self.date_column

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        if row.get("error") and not note.text:
            raise CodificaError(f"{place}: the run that wrote this refused a report: {row['error']}")
        check_is_no_result(row, place)
        if "mentions" in row and not self._has_columns:
            self._look_for_patient(note, place)
        try:
            patient, date = patient_of(note, self.patient_column), cell_of(note, self.date_column)
            if "mentions" in row and row.get("reportable") is not None:
                _restore(note, row)
        except KeyError as error:
            message = f"{place}: no column {error}; the columns are {', '.join(map(repr, ['id', *note.columns]))}"
            raise (CodificaError if self._has_columns else WrongTable)(message) from None
        except CodificaError as error:
            raise CodificaError(f"{place}: {error}") from None
        self._has_columns, note.columns[_PATIENT] = True, patient
        try:
            note.columns[_DATE] = read_date(date).isoformat()
        except CodificaError as error:
            self.refuse(CodificaError(f"{place}: {error}. The report counts, without a date"))
        return note

    def _look_for_patient(self, record: Document, place: object) -> None:
        """In a table with no other id, `annotate` takes the patient's number for it."""
        try:
            cell_of(record, self.patient_column)
        except KeyError:
            if may_be_id(self.patient_column):
                logger.warning(f"{place}: no column {self.patient_column!r}, so a record's id is taken for its patient")
                self.patient_column = "id"


def _restore(note: Document, row: Mapping[str, Any]) -> None:
    try:
        note.tumours = [*map(Tumour.from_dict, row["tumours"])]
    except (KeyError, TypeError, AttributeError):
        raise CodificaError("'tumours' is not a list of tumours") from None
    note.reportable, note.needs_review = row["reportable"], row.get("needs_review")
    check_tumours(note)


def fill_store(
    store: PatientStore,
    sources: Sequence[Source],
    reading: ReportReading,
    options: PipelineOptions,
    build: Callable[[PipelineOptions], Pipeline],
) -> None:
    """The model is loaded only if some report has no tumours yet."""
    if loose := next((source for source in sources if not is_table(source, reading)), None):
        raise CodificaError(f"{loose.path}: not a table, so it has no patient and no date")

    def add(document: Document) -> None:
        store.add(document.columns[_PATIENT], document.columns.get(_DATE), document)
        bar.update()

    def uncoded() -> Iterator[Document]:
        for document in read_notes(sources, reading):
            if document.tumours is None:
                yield document
            else:
                add(document)

    try:
        with progress_bar(count_notes(sources, reading)) as bar:
            if first := list(islice(notes := uncoded(), 1)):
                if "registry" not in (pipeline := build(options)).stages:
                    raise CodificaError(f"{options.model} is no tumour model")
                for document in pipeline.annotate(chain(first, notes)):
                    add(document)
    except WrongTable as error:
        raise CodificaError(str(error)) from None
