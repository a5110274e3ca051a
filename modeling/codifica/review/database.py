"""A project's SQLite file: creating it, telling it from any other file, and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from codifica.core.errors import CodificaError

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
