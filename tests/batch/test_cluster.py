import json
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pyarrow.parquet
import pytest

import codifica
from tests import invented

pytestmark = pytest.mark.slow


def actor_of(parent):
    for child in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(child.cmdline())
            if title.startswith("ray::") and "_Actor" in title:
                return child
    return None


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_local_cluster_gives_the_local_records_even_if_a_worker_is_killed(checkpoint, tmp_path, suffix):
    pytest.importorskip("ray.data")
    notes = invented.tumour_notes(6000 if suffix == "parquet" else 50)
    rows = [{"id": f"{number:05}", "text": note.text, "ward": "A"} for number, note in enumerate(notes)]
    source = tmp_path / f"notes.{suffix}"
    if suffix == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), source)
    else:
        source.write_text("".join(f"{json.dumps(row)}\n" for row in rows) + "{oops\n", encoding="utf-8")
    command = [
        sys.executable,
        "-m",
        "codifica",
        "annotate",
        source,
        "-m",
        checkpoint("compact"),
        "-o",
        tmp_path / "out",
    ]
    victim = None
    with (tmp_path / "log").open("wb") as log, subprocess.Popen([*command, "--ray"], stderr=log) as run:
        deadline = time.monotonic() + 400
        while run.poll() is None and time.monotonic() < deadline:
            # Once a first block is written, the actor is in mid-run.
            is_due = suffix == "parquet" and victim is None and any(tmp_path.glob("out.partial/*"))
            if is_due and (victim := actor_of(run.pid)):
                victim.kill()
            time.sleep(0.05)
        run.terminate()
    assert run.returncode == (0 if suffix == "parquet" else 1), (tmp_path / "log").read_text(encoding="utf-8")
    assert (victim is not None) == (suffix == "parquet")

    table = pyarrow.parquet.read_table(tmp_path / "out").sort_by("id").to_pylist()
    found = [
        codifica.Document.from_dict(row | {"columns": json.loads(row["columns"])}) for row in table if not row["error"]
    ]
    given = [codifica.Document(row["id"], row["text"], columns={"ward": "A"}) for row in rows]
    for on_ray, local in zip(found, codifica.load(checkpoint("compact")).annotate(given), strict=True):
        assert (on_ray.id, on_ray.model, on_ray.text, on_ray.columns) == (
            local.id,
            local.model,
            local.text,
            local.columns,
        )
        for a, b in zip(on_ray.mentions, local.mentions, strict=True):
            assert (a.offsets, a.code, a.attributes, a.score) == (
                b.offsets,
                b.code,
                b.attributes,
                pytest.approx(b.score, abs=1e-4),
            )
