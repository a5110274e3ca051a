"""Filling a patient store from files of reports, which may be notes or finished records."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from codifica.batch.options import PipelineOptions
from codifica.batch.patients import PatientStore, cell_of, check_tumours, patient_of
from codifica.batch.progress import progress_bar
from codifica.core.errors import CodificaError
from codifica.core.record import Document, Tumour
from codifica.io.columns import may_be_id
from codifica.io.dates import read_date
from codifica.io.reading import Reading, WrongTable, check_is_no_result
from codifica.io.sources import Source, count_notes, is_table, read_notes
from codifica.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)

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
