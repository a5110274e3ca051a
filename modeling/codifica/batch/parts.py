"""What a cluster's nodes do: cut tables into parts, and code each part into a Parquet file."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.parquet

from codifica.batch.options import PipelineOptions
from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.terminology import Terminology
from codifica.io.arrow import record_table
from codifica.io.reading import Reading, SilentReading
from codifica.io.sources import Source, read_notes
from codifica.io.storage import replacing
from codifica.pipeline.pipeline import Pipeline

_PART_NOTES, _PART_CHARACTERS = 256, 2_000_000


def cut_parts(table: dict[str, Any], reading: Reading) -> Iterator[dict[str, str]]:
    """A part is named after its place and its content, so one that is done again replaces itself."""
    kept = SilentReading.like(reading)
    notes = read_notes([Source(table["name"], table["path"])], kept)
    for number, part in enumerate(_parts(notes)):
        content = json.dumps([[(note.id, note.text, note.columns) for note in part], kept.errors])
        remarks, kept.errors, kept.remarks = json.dumps(kept.remarks), [], []
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        yield {"file": f"{table['number']:06}-{number:06}-{digest}.parquet", "content": content, "remarks": remarks}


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


@dataclass
class PartCoder:
    """An actor. It reports its failures as text, because Ray's own report of an exception may quote a note."""

    options: PipelineOptions
    terminology: Terminology | None
    identity: str
    schema: pyarrow.Schema
    folder: Path

    @cached_property
    def _pipeline(self) -> Pipeline:
        pipeline = self.options.build(self.terminology, threads=1)
        if str(pipeline.identity) != self.identity:
            raise CodificaError(f"a node's {self.options.model} is {pipeline.identity}, not {self.identity}")
        return pipeline

    def __call__(self, part: dict[str, str]) -> dict[str, Any]:
        notes, errors = json.loads(part["content"])
        path, failure = self.folder / part["file"], ""
        try:
            if not self.folder.is_dir():
                raise CodificaError(f"{self.folder}: a node does not see this folder; put -o on a shared disk")
            if not _is_whole(path):
                documents = list(
                    self._pipeline.annotate(Document(name, text, columns=cells) for name, text, cells in notes)
                )
                with replacing(path) as partial:
                    pyarrow.parquet.write_table(record_table(documents, self.schema, errors), partial)
        except CodificaError as error:
            failure = str(error)
        except OSError as error:
            failure = f"{path}: {(error.strerror or 'cannot be written').lower()}; --resume goes on from here"
        return {
            "file": part["file"],
            "notes": len(notes),
            "errors": json.dumps(errors),
            "remarks": part["remarks"],
            "failure": failure,
        }


def schema_so_far(folder: Path) -> pyarrow.Schema | None:
    """That of the parts that are done. A later release may have more fields, but one output needs one schema."""
    return next((pyarrow.parquet.read_schema(path) for path in folder.glob("*.parquet") if _is_whole(path)), None)


def _is_whole(path: Path) -> bool:
    try:
        pyarrow.parquet.read_metadata(path)
    except (OSError, pyarrow.ArrowException):
        return False
    return True
