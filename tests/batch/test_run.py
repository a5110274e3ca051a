import errno
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from datasets import Dataset

import codifica
from codifica.batch.account import Account
from codifica.batch.destination import Destination
from codifica.batch.journal import Journal
from codifica.batch.options import PipelineOptions
from codifica.batch.run import Run
from codifica.batch.writers import Writer
from codifica.core.storage import locked
from codifica.core.task import NO_LOCAL_RULES
from tests import invented

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture(scope="module")
def archive(tmp_path_factory, checkpoint):
    """Return the arguments of a run of several chunks, in which ids and even whole rows repeat."""
    path = tmp_path_factory.mktemp("archive") / "notes.jsonl"
    rows = [{"id": str(number % 900), "text": note.text} for number, note in enumerate(invented.tumour_notes(1500) * 2)]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in [*rows, rows[0]]), encoding="utf-8")
    return ["annotate", str(path), "-m", str(checkpoint("compact"))]


def answers(path):
    records = map(json.loads, path.read_bytes().splitlines())
    return [(r["id"], r["text"], [(m["start"], m["end"], m["code"]) for m in r["mentions"]]) for r in records]


@pytest.fixture(scope="module")
def unbroken(archive, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "out.jsonl"
    subprocess.run([sys.executable, "-m", "codifica", *archive, "-o", out], check=True, capture_output=True)
    assert len(answers(out)) == 3001
    return answers(out)


@posix_only
@pytest.mark.parametrize("fate", ["SIGKILL", "SIGINT", "full disk"])
def test_a_stopped_run_holds_whole_records_and_resumes(cli, archive, unbroken, tmp_path, fate):
    import resource

    out, journal = tmp_path / "out.jsonl", tmp_path / "out.jsonl.partial.jsonl"

    def prepare():
        # A background job inherits an ignored Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if fate == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    with subprocess.Popen(
        [sys.executable, "-m", "codifica", *archive, "-o", out], preexec_fn=prepare, stderr=-1
    ) as run:
        while fate != "full disk" and run.poll() is None:
            if journal.exists() and journal.read_bytes().endswith(b"\n"):
                run.send_signal(getattr(signal, fate))
                break
            time.sleep(0.01)
        assert b"Traceback" not in run.communicate()[1]
    assert run.returncode != 0 and 0 < len(answers(journal)) < len(unbroken) and not out.exists()
    assert cli(*archive, "-o", out).status == 2
    assert "begun with the model" in cli(*archive[:2], "-o", out, "--resume").err
    with journal.open("ab") as torn:
        torn.write(b'{"id": "7", "mod')
    assert cli(*archive, "-o", out, "--resume").status == 0
    assert answers(out) == unbroken
    assert [path.name for path in tmp_path.iterdir()] == ["out.jsonl"]


def test_other_formats_resume_too_and_appear_only_when_whole(cli, archive, tmp_path, monkeypatch):
    append = Journal._append

    def stopping(*arguments):
        append(*arguments)
        raise KeyboardInterrupt

    command = [*archive, "-o", tmp_path / "out.csv", "--rows", "documents"]
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "_append", stopping)
        cli(*command)
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv.partial.jsonl"]
    assert "resuming after" in cli(*command, "--resume").err
    assert len((tmp_path / "out.csv").read_bytes().splitlines()) == 3002
    again = cli(*command, "--resume")
    assert again.status == 2 and "there is no stopped run to resume" in again.err


def test_the_account_counts_resumed_records_too(tmp_path):
    pipeline = PipelineOptions(workers=1, min_score=1.0).build()
    writer = Writer(pipeline.task, None, NO_LOCAL_RULES, "es", "jsonl", "mentions")
    destination = Destination(tmp_path / "out.jsonl", "jsonl", False, True, holds_records=True)
    notes = [codifica.Document("a", "Piel: melanoma maligno."), codifica.Document("b", "Piel: sin alteraciones.")]
    Run(pipeline, notes[:1], 1, writer).write(destination)
    assert Run(pipeline, notes, 2, writer).write(destination) == Account(counted=2, reportable=1, flagged=1)


@pytest.mark.parametrize("cause", ["no such file or directory", "no space left on device"])
def test_a_temporary_folder_that_cannot_be_used_is_named(cli, tmp_path, monkeypatch, cause):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    if "space" in cause:
        (tmp_path / "scratch").mkdir()
        monkeypatch.setattr("codifica.batch.run.record_line", full_disk)
    result = cli("annotate", "-", "-f", "csv", stdin=b"Melanoma.")
    assert (result.status, result.out) == (2, "") and f"scratch: {cause}; set TMPDIR" in result.err


def test_a_submissions_table_appears_only_when_whole(cli, archive, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ["annotate", "-", *archive[2:], "-f", "submission", "-o", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setattr("codifica.io.annotations.brat.one_line", full_disk)
        assert "no space left" in cli(*command, stdin=b"Melanoma.").err
    assert not (tmp_path / "out/coding.tsv").exists()
    assert cli(*command, "--resume", stdin=b"Melanoma.").status == 0
    assert (tmp_path / "out/coding.tsv").exists()


def test_a_note_that_is_too_long_is_refused_before_torch_is_imported(tmp_path):
    (tmp_path / "long.txt").write_bytes(b"a" * 2_000_001)
    command = [sys.executable, "-X", "importtime", "-m", "codifica", "annotate", tmp_path / "long.txt"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 2 and "long.txt: longer than 2,000,000 characters" in ended.stderr
    assert " torch\n" not in ended.stderr and " typer\n" in ended.stderr


def test_workers_give_the_same_records_in_order(cli, archive, unbroken, tmp_path):
    assert cli(*archive, "-o", tmp_path / "out.jsonl", "--workers", 2).status == 0
    assert answers(tmp_path / "out.jsonl") == unbroken


def test_output_is_replaced_only_when_asked_and_gold_never(cli, tmp_path):
    (tmp_path / "notas").mkdir()
    for name in ("notas/a.txt", "notas/a.ann", "out.jsonl"):
        (tmp_path / name).write_bytes(b"mine")
    note, out = tmp_path / "notas/a.txt", tmp_path / "out.jsonl"
    assert cli("annotate", note, "-o", out).status == cli("annotate", note, "-o", out, "--resume").status == 2
    for form, target in (("brat", "notas"), ("jsonl", "notas/a.ann"), ("table", "notas/a.txt")):
        assert cli("annotate", note, "-f", form, "-o", tmp_path / target, "--overwrite").status == 2
    assert {path.read_bytes() for path in tmp_path.rglob("*.*")} == {b"mine"}
    with locked(out):
        assert "another run is writing it" in cli("annotate", note, "-o", out, "--overwrite").err
    assert cli("annotate", note, "-o", out, "--overwrite").status == 0
    assert answers(out) == [("a", "mine", [])]


@pytest.mark.parametrize("name", ["cantemist", "meddoprof"])
def test_answers_depend_on_neither_batch_size_nor_order(root, name):
    texts = [path.read_text(encoding="utf-8") * 2 for path in sorted(root.glob("examples/*/*.txt"))]
    model = codifica.load(name)
    together = [m for document in model.annotate(texts[::-1])[::-1] for m in document.mentions]
    model.config.batch_size = 1
    alone = [m for text in texts for m in model.annotate(text).mentions]
    assert len(alone) > 5
    assert [(m.start, m.end, m.code) for m in alone] == [(m.start, m.end, m.code) for m in together]
    assert [m.score for m in alone] == pytest.approx([m.score for m in together], abs=1e-4)


def test_the_model_works_inside_dataset_map(checkpoint):
    model, notes = codifica.load(checkpoint("compact")), invented.tumour_notes(5)
    rows = Dataset.from_dict({"text": ["", *(note.text for note in notes)]})
    coded = rows.map(lambda batch: {"record": [d.to_dict() for d in model.annotate(batch["text"])]}, batched=True)
    assert [[m["code"] for m in row["mentions"]] for row in coded["record"]][1:] == [
        [m.code for m in n.mentions] for n in notes
    ]
