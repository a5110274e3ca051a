import json
import subprocess
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import psutil
import pyarrow.parquet
import pytest

import codifica
from codifica.batch.cluster import PartCoder
from codifica.batch.journal import note_content
from codifica.batch.options import PipelineOptions
from codifica.core.record import Evidence
from codifica.io.tables.parquet import record_schema
from tests import invented, loopback

pytestmark = pytest.mark.slow
ROWS = [{"id": f"{n:05}", "text": note.text, "ward": "Cirugía"} for n, note in enumerate(invented.tumour_notes(6000))]
CLUSTER = """
import os, sys
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
os.environ |= {"http_proxy": "http://", "no_proxy": "127.0.0.1,localhost"}
import ray
print(ray.init("local", num_cpus=1, include_dashboard=False, log_to_driver=False)["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture
def arguments(checkpoint, tmp_path):
    pytest.importorskip("ray.data")
    return ["annotate", "-m", checkpoint("compact"), "-o", tmp_path / "out"]


@pytest.fixture
def archive(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "notes.parquet")
    return tmp_path / "notes.parquet"


def run(arguments, folder, strike=None):
    """Run the command. Once a part is written, call `strike` with the process until it returns true."""
    command = [sys.executable, "-m", "codifica", *arguments]
    with (folder / "log").open("wb") as log, subprocess.Popen(command, stderr=log) as process:
        deadline = time.monotonic() + 400
        while process.poll() is None and time.monotonic() < deadline:
            if strike and any(folder.glob("out.partial/*.parquet")) and strike(psutil.Process(process.pid)):
                strike = None
            time.sleep(0.02)
        process.terminate()
    assert strike is None
    return process.returncode, (folder / "log").read_text(encoding="utf-8")


def kill_an_actor(driver):
    for child in driver.children(recursive=True):
        with suppress(psutil.Error):
            title = " ".join(child.cmdline())
            if title.startswith("ray::") and "PartCoder" in title:
                child.kill()
                return True
    return False


def kill_everything(driver):
    for process in [driver, *driver.children(recursive=True)]:
        with suppress(psutil.Error):
            process.kill()
    return True


def assert_local_records(folder, model, rows):
    table = pyarrow.parquet.read_table(folder).to_pylist()
    on_cluster = [
        codifica.Document.from_dict(r | {"columns": json.loads(r["columns"])}) for r in table if not r["error"]
    ]
    given = [codifica.Document(row["id"], row["text"], columns={"ward": row["ward"]}) for row in rows]

    def answer(document):
        mentions = [(m.offsets, m.code, m.attributes) for m in document.mentions]
        tumours = [(tumour.morphology, tumour.topography, tumour.evidence) for tumour in document.tumours]
        return document.id, document.model, document.text, document.columns, mentions, tumours

    for on_ray, local in zip(on_cluster, codifica.load(model).annotate(given), strict=True):
        assert answer(on_ray) == answer(local)
        assert [m.score for m in on_ray.mentions] == pytest.approx([m.score for m in local.mentions], abs=1e-4)


def test_a_local_cluster_gives_the_local_records_even_if_a_worker_is_killed(arguments, archive, tmp_path):
    hosts, arguments[2] = set(), "cantemist"

    def look_and_kill(driver):
        for process in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.Error):
                hosts.update(c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
        return kill_an_actor(driver)

    status, log = run([*arguments, archive, "--ray"], tmp_path, look_and_kill)
    assert status == 0 and "core_worker" not in log, log
    assert {host.removeprefix("::ffff:") for host in hosts} - {"::1"} == {"127.0.0.1"}
    assert_local_records(tmp_path / "out", arguments[2], ROWS)


def test_a_local_cluster_sends_no_request(arguments, tmp_path, monkeypatch):
    requests = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    (tmp_path / "one.jsonl").write_text(json.dumps(ROWS[0]), encoding="utf-8")
    with loopback.serving(Proxy) as address:
        monkeypatch.setenv("http_proxy", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        status, log = run([*arguments, tmp_path / "one.jsonl", "--ray"], tmp_path)
    assert (status, requests) == (0, []), log


def test_a_killed_job_resumes_and_keeps_the_parts_that_are_done(cli, arguments, archive, tmp_path):
    command = [*arguments, archive, "--ray", "--workers", "3"]
    run(command, tmp_path, kill_everything)
    done = {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("out.partial/*.parquet")}
    assert not (tmp_path / "out").exists() and "already exists" in cli(*command).err
    assert "begun with the model" in cli(*command, "--resume", "-m", "cantemist").err

    status, log = run([*command, "--resume"], tmp_path)
    assert status == 0, log
    assert done.items() < {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("out/*")}.items()
    assert_local_records(tmp_path / "out", arguments[2], ROWS)
    assert not (tmp_path / "out.partial").exists()


def test_a_resumed_job_codes_a_changed_part_again_and_sets_the_old_one_aside(tmp_path):
    pytest.importorskip("ray.data")
    inputs, out = [tmp_path / "same.jsonl", tmp_path / "changed.jsonl"], tmp_path / "out"
    arguments = ["annotate", "-o", out]
    for path, row in zip(inputs, ROWS, strict=False):
        path.write_text(json.dumps(row), encoding="utf-8")
    assert run([*arguments, *inputs, "--ray", "--workers", "1"], tmp_path)[0] == 0
    assert {path.stat().st_mode & 0o777 for path in (out, *out.iterdir())} == {0o700, 0o600}
    model = pyarrow.parquet.read_table(out)["model"][0].as_py()
    (out.rename(tmp_path / "out.partial") / "_run.json").write_text(json.dumps({"format_version": 1, "model": model}))
    inputs[1].write_text(json.dumps(changed := ROWS[1] | {"text": "Melanoma."}), encoding="utf-8")
    assert run([*arguments, *inputs, "--ray", "--workers", "1", "--resume"], tmp_path)[0] == 0
    assert_local_records(out, "cantemist", [ROWS[0], changed])
    assert json.loads((tmp_path / "out.unmatched").read_bytes())["text"] == ROWS[1]["text"]


def test_an_actor_keeps_a_notes_evidence_and_counts_a_part_that_is_done(tmp_path):
    note = codifica.Document("a", "Piel: melanoma.", columns={"muestra": "Piel"}, evidence=[Evidence("muestra", 0, 4)])
    pipeline = PipelineOptions(workers=1).build()
    coder = PartCoder(PipelineOptions(), None, str(pipeline.identity), record_schema(pipeline.task), tmp_path)
    part = {"file": "0.parquet", "content": json.dumps([[note_content(note)], []])}
    first, written = coder(part), (tmp_path / "0.parquet").stat().st_mtime_ns
    assert (first["counted"], first["reportable"]) == (1, 1) and coder(part) == first
    assert (tmp_path / "0.parquet").stat().st_mtime_ns == written
    assert pyarrow.parquet.read_table(tmp_path)["evidence"].to_pylist() == [[note.evidence[0].to_dict()]]


def test_an_existing_cluster_reports_bad_files_and_rows_and_codes_the_rest(arguments, tmp_path):
    lines = "".join(f"{json.dumps(row, ensure_ascii=False)}\r\n" for row in ROWS[:50])
    (tmp_path / "windows.jsonl").write_bytes(f"{lines}{{oops".encode("cp1252"))
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    with subprocess.Popen([sys.executable, "-c", CLUSTER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cluster:
        address = cluster.stdout.readline().decode().strip()
        inputs = [tmp_path / "cut.parquet", tmp_path / "windows.jsonl"]
        status, log = run([*arguments, *inputs, "--ray-address", address], tmp_path)
    assert status == 1, log
    assert "cut.parquet: not a Parquet file" in log and "windows.jsonl:51: not a JSON object" in log
    assert_local_records(tmp_path / "out", arguments[2], ROWS[:50])


def test_a_folder_in_the_way_of_the_unfinished_parts_is_left_alone(cli, arguments, archive, tmp_path):
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out.partial/tesis.docx").touch()
    assert "is not a stopped run" in cli(*arguments, archive, "--ray", "--overwrite").err
    assert (tmp_path / "out.partial/tesis.docx").exists()
