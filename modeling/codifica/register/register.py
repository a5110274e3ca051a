"""The register as the commands and the workstation use it: reports go in, and primaries come out."""

import json
import logging
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.storage import temporary_space
from codifica.io.exports.variables import registry_number
from codifica.io.identifiers import id_key
from codifica.io.lists.known_cases import KnownCase
from codifica.register.decisions import Decider
from codifica.register.refresh import known_cases, own_fate, refresh
from codifica.register.rows import UNIDENTIFIED, known_person
from codifica.register.store import Store, account_name, schema
from codifica.register.summary import Person, Summary
from codifica.registry.primaries import Primary

logger = logging.getLogger(__name__)

_IN_QUEUE = "state = 'open' AND (needs_review OR (is_sampled AND was_right IS NULL))"
_MOST_HISTORY = 200


class NoSuchPatient(CodificaError):
    """The register has no patient with that key."""


class Register:
    """A register within one transaction. What is put in shows in its primaries after `refresh`."""

    def __init__(self, database: sqlite3.Connection, is_lasting: bool = True) -> None:
        self._store = Store(database, is_lasting)
        self._run = self._store.run

    def put_report(self, key: int, summary: Summary, who: str) -> None:
        """Add a report, or bring it up to date."""
        filed_under, text = id_key(summary.patient) or f"{UNIDENTIFIED}{key}", json.dumps(summary)
        patient, fate = self._store.owner(filed_under), own_fate(summary)
        if former := self._run(
            "SELECT summary, filed_under, patient, number FROM reports WHERE key = ?", key
        ).fetchone():
            if former[0] == text:
                return
            self._store.mark_stale("patient", former[2])
            self._store.mark_stale("number", former[3])
            if former[1] != filed_under:
                self._run("INSERT OR IGNORE INTO former_patients VALUES (?, ?)", key, former[1])
                self._store.log(former[2], who, "report moved away")
                self._store.log(patient, who, "report moved here")
        self._run(
            "REPLACE INTO reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '[]', ?, ?)",
            *(key, filed_under, patient, summary.number, summary.person[1], bool(summary.tumours), summary.is_flagged),
            *(text, summary.date, fate, fate),
        )
        self._store.mark_stale("patient", patient)
        if self._store.value("SELECT 1 FROM reports WHERE number = ? AND key != ? LIMIT 1", summary.number, key):
            self._store.mark_stale("number", summary.number)

    def was_moved_from(self, key: int, patient: str | None) -> bool:
        return bool(
            self._store.value("SELECT 1 FROM former_patients WHERE report = ? AND patient = ?", key, id_key(patient))
        )

    def has_decision(self, key: int) -> bool:
        """Return whether a coder has decided anything of a primary that a report is part of."""
        sql = """SELECT 1 FROM reports JOIN members ON members.number = ifnull(reports.number, CAST(key AS TEXT))
            JOIN primaries ON id = primary_id WHERE key = ?1 AND report = ?1 AND decision != '{}'"""
        return bool(self._store.value(sql, key))

    def erase_report(self, key: int) -> None:
        """Delete a report, and all trace of the primaries and of the patient that had no other."""
        sql = "DELETE FROM reports WHERE key = ? RETURNING patient, filed_under, number"
        [(patient, filed_under, number)] = self._run(sql, key).fetchall()
        formers = self._run("DELETE FROM former_patients WHERE report = ? RETURNING patient", key).fetchall()
        sql = "DELETE FROM members WHERE number = ? AND report = ? RETURNING primary_id"
        for [id] in self._run(sql, number or str(key), key).fetchall():
            sql = """DELETE FROM primaries WHERE id = ?1
                AND (state = 'withdrawn' OR NOT EXISTS (SELECT 1 FROM members WHERE primary_id = ?1))"""
            if self._run(sql, id).rowcount:
                self._store.set_members(id, [])
                self._run("DELETE FROM history WHERE patient = ? AND primary_id = ?", patient, id)
        for named in {patient, filed_under, *(former for [former] in formers)}:
            self._forget_if_empty(named)
        self._store.mark_stale("patient", patient)
        self._store.mark_stale("number", number)

    def _forget_if_empty(self, key: str) -> None:
        """Delete all that names a patient, if no report does any more."""
        owner = self.owner(key)
        if self._store.value("SELECT 1 FROM reports WHERE patient = ?1 AND (?1 = ?2 OR filed_under = ?2)", owner, key):
            return
        self._run("DELETE FROM members WHERE primary_id IN (SELECT id FROM primaries WHERE patient = ?)", key)
        for [other] in self._run("SELECT other FROM kept_apart WHERE patient = ?", key).fetchall():
            self._run("DELETE FROM kept_apart WHERE patient = ? AND other = ?", other, key)
            self._run("UPDATE history SET undo = NULL WHERE patient = ? AND action = 'keep apart'", other)
        self._run("UPDATE history SET undo = NULL WHERE patient = ? AND action = 'merge patients'", owner)
        for table in ("history", "primaries", "merges", "kept_apart"):
            self._run(f"DELETE FROM {table} WHERE patient = ?", key)

    def put_known_cases(self, cases: Iterable[KnownCase], who: str) -> None:
        """Add the registry's own cases, each in place of any that has its id, organ and side."""
        changed = set()
        for case in cases:
            fields = case._asdict() | {
                "id": case.id or f"{case.date or ''} {case.topography} {case.morphology}".strip()
            }
            del fields["place"]
            # A table's id may be the patient's own number.
            filed_under, text = id_key(case.patient), json.dumps(fields)
            identity = json.dumps([filed_under, fields["id"], case.topography[:3], case.laterality])
            if filed_under and text != self._store.value("SELECT fields FROM known_cases WHERE identity = ?", identity):
                changed.add(patient := self._store.owner(filed_under))
                sql = "REPLACE INTO known_cases VALUES (NULL, ?, ?, ?, ?, ?)"
                self._run(sql, identity, filed_under, patient, case.birth_date, text)
        if changed:
            long_keys = self._run("SELECT DISTINCT patient FROM primaries WHERE length(patient) > 8").fetchall()
            changed |= {key for [key] in long_keys if id_key(registry_number(key)) in changed}
        for patient in sorted(changed):
            self._store.mark_stale("patient", patient)
            self._store.log(patient, who, "known case loaded")

    @property
    def has_known_cases(self) -> bool:
        return bool(self._store.value("SELECT 1 FROM known_cases"))

    @property
    def is_stale(self) -> bool:
        return bool(self._store.value("SELECT 1 FROM stale"))

    def refresh(self, who: str, is_decision: bool = False) -> None:
        refresh(self._store, who, is_decision)

    def report_totals(self, keys: Sequence[int] | None = None) -> list[tuple[str | None, int, int, int]]:
        """Return for each fate how many reports have it, and how many of those are reportable, and flagged."""
        is_flagged = f"is_flagged OR (is_reportable AND (doubts != '[]' OR patient LIKE '{UNIDENTIFIED}%'))"
        among = "" if keys is None else "WHERE key IN (SELECT value FROM json_each(?))"
        sql = f"SELECT fate, count(*), sum(is_reportable), sum({is_flagged}) FROM reports {among} GROUP BY fate"
        return self._run(sql, *([] if keys is None else [json.dumps(keys)])).fetchall()

    def count_doubtful(self) -> int:
        """Count the reports that are not reportable and yet need review."""
        return int(
            self._store.value("SELECT count(*) FROM reports WHERE is_flagged AND NOT is_reportable AND fate IS NULL")
        )

    def primaries(self, changed_only: bool = False) -> Iterator[Primary]:
        """Yield the primaries by patient and date, or only those that have changed or gone since the last export."""
        condition = "digest IS NOT exported" if changed_only else "state = 'open'"
        sql = f"SELECT state, row, extras FROM primaries WHERE {condition} ORDER BY listed_as"
        for state, row, stored_extras in self._run(sql):
            extras, withdrawn = json.loads(stored_extras), {"withdrawn": state != "open"} if changed_only else {}
            number, total = extras["place"]
            yield Primary(json.loads(row) | withdrawn, number, total, extras["details"])

    @contextmanager
    def exporting(self, who: str, changed_only: bool = False) -> Iterator[Iterator[Primary]]:
        """Yield the primaries, and remember them as exported if the block ends without an error."""
        yield self.primaries(changed_only)
        if changed := self._run("UPDATE primaries SET exported = digest WHERE digest IS NOT exported").rowcount:
            self._store.log(None, who, "export", None, {"changed": changed})

    def key_of_note(self, note: int) -> str:
        if (key := self._store.value("SELECT patient FROM reports WHERE key = ?", note)) is None:
            raise NoSuchPatient("the register has no such note")
        return str(key)

    def queue(
        self, kind: str, search: str = "", offset: int = 0, limit: int = 50, reports: Sequence[int] = ()
    ) -> tuple[int, list[dict[str, Any]]]:
        """Return how many patients there are in the `queue` or in `all`, and one page of them.

        The queue is in the order of the primaries' ids, which mixes the sample with the rest. A `search`
        finds the id of a patient or of a primary, and the patients of the `reports` that the caller found by it.
        """
        where, values = (_IN_QUEUE if kind == "queue" else "state != 'withdrawn'"), list[object]()
        if search:
            where += """ AND patient IN (
                SELECT ? UNION SELECT merged_into FROM merges WHERE patient = ?
                UNION SELECT patient FROM primaries WHERE id = ?
                UNION SELECT patient FROM reports WHERE key IN (SELECT value FROM json_each(?))
            )"""
            values = [id_key(search), id_key(search), search.strip().upper(), json.dumps(reports)]
        total = self._store.value(f"SELECT count(DISTINCT patient) FROM primaries WHERE {where}", *values)
        order = "min(id)" if kind == "queue" else "patient"
        sql = f"SELECT patient FROM primaries WHERE {where} GROUP BY patient ORDER BY {order} LIMIT ?, ?"
        entries = []
        for [key] in self._run(sql, *values, offset, limit).fetchall():
            rows = self._patient_primaries(key)
            has_similar = bool(self._store.value("SELECT 1 FROM lookalikes WHERE patient = ?", key))
            entries.append({"key": key, "patient": rows[0]["patient"], "primaries": rows, "has_similar": has_similar})
        return total, entries

    def accuracy(self) -> dict[str, int]:
        """Return how many unflagged primaries were drawn for checking, are checked, and were right."""
        sql = """SELECT count(*), count(was_right), total(was_right) FROM primaries
            WHERE unaided NOT NULL AND is_sampled = 1"""
        return dict(zip(("sampled", "checked", "right"), map(int, self._run(sql).fetchone()), strict=True))

    def patient(self, key: str) -> dict[str, Any]:
        """Return all that the register has of a patient, in JSON's types. One who was merged is the one who remains."""
        key = self.owner(key)
        sql = """SELECT key, json_extract(summary, '$[0]'), date, fate, is_reportable FROM reports
            WHERE patient = ? ORDER BY date IS NULL, date, key"""
        reports = [
            {"note": note, "id": id, "date": date, "fate": fate, "reportable": bool(is_reportable)}
            for note, id, date, fate, is_reportable in self._run(sql, key)
        ]
        if not reports:
            raise NoSuchPatient("the register has no such patient")
        known = known_cases(self._store, key)
        others = [other for [other] in self._run("SELECT other FROM lookalikes WHERE patient = ?", key)]
        merged = [other for [other] in self._run("SELECT patient FROM merges WHERE merged_into = ?", key)]
        sql = "SELECT at, who, action, primary_id, details FROM history WHERE patient = ? ORDER BY key DESC LIMIT ?"
        history = [
            {"at": at, "who": who, "action": action, "primary": id, "details": json.loads(details)}
            for at, who, action, id, details in self._run(sql, key, _MOST_HISTORY)
        ]
        return self._identity(key) | {
            "revision": self._revision(key),
            "reports": reports,
            "primaries": self._patient_primaries(key),
            "known_cases": [
                {name: case[name] for name in ("id", "date", "topography", "morphology")} for case in known
            ],
            "similar": list(map(self._identity, others)),
            "merged": [
                {"key": other, "patient": None if other.startswith(UNIDENTIFIED) else other} for other in merged
            ],
            "history": history[::-1],
        }

    def decide(self, key: str, revision: int, decision: Mapping[str, Any], coder: str) -> bool:
        """Carry out a coder's decision. Return False if the patient has changed since they saw `revision`."""
        # An import may have been killed before it brought the register up to date.
        self.refresh(account_name())
        if revision != self._revision(key):
            return False
        Decider(self._store, key, coder).decide(decision)
        self.refresh(coder, is_decision=True)
        return True

    def owner(self, key: str) -> str:
        """Return the key under which a patient is now kept. That changes when a coder merges them into another."""
        return self._store.owner(key)

    def _revision(self, key: str) -> int:
        return int(self._store.value("SELECT ifnull(max(key), 0) FROM history WHERE patient = ?", key))

    def _identity(self, key: str) -> dict[str, Any]:
        """Return a patient's id as written, their name and their birth date."""
        sql = """SELECT summary FROM reports WHERE patient = ?1
            ORDER BY filed_under != ?1, is_reportable DESC, key LIMIT 1"""
        if stored := self._store.value(sql, key):
            summary = Summary(*json.loads(stored))
            patient, person = summary.patient, Person(*summary.person)
        else:
            case = json.loads(self._store.value("SELECT fields FROM known_cases WHERE patient = ?", key))
            patient, person = case["patient"], known_person(case)
        return {"key": key, "patient": patient, "name": person.name, "birth_date": person.birth_date}

    def _patient_primaries(self, key: str) -> list[dict[str, Any]]:
        """Return a patient's rows, with the notes that each comes from and the state of its review."""
        sql = """SELECT state, is_sampled, row, extras FROM primaries
            WHERE patient = ? AND state != 'withdrawn' ORDER BY listed_as"""
        rows = []
        for state, is_sampled, stored_row, stored_extras in self._run(sql, key):
            row, extras = json.loads(stored_row), json.loads(stored_extras)
            spans = zip(row["evidence"], extras["evidence_notes"], strict=True)
            row |= {"evidence": [span | {"note": note} for span, note in spans]}
            row |= {"sampled": bool(is_sampled), "excluded": state == "excluded"}
            rows.append(row | {name: extras[name] for name in ("tumours", "edited", "source_notes")})
        return rows


@contextmanager
def temporary_register() -> Iterator[Register]:
    """Open an empty register. With no name, its database is a private file that is gone when the process ends."""
    # SQLite would take another folder without a word.
    with temporary_space() as folder:
        tempfile.TemporaryFile(dir=folder).close()
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript(schema())
            yield Register(database, is_lasting=False)
    except sqlite3.OperationalError as error:
        raise CodificaError(f"{folder}: {error}; set TMPDIR to a folder that has room for temporary files") from None
