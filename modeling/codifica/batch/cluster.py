"""A run on a Ray cluster: Parquet or JSON Lines in, a folder of Parquet records out, one model an actor."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.dataset

from codifica.batch.coder import Coder, Setup
from codifica.extras import require
from codifica.formats.terminology import Terminology
from codifica.inputs.columns import Columns
from codifica.inputs.files import Source
from codifica.inputs.reading import Reading
from codifica.inputs.tables import JSON_SUFFIXES, choose_columns, json_row, keyed_rows, plain, row_note
from codifica.locating import BUNDLED
from codifica.model.errors import CodificaError
from codifica.outputs.record_table import record_table

_BLOCK_ROWS = 256


class _Actor:
    def __init__(
        self, setup: Setup, terminology: Terminology | None, identity: str, columns: Columns, reading: Reading
    ) -> None:
        import torch

        torch.set_num_threads(1)
        self._coder, self._columns, self._reading = Coder(setup, terminology), columns, reading
        if self._coder.model.identity != identity:
            raise CodificaError(f"this node's {setup.model} is {self._coder.model.identity}, not {identity}")

    def __call__(self, batch: pyarrow.Table) -> pyarrow.Table:
        notes, refusals = [], []
        for cells in batch.to_pylist():
            row = json_row(cells["_line"]) if "_line" in cells else plain(cells)
            name = str(row.get(self._columns.id or "", "")) if isinstance(row, dict) else ""
            try:
                notes.append(
                    row_note(
                        self._columns, row, "", self._reading, f"the row with the id {name!r}" if name else "a row"
                    )
                )
            except CodificaError as error:
                refusals.append((name, str(error)))
        return record_table(self._coder.code(notes), self._coder.model.task, refusals)


def run_on_cluster(
    coder: Coder, sources: Sequence[Source], reading: Reading, out: Path, address: str | None, actors: int | None
) -> int:
    """Returns how many notes were coded. Every node must see the inputs, the model and `out` at the same paths."""
    paths = [Path(source.path).resolve() for source in sources]
    is_parquet = all(path.suffix.lower() == ".parquet" for path in paths)
    if not is_parquet and not all(path.suffix.lower() in JSON_SUFFIXES for path in paths):
        raise CodificaError("on Ray, the inputs must be all Parquet or all JSON Lines")
    columns = choose_columns(None, list(islice(keyed_rows(paths[0], reading), 30)), str(paths[0]), reading)
    if columns.id is None:
        raise CodificaError("on Ray, rows come back in any order and so need ids; name them with --id-column")

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # At Ray's own low priority, any other busy program starves the actors until they time out.
    os.environ.setdefault("RAY_worker_niceness", "0")
    ray = require("ray", "ray")
    data = require("ray.data", "ray")
    local = {} if address else {"include_dashboard": False}
    try:
        ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **local)
    except (ConnectionError, ValueError) as error:
        raise CodificaError(f"{address}: no Ray cluster answers there") from error
    # The folder gets its name last, so that a failed run never looks finished.
    partial = out.resolve().with_name(f"{out.resolve().name}.partial")
    try:
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        names = list(map(str, paths))
        rows = (
            data.read_parquet(names)
            if is_parquet
            else data.read_text(names, encoding="utf-8-sig").rename_columns({"text": "_line"})
        )
        has_gpu = coder.setup.device != "cpu" and not coder.setup.int8 and ray.cluster_resources().get("GPU")
        capacity = ray.cluster_resources()["GPU" if has_gpu else "CPU"]
        setup = replace(coder.setup, terminology=None, **_absolute_models(coder.setup))
        shutil.rmtree(partial, ignore_errors=True)
        rows.repartition(target_num_rows_per_block=_BLOCK_ROWS).map_batches(
            _Actor,
            fn_constructor_args=(setup, coder.terminology, coder.model.identity, columns, reading),
            # One core is left to read and write.
            compute=data.ActorPoolStrategy(size=actors or max(int(capacity) - (not has_gpu), 1)),
            batch_format="pyarrow",
            batch_size=_BLOCK_ROWS,
            **({"num_gpus": 1} if has_gpu else {"num_cpus": 1 if actors is None and capacity > 1 else 0}),
        ).write_parquet(str(partial))
    except ray.exceptions.RayError as error:
        # Ray's own message may quote a row.
        raise CodificaError(f"the Ray job failed ({type(error).__name__}); see the cluster's logs") from None
    finally:
        ray.shutdown()
    out.mkdir(exist_ok=True)
    for old in out.glob("*.parquet"):
        old.unlink()
    for part in partial.iterdir():
        part.replace(out / part.name)
    partial.rmdir()
    return _report(out, reading)


def _absolute_models(setup: Setup) -> dict[str, Any]:
    given = {name: getattr(setup, name) for name in ("model", "linker", "scout")}
    return {
        k: os.path.abspath(v) for k, v in given.items() if v and v not in BUNDLED and Path(v, "config.json").exists()
    }


def _report(out: Path, reading: Reading) -> int:
    coded = 0
    for batch in pyarrow.dataset.dataset(sorted(out.glob("*.parquet"))).to_batches(columns=["error"]):
        coded += batch["error"].null_count
        for message in batch["error"].drop_null().to_pylist():
            reading.refuse(CodificaError(message))
    return coded
