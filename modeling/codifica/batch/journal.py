"""A run's journal, `OUTPUT.partial.jsonl`, which keeps each record as it is coded so that a stopped run can resume."""

import hashlib
import json
import logging
import os
import shutil
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO

from codifica.batch.destination import Destination
from codifica.core.errors import CodificaError
from codifica.core.migrations import lacks_tumours
from codifica.core.record import Document
from codifica.core.storage import describe_os_error, move_over, open_private, replacing
from codifica.io.tables.jsonl import record_line
from codifica.pipeline.identity import Identity
from codifica.pipeline.pipeline import Pipeline

logger = logging.getLogger(__name__)

_RECORD_START = b'{"id": '


class Journal:
    """Gives each note its record: a stopped run's if the note is the same, and otherwise a new one, which it keeps.

    Lines are only ever added. The run's result is a list of places in the file, one for each note in the inputs.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination, self._path = destination, destination.unfinished
        #: The offset of each note's record, in the order of the inputs.
        self._offsets = array("q")
        self._line_count = 0
        #: The offsets of the stopped run's records by `_note_key`: those to reuse, and those whose note has not come.
        self._reusable: dict[bytes, int] = {}
        self._unmatched: dict[bytes, int] = {}
        #: The hashes of the stopped run's ids, until a note comes that has one of them.
        self._awaited_ids: set[int] = set()
        self._was_read = False

    def records(self, pipeline: Pipeline, notes: Iterable[Document]) -> Iterator[Document]:
        """Yield the record of every note, in their order."""
        is_new = not self._path.exists()
        with self._explaining_errors():
            earlier_size = self._begin(pipeline)
        with open_private(self._path) as appender, self._path.open("rb") as reader:
            # The notes that were read and have not been yielded: a reused record's offset, or None for one being coded.
            waiting: deque[int | None] = deque()

            def reused() -> Iterator[Document]:
                while waiting and (offset := waiting.popleft()) is not None:
                    self._offsets.append(offset)
                    yield _record_at(reader, offset)

            for chunk in pipeline.coded_chunks(self._uncoded(notes, waiting)):
                for record, offset in zip(chunk, self._append(appender, chunk), strict=True):
                    yield from reused()
                    self._offsets.append(offset)
                    yield record
            yield from reused()
            with self._explaining_errors():
                os.fsync(appender.fileno())
        if self._awaited_ids:
            self._refuse_other_inputs(None if is_new else earlier_size)

    def __iter__(self) -> Iterator[Document]:
        """Yield again what `records` gave."""
        with self._path.open("rb") as stream:
            yield from (_record_at(stream, offset) for offset in self._offsets)

    def write_output(self) -> None:
        """End the run by making its records the output, in JSON Lines."""
        output = self._destination.path.resolve()
        if len(self._offsets) == self._line_count and all(a < b for a, b in pairwise(self._offsets)):
            return move_over(self._path, output)
        self._set_aside_unmatched()
        with replacing(output) as partial, partial.open("wb") as stream:
            stream.writelines(self._lines_at(self._offsets))
            stream.flush()
            os.fsync(stream.fileno())
        self._path.unlink()

    def remove(self) -> None:
        """End the run, once its output is written."""
        if self._destination.resume and not self._was_read and self._path.exists():
            # No note needed the model, so none of the stopped run's records was used.
            self._read_earlier(self._path, codes_tumours=False)
        self._set_aside_unmatched()
        self._path.unlink(missing_ok=True)

    def _begin(self, pipeline: Pipeline) -> int:
        """Take up the stopped run's records, or start with none, and return their size in bytes."""
        destination = self._destination
        source = self._path if self._path.exists() or not destination.holds_records else destination.path
        if not (destination.resume and source.exists()):
            self._path.unlink(missing_ok=True)
            self._was_read = True
            return 0
        models, size = self._read_earlier(source, pipeline.task.scheme.codes_tumours)
        check_resumable(source, models, pipeline.identity)
        if source != self._path:
            # The output stays as it is until the new one is whole.
            with replacing(self._path) as partial:
                shutil.copyfile(source, partial)
        os.truncate(self._path, size)
        logger.info(f"resuming after {self._line_count:,} notes")
        return size

    def _read_earlier(self, path: Path, codes_tumours: bool) -> tuple[set[str], int]:
        """Index a stopped run's records. Return their models, and their size without a line that a power cut tore."""
        models, offset, self._was_read = set(), 0, True
        with path.open("rb") as stream:
            for line in stream:
                if not line.endswith(b"\n") and _RECORD_START.startswith(line[: len(_RECORD_START)]):
                    break
                self._line_count += 1
                try:
                    record = Document.from_dict(json.loads(line))
                    key = _note_key(record)
                    self._awaited_ids.add(hash(record.id))
                except (ValueError, KeyError, TypeError, AttributeError):
                    place = f"{path}:{self._line_count}"
                    raise CodificaError(f"{place}: not a record of a run, so it cannot be resumed") from None
                models.add(str(record.model))
                self._unmatched[key] = offset
                if not lacks_tumours(record, codes_tumours):
                    self._reusable[key] = offset
                offset += len(line)
        return models, offset

    def _uncoded(self, notes: Iterable[Document], waiting: deque[int | None]) -> Iterator[Document]:
        """Yield the notes that have no record to reuse, and give every note its place in `waiting`."""
        for note in notes:
            key = _note_key(note) if self._reusable or self._unmatched else b""
            self._unmatched.pop(key, None)
            if hash(note.id) in self._awaited_ids:
                self._awaited_ids.clear()
            waiting.append(self._reusable.get(key))
            if key not in self._reusable:
                yield note

    def _append(self, stream: IO[bytes], records: Sequence[Document]) -> list[int]:
        """Append the records, all or none, and return their offsets."""
        offsets, batch, size, written = [], bytearray(), stream.seek(0, os.SEEK_END), 0
        for record in records:
            offsets.append(size + len(batch))
            batch += record_line(record).encode()
        with self._explaining_errors():
            try:
                while written < len(batch):
                    written += stream.write(batch[written:])
            except BaseException:
                stream.truncate(size)
                raise
        self._line_count += len(records)
        return offsets

    def _refuse_other_inputs(self, earlier_size: int | None) -> None:
        """Put the journal back as it was, or delete it if there was none, and refuse the command."""
        if earlier_size is None:
            self._path.unlink()
        else:
            os.truncate(self._path, earlier_size)
        remedy = "give the inputs and flags that it began with, or start again with --overwrite"
        raise CodificaError(f"{self._destination.path}: these inputs have none of the earlier run's notes; {remedy}")

    def _set_aside_unmatched(self) -> None:
        if self._unmatched:
            set_aside(self._lines_at(self._unmatched.values()), self._destination)

    def _lines_at(self, offsets: Iterable[int]) -> Iterator[bytes]:
        with self._path.open("rb") as stream:
            for offset in offsets:
                stream.seek(offset)
                yield stream.readline()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise stopped_by(error, self._destination) from error


def _record_at(stream: IO[bytes], offset: int) -> Document:
    stream.seek(offset)
    return Document.from_dict(json.loads(stream.readline()))


def note_content(note: Document) -> list[object]:
    """Return, in JSON's types, all of a note that goes into its record."""
    evidence = [[span.to_dict() for span in note.evidence]] if note.evidence else []
    return [note.id, note.text, note.columns, *evidence]


def _note_key(note: Document) -> bytes:
    return hashlib.blake2b(json.dumps(note_content(note)).encode(), digest_size=16).digest()


def check_resumable(run: Path, earlier_models: Iterable[str], identity: Identity) -> None:
    """Refuse to resume a run with another model. The same model under a later release's rules gets only a warning."""
    others = sorted(set(earlier_models) - {str(identity)})
    for other in others:
        if not identity.is_same_model(other):
            raise CodificaError(f"{run}: begun with the model {other}, not {identity}; name that one with --model")
    if others:
        logger.warning("%s: begun under another release; the notes that are left get this release's rules", run)


def set_aside(lines: Iterable[bytes], destination: Destination) -> None:
    """Add a stopped run's records that no input matches to `OUTPUT.unmatched`, a name that no reader takes up."""
    path, count = Path(f"{destination.path.resolve()}.unmatched"), 0
    with open_private(path, buffering=-1) as stream:
        for line in lines:
            stream.write(line)
            count += 1
    logger.warning(f"{count:,} earlier records are not in the output, as their notes have changed or gone; see {path}")


def stopped_by(error: OSError, destination: Destination) -> CodificaError:
    """Return the error for a run whose journal or output could not be written."""
    return CodificaError(f"{destination.path}: {describe_os_error(error)}; the records are kept, and --resume goes on")
