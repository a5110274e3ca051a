"""Grouping reports by patient. They wait in a temporary SQLite database, which sorts them on disk."""

import json
import logging
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import groupby
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Tumour, as_document
from codifica.io.canreg import patient_details
from codifica.io.columns import find_cell
from codifica.io.dates import read_date
from codifica.registry.codes import SITE, is_reportable
from codifica.registry.primaries import Sighting, find_primaries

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
