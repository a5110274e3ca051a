"""Grouping the tumours of many reports into each patient's primaries, on disk."""

import hashlib
import json
import logging
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from codifica.batch.account import Account
from codifica.core.errors import CodificaError
from codifica.core.record import REVIEW_STATES, Document, Tumour
from codifica.core.storage import temporary_space
from codifica.io import details
from codifica.io.exports.canreg import patient_details
from codifica.io.identifiers import id_key
from codifica.registry.confidence import EMPTY_TEXT
from codifica.registry.primaries import ReportedTumour, find_primaries
from codifica.registry.second_opinion import READING_DOUBTS, recorded_tumours
from codifica.registry.stage import sex_in
from codifica.registry.versions import (
    CANCELLED,
    REPEATED,
    REPLACED,
    Version,
    settle_versions,
    states_harmless_diagnosis,
)
from codifica.text.labels import fields_named, heading_words

logger = logging.getLogger(__name__)

_NO_TEXT = "with no text"
_NO_PATIENT = "the report has no patient id"
_TWO_PEOPLE = "the patient's id has two sexes, birth dates or names"
#: An id that this many people share is a placeholder, and each further report of it stands alone.
_MOST_PEOPLE = 20
_SCHEMA = """CREATE TABLE reports (
    key INTEGER PRIMARY KEY, place, id, patient, spelling, number, date, digest, review, version, person, tumours,
    is_flagged, doubts, fate
)"""


class Primary(NamedTuple):
    """One primary tumour of a patient, with what CanReg5's format needs besides its row."""

    row: dict[str, Any]
    #: The primary's number among the patient's, from 1, and how many primaries the patient has.
    number: int
    total: int
    #: What the reports say of the patient and of the samples, by CanReg5's names.
    details: dict[str, str]


class _Person(NamedTuple):
    """What reports say of their patient, which tells two people with one id apart."""

    sex: str | None
    birth_date: str | None
    name_words: Sequence[str]

    def may_be(self, other: "_Person") -> bool:
        has_other_name = self.name_words and other.name_words and set(self.name_words).isdisjoint(other.name_words)
        return not has_other_name and all(a == b for a, b in zip(self[:2], other[:2], strict=True) if a and b)

    def completed_by(self, other: "_Person") -> "_Person":
        return _Person(self.sex or other.sex, self.birth_date or other.birth_date, self.name_words or other.name_words)


class PatientStore:
    """Holds reports' tumours in a temporary SQLite database, which sorts them on disk, so that memory stays flat."""

    def __init__(self, database: sqlite3.Connection, keeps_details: bool) -> None:
        # Only CanReg5's format needs the details, and they take a second reading of each report.
        self._keeps_details = keeps_details
        self._run = database.execute
        self._run(_SCHEMA)
        #: How many reports were added, and how many primaries have been given, in all and with `needs_review`.
        self.reports = self.rows = self.flagged_rows = 0

    def add(self, report: Document, columns: details.ReportColumns, place: str) -> None:
        self.reports += 1
        patient, dates, status = columns.patient_id(report), columns.dates(report), details.report_status(report)
        heading, date = next(iter(dates.items()), ("", None))
        number, tumours = details.report_number(report, status, patient), recorded_tumours(report)
        is_whole = bool(report.tumours) or states_harmless_diagnosis(report.text)
        version = {
            "is_sample_date": not fields_named(heading).keys().isdisjoint(("sampling_date", "reception_date")),
            "issued": max(details.latest_date(report), date or ""),
            "serial": details.report_version(report),
            "status": status,
            "is_whole": is_whole,
            "tumours": [(tumour.topography[:3], tumour.morphology[:4]) for tumour in report.tumours or ()],
        }
        name_words = [word for word in heading_words(details.patient_name(report)) if len(word) > 3]
        stored = [(t.to_dict(), patient_details(report, t) if self._keeps_details else {"Bas": ""}) for t in tumours]
        doubts = [] if report.review == "done" else [str(report.columns.get(READING_DOUBTS) or "")]
        is_empty = EMPTY_TEXT in report.reasons and not report.tumours
        row = {
            "key": None,
            "place": place,
            "id": report.id,
            "patient": id_key(patient),
            "spelling": patient,
            "number": number,
            "date": date,
            "digest": hashlib.sha256(" ".join(report.text.split()).encode(errors="replace")).hexdigest()[:24],
            # A note that no coder has touched says no more than the model does.
            "review": report.review in REVIEW_STATES[1:] and f"{report.review == 'done':d}{report.reviewed_at or ''}",
            "version": json.dumps(version),
            "person": json.dumps([sex_in(report.columns), details.birth_date(report), name_words]),
            "tumours": json.dumps(stored) if stored else None,
            "is_flagged": bool(report.needs_review),
            "doubts": "; ".join(filter(None, [*doubts, "" if patient else _NO_PATIENT])),
            "fate": CANCELLED if status == "cancelled" else _NO_TEXT if is_empty else None,
        }
        self._run(f"INSERT INTO reports VALUES ({', '.join('?' * len(row))})", list(row.values()))
        if row["fate"] == _NO_TEXT:
            logger.warning(f"{place}: the text is empty or a placeholder such as NULL, so the report is left out")

    def settle(self) -> Account:
        """Decide which reports count, and whose each is, once all have been added."""
        self._prefer_reviewed()
        self._settle_numbers()
        self._tell_people_apart()
        account = Account(reportable=0)
        totals = "count(*), count(tumours), sum(is_flagged OR (tumours NOT NULL AND doubts != ''))"
        for fate, count, reportable, flagged in self._run(f"SELECT fate, {totals} FROM reports GROUP BY fate"):
            if fate is None:
                account.counted, account.reportable, account.flagged = count, reportable, flagged
            elif fate == REPLACED:
                account.replaced = count
            else:
                account.left_out[fate] = count
        return account

    def count_doubtful(self) -> int:
        """Count the reports that are not reportable and yet need review."""
        return int(
            self._run("SELECT count(*) FROM reports WHERE is_flagged AND coalesce(fate, tumours) IS NULL").fetchone()[0]
        )

    def _prefer_reviewed(self) -> None:
        """Leave out each text of which there is a later review, so that the model does not undo a coder's decision."""
        same_text = "coalesce(patient, ' ' || id), date, digest"
        self._run(
            f"""UPDATE reports SET fate = ? WHERE key IN (SELECT key FROM (
                SELECT key, review, max(review) OVER (PARTITION BY {same_text}) AS latest FROM reports
                WHERE digest IN (SELECT digest FROM reports WHERE review != 0)
            ) WHERE review < latest)""",
            (REPEATED,),
        )

    def _settle_numbers(self) -> None:
        """Apply the amendments and the cancellations among the reports that share a number."""
        self._run(
            """CREATE TABLE shared AS SELECT number, place, key, patient, date, digest, version, tumours NOT NULL AS has
            FROM reports WHERE coalesce(fate, ?1) = ?1
            AND number IN (SELECT number FROM reports GROUP BY number HAVING count(*) > 1) ORDER BY number, key""",
            (CANCELLED,),
        )
        for number, rows in groupby(self._run("SELECT * FROM shared ORDER BY rowid"), lambda row: row[0]):
            versions = {
                key: (
                    place,
                    Version(key, patient, date, digest=digest, is_reportable=has_tumours, **json.loads(version)),
                )
                for _, place, key, patient, date, digest, version, has_tumours in rows
            }
            settle_versions(number, (version for _, version in versions.values()))
            for key, (place, version) in versions.items():
                sql = "UPDATE reports SET fate = ?, date = ?, doubts = doubts || ? WHERE key = ?"
                self._run(sql, (version.fate, version.date, "".join(f"; {doubt}" for doubt in version.doubts), key))
                if version.fate == REPLACED and version.is_reportable:
                    logger.info(f"{place}: amended or withdrawn by a later version, so its tumours do not count")
                elif version.doubts and version.is_reportable:
                    logger.warning(f"{place}: the same report number has several versions or parts, which need review")

    def _tell_people_apart(self) -> None:
        """Give each report, in `person`, the number of its person among those who share its patient's id."""
        self._run(
            """CREATE TABLE people AS SELECT patient, key, place, person FROM reports
            WHERE fate IS NULL AND patient IN (SELECT patient FROM reports WHERE tumours NOT NULL)
            ORDER BY patient, key"""
        )
        self._run("UPDATE reports SET person = 0 WHERE tumours NOT NULL")
        for _, rows in groupby(self._run("SELECT * FROM people ORDER BY rowid"), lambda row: row[0]):
            people: list[_Person] = []
            numbers = {}
            for _, key, place, stored in rows:
                person = _Person(*json.loads(stored))
                number = next((n for n, known in enumerate(people) if known.may_be(person)), len(people))
                if number < len(people):
                    people[number] = people[number].completed_by(person)
                elif number < _MOST_PEOPLE:
                    people.append(person)
                    if number:
                        logger.warning(
                            f"{place}: another report gives this patient's id another sex, birth date or name"
                        )
                numbers[key] = number if number < _MOST_PEOPLE else _MOST_PEOPLE + key
            for key, number in numbers.items() if len(people) > 1 else ():
                sql = "UPDATE reports SET person = ?, doubts = doubts || ? WHERE key = ?"
                self._run(sql, (number, f"; {_TWO_PEOPLE}", key))

    def primaries(self) -> Iterator[Primary]:
        """Yield the primaries, by patient and then by date. Those of no known patient come last."""
        stored = self._run(
            """SELECT coalesce(patient, key), spelling, person, id, date, doubts, tumours FROM reports
            WHERE fate IS NULL AND tumours NOT NULL
            ORDER BY patient IS NULL, min(spelling) OVER (PARTITION BY patient), date IS NULL, date, id"""
        )
        for key, group in groupby(stored, lambda row: row[0]):
            by_person, samples, spellings = defaultdict(list), defaultdict(list), set()
            for _, spelling, person, report, date, doubts, tumours in group:
                spellings.add(spelling)
                for tumour, sample in json.loads(tumours):
                    reasons = tuple(filter(None, doubts.split("; ")))
                    by_person[person].append(ReportedTumour(report, date, Tumour.from_dict(tumour), reasons))
                    samples[person, report].append(sample)
            # An id is shown as it was written, unless it was written in several ways.
            patient = spellings.pop() if len(spellings) == 1 else key
            rows = [(person, row) for person, entries in by_person.items() for row in find_primaries(patient, entries)]
            for number, (person, row) in enumerate(rows, 1):
                self.rows += 1
                self.flagged_rows += row["needs_review"]
                own = [sample for report in row["reports"] for sample in samples[person, report]]
                # The first report gives the age, and the best sample gives the basis of diagnosis.
                merged = {name: value for sample in reversed(own) for name, value in sample.items()}
                yield Primary(row, number, len(rows), merged | {"Bas": max(sample["Bas"] for sample in own)})


@contextmanager
def patient_store(keeps_details: bool = False) -> Iterator[PatientStore]:
    """Open an empty store. With no name, its database is a private file that is gone when the process ends."""
    # SQLite would take another folder without a word.
    with temporary_space() as folder:
        tempfile.TemporaryFile(dir=folder).close()
    try:
        with closing(sqlite3.connect("")) as database:
            yield PatientStore(database, keeps_details)
    except sqlite3.OperationalError as error:
        remedy = "set TMPDIR to a folder that has room for temporary files"
        raise CodificaError(f"{folder}: {error}; {remedy}") from None
