"""Where a run writes, its records so far, and whether a stopped run may go on."""

import hashlib
import json
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.storage import locked
from codifica.io.sources import Source
from codifica.pipeline.identity import Identity

# MERGED Where a run writes, and what it must not write over.

FOLDER_FORMATS = ("brat", "submission")


@dataclass
class Destination:
    path: Path
    format: str
    resume: bool = False
    overwrite: bool = False
    on_ray: bool = False

    @property
    def unfinished(self) -> Path:
        """Where the records are kept until the run ends."""
        path = self.path.resolve()
        suffix = ".partial" if self.on_ray else "" if self.format == "jsonl" else ".partial.jsonl"
        return path.with_name(path.name + suffix)

    @property
    def is_taken(self) -> bool:
        return any(self.path.iterdir()) if self.path.is_dir() else self.path.exists()

    @property
    def is_finished(self) -> bool:
        """Of a run to resume: its output is there and nothing is unfinished."""
        return self.resume and self.is_taken and not self.unfinished.exists()

    @contextmanager
    def claimed(self, sources: Sequence[Source]) -> Iterator[None]:
        """No other run can write here meanwhile."""
        self._check(sources)
        with locked(self.path):
            # Another may have ended since the first look, which spared a wrong path its lock file.
            self._check(())
            yield

    def _check(self, sources: Sequence[Source]) -> None:
        if self.resume and self.overwrite:
            raise CodificaError("give --resume or --overwrite, not both")
        is_folder = self.on_ray or self.format in FOLDER_FORMATS
        if self.path.exists() and not (self.path.is_dir() if is_folder else self.path.is_file()):
            writer = "Ray" if self.on_ray else f"-f {self.format}"
            wanted = "a folder" if is_folder else "an ordinary file"
            raise CodificaError(f"{self.path}: {writer} writes {wanted}, and this is not one")
        for path in {self.path.resolve(), self.unfinished}:
            protect_inputs(path, sources)
        if not (self.resume or self.overwrite):
            for path, taken in ((self.path, self.is_taken), (self.unfinished, self.unfinished.exists())):
                if taken:
                    raise CodificaError(f"{path}: already exists; go on with --resume, or replace it with --overwrite")


def with_terms(sources: Sequence[Source], terms: Path | None) -> Sequence[Source]:
    """A table of terms is an input too, and its name is one that an output could have."""
    return [*sources, Source("", str(terms))] if terms else sources


def protect_inputs(output: Path, sources: Sequence[Source]) -> None:
    """No flag lets a run write over a note, or over the gold `.ann` beside one."""
    if not output.exists():
        return
    target = os.path.realpath(output)
    for source in sources:
        for path in (source.path, f"{os.path.splitext(source.path)[0]}.ann"):
            if f"{os.path.realpath(path)}{os.sep}".startswith(f"{target.rstrip(os.sep)}{os.sep}"):
                raise CodificaError(
                    f"{output}: this would write over the inputs or their .ann files; choose another -o"
                )


# MERGED Whether a stopped run may go on with this model.

logger = logging.getLogger(__name__)


def check_resumes(run: Path, begun_with: Iterable[str], identity: Identity) -> None:
    """A run outlives an upgrade, whose rules may differ from those that it was begun with."""
    others = sorted(set(begun_with) - {str(identity)})
    for other in others:
        if not identity.is_same_model(other):
            raise CodificaError(
                f"{run}: begun with the model {other}, and this is {identity}; name that model with --model"
            )
    if others:
        logger.warning("%s: begun under another release; the notes that are left get this release's rules", run)


# MERGED The records of a run so far, as JSON Lines. For `-f jsonl` this is the output itself.

_RECORD_START = b'{"id": '


def fingerprint(name: str, text: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{name}\0{text}".encode(errors="replace"), digest_size=8).digest())


class Spool:
    """The documents of an open file of records. They can be read many times, one pass after another."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[Document]:
        self._stream.seek(0)
        yield from (Document.from_dict(json.loads(line)) for line in self._stream)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[Document]:
        with self.path.open("rb") as stream:
            yield from Spool(stream)

    def recover(self, identity: Identity) -> Counter[int]:
        """The fingerprints of the notes that are done. A last line that a power cut tore is taken off."""
        done: Counter[int] = Counter()
        models, torn = set(), 0
        with self.path.open("r+b") as stream:
            for number, line in enumerate(stream, 1):
                if not line.endswith(b"\n") and _RECORD_START.startswith(line[: len(_RECORD_START)]):
                    torn = len(line)
                    break
                try:
                    record = json.loads(line)
                    model, note = record["model"], fingerprint(record["id"], record["text"])
                except (ValueError, KeyError, TypeError):
                    raise CodificaError(
                        f"{self.path}:{number}: not a record of a run, so it cannot be resumed"
                    ) from None
                models.add(str(model))
                done[note] += 1
            check_resumes(self.path, models, identity)
            if torn:
                stream.truncate(stream.seek(0, os.SEEK_END) - torn)
        return done

    def append(self, batches: Iterable[bytes]) -> None:
        """Each batch of lines goes in whole or not at all."""
        with self.path.open("ab", buffering=0) as stream:
            for batch in batches:
                _write_whole(stream, batch, self.path)
            os.fsync(stream.fileno())


def _write_whole(stream: BinaryIO, data: bytes, path: Path) -> None:
    size, written = stream.seek(0, os.SEEK_END), 0
    try:
        while written < len(data):
            written += stream.write(data[written:])
    except BaseException as error:
        stream.truncate(size)
        if isinstance(error, OSError):
            cause = (error.strerror or "cannot be written").lower()
            raise CodificaError(f"{path}: {cause}; the records so far are whole, and --resume goes on") from error
        raise
