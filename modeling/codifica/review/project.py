"""A review project: records as a review sees them, and the SQLite file (see `schema.sql`) of notes and decisions."""

import hashlib
import json
import logging
import os
import re
import sqlite3
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.migrations import migrate_project, review_state
from codifica.core.record import REVIEW_STATES, Document, scored_items
from codifica.core.schemes import Scheme
from codifica.core.task import Terminology
from codifica.io.identifiers import clean_id, id_key
from codifica.io.reading import Reading
from codifica.io.tables.jsonl import check_record
from codifica.register.register import Register
from codifica.register.store import account_name, now
from codifica.register.store import schema as register_schema
from codifica.register.summary import summarise

logger = logging.getLogger(__name__)

#: The column that carries a record past the model, which keeps only a note's id, text and columns.
_KEPT_RECORD = " record"
#: The column that says how surely a model disputes the codes that an archive has for a note.
DISPUTE_SCORE = "dispute score"
_FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"codi")
_WAIT_SECONDS = 20
_CodeCheck = Callable[[str, str], bool]
_SELECT_NOTES = """
    SELECT key, notes.revision, patient, date, id, text, columns, record
    FROM notes JOIN texts ON texts.note = key
    JOIN versions ON versions.note = key AND versions.revision = notes.revision
"""


def is_flagged(document: Document) -> bool:
    return bool(document.needs_review) or any(mention.needs_review for mention in document.mentions)


def certainty(document: Document) -> float:
    """Return a sort key that puts the notes that need review first, and then those with the lowest score."""
    with suppress(KeyError, TypeError, ValueError):
        # An archive's disputed notes come before all others, the surest dispute first.
        return -1 - float(document.columns[DISPUTE_SCORE])
    scores = [item.score for item in document.tumours or document.mentions if item.score is not None]
    return min(scores, default=1) - is_flagged(document)


def refresh_record(document: Document, scheme: Scheme, terminology: Terminology | None) -> Document:
    """Set a record's review state, and bring the description and other fields of each code up to date, in place."""
    document.review = review_state(document)
    for item in (*scored_items(document), *document.rejected):
        if item.code:
            vars(item).update(scheme.record_values(item.code))
            item.description = (terminology and terminology.description(item.code)) or item.description
    for tumour in document.tumours or ():
        tumour.description = (terminology and terminology.description(tumour.morphology)) or tumour.description
    return document


def _checked_record(record: Mapping[str, Any], place: object) -> Document:
    """Return a record as a document, if the page can draw it. Each mention's text is taken from the note."""
    check_record(json.dumps(record), str(place))
    document = Document.from_dict(record)
    if document.review not in (None, *REVIEW_STATES):
        raise CodificaError(f"{place}: review: not one of {', '.join(REVIEW_STATES)}")
    evidence = [*document.evidence, *(span for tumour in document.tumours or () for span in tumour.evidence)]
    spans = [(span.start, span.end) for span in evidence]
    for mention in (*document.mentions, *document.rejected, *document.entities):
        spans += [*mention.fragments, (mention.start, mention.end)]
        mention.text = " ".join(document.text[start:end] for start, end in mention.offsets)
    if not all(0 <= start <= end <= len(document.text) for start, end in spans):
        raise CodificaError(f"{place}: a span lies outside the text")
    return document


def _used_codes(record: Document, with_alternatives: bool) -> set[tuple[str, str]]:
    """Return the codes and the sites of a record's mentions and tumours, each after its kind: `code` or `site`."""
    codes = {("code", mention.code) for mention in record.mentions if mention.code}
    if with_alternatives:
        codes |= {("code", other.code) for mention in record.mentions for other in mention.alternatives}
    for tumour in record.tumours or ():
        codes |= {("code", tumour.morphology), ("site", tumour.topography)}
    return codes


def _unversioned_fields(record: Document) -> dict[str, Any]:
    """Return the fields that no decision changes, and that are stored once for all versions of a note."""
    return {"id": record.id, "text": record.text, "columns": record.columns}


class ReviewReading(Reading):
    """Keeps an input record, with any decisions of a coder, in its note's columns, for `pop_kept_record`."""

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        if isinstance(row.get("mentions"), list):
            note.columns[_KEPT_RECORD] = _checked_record({**row, **_unversioned_fields(note)}, place).to_dict()
        return note


def pop_kept_record(note: Document) -> Document | None:
    """Take the record that a `ReviewReading` kept out of the note's columns, and return it."""
    record = note.columns.pop(_KEPT_RECORD, None)
    return record and Document.from_dict(record)


def with_decisions(predicted: Document) -> Document:
    """Return the input record if a coder has worked on it, and otherwise the model's."""
    record = pop_kept_record(predicted)
    return record if record and review_state(record) != "pending" else predicted


class StorageError(CodificaError):
    """The file could not be read or written. The transaction left it as it was."""


class NoSuchNote(CodificaError):
    """The project has no note with that key."""


class Note(NamedTuple):
    """A stored note, with the revision and the record of its current version."""

    key: int
    revision: int
    patient: str | None
    date: str | None
    record: Document


class Version(NamedTuple):
    """One entry in a note's history."""

    revision: int
    action: str
    record: Document


class Project:
    """A project's file. It holds no connection, so any thread or process may use it."""

    def __init__(self, path: Path, may_create: bool = False) -> None:
        self.path = path
        if may_create and (not path.exists() or (path.is_file() and not path.stat().st_size)):
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite gives its journal the permissions of this file.
            path.touch(0o600)
            with self._connect() as database:
                tables = Path(__file__).with_name("schema.sql").read_text("utf-8") + register_schema()
                database.executescript(f"BEGIN; {tables} COMMIT;")
        with self._connect() as database:
            kind, version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        if kind != _APPLICATION_ID:
            raise CodificaError(f"{path}: not a review project; name another file with --project")
        if version > _FORMAT_VERSION:
            raise CodificaError(f"{path}: a project of format {version}, from a later release; upgrade codifica")
        if version < _FORMAT_VERSION:
            with self._connect() as database:
                migrate_project(database, register_schema(), Notes(database).enter_all)

    def refresh(self) -> None:
        """Bring the register up to date with the notes that imports have stored, even one that was killed."""
        with self.open() as notes:
            is_stale = notes.register.is_stale
        if is_stale:
            with self.open(writes=True) as notes:
                notes.register.refresh(account_name())

    def close_to_others(self) -> None:
        """If every account has access to the file, leave it to its owner, and to its group if that may write."""
        mode = stat.S_IMODE(self.path.stat().st_mode)
        if os.name != "posix" or not mode & stat.S_IRWXO:
            return
        is_shared = mode & stat.S_IWGRP
        try:
            self.path.chmod(mode & (0o770 if is_shared else 0o700))
        except OSError as error:
            logger.warning(f"{self.path}: every account can read it, and that cannot be changed: {error.strerror}")
        else:
            readers = "its owner and its group" if is_shared else "its owner"
            logger.warning(f"{self.path}: every account could read it; now only {readers} can")

    @contextmanager
    def open(self, writes: bool = False) -> Iterator["Notes"]:
        """Run a transaction. One that writes waits for any other, in any process, and is on the disk when it ends."""
        with self._connect() as database:
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield Notes(database)
            database.execute("COMMIT")

    def records(self, states: Sequence[str] = REVIEW_STATES) -> Iterator[Document]:
        """Yield the records in the order they were added. They are read in batches, so that no coder waits to save."""
        last_key = 0
        while True:
            with self.open() as notes:
                batch = notes.where(f"key > ? AND {_among('state', states)} ORDER BY key LIMIT 500", last_key, *states)
            if not batch:
                return
            yield from (note.record for note in batch)
            last_key = batch[-1].key

    def erase_removed(self) -> None:
        """Write the file anew, so that it keeps nothing of any note that was ever removed."""
        self.refresh()
        with self._connect() as database:
            # Deleting from the index of words only adds marks that repeat the words, and free pages keep their bytes.
            # VACUUM's copy of the project is held in memory, so that no note goes to the temporary folder.
            database.executescript("""
                PRAGMA temp_store = MEMORY;
                BEGIN IMMEDIATE;
                INSERT INTO words (words) VALUES ('delete-all');
                INSERT INTO words (rowid, id, text)
                    SELECT key, id, text FROM notes JOIN texts ON note = key ORDER BY key;
                COMMIT;
                VACUUM;
            """)

    def delete_if_empty(self) -> None:
        with self.open() as notes:
            is_empty = not notes.progress()["total"] and not notes.register.has_known_cases
        if is_empty:
            self.path.unlink()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise StorageError(f"{self.path}: no such project")
        # The default journal, and not WAL: the project stays one file, which can be copied or kept on a network drive.
        try:
            with closing(sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None)) as database:
                yield database
        except sqlite3.DatabaseError as error:
            raise StorageError(f"{self.path}: {error}") from None


class Notes:
    """A project's notes and settings, within one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self.register = Register(database)
        database.create_function("id_key", 1, id_key, deterministic=True)

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._run("SELECT * FROM settings")}

    def save_settings(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            self._run("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def progress(self) -> dict[str, int]:
        """Return how many notes are `done`, and the `total`."""
        totals = dict(self._run("SELECT * FROM totals"))
        return {"done": totals["done"], "total": sum(totals.values())}

    def where(self, condition: str, *values: object) -> list[Note]:
        """Return the notes that meet an SQL condition."""
        notes = []
        rows = self._run(f"{_SELECT_NOTES} WHERE {condition}", values)
        for key, revision, patient, date, id, text, columns, record in rows:
            fields = json.loads(record) | {"id": id, "text": text, "columns": json.loads(columns)}
            notes.append(Note(key, revision, patient if id_key(patient) else None, date, Document.from_dict(fields)))
        return notes

    def get(self, key: int) -> Note:
        if not (notes := self.where("key = ?", key)):
            raise NoSuchNote("the project has no such note")
        return notes[0]

    def similar_to(self, note: Document, after: int) -> list[Note]:
        """Return the stored notes with the same id and the same text, of those added after a key."""
        return self.where("id = ? AND digest = ? AND key > ? ORDER BY key", note.id, text_digest(note), after)

    def keys_with_id(self, id: str) -> list[int]:
        return [key for [key] in self._run("SELECT key FROM notes WHERE id IN (?, ?)", (id, id.upper()))]

    def has_id(self, id: str) -> bool:
        return self._run("SELECT 1 FROM notes WHERE id = ?", (id,)).fetchone() is not None

    def count_copies(self, since: int) -> int:
        """Count the notes, from a key on, that have the text, the patient and the date of an earlier one."""
        sql = """
            SELECT count(*) FROM notes WHERE key >= ?1 AND date IS NOT NULL AND id_key(patient) IS NOT NULL
            AND key NOT IN (
                SELECT min(key) FROM notes WHERE digest IN (SELECT digest FROM notes WHERE key >= ?1)
                GROUP BY digest, date, id_key(patient)
            )
        """
        return int(self._run(sql, (since,)).fetchone()[0])

    def find(
        self, search: str, states: Sequence[str], code: str, site: str, offset: int, limit: int
    ) -> tuple[int, list[Note]]:
        """Return how many notes match, and one page of them, the doubtful first.

        `search` is an id or a patient, whose notes come first, or the starts of words. `code` and `site` are prefixes.
        """
        where, values = _among("state", states), list(states)
        for kind, prefix in (("code", code), ("site", site)):
            if prefix:
                where += " AND key IN (SELECT note FROM codes WHERE kind = ? AND code BETWEEN ? AND ?)"
                values += [kind, prefix, prefix + chr(0x10FFFF)]
        order, order_values = "certainty, key", []
        if search:
            # Quoted, so that no word is taken for an operator.
            phrases = " ".join('"' + " ".join(re.findall(r"[^\W_]+", part)) + '"*' for part in search.split())
            patients = [self.register.owner(id_key(search) or "")]
            exact = "SELECT key FROM notes WHERE id = ? UNION SELECT key FROM reports WHERE patient = ?"
            where += f" AND key IN (SELECT rowid FROM words WHERE words MATCH ? UNION {exact})"
            values += [phrases, search, *patients]
            order, order_values = f"key IN ({exact}) DESC, {order}", [search, *patients]
        # The notes of each state are already counted in `totals`.
        count = "count(*) FROM notes" if search or code or site else "ifnull(sum(notes), 0) FROM totals"
        [total] = self._run(f"SELECT {count} WHERE {where}", values).fetchone()
        sql = f"SELECT key FROM notes WHERE {where} ORDER BY {order} LIMIT ?, ?"
        keys = self._run(sql, [*values, *order_values, offset, limit]).fetchall()
        return total, [self.get(key) for [key] in keys]

    def versions(self, note: Note) -> list[Version]:
        """Return a note's history, oldest first."""
        rows = self._run("SELECT revision, action, record FROM versions WHERE note = ? ORDER BY revision", (note.key,))
        shared = _unversioned_fields(note.record)
        return [Version(number, action, Document.from_dict(json.loads(row) | shared)) for number, action, row in rows]

    def add(self, record: Document, action: str) -> int:
        """Store a new note, without its columns, and return its key."""
        sql = "INSERT INTO notes (id, digest, revision, state, certainty) VALUES (?, ?, 0, 'pending', 1)"
        key = self._run(sql, (record.id, text_digest(record))).lastrowid
        assert key is not None
        self._run("INSERT INTO texts VALUES (?, ?, '{}')", (key, record.text))
        self._run("INSERT INTO words (rowid, id, text) VALUES (?, ?, ?)", (key, record.id, record.text))
        self.save(key, record, action)
        return key

    def remove(self, note: Note) -> None:
        """Delete a note. Its bytes stay in the file until `Project.erase_removed`."""
        sql = "INSERT INTO words (words, rowid, id, text) VALUES ('delete', ?, ?, ?)"
        self._run(sql, (note.key, note.record.id, note.record.text))
        for table in ("codes", "versions", "texts"):
            self._run(f"DELETE FROM {table} WHERE note = ?", (note.key,))
        self._run("DELETE FROM notes WHERE key = ?", (note.key,))
        self.register.erase_report(note.key)

    def set_columns(self, key: int, columns: Mapping[str, Any], patient: str | None, date: str | None) -> None:
        self._run("UPDATE texts SET columns = ? WHERE note = ?", (json.dumps(columns, ensure_ascii=False), key))
        self._run("UPDATE notes SET patient = ?, date = ? WHERE key = ?", (patient, date, key))
        self._enter(self.get(key), account_name())

    def enter_all(self) -> None:
        """Put every note into the register, and work out its primaries."""
        who = account_name()
        for [key] in self._run("SELECT key FROM notes ORDER BY key").fetchall():
            self._enter(self.get(key), who)
        self.register.refresh(who)

    def _enter(self, note: Note, who: str) -> None:
        summary = summarise(note.record, clean_id(note.patient), note.date, f"report {note.record.id!r}")
        self.register.put_report(note.key, summary, who)

    def add_to_history(self, key: int, record: Document, action: str) -> int:
        """Add a version without making it the current one, and return its revision."""
        [revision] = self._run("SELECT ifnull(max(revision), 0) + 1 FROM versions WHERE note = ?", (key,)).fetchone()
        shared = _unversioned_fields(record)
        fields = {name: value for name, value in record.to_dict().items() if name not in shared}
        stored = json.dumps(fields | {"review": review_state(record)}, ensure_ascii=False, separators=(",", ":"))
        self._run("INSERT INTO versions VALUES (?, ?, ?, ?)", (key, revision, action, stored))
        return revision

    def save(self, key: int, record: Document, action: str) -> None:
        """Add a version, and make it the current one."""
        revision = self.add_to_history(key, record, action)
        self._run("UPDATE notes SET revision = ?, state = ? WHERE key = ?", (revision, review_state(record), key))
        # A decision does not move the note in the list that the coder is working through.
        if action in ("predicted", "imported"):
            self._run("UPDATE notes SET certainty = ? WHERE key = ?", (certainty(record), key))
        self._run("DELETE FROM codes WHERE note = ?", (key,))
        for kind, code in sorted(_used_codes(record, with_alternatives=False)):
            self._run("INSERT INTO codes VALUES (?, ?, ?)", (key, kind, code))

    def decide(self, key: int, revision: int, wanted: dict[str, Any], action: str, code_exists: _CodeCheck) -> bool:
        """Store the record that a coder wants. Return False if the note has changed since they saw `revision`."""
        current = self.get(key)
        decided = _checked_record(wanted | _unversioned_fields(current.record) | {"reviewed_at": None}, "the record")
        decided.review = review_state(decided)
        if current.revision != revision:
            # A page sends a decision again if the answer was lost.
            return replace(current.record, reviewed_at=None) == decided
        # A code of an earlier version may stay, though no list has it.
        earlier = [_used_codes(version.record, with_alternatives=True) for version in self.versions(current)]
        for kind, code in _used_codes(decided, with_alternatives=True).difference(*earlier):
            if not code_exists(kind, code):
                raise CodificaError(f"the record has a {kind} that does not exist")
        decided.reviewed_at = now()
        self.save(key, decided, action)
        self.register.refresh(account_name())
        self._enter(self.get(key), decided.reviewer or account_name())
        self.register.refresh(decided.reviewer or account_name(), is_decision=True)
        return True


def text_digest(note: Document) -> bytes:
    return hashlib.sha256(note.text.encode()).digest()


def _among(column: str, values: Sequence[str]) -> str:
    """Return the SQL condition that a column has one of some values, with a placeholder for each."""
    return f"{column} IN ({', '.join('?' * len(values))})"
