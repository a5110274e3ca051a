"""A run on one machine, from the notes to the output."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator

from codifica.batch.journal import Destination, Journal, Spool, fingerprint
from codifica.batch.options import progress_bar
from codifica.batch.writers import Writer
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.storage import create_like
from codifica.io.tables.jsonl import record_line
from codifica.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)


class Run:
    def __init__(self, pipeline: Pipeline, notes: Iterable[Document], total: int) -> None:
        self._pipeline, self._notes, self._total = pipeline, notes, total
        self._done: Counter[int] = Counter()
        #: The notes that have a record, from this run or from the one that it resumes.
        self.count = 0

    def print(self, writer: Writer) -> None:
        if writer.reads_once:
            return writer.print(document for chunk in self._chunks() for document in chunk)
        with tempfile.TemporaryFile() as spool:
            spool.writelines(map(_lines, self._chunks()))
            writer.print(Spool(spool))

    def save(self, writer: Writer, destination: Destination) -> None:
        journal = Journal(destination.unfinished)
        if destination.resume and journal.path.exists():
            self._done = journal.recover(self._pipeline.identity)
            logger.info(f"resuming after {self._done.total():,} notes")
        else:
            create_like(journal.path, destination.path)
        journal.append(map(_lines, self._chunks()))
        if strays := self._done.total():
            logger.warning(f"{strays:,} records of the stopped run match none of these inputs, and were kept")
        if destination.format != "jsonl":
            try:
                writer.save(journal, destination.path)
            except OSError as error:
                cause = (error.strerror or "cannot be written").lower()
                raise CodificaError(
                    f"{destination.path}: {cause}; the records are kept, and --resume goes on"
                ) from error
            journal.path.unlink()

    def _chunks(self) -> Iterator[list[Document]]:
        with progress_bar(self._total - self._done.total()) as bar:
            for chunk in self._pipeline.coded_chunks(self._undone()):
                self.count += len(chunk)
                bar.update(len(chunk))
                yield chunk

    def _undone(self) -> Iterator[Document]:
        for note in self._notes:
            if self._done and self._done[key := fingerprint(note.id, note.text)]:
                self._done[key] -= 1
                self.count += 1
            else:
                yield note


def _lines(documents: Iterable[Document]) -> bytes:
    return "".join(map(record_line, documents)).encode()
