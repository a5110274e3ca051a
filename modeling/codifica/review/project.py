"""The notes of a review and every decision on them."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import REVIEW_STATES, Document
from codifica.review.database import check_format, create, transaction
from codifica.review.records import certainty, state_of

_OWN_FIELDS = ("id", "text", "columns")
_CURRENT = """
    SELECT key, notes.revision, patient, date, id, text, columns, record
    FROM notes JOIN texts ON texts.note = key
    JOIN versions ON versions.note = key AND versions.revision = notes.revision
"""
_BATCH = 500
_WORD = r"[^\W_]+"


class Note(NamedTuple):
    key: int
    #: Of the version that counts.
    revision: int
    patient: str | None
    date: str | None
    record: Document


class Version(NamedTuple):
    revision: int
    action: str
    record: Document


class NoSuchNote(CodificaError):
    pass


@dataclass
class Query:
    #: An id, a patient, or the beginnings of words of the text.
    search: str = ""
    states: tuple[str, ...] = REVIEW_STATES
    #: The beginnings of a code and of a site.
    code: str = ""
    site: str = ""


class Project:
    """Holds no connection, so any thread or process may use it."""

    def __init__(self, path: Path, may_create: bool = False) -> None:
        if may_create and (not path.exists() or (path.is_file() and not path.stat().st_size)):
            create(path)
        check_format(path)
        self.path = path

    @contextmanager
    def open(self, writes: bool = False) -> Iterator["Notes"]:
        with transaction(self.path, writes) as database:
            yield Notes(database)

    def records(self, states: tuple[str, ...] = REVIEW_STATES) -> Iterator[Document]:
        """In the order in which they were added. A few at a time, so that no coder waits to save."""
        last = 0
        while True:
            with self.open() as notes:
                batch = notes.after(last, states)
            if not batch:
                return
            yield from (note.record for note in batch)
            last = batch[-1].key


class Notes:
    """A project, within one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._run("SELECT * FROM settings")}

    def remember(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            self._run("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def get(self, key: int) -> Note:
        if not (found := self._notes("key = ?", key)):
            raise NoSuchNote("the project has no such note")
        return found[0]

    def has_id(self, id: str) -> bool:
        return self._run("SELECT 1 FROM notes WHERE id = ?", (id,)).fetchone() is not None

    def has_twin(self, note: Document, patient: str | None, date: str | None) -> bool:
        """One with its text, of that patient and date."""
        sql = "SELECT 1 FROM notes WHERE patient = ? AND date = ? AND digest = ?"
        return self._run(sql, (patient, date, _digest(note))).fetchone() is not None

    def like(self, note: Document) -> list[Note]:
        """Those with its id and its text."""
        return self._notes("id = ? AND digest = ?", note.id, _digest(note))

    def of_patient(self, patient: str) -> list[Note]:
        return self._notes("patient = ? ORDER BY date IS NULL, date, id", patient)

    def after(self, key: int, states: tuple[str, ...]) -> list[Note]:
        return self._notes(f"key > ? AND state IN ({_slots(states)}) ORDER BY key LIMIT {_BATCH}", key, *states)

    def find(self, query: Query, offset: int, limit: int) -> tuple[int, list[Note]]:
        """How many fit, and some of them: any whose id or patient is the search, and then the doubtful first."""
        conditions, values = [f"state IN ({_slots(query.states)})"], [*query.states]
        for kind, prefix in {"code": query.code, "site": query.site}.items():
            if prefix:
                conditions.append("key IN (SELECT note FROM codes WHERE kind = ? AND code BETWEEN ? AND ?)")
                values += [kind, prefix, prefix + chr(0x10FFFF)]
        exact = ["SELECT key FROM notes WHERE id = ? OR patient = ?", search := query.search.strip(), search]
        if search:
            # Quoted, so that no word is taken for an operator.
            phrases = " ".join(f'"{" ".join(re.findall(_WORD, part))}"*' for part in search.split())
            conditions.append(f"key IN (SELECT rowid FROM words WHERE words MATCH ? UNION {exact[0]})")
            values += [phrases, *exact[1:]]
        where = f"FROM notes WHERE {' AND '.join(conditions)}"
        counted = f"count(*) {where}" if conditions[1:] else f"ifnull(sum(notes), 0) FROM totals WHERE {conditions[0]}"
        [total] = self._run(f"SELECT {counted}", values).fetchone()
        order, values = (f"key IN ({exact[0]}) DESC,", values + exact[1:]) if search else ("", values)
        keys = self._run(f"SELECT key {where} ORDER BY {order} certainty, key LIMIT ?, ?", [*values, offset, limit])
        return total, [self.get(key) for [key] in keys.fetchall()]

    def progress(self) -> dict[str, int]:
        totals = dict(self._run("SELECT * FROM totals"))
        return {"done": totals["done"], "total": sum(totals.values())}

    def versions(self, note: Note) -> list[Version]:
        """The oldest first."""
        own = {name: getattr(note.record, name) for name in _OWN_FIELDS}
        rows = self._run("SELECT revision, action, record FROM versions WHERE note = ? ORDER BY revision", (note.key,))
        return [Version(number, action, Document.from_dict(json.loads(its) | own)) for number, action, its in rows]

    def add(self, record: Document) -> int:
        """Gives the key of a note that still needs its `file` and its first `save`."""
        sql = "INSERT INTO notes (id, digest, revision, state, certainty) VALUES (?, ?, 0, 'pending', 1)"
        key = self._run(sql, (record.id, _digest(record))).lastrowid
        assert key is not None
        self._run("INSERT INTO texts VALUES (?, ?, '{}')", (key, record.text))
        self._run("INSERT INTO words (rowid, id, text) VALUES (?, ?, ?)", (key, record.id, record.text))
        return key

    def remove(self, note: Note) -> None:
        key, record = note.key, note.record
        self._run(
            "INSERT INTO words (words, rowid, id, text) VALUES ('delete', ?, ?, ?)", (key, record.id, record.text)
        )
        for table in ("codes", "versions", "texts"):
            self._run(f"DELETE FROM {table} WHERE note = ?", (key,))
        self._run("DELETE FROM notes WHERE key = ?", (key,))

    def file(self, key: int, columns: Mapping[str, Any], patient: str | None, date: str | None) -> None:
        self._run("UPDATE texts SET columns = ? WHERE note = ?", (json.dumps(columns, ensure_ascii=False), key))
        self._run("UPDATE notes SET patient = ?, date = ? WHERE key = ?", (patient, date, key))

    def archive(self, key: int, record: Document, action: str) -> int:
        """Add a version that does not count, and give its revision."""
        [revision] = self._run("SELECT ifnull(max(revision), 0) + 1 FROM versions WHERE note = ?", (key,)).fetchone()
        stored = {name: value for name, value in record.to_dict().items() if name not in _OWN_FIELDS}
        stored["review"] = state_of(record)
        row = key, revision, action, json.dumps(stored, ensure_ascii=False, separators=(",", ":"))
        self._run("INSERT INTO versions VALUES (?, ?, ?, ?)", row)
        return revision

    def save(self, key: int, record: Document, action: str) -> None:
        """Add the version that counts from now on."""
        revision = self.archive(key, record, action)
        self._run("UPDATE notes SET revision = ?, state = ? WHERE key = ?", (revision, state_of(record), key))
        # A decision does not move the note in the list that the coder is working through.
        if action in ("predicted", "imported"):
            self._run("UPDATE notes SET certainty = ? WHERE key = ?", (certainty(record), key))
        codes = {("code", mention.code) for mention in record.mentions if mention.code}
        codes.update(pair for t in record.tumours or () for pair in (("code", t.morphology), ("site", t.topography)))
        self._run("DELETE FROM codes WHERE note = ?", (key,))
        for kind, code in sorted(codes):
            self._run("INSERT INTO codes VALUES (?, ?, ?)", (key, kind, code))

    def _notes(self, condition: str, *values: object) -> list[Note]:
        notes = []
        for *head, id, text, columns, record in self._run(f"{_CURRENT} WHERE {condition}", values):
            own = {"id": id, "text": text, "columns": json.loads(columns)}
            notes.append(Note._make([*head, Document.from_dict(json.loads(record) | own)]))
        return notes


def _digest(note: Document) -> bytes:
    return hashlib.sha256(note.text.encode()).digest()


def _slots(values: tuple[str, ...]) -> str:
    return ", ".join("?" * len(values))
