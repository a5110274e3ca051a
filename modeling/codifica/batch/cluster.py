"""A run on a Ray cluster, from Parquet or JSON Lines to a folder of Parquet records.

Tasks cut the tables into parts. Actors, which hold one model each, code each part into a file. Every node must see the
inputs, the model and the output at the same paths.
"""

import hashlib
import json
import logging
import math
import os
import shutil
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import starmap
from pathlib import Path
from typing import Any

import pyarrow.parquet

from codifica.batch.account import Account
from codifica.batch.destination import Destination
from codifica.batch.journal import check_resumable, note_content, set_aside
from codifica.batch.options import PipelineOptions, absolute_model, progress_bar
from codifica.batch.run import count_record
from codifica.compact.checkpoint import locate
from codifica.core.errors import CodificaError, require
from codifica.core.migrations import lacks_tumours
from codifica.core.record import Document, Evidence
from codifica.core.storage import describe_os_error, make_private_folder, move_over, replacing, temporary_space
from codifica.core.task import Terminology
from codifica.io.files import suffix_of
from codifica.io.reading import Reading, SilentReading
from codifica.io.sources import Source, count_notes, read_notes
from codifica.io.tables.jsonl import record_line
from codifica.io.tables.parquet import record_schema, record_table
from codifica.io.tables.reader import JSON_SUFFIXES
from codifica.io.unfinished import RUN_FILE
from codifica.pipeline.identity import Identity
from codifica.pipeline.pipeline import Pipeline

_PART_NOTES, _PART_CHARACTERS = 256, 2_000_000
#: One task that reads keeps up with at least this many actors.
_ACTORS_PER_READER = 32


def run_on_cluster(
    options: PipelineOptions,
    pipeline: Pipeline,
    sources: Sequence[Source],
    reading: Reading,
    destination: Destination,
    address: str | None,
) -> Account:
    """Code the notes on the cluster at `address`, or on a new local one. The account includes any resumed records."""
    for source in sources:
        if suffix_of(source.path) not in (".parquet", *JSON_SUFFIXES):
            raise CodificaError(f"{source.path}: on Ray, the inputs must be Parquet or JSON Lines")
    folder, files, account = destination.unfinished, set(), Account()
    _prepare_folder(folder, pipeline.identity, bool(destination.resume))
    # The nodes have other working folders, and get the terminology itself in place of its file.
    linker, scout = (name and absolute_model(name) for name in (options.linker, options.scout))
    options = replace(options, model=absolute_model(options.model), linker=linker, scout=scout, terminology=None)
    coder = PartCoder(options, pipeline.terminology, str(pipeline.identity), record_schema(pipeline.task), folder)
    with _connect(address) as ray, progress_bar(count_notes(sources, reading)) as bar:
        for part in _code_parts(ray, coder, sources, reading):
            if part["failure"]:
                raise CodificaError(part["failure"])
            for message in json.loads(part["errors"]):
                reading.refuse(CodificaError(message))
            for remark in json.loads(part["remarks"]):
                reading.remark(*remark)
            files.add(part["file"])
            account.counted += part["counted"]
            account.flagged += part["flagged"]
            if pipeline.task.scheme.codes_tumours:
                account.reportable = (account.reportable or 0) + part["reportable"]
            bar.update(part["counted"])
    reading.sum_up()
    unmatched = [path for path in sorted(folder.glob("*.parquet")) if path.name not in files and _is_whole(path)]
    if account.counted or not reading.refused:
        if unmatched:
            set_aside(_json_lines(unmatched), destination)
        _move_parts(files, folder, destination.path)
    elif unmatched:
        # No input could be read, so the stopped run is left to be resumed.
        for name in files:
            (folder / name).unlink()
        return account
    shutil.rmtree(folder)
    return account


def _move_parts(names: Set[str], folder: Path, output: Path) -> None:
    """Put the parts in place of those that the output has."""
    make_private_folder(output)
    for old_part in output.glob("*.parquet"):
        if old_part.name not in names:
            old_part.unlink()
    for name in names:
        move_over(folder / name, output / name)


def _json_lines(parts: Sequence[Path]) -> Iterator[bytes]:
    return (record_line(record).encode() for path in parts for record in _read_part(path))


def _read_part(path: Path) -> list[Document]:
    rows = (row for row in pyarrow.parquet.read_table(path).to_pylist() if not row["error"])
    return [Document.from_dict(row | {"columns": json.loads(row["columns"])}) for row in rows]


def _prepare_folder(folder: Path, identity: Identity, resume: bool) -> None:
    """Make an empty folder for the parts, or check that a stopped run's folder can be resumed."""
    if not (folder / RUN_FILE).is_file():
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise CodificaError(f"{folder}: is in the way, and is not a stopped run; choose another -o")
    elif resume:
        return check_resumable(folder, [json.loads((folder / RUN_FILE).read_bytes())["model"]], identity)
    shutil.rmtree(folder, ignore_errors=True)
    with replacing(folder / RUN_FILE) as file:
        file.write_text(json.dumps({"format_version": 1, "model": str(identity)}), encoding="utf-8")


@contextmanager
def _connect(address: str | None) -> Iterator[Any]:
    """Join the cluster at `address`, or start a local one, and yield the `ray` module."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # At Ray's own low priority, any other busy program starves the actors until they time out.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # Ray Data's own way of starting actors makes Ray's core print a false alarm.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address is None:
        # Despite its name, on any system this keeps the cluster's ports, and so the notes, off the network.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # Even with usage reporting off, Ray asks the clouds' metadata addresses where it runs. A proxy that has no
        # host makes those requests fail before they open a connection.
        os.environ |= {"http_proxy": "http://", "no_proxy": "127.0.0.1,localhost"}
    ray = require("ray", "ray")
    start = partial(ray.init, logging_level=logging.ERROR, log_to_driver=False)
    if address is None:
        with temporary_space() as folder, _private_files():
            try:
                start("local", include_dashboard=False)
            except Exception as error:  # where its processes cannot write, Ray times out with a plain Exception
                remedy = "set TMPDIR to a folder that has room and a short path, or see Ray's logs there"
                raise CodificaError(f"{folder}: Ray could not start in this temporary folder; {remedy}") from error
    else:
        try:
            start(address)
        except (ConnectionError, ValueError) as error:
            raise CodificaError(f"{address}: no Ray cluster answers there") from error
    try:
        yield ray
    except ray.exceptions.RayError as error:
        # Ray's own message may quote a row.
        raise CodificaError(f"the Ray job failed ({type(error).__name__}); see the cluster's logs") from None
    finally:
        ray.shutdown()


@contextmanager
def _private_files() -> Iterator[None]:
    """Make the files of processes started in the block private: Ray's logs and spilled objects may hold notes."""
    former = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(former)


def _code_parts(ray: Any, coder: "PartCoder", sources: Sequence[Source], reading: Reading) -> Iterator[dict[str, Any]]:
    """Run the job with a copy of `coder` in each actor, and yield the outcome of each part."""
    data = require("ray.data", "ray")
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = data.DataContext.get_current()
    context.enable_progress_bars = False
    # Each part goes to an actor as soon as it is read.
    context.target_max_block_size = 1024

    options = coder.options
    stays_on_cpu = options.device == "cpu" or options.int8 or options.runs_without_torch(locate(options.model)[1])
    uses_gpu = not stays_on_cpu and ray.cluster_resources().get("GPU")
    capacity = ray.cluster_resources().get("GPU" if uses_gpu else "CPU", 0)
    if not capacity:
        raise CodificaError("the Ray cluster has no processors to give")
    actors = options.workers or max(int(capacity), 1)
    # Where there are more actors than processors, they share them.
    share = 1 if actors <= capacity else 1 / math.ceil(actors / capacity) - 1e-4
    resources = {"num_gpus" if uses_gpu else "num_cpus": share}

    readers = data.TaskPoolStrategy(size=1 + actors // _ACTORS_PER_READER)
    coders = data.ActorPoolStrategy(size=actors)
    tables = [{"number": n, "name": name, "path": os.path.abspath(path)} for n, (name, path) in enumerate(sources)]
    parts = data.from_items(tables).flat_map(_read_parts, fn_args=(reading,), compute=readers, num_cpus=0)
    coded = parts.map(PartCoder, fn_constructor_kwargs=vars(coder), compute=coders, **resources)
    for batch in coded.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from batch.to_pylist()


def _read_parts(table: dict[str, Any], reading: Reading) -> Iterator[dict[str, str]]:
    """Yield a table's parts. Each is named after its place and content, so one that is done again replaces itself."""
    silent = SilentReading(**vars(reading))
    for number, notes in enumerate(_in_parts(read_notes([Source(table["name"], table["path"])], silent))):
        content = json.dumps([[*map(note_content, notes)], silent.errors])
        remarks = json.dumps(silent.remarks)
        silent.errors, silent.remarks = [], []
        digest = hashlib.sha256(content.encode()).hexdigest()[:16]
        yield {"file": f"{table['number']:06}-{number:06}-{digest}.parquet", "content": content, "remarks": remarks}


def _in_parts(notes: Iterator[Document]) -> Iterator[list[Document]]:
    """Yield the notes in parts. A table without notes gives one empty part, which carries its refusal."""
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
    """The actor that codes a part into a file. Failures come back as text, since Ray's own report may quote a note."""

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
        path, account, failure = self.folder / part["file"], Account(reportable=0), ""
        try:
            if not self.folder.is_dir():
                raise CodificaError(f"{self.folder}: a node does not see this folder; put -o on a shared disk")
            for record in self._write_part(path, notes, errors):
                count_record(account, record)
        except CodificaError as error:
            failure = str(error)
        except OSError as error:
            failure = f"{path}: {describe_os_error(error)}; --resume goes on from here"
        counts = {"counted": account.counted, "reportable": account.reportable, "flagged": account.flagged}
        # The notes themselves do not travel back to the driver.
        return part | counts | {"content": "", "errors": json.dumps(errors), "failure": failure}

    def _write_part(self, path: Path, notes: list[list[Any]], errors: list[str]) -> list[Document]:
        """Return a part's records, and write its file unless a stopped run has done so."""
        records = _read_part(path) if _is_whole(path) else None
        codes_tumours = self._pipeline.task.scheme.codes_tumours
        if records is None or any(lacks_tumours(record, codes_tumours) for record in records):
            records = list(self._pipeline.annotate(starmap(_note, notes)))
        # One output needs one schema, so a part that has an earlier release's is written again.
        elif pyarrow.parquet.read_schema(path) == self.schema:
            return records
        with replacing(path) as file:
            pyarrow.parquet.write_table(record_table(records, self.schema, errors), file)
        return records


def _note(id: str, text: str, columns: dict[str, Any], evidence: Sequence[dict[str, Any]] = ()) -> Document:
    """Return the note that has this `note_content`."""
    return Document(id, text, columns=columns, evidence=[*map(Evidence.from_dict, evidence)])


def _is_whole(path: Path) -> bool:
    """Return whether a Parquet file exists and was written to the end."""
    try:
        pyarrow.parquet.read_metadata(path)
    except (OSError, pyarrow.ArrowException):
        return False
    return True
