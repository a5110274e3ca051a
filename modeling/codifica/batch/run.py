"""A run of `annotate` on this machine. With an output, its records go into a journal, so that it can be resumed."""

import json
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO

from codifica.batch.account import Account
from codifica.batch.destination import Destination
from codifica.batch.journal import Journal, stopped_by
from codifica.batch.options import progress_bar
from codifica.batch.writers import Rereadable, Writer
from codifica.core.record import Document
from codifica.core.storage import temporary_space
from codifica.io.tables.jsonl import record_line
from codifica.pipeline.pipeline import Pipeline


class Run:
    """Codes notes on this machine, and prints or saves the results."""

    def __init__(self, pipeline: Pipeline, notes: Iterable[Document], total: int, writer: Writer) -> None:
        self._pipeline, self._notes, self._total, self._writer = pipeline, notes, total, writer
        self._account = Account(reportable=0 if pipeline.task.scheme.codes_tumours else None)

    def write(self, destination: Destination | None) -> Account:
        """Code the notes into the destination or onto standard output. The account includes any resumed records."""
        if destination:
            self._save(destination)
        else:
            self._print(self._counted(self._pipeline.annotate(self._notes)))
        return self._account

    def _save(self, destination: Destination) -> None:
        journal = Journal(destination)
        deque(self._counted(journal.records(self._pipeline, self._notes)), maxlen=0)
        try:
            if destination.holds_records:
                journal.write_output()
            else:
                self._writer.write(journal, destination.path)
                journal.remove()
        except OSError as error:
            raise stopped_by(error, destination) from error

    def _print(self, records: Iterable[Document]) -> None:
        if self._writer.format in ("table", "jsonl"):
            return self._writer.write(records, None)
        # The other formats go through the records several times.
        with _stored_temporarily(records) as stream:
            self._writer.write(Rereadable(lambda: _read_records(stream)), None)

    def _counted(self, records: Iterable[Document]) -> Iterator[Document]:
        with progress_bar(self._total) as bar:
            for record in records:
                count_record(self._account, record)
                bar.update()
                yield record


def count_record(account: Account, record: Document) -> None:
    """Add a record to an account. It is flagged if it needs review, or if one of its mentions does."""
    account.counted += 1
    account.flagged += bool(record.needs_review or any(mention.needs_review for mention in record.mentions))
    if record.reportable:
        account.reportable = (account.reportable or 0) + 1


def _stored_temporarily(records: Iterable[Document]) -> IO[bytes]:
    """Return an open file of the records. It has no name, so not even a kill leaves it behind."""
    with temporary_space() as folder, ExitStack() as on_failure:
        stream = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
        stream.writelines(record_line(record).encode() for record in records)
        stream.flush()
        on_failure.pop_all()
    return stream


def _read_records(stream: IO[bytes]) -> Iterator[Document]:
    stream.seek(0)
    yield from (Document.from_dict(json.loads(line)) for line in stream)
