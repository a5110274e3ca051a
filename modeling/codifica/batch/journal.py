"""The records of a run so far, as JSON Lines. For `-f jsonl` this is the output itself."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, BinaryIO

from codifica.batch.resuming import check_resumes
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.pipeline.identity import Identity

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
