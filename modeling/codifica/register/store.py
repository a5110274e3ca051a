"""The register's tables (see `schema.sql`): the few operations that all its other modules share."""

import getpass
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


def schema() -> str:
    return Path(__file__).with_name("schema.sql").read_text("utf-8")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def account_name() -> str:
    """Return who runs this command, for the history."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container may run under a number that has no name.
        return "unknown"


class Store:
    """A connection to the register's tables, within one transaction."""

    def __init__(self, database: sqlite3.Connection, is_lasting: bool) -> None:
        self._database = database
        #: A temporary register keeps no history, and draws no sample.
        self.is_lasting = is_lasting

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._database.execute(sql, values)

    def value(self, sql: str, *values: object) -> Any:
        """Return the first cell of a query's first row, or None if it has no row."""
        return next((row[0] for row in self.run(sql, *values)), None)

    def mark_stale(self, kind: str, value: str | None) -> None:
        if value is not None:
            self.run("INSERT OR IGNORE INTO stale VALUES (?, ?)", kind, value)

    def take_stale(self, kind: str) -> Iterator[str]:
        """Yield each stale number or patient, including those that become so meanwhile, until there is none."""
        while (value := self.value("SELECT min(value) FROM stale WHERE kind = ?", kind)) is not None:
            self.run("DELETE FROM stale WHERE kind = ? AND value = ?", kind, value)
            yield value

    def owner(self, filed_under: str) -> str:
        """Return the patient into whom a coder has merged one, or else that one."""
        return str(self.value("SELECT merged_into FROM merges WHERE patient = ?", filed_under) or filed_under)

    def members(self, id: str) -> list[Sequence[Any]]:
        """Return the `Mark` of each of a primary's tumours, earliest first."""
        sql = "SELECT report, position, number, organ, histology FROM members WHERE primary_id = ? ORDER BY rowid"
        return self.run(sql, id).fetchall()

    def set_members(self, id: str, marks: Iterable[Sequence[Any]]) -> None:
        self.run("DELETE FROM members WHERE primary_id = ?", id)
        for mark in marks:
            self.run("INSERT INTO members VALUES (?, ?, ?, ?, ?, ?)", id, *mark)

    def unused_id(self, possible: Iterable[str]) -> str:
        return next(id for id in possible if not self.value("SELECT 1 FROM primaries WHERE id = ?", id))

    def log(
        self,
        patient: str | None,
        who: str,
        action: str,
        primary: str | None = None,
        details: Mapping[str, Any] | None = None,
        undo: Mapping[str, Any] | None = None,
    ) -> None:
        if self.is_lasting:
            entry = patient, now(), who, action, primary, json.dumps(details or {}), undo and json.dumps(undo)
            self.run("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *entry)
