"""A run on a Ray cluster: Parquet or JSON Lines in, a folder of Parquet records out."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.parquet

from codifica.batch.journal import Destination, check_resumes
from codifica.batch.options import PipelineOptions, progress_bar
from codifica.compact.checkpoint import BUNDLED
from codifica.core.errors import CodificaError, require
from codifica.core.record import Document
from codifica.core.storage import replacing
from codifica.core.task import Terminology
from codifica.io.arrow import record_schema, record_table
from codifica.io.files import suffix_of
from codifica.io.reading import Reading, SilentReading
from codifica.io.sources import Source, count_notes, read_notes
from codifica.io.tables.reader import JSON_SUFFIXES
from codifica.pipeline.identity import Identity
from codifica.pipeline.pipeline import Pipeline

# MERGED What a cluster's nodes do: cut tables into parts, and code each part into a Parquet file.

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


# MERGED A run on a Ray cluster: Parquet or JSON Lines in, a folder of Parquet records out, one model an actor.

_RUN_FILE = "_run.json"
#: One reader keeps up with this many actors and more.
_ACTORS_A_READER = 32


def check_cluster_inputs(sources: Sequence[Source]) -> None:
    for source in sources:
        if suffix_of(source.path) not in (".parquet", *JSON_SUFFIXES):
            raise CodificaError(f"{source.path}: on Ray, the inputs must be Parquet or JSON Lines")


def run_on_cluster(
    options: PipelineOptions,
    pipeline: Pipeline,
    sources: Sequence[Source],
    reading: Reading,
    destination: Destination,
    address: str | None,
    actors: int | None,
) -> int:
    """Returns how many notes were coded. Every node must see the inputs, the model and the output at the same paths."""
    folder, files, count = destination.unfinished, [], 0
    _begin(folder, pipeline.identity, destination.resume)
    with _cluster(address) as ray, progress_bar(count_notes(sources, reading)) as bar:
        for part in _coded_parts(ray, options, pipeline, sources, reading, folder, actors):
            if part["failure"]:
                raise CodificaError(part["failure"])
            for message in json.loads(part["errors"]):
                reading.refuse(CodificaError(message))
            for remark in json.loads(part["remarks"]):
                reading.remark(*remark)
            files.append(part["file"])
            count += part["notes"]
            bar.update(part["notes"])
    reading.sum_up()
    # The output is filled last, so that a stopped run never looks finished.
    if count or not reading.refused:
        _move_in([folder / name for name in files], destination.path)
    shutil.rmtree(folder)
    return count


def _move_in(files: Sequence[Path], output: Path) -> None:
    output.mkdir(exist_ok=True)
    for old in output.glob("*.parquet"):
        old.unlink()
    for path in files:
        path.replace(output / path.name)


def _begin(folder: Path, identity: Identity, resume: bool) -> None:
    if not (folder / _RUN_FILE).is_file():
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise CodificaError(f"{folder}: is in the way, and is not a stopped run; choose another -o")
    elif resume:
        return check_resumes(folder, [json.loads((folder / _RUN_FILE).read_bytes())["model"]], identity)
    shutil.rmtree(folder, ignore_errors=True)
    with replacing(folder / _RUN_FILE) as partial:
        partial.write_text(json.dumps({"format_version": 1, "model": str(identity)}), encoding="utf-8")


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # At Ray's own low priority, any other busy program starves the actors until they time out.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # Ray Data's own way of starting actors makes Ray's core print a false alarm.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address is None:
        # Despite its name, on any system this keeps the cluster's ports, and so the notes, off the network.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = require("ray", "ray")
    local = {} if address else {"include_dashboard": False}
    try:
        ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError) as error:
        raise CodificaError(f"{address}: no Ray cluster answers there") from error
    try:
        yield ray
    except ray.exceptions.RayError as error:
        # Ray's own message may quote a row.
        raise CodificaError(f"the Ray job failed ({type(error).__name__}); see the cluster's logs") from None
    finally:
        ray.shutdown()


def _coded_parts(
    ray: Any,
    options: PipelineOptions,
    pipeline: Pipeline,
    sources: Sequence[Source],
    reading: Reading,
    folder: Path,
    actors: int | None,
) -> Iterator[dict[str, Any]]:
    data = require("ray.data", "ray")
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = data.DataContext.get_current()
    context.enable_progress_bars = False
    # Each part goes to an actor as soon as it is read.
    context.target_max_block_size = 1024

    uses_gpu = not options.stays_on_cpu and ray.cluster_resources().get("GPU")
    capacity = ray.cluster_resources().get("GPU" if uses_gpu else "CPU", 0)
    if not capacity:
        raise CodificaError("the Ray cluster has no processors to give")
    actors = actors or max(int(capacity), 1)
    # More actors than processors share them.
    share = 1 if actors <= capacity else 1 / -(-actors // capacity) - 1e-4
    tables = [{"number": n, "name": s.name, "path": os.path.abspath(s.path)} for n, s in enumerate(sources)]
    parts = data.from_items(tables).flat_map(
        cut_parts, fn_args=(reading,), compute=data.TaskPoolStrategy(size=1 + actors // _ACTORS_A_READER), num_cpus=0
    )
    options = replace(options, terminology=None, **_absolute_models(options))
    schema = schema_so_far(folder) or record_schema(pipeline.task)
    coded = parts.map(
        PartCoder,
        fn_constructor_args=(options, pipeline.terminology, str(pipeline.identity), schema, folder),
        compute=data.ActorPoolStrategy(size=actors),
        **{"num_gpus" if uses_gpu else "num_cpus": share},
    )
    for batch in coded.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from batch.to_pylist()


def _absolute_models(options: PipelineOptions) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in ("model", "linker", "scout")}
    return {
        k: os.path.abspath(v) for k, v in given.items() if v and v not in BUNDLED and Path(v, "config.json").exists()
    }
