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


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.rglob("*")}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_notes(path, **texts):
    path.write_text("".join(json.dumps({"id": name, "text": text}) + "\n" for name, text in texts.items()))
    return path


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx", "out.html", "out.parquet"])
def test_a_new_file_is_private_and_one_that_is_replaced_keeps_its_permissions(cli, tmp_path, name):
    out = tmp_path / "new" / name
    assert cli("annotate", "-", "-o", out, stdin=b"Melanoma.").status == 0
    assert modes(tmp_path) == {"new": 0o700, name: 0o600}
    out.chmod(0o640)
    assert cli("annotate", "-", "-o", out, "--overwrite", stdin=b"Melanoma.").status == 0
    assert modes(tmp_path) == {"new": 0o700, name: 0o640}


@pytest.mark.parametrize("form", ["brat", "submission"])
def test_a_new_folder_is_private_throughout(cli, tmp_path, form):
    cli("annotate", write_notes(tmp_path / "n.jsonl", **{"2024/a": "Melanoma."}), "-f", form, "-o", tmp_path / "out")
    assert modes(tmp_path)["out"] == 0o700 and set(modes(tmp_path / "out").values()) == {0o600, 0o700}


@pytest.mark.parametrize("form", ["brat", "submission"])
def test_overwriting_a_folder_takes_away_the_earlier_runs_notes_and_nothing_else(cli, tmp_path, form):
    out = tmp_path / "out"
    cli("annotate", write_notes(tmp_path / "n.jsonl", a="Melanoma.", b="Linfoma."), "-f", form, "-o", out)
    (out / "notes.txt").touch()
    result = cli("annotate", write_notes(tmp_path / "n.jsonl", a="Sarcoma."), "-f", form, "-o", out, "--overwrite")
    assert result.status == 0 and {path.stem for path in out.rglob("*.[at][nx][nt]")} == {"a", "notes"}


@pytest.mark.parametrize("form", ["brat", "submission"])
@pytest.mark.parametrize("name", ["a.ann", "b.ann", "added.ann", "no manifest"])
def test_overwriting_never_touches_a_folder_with_a_persons_annotations(cli, tmp_path, form, name):
    out = tmp_path / "out"
    cli("annotate", write_notes(tmp_path / "n.jsonl", a="Melanoma.", b="Linfoma."), "-f", form, "-o", out)
    if name == "no manifest":
        (out / ".codifica.sha256").unlink()
        name = "a.ann (and 1 more)"
    else:
        next(out.rglob("a.ann")).with_name(name).write_text("T1\tOTRA 0 3\tMel\n")
    write_notes(tmp_path / "n.jsonl", a="Sarcoma.")
    before = contents(tmp_path)
    result = cli("annotate", tmp_path / "n.jsonl", "-f", form, "-o", out, "--overwrite")
    assert result.status == 2 and f"{name}: changed since" in result.err and contents(tmp_path) == before


def test_a_half_written_folder_resumes_without_a_manifest_but_not_over_a_correction(cli, tmp_path):
    notes, out = write_notes(tmp_path / "n.jsonl", a="Melanoma.", b="Linfoma."), tmp_path / "out"
    cli("annotate", notes, "-f", "brat", "-o", out)
    whole = contents(out)
    cli("annotate", notes, "-o", tmp_path / "records.jsonl")
    (tmp_path / "records.jsonl").rename(tmp_path / "out.partial.jsonl")
    for name in (".codifica.sha256", "b.ann", "annotation.conf"):
        (out / name).unlink()
    (out / "a.ann").write_text("")
    assert "a.ann: changed since" in cli("annotate", notes, "-f", "brat", "-o", out, "--resume").err
    (out / "a.ann").write_bytes(whole[out / "a.ann"])
    assert cli("annotate", notes, "-f", "brat", "-o", out, "--resume").status == 0 and contents(out) == whole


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
