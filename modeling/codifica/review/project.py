"""A review project: the SQLite file that holds its notes and every decision on them."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.migrations import review_state
from codifica.core.record import REVIEW_STATES, Document, scored_items
from codifica.core.schemes import Scheme
from codifica.core.task import Terminology
from codifica.io.reading import Reading

# MERGED A record as a review sees it.

#: The column that carries a record past the model, which keeps only a note's id, text and columns.
_KEPT = " record"


def certainty(document: Document) -> float:
    """Sorts the doubtful first: the notes that are flagged, and then by the lowest score."""
    is_flagged = document.needs_review or any(mention.needs_review for mention in document.mentions)
    scores = [its.score for its in document.tumours or document.mentions if its.score is not None]
    return min(scores, default=1) - bool(is_flagged)


def refreshed(document: Document, scheme: Scheme, terminology: Terminology | None) -> Document:
    """With its state, and today's fields beside each code."""
    document.review = review_state(document)
    for item in (*scored_items(document), *document.rejected):
        if item.code:
            vars(item).update(scheme.record_values(item.code))
            item.description = (terminology and terminology.description(item.code)) or item.description
    for tumour in document.tumours or ():
        tumour.description = (terminology and terminology.description(tumour.morphology)) or tumour.description
    return document


def checked_record(record: Mapping[str, Any], place: object) -> Document:
    """A record that the page can draw. Each mention's text is taken from the note."""
    # Here, so that a run which reads no records does not wait for pydantic.
    from codifica.io.json_schema import check_record

    check_record(json.dumps(record), str(place))
    document = Document.from_dict(record)
    if document.review not in (None, *REVIEW_STATES):
        raise CodificaError(f"{place}: review: not one of {', '.join(REVIEW_STATES)}")
    mentions = (*document.mentions, *document.rejected, *document.entities)
    spans = [(its.start, its.end) for tumour in document.tumours or () for its in tumour.evidence]
    spans += [span for its in mentions for span in (*its.fragments, (its.start, its.end))]
    if not all(0 <= start <= end <= len(document.text) for start, end in spans):
        raise CodificaError(f"{place}: a span lies outside the text")
    for mention in mentions:
        mention.text = " ".join(document.text[start:end] for start, end in mention.offsets)
    return document


@dataclass
class ReviewReading(Reading):
    """Keeps the records among the notes, so that `kept_record` can put one in the place of the model's."""

    def keeps(self, row: Mapping[str, Any]) -> bool:
        """Those with decisions."""
        is_marked = any(isinstance(its, dict) and its.get("review") for its in row["mentions"])
        return bool(is_marked or row.get("rejected")) or row.get("review") in REVIEW_STATES

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        if isinstance(row.get("mentions"), list) and self.keeps(row):
            record = {**row, "id": note.id, "text": note.text, "columns": note.columns}
            note.columns[_KEPT] = checked_record(record, place).to_dict()
        return note


def kept_record(note: Document) -> Document | None:
    """The record that the note was read from, which is taken out of its columns."""
    record = note.columns.pop(_KEPT, None)
    return record and Document.from_dict(record)


def with_decisions(predicted: Document) -> Document:
    """A note that a coder has worked on stays as they left it."""
    record = kept_record(predicted)
    return record if record and review_state(record) != "pending" else predicted


# MERGED A project's SQLite file: creating it, telling it from any other file, and its transactions.

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"codi")
_WAIT_SECONDS = 20


class StorageError(CodificaError):
    """The file could not be read or written. The transaction left it as it was."""


def create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    with _connection(path) as database:
        database.executescript(f"BEGIN; {Path(__file__).with_name('schema.sql').read_text('utf-8')} COMMIT;")


def check_format(path: Path) -> None:
    with transaction(path) as database:
        kind, version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if kind != _APPLICATION_ID:
        raise CodificaError(f"{path}: not a review project; name another file with --project")
    if version > FORMAT_VERSION:
        raise CodificaError(f"{path}: a project of format version {version}, from a later release; upgrade codifica")


@contextmanager
def transaction(path: Path, writes: bool = False) -> Iterator[sqlite3.Connection]:
    """What it wrote is on the disk when it ends. One that writes waits for any other, in any process."""
    with _connection(path) as database:
        database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        yield database
        database.execute("COMMIT")


@contextmanager
def _connection(path: Path) -> Iterator[sqlite3.Connection]:
    # The default journal, and not WAL: the project stays one file, which can be copied or kept on a network drive.
    try:
        if not path.is_file():
            raise StorageError(f"{path}: no such project")
        with closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        raise StorageError(f"{path}: {error}") from None


# MERGED The notes of a review and every decision on them.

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
        stored["review"] = review_state(record)
        row = key, revision, action, json.dumps(stored, ensure_ascii=False, separators=(",", ":"))
        self._run("INSERT INTO versions VALUES (?, ?, ?, ?)", row)
        return revision

    def save(self, key: int, record: Document, action: str) -> None:
        """Add the version that counts from now on."""
        revision = self.archive(key, record, action)
        self._run("UPDATE notes SET revision = ?, state = ? WHERE key = ?", (revision, review_state(record), key))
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
