import gc
import subprocess
import sys
import time

import psutil
import pytest

import codifica
from codifica.batch.options import PipelineOptions
from codifica.pipeline.workers import Workers
from tests import invented

TEXTS = [note.text for note in invented.tumour_notes(12)]
CHUNKS = [[codifica.Document(str(number), text)] for number, text in enumerate(TEXTS)]
USUAL_SWITCH_INTERVAL = sys.getswitchinterval()
SCRIPT = """
import codifica, psutil
from codifica.pipeline import workers
workers.thread_count = lambda: 2
print("started")
model = codifica.load()
documents = model.annotate(["Un linfoma. " + "Sin más. " * 12000] * 4)
print([note.mentions[0].code for note in documents], [child.name()[:6] for child in psutil.Process().children()])
"""


def mentions(chunks):
    return [(note.id, [(m.text, m.code) for m in note.mentions]) for chunk in chunks for note in chunk]


def children():
    return {child for child in psutil.Process().children() if "serve_parent" in " ".join(child.cmdline())}


@pytest.fixture
def shared():
    """Workers, a way to code that counts this process's chunks and lets the other one start, and the right result."""
    pipeline, coded_here = PipelineOptions(workers=1).build(), []

    def code(chunk):
        coded_here.append(chunk)
        time.sleep(0.05)
        return pipeline.code(chunk)

    before, workers = children(), Workers(PipelineOptions(workers=1).build, 2)
    while len(coded_here) % len(CHUNKS) == 0:
        assert len(coded_here) < 100 * len(CHUNKS)
        list(workers(code, CHUNKS))
    coded_here.clear()
    return [workers, code, coded_here, mentions(map(pipeline.code, CHUNKS)), (children() - before).pop()]


def test_the_processes_share_the_chunks_and_keep_their_order(shared):
    workers, code, coded_here, expected, _ = shared
    assert mentions(workers(code, CHUNKS)) == expected
    assert len(coded_here) < len(CHUNKS)
    assert sys.getswitchinterval() == USUAL_SWITCH_INTERVAL


def test_a_killed_worker_loses_no_note(shared, capsys):
    workers, code, coded_here, expected, process = shared
    process.kill()
    assert mentions(workers(code, CHUNKS)) == expected
    assert len(coded_here) == len(CHUNKS) and capsys.readouterr().err.count("a worker has ended") == 1


def test_the_notes_before_a_fault_in_the_input_come_out_first(shared):
    workers, code, _, expected, _ = shared

    def faulty():
        yield from CHUNKS[:7]
        raise codifica.CodificaError("bad row")

    coded = []
    with pytest.raises(codifica.CodificaError, match="bad row"):
        coded.extend(workers(code, faulty()))
    assert mentions(coded) == expected[:7]


def test_a_worker_ends_with_its_pipeline(shared):
    process = shared.pop()
    shared.clear()
    gc.collect()
    assert psutil.wait_procs([process], 30)[0] == [process]


def test_a_short_input_starts_no_process():
    before, pipeline = children(), PipelineOptions(workers=2).build()
    assert len(list(pipeline.annotate(TEXTS))) == len(TEXTS)
    assert pipeline.workers and children() <= before


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, encoding="utf-8")
    ended = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert ended.stdout.splitlines() == ["started", f"{['9590/3'] * 4} ['python']"], ended.stderr
    assert "worker" not in ended.stderr
