"""What a cluster's nodes do: cut tables into parts, and code each part into a Parquet file."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.parquet

from codifica.batch.coder import Coder, Setup
from codifica.formats.terminology import Terminology
from codifica.inputs.files import Source, read_notes
from codifica.inputs.reading import Reading
from codifica.model.document import Document
from codifica.model.errors import CodificaError
from codifica.outputs.record_table import record_table
from codifica.storage import replacing

_PART_NOTES, _PART_CHARACTERS = 256, 2_000_000


@dataclass
class _KeptRefusals(Reading):
    errors: list[str] = field(default_factory=list)

    def refuse(self, error: CodificaError) -> None:
        self.errors.append(str(error))


def cut_parts(table: dict[str, Any], reading: Reading) -> Iterator[dict[str, str]]:
    """A part is named after its place and its content, so one that is done again replaces itself."""
    kept = _KeptRefusals(reading.text_column, reading.id_column, reading.max_characters)
    notes = read_notes([Source(table["name"], table["path"])], kept)
    for number, part in enumerate(_parts(notes)):
        content = json.dumps([[(note.id, note.text, note.columns) for note in part], kept.errors])
        kept.errors.clear()
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        yield {"file": f"{table['number']:06}-{number:06}-{digest}.parquet", "content": content}


def _parts(notes: Iterator[Document]) -> Iterator[list[Document]]:
    """At least one, which carries the refusal of a table that has no notes."""
    part: list[Document] = []
    characters = 0
    for note in notes:
        if len(part) == _PART_NOTES or characters >= _PART_CHARACTERS:
            yield part
            part, characters = [], 0
        part.append(note)
        characters += len(note.text)
    yield part


class PartCoder:
    """An actor. It reports its failures as text, because Ray's own report of an exception may quote a note."""

    def __init__(self, setup: Setup, terminology: Terminology | None, identity: str, folder: Path) -> None:
        self._setup, self._terminology, self._identity, self._folder = setup, terminology, identity, folder

    @cached_property
    def _coder(self) -> Coder:
        import torch

        torch.set_num_threads(1)
        coder = Coder(self._setup, self._terminology)
        if coder.identity != self._identity:
            raise CodificaError(f"a node's {self._setup.model} is {coder.identity}, not {self._identity}")
        return coder

    def __call__(self, part: dict[str, str]) -> dict[str, Any]:
        notes, errors = json.loads(part["content"])
        path, failure = self._folder / part["file"], ""
        try:
            if not self._folder.is_dir():
                raise CodificaError(f"{self._folder}: a node does not see this folder; put -o on a shared disk")
            if not _is_whole(path):
                documents = self._coder.code([Document(name, text, columns=columns) for name, text, columns in notes])
                with replacing(path) as partial:
                    pyarrow.parquet.write_table(record_table(documents, self._coder.model.task, errors), partial)
        except CodificaError as error:
            failure = str(error)
        except OSError as error:
            failure = f"{path}: {(error.strerror or 'cannot be written').lower()}; --resume goes on from here"
        return {"file": part["file"], "notes": len(notes), "errors": json.dumps(errors), "failure": failure}


def _is_whole(path: Path) -> bool:
    try:
        pyarrow.parquet.read_metadata(path)
    except (OSError, pyarrow.ArrowException):
        return False
    return True
