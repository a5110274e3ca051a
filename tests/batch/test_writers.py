import io
import json
import os
import signal
import subprocess
import sys
import time

import openpyxl
import pytest

from codifica import Document, Mention, ScoredCode
from codifica.core.task import NO_LOCAL_RULES, TASKS
from codifica.io.annotations.brat import read_brat, unique_name
from codifica.io.exports.rows import sheets
from codifica.io.exports.terminal import print_documents

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, signals and limits")


def write_notes(path, **texts):
    path.write_text("".join(json.dumps({"id": name, "text": text}) + "\n" for name, text in texts.items()))
    return path


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx", "out.html", "out.parquet"])
def test_overwriting_keeps_a_private_file_private(cli, tmp_path, name):
    (tmp_path / name).touch(0o600)
    assert cli("annotate", "-", "-o", tmp_path / name, "--overwrite", stdin=b"Melanoma.").status == 0
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [(name, 0o600)]


@pytest.mark.parametrize("form", ["brat", "submission"])
def test_overwriting_a_folder_takes_away_the_earlier_runs_notes_and_nothing_else(cli, tmp_path, form):
    out = tmp_path / "out"
    cli("annotate", write_notes(tmp_path / "n.jsonl", a="Melanoma.", b="Linfoma."), "-f", form, "-o", out)
    inside = out if form == "brat" else out / "brat"
    (inside / "gold").mkdir()
    for name in ("gold/mine.ann", "notes.txt"):
        (inside / name).touch()
    result = cli("annotate", write_notes(tmp_path / "n.jsonl", a="Sarcoma."), "-f", form, "-o", out, "--overwrite")
    assert {path.stem for path in inside.rglob("*.[at][nx][nt]")} == {"a", "mine", "notes"}
    assert "1 .ann files that are not of this run" in result.err


def test_a_mention_across_a_line_break_is_written_in_fragments_and_read_whole(cli, tmp_path):
    text = "La biopsia muestra un carcinoma ductal \r\ninfiltrante de mama."
    cli("annotate", "-", "-f", "brat", "-o", tmp_path, stdin=text.encode())
    assert "22 38;41 52\tcarcinoma ductal infiltrante\n" in (tmp_path / "stdin.ann").read_text()
    assert [(m.offsets, m.text) for m in read_brat(tmp_path)[0].mentions] == [(((22, 52),), text[22:52])]


def test_a_repeated_name_takes_the_next_free_number():
    taken = {}
    names = [unique_name(name, taken) for name in ("a", "a~3", "a", "a", "a~2", "a")]
    assert names == ["a", "a~3", "a~2", "a~4", "a~2~2", "a~5"]


def test_a_cell_that_excel_cannot_hold_is_marked_and_counted(cli, tmp_path):
    (tmp_path / "n.jsonl").write_text(json.dumps({"text": "Nada.", "anexo": "😀" * 20_000, "otro": "<r>x</r>"}))
    result = cli("annotate", tmp_path / "n.jsonl", "-o", tmp_path / "out.xlsx")
    *_, cut, other = [*openpyxl.load_workbook(tmp_path / "out.xlsx")["documents"].values][1]
    assert (cut, other.strip()) == ("😀" * 16_383 + "…", "<r>x</r>") and "1 cells pass Excel's" in result.err


def test_a_lineage_is_no_grade_and_the_modifier_is_explained():
    codes = ["9680/36", "8140/32/H"]
    mentions = [Mention(0, 5, "Tumor", "MORFOLOGIA_NEOPLASIA", code) for code in codes]
    documents = [Document("a", "Tumor", mentions, [*map(ScoredCode, codes)])]
    sheet = sheets(documents, TASKS["cantemist"], "en", NO_LOCAL_RULES)["mentions"]
    rows = [dict(zip(sheet.columns, row, strict=True)) for row in sheet.rows]
    assert [(row["grade"], row["lineage"]) for row in rows] == [(None, "B-cell"), ("2", None)]
    print_documents(documents, screen := io.StringIO())
    assert "ICD-O-3 has no code" in rows[1]["modifier"] and rows[1]["modifier"] in screen.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["SIGTERM", "SIGKILL", "full disk"])
def test_a_workbook_that_is_stopped_leaves_no_temporary_file(cli, tmp_path, fate):
    import resource

    (out := tmp_path / "out").mkdir()
    (scratch := tmp_path / "tmp").mkdir()
    notes = tmp_path / "n.jsonl"
    notes.write_text((json.dumps({"text": "Melanoma. " * 30, "anexo": "x" * 9000}) + "\n") * 150)
    arguments = ["annotate", notes, "-o", out / "a.xlsx"]
    limit = 8_000_000 if fate == "full disk" else resource.RLIM_INFINITY
    with subprocess.Popen(
        [sys.executable, "-m", "codifica", *arguments],
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        stderr=subprocess.PIPE,
    ) as run:
        while fate != "full disk" and run.poll() is None and not any(out.glob(".*.tmp/*")):
            time.sleep(0.005)
        if fate != "full disk":
            run.send_signal(getattr(signal, fate))
        errors = run.communicate()[1].decode()
    assert run.returncode != 0 and "Traceback" not in errors and not any(scratch.iterdir())
    assert fate != "full disk" or "a.xlsx: file too large; the records are kept" in errors
    assert fate == "SIGKILL" or [path.name for path in out.iterdir()] == ["a.xlsx.partial.jsonl"]
    assert cli(*arguments, "--resume").status == 0 and [path.name for path in out.iterdir()] == ["a.xlsx"]


def test_a_second_run_is_refused_while_the_first_still_loads_its_model(cli, tmp_path, monkeypatch):
    from codifica.batch import options

    notes, build, second = write_notes(tmp_path / "n.jsonl", a="Melanoma."), options.build_pipeline, []

    def build_slowly(pipeline_options):
        command = [sys.executable, "-m", "codifica", "annotate", notes, "-o", tmp_path / "out.csv", "-f", "jsonl"]
        second.append(subprocess.run(command, capture_output=True, text=True))
        return build(pipeline_options)

    monkeypatch.setattr(options, "build_pipeline", build_slowly)
    assert cli("annotate", notes, "-o", tmp_path / "out.csv").status == 0
    assert second[0].returncode == 2 and "another run is writing it" in second[0].stderr
