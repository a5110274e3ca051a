"""A run of `annotate` that can be resumed.

A run's records go into a journal, in JSON Lines. For `-f jsonl` that is the output itself. Any other format is written
from the journal at the end.
"""

import json
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from codifica.batch.options import progress_bar
from codifica.batch.writers import Destination, Rereadable, Writer
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.storage import create_with_permissions
from codifica.io.tables.jsonl import record_line
from codifica.pipeline.identity import Identity
from codifica.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)

_RECORD_START = b'{"id": '


def check_resumable(run: Path, earlier_models: Iterable[str], identity: Identity) -> None:
    """Refuse to resume a run with another model. The same model under a later release's rules gets only a warning."""
    others = sorted(set(earlier_models) - {str(identity)})
    for other in others:
        if not identity.is_same_model(other):
            raise CodificaError(f"{run}: begun with the model {other}, not {identity}; name that one with --model")
    if others:
        logger.warning("%s: begun under another release; the notes that are left get this release's rules", run)


class Run:
    """Codes notes on this machine, and prints or saves the results."""

    def __init__(self, pipeline: Pipeline, notes: Iterable[Document], total: int, writer: Writer) -> None:
        self._pipeline, self._notes, self._total, self._writer = pipeline, notes, total, writer
        #: The hash of the id and text of each record of the stopped run that no input has matched yet.
        self._done: Counter[int] = Counter()
        #: How many notes have a record, from this run or from the one that it resumes.
        self._count = 0

    def write(self, destination: Destination | None) -> int:
        """Code the notes into the destination or onto standard output, and return how many have a record."""
        if destination:
            self._save(destination)
        elif self._writer.format in ("table", "jsonl"):
            self._writer.write(chain.from_iterable(self._coded_chunks()), None)
        else:
            # The other formats go through the documents several times.
            with tempfile.TemporaryFile() as stream:
                stream.writelines(map(_json_lines, self._coded_chunks()))
                self._writer.write(Rereadable(lambda: _read_records(stream)), None)
        return self._count

    def _save(self, destination: Destination) -> None:
        journal = destination.unfinished
        if destination.resume and journal.exists():
            self._done = _recover_journal(journal, self._pipeline.identity)
            logger.info(f"resuming after {self._done.total():,} notes")
        else:
            create_with_permissions(journal, destination.path)
        try:
            _append_to_journal(journal, map(_json_lines, self._coded_chunks()))
            if unmatched := self._done.total():
                logger.warning(f"{unmatched:,} records of the stopped run match none of these inputs, and were kept")
            if destination.format != "jsonl":
                with journal.open("rb") as stream:
                    self._writer.write(Rereadable(lambda: _read_records(stream)), destination.path)
                journal.unlink()
        except OSError as error:
            cause = (error.strerror or "cannot be written").lower()
            raise CodificaError(f"{destination.path}: {cause}; the records are kept, and --resume goes on") from error

    def _coded_chunks(self) -> Iterator[list[Document]]:
        with progress_bar(self._total - self._done.total()) as bar:
            for chunk in self._pipeline.coded_chunks(self._remaining_notes()):
                self._count += len(chunk)
                bar.update(len(chunk))
                yield chunk

    def _remaining_notes(self) -> Iterator[Document]:
        """Yield the notes that the stopped run did not code. A note that repeats is skipped once for each record."""
        for note in self._notes:
            if self._done and self._done[key := hash((note.id, note.text))]:
                self._done[key] -= 1
                self._count += 1
            else:
                yield note


def _read_records(stream: IO[bytes]) -> Iterator[Document]:
    stream.seek(0)
    yield from (Document.from_dict(json.loads(line)) for line in stream)


def _append_to_journal(journal: Path, batches: Iterable[bytes]) -> None:
    """Append each batch of lines whole or not at all."""
    with journal.open("ab", buffering=0) as stream:
        for batch in batches:
            size, written = stream.seek(0, os.SEEK_END), 0
            try:
                while written < len(batch):
                    written += stream.write(batch[written:])
            except BaseException:
                stream.truncate(size)
                raise
        os.fsync(stream.fileno())


def _recover_journal(journal: Path, identity: Identity) -> Counter[int]:
    """Return the hashes of the notes that are done, and take off a last line that a power cut tore."""
    done: Counter[int] = Counter()
    models, torn_bytes = set(), 0
    with journal.open("r+b") as stream:
        for number, line in enumerate(stream, 1):
            if not line.endswith(b"\n") and _RECORD_START.startswith(line[: len(_RECORD_START)]):
                torn_bytes = len(line)
                break
            try:
                record = json.loads(line)
                models.add(str(record["model"]))
                done[hash((record["id"], record["text"]))] += 1
            except (ValueError, KeyError, TypeError):
                raise CodificaError(f"{journal}:{number}: not a record of a run, so it cannot be resumed") from None
        check_resumable(journal, models, identity)
        if torn_bytes:
            stream.truncate(stream.seek(0, os.SEEK_END) - torn_bytes)
    return done


def _json_lines(documents: Iterable[Document]) -> bytes:
    return "".join(map(record_line, documents)).encode()
