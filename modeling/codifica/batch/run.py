"""A run on one machine, from the notes to the output."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

from codifica.batch.coder import Coder
from codifica.batch.destination import Destination
from codifica.batch.journal import fingerprint
from codifica.batch.workers import coded_chunks
from codifica.formats.records import record_line
from codifica.inputs.files import Source, count_notes, read_notes
from codifica.inputs.reading import Reading
from codifica.messages import say
from codifica.model.document import Document
from codifica.outputs.writing import Writer

_QUIET_SECONDS = 2


class Run:
    def __init__(self, coder: Coder, sources: Sequence[Source], reading: Reading, workers: int) -> None:
        self._coder, self._sources, self._reading, self._workers = coder, sources, reading, workers
        self._done: Counter[int] = Counter()
        #: The notes that have a record, from this run or from the one that it resumes.
        self.count = 0

    def print(self, writer: Writer) -> None:
        writer.print(document for chunk in self._chunks() for document in chunk)

    def save(self, writer: Writer, destination: Destination) -> None:
        journal = destination.journal
        journal.path.parent.mkdir(parents=True, exist_ok=True)
        with journal.locked():
            if destination.resume and journal.path.exists():
                self._done = journal.recover(self._coder.model.identity)
                say(f"resuming after {self._done.total():,} notes")
            chunks = self._chunks()
            # An old output is given up only once there is something to put in its place.
            first = next(chunks, [])
            if not self.count and self._reading.refused:
                return
            if not destination.resume:
                journal.path.write_bytes(b"")
            journal.append(_lines(chunk) for part in ([first], chunks) for chunk in part)
            if strays := self._done.total():
                say(f"warning: {strays:,} records of the stopped run match none of these inputs, and were kept")
            if destination.format != "jsonl":
                writer.save(journal, destination.path)
                journal.path.unlink()

    def _chunks(self) -> Iterator[list[Document]]:
        # A terminal gets a bar. A log gets a line now and then.
        interval = 0.2 if os.isatty(2) else 30
        settings: dict[str, Any] = {
            "delay": _QUIET_SECONDS,
            "mininterval": interval,
            "maxinterval": 60,
            "smoothing": 0.05,
        }
        total = count_notes(self._sources, self._reading) - self._done.total()
        with tqdm(total=max(total, 0), unit="note", **settings) as bar:
            for chunk in coded_chunks(self._coder, self._undone(), self._workers):
                self.count += len(chunk)
                bar.update(len(chunk))
                yield chunk

    def _undone(self) -> Iterator[Document]:
        for note in read_notes(self._sources, self._reading):
            if self._done and self._done[key := fingerprint(note.id, note.text)]:
                self._done[key] -= 1
                self.count += 1
            else:
                yield note


def _lines(documents: Iterable[Document]) -> bytes:
    return "".join(map(record_line, documents)).encode()
