import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

import codifica
from codifica.batch.archive import ArchiveReading, CodedReport, read_archive
from codifica.registry.archive_stage import SEVERAL_TUMOURS, plain_word_keys
from codifica.review.project import Project
from codifica.text.wordings import find
from codifica.training.archive import fitting
from codifica.training.archive.fitting import choose_threshold
from codifica.training.archive.run import _with_latest_last
from tests import laboratory
from tests.laboratory import KINDS, report, write_csv

WRONG = {"=B24": ("C61.9", "8140/3"), "B107": ("C18.7", "8140/3"), "B290": ("", "")}
UNSEEN = report("Estómago, fundus", "Tumor del estroma gastrointestinal maligno")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Train by the command, in a process that must never import torch."""
    folder, rows = tmp_path_factory.mktemp("archive"), laboratory.rows(300)
    rows[24]["id"] = "=B24"
    for row in rows:
        row["topografía"], row["morfología"] = WRONG.get(row["id"], (row["topografía"], row["morfología"]))
        row["registrable"] = "sí" if row["morfología"] else "no"
    write_csv(folder / "coded.csv", rows, delimiter=";")
    program = "import sys\nfrom codifica.cli.app import main\ntry: main()\nfinally: assert 'torch' not in sys.modules"
    command = ["train", "registry", "--data", "coded.csv", "--out", "ours", "--accuracy", "0.95"]
    done = subprocess.run([sys.executable, "-c", program, *command], cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    (folder / "printed.txt").write_text(done.stdout, encoding="utf-8")
    return folder / "ours"


@pytest.fixture(scope="module")
def model(trained):
    return codifica.load(trained)


def codes(record):
    return (record.tumours[0].topography, record.tumours[0].morphology) if record.reportable else ("", "")


def train(tmp_path, rows, **arguments):
    measures = codifica.train_registry(write_csv(tmp_path / "coded.csv", rows), tmp_path / "ours", **arguments)
    return measures, codifica.load(tmp_path / "ours")


def test_it_learns_shorthand_and_conventions_that_the_bundled_model_lacks(model):
    texts, expected = [report(*kind[:2]) for kind in KINDS], [kind[2:] for kind in KINDS]
    records = model.annotate(texts)
    assert [*map(codes, records)] == expected
    assert not any(record.needs_review for record in records[:3])
    assert sum(codes(record) != row for record, row in zip(codifica.load().annotate(texts), expected, strict=True)) >= 5


def test_a_learned_tumour_has_evidence_and_its_other_fields(model):
    text = report("Mama derecha, biopsia con aguja", "KLX-2, grado 2. pT1c")
    [tumour] = model.annotate(text).tumours
    quotes = {evidence.field: text[evidence.start : evidence.end] for evidence in tumour.evidence}
    assert "KLX-2" in quotes["morphology"] and quotes["topography"] == "Mama"
    assert (tumour.laterality, tumour.grade, tumour.tnm) == ("right", "2", "pT1c")
    record = model.annotate(report(*KINDS[3][:2]))
    [site] = (evidence for evidence in record.tumours[0].evidence if evidence.field == "topography")
    assert "Z-14" in record.text[site.start : site.end]


def test_a_tumour_that_the_archive_never_shows_is_coded_as_before(model):
    assert codes(model.annotate(UNSEEN)) == codes(codifica.load().annotate(UNSEEN)) == ("C16.1", "8936/3")


def test_an_empty_text_and_a_second_tumour_need_review(model):
    assert model.annotate("NULL").reasons == model.annotate("").reasons == ["the text is empty"]
    record = model.annotate(
        "DIAGNÓSTICO:\nA) Colon sigmoide: adenocarcinoma.\nB) Piel de la espalda: melanoma nodular."
    )
    assert [tumour.topography[:3] for tumour in record.tumours] == ["C18", "C44"]
    assert SEVERAL_TUMOURS in record.reasons


def test_primaries_follow_the_registry_in_what_it_records(cli, trained, tmp_path):
    new = write_csv(tmp_path / "new.csv", [{**row, "topografía": "", "morfología": ""} for row in laboratory.rows(10)])
    result = cli("primaries", new, "-m", trained, "--patient-column", "nhc", "--date-column", "fecha", "-f", "jsonl")
    assert [json.loads(line)["morphology"] for line in result.out.splitlines()] == [kind[3] for kind in KINDS[:6]]


def test_the_measures_are_printed_and_are_in_the_card_and_the_page(trained):
    for path in trained.with_name("printed.txt"), trained / "README.md", trained / "accuracy.html":
        text = " ".join(path.read_text(encoding="utf-8").split())
        assert "Of 300 reports, 60 were held out" in text and "lower bound of 95%" in text
        # One of the held-out reports has a wrong code. The bundled model gets about half of the kinds right.
        before, after = map(float, re.search(r"whole report\D+([\d.]+)\D+([\d.]+)", text).groups())
        assert before < 55 and after == 98.3


def test_the_folder_holds_no_text_and_no_patients_name(trained, model):
    assert {path.suffix for path in trained.iterdir()} == {".json", ".safetensors", ".py", ".md", ".html", ".csv"}
    stored = b"".join(path.read_bytes().lower() for path in trained.iterdir() if "model." not in path.name)
    surnames = [row["texto"].split()[1] for row in laboratory.rows(300)]
    assert not [word for word in ("klx", "qfb", *surnames) if word.encode() in stored]
    keys = model.archive_arrays["keys"]
    assert (find(keys, plain_word_keys(" ".join(surnames))) < 0).all() and find(keys, plain_word_keys("KLX")) >= 0


def test_the_audit_lists_the_wrong_codes_and_the_workstation_opens_it_in_order(cli, trained, tmp_path):
    with (trained / "disagreements.csv").open(encoding="utf-8", newline="") as file:
        listed = list(csv.DictReader(file))
    assert next(iter(listed[0])) == "id" and {row["id"] for row in listed} == {"'=B24", "B107", "B290"}
    assert [row["score"] for row in listed] == sorted((row["score"] for row in listed), key=float, reverse=True)
    [colon] = (row for row in listed if row["id"] == "'=B24")
    assert (colon["stored_topography"], colon["model_topography"], colon["fields"]) == ("C61.9", "C18.7", "site")

    project = tmp_path / "audit.sqlite"
    result = cli("review", trained / "disagreements.csv", "--project", project, "--export", tmp_path / "queue.jsonl")
    assert result.status == 0, result.err
    with Project(project).open() as notes:
        queue = {note.record.id: note.record for note in notes.find("", ["pending"], "", "", 0, 10)[1]}
    assert list(queue) == [row["id"].lstrip("'") for row in listed]
    assert queue["=B24"].columns["dispute"] == "C61.9 8140/3 → C18.7 8140/3"
    assert [codes(queue[name]) for name in WRONG] == [("C18.7", "8140/3"), ("", ""), ("C50.9", "8500/3")]
    assert all(record.needs_review for record in queue.values())


def test_a_saved_copy_answers_alike_and_leaves_the_audit_behind(cli, model, trained, tmp_path):
    model.save_pretrained(tmp_path / "copy")
    assert not (tmp_path / "copy/disagreements.csv").exists()
    assert "Of 300 reports" in (tmp_path / "copy/README.md").read_text(encoding="utf-8")
    text = report(*KINDS[1][:2])
    by_command = json.loads(cli("annotate", "-", "-m", tmp_path / "copy", "-f", "jsonl", stdin=text.encode()).out)
    assert by_command | {"id": ""} == model.annotate(text).to_dict()
    (tmp_path / "copy/archive.safetensors").unlink()
    assert "lacks archive.safetensors" in cli("annotate", "-", "-m", tmp_path / "copy").err
    with pytest.raises(codifica.CodificaError, match="learned from an archive"):
        codifica.ensemble([model, "cantemist"])


def test_a_run_that_is_unlike_the_archive_says_so(cli, trained, root, tmp_path):
    alike = write_csv(tmp_path / "alike.csv", laboratory.rows(60))
    assert "are unlike" not in cli("annotate", alike, "-m", trained, "-o", tmp_path / "a.jsonl").err
    other = cli("annotate", root / "benchmarks/data/reports-f.jsonl", "-m", trained, "-o", tmp_path / "b.jsonl").err
    assert other.count("words are new to it") == other.count("of these reports need review") == 1


def test_a_small_archive_keeps_the_default_threshold(cli, tmp_path):
    data = write_csv(tmp_path / "coded.csv", laboratory.rows(40))
    result = cli("train", "registry", "--data", data, "--out", tmp_path / "ours")
    assert result.status == 0 and "stays at the default of 0.85" in " ".join(result.out.split())
    assert "already exists" in cli("train", "registry", "--data", data, "--out", tmp_path / "ours").err


def test_an_archive_of_cancers_and_sites_alone_never_calls_a_benign_report_cancer(tmp_path):
    rows = [{"texto": row["texto"], "topo": row["topografía"][:3]} for row in laboratory.rows(100) if row["morfología"]]
    measures, model = train(tmp_path, rows)
    assert measures["fields"] == ["site"]
    lung, gastritis, shorthand = model.annotate([report(*KINDS[number][:2]) for number in (3, 9, 1)])
    assert codes(lung) == ("C34.9", "8140/3")
    assert not gastritis.reportable and (shorthand.reportable or shorthand.needs_review)


def test_side_and_grade_are_learned_where_given_and_never_erased_by_an_empty_cell(tmp_path):
    rows = laboratory.rows(100)
    for number, row in enumerate(rows):
        row["texto"] = row["texto"].replace("Mama izquierda", "Mama LQ" if number % 20 else "Mama RQ")
        row |= {"lado": "" if number % 10 else "I" if number % 20 else "D", "grado": "3" if number % 10 == 4 else ""}
    _, model = train(tmp_path, rows)
    texts = [report(f"Mama {side}, biopsia con aguja", KINDS[0][1]) for side in ("LQ", "RQ")]
    tumours = [record.tumours[0] for record in model.annotate([*texts, report(*KINDS[1][:2]), report(*KINDS[4][:2])])]
    assert [tumour.laterality for tumour in tumours] == ["left", "right", "right", None]
    assert [tumour.grade for tumour in tumours] == [None, None, "2", "3"]


def test_rows_are_joined_into_reports_and_what_is_left_out_is_said(tmp_path, capsys):
    lines = ["id,texto,registrable,topografía,morfología", "1,Dos tumores,,C187,M-81403", "2,Nevus,,C44.5,8720/0"]
    lines += ["1,Dos tumores,,C50,8500/3", "1,,,C61.9,8140/3", "3,Sin código,sí,,", "4,Mal,,C18.7,colon", "5,,,,"]
    (tmp_path / "coded.csv").write_text("\n".join(lines), encoding="cp1252")
    reports = read_archive(tmp_path / "coded.csv", ArchiveReading())
    assert [(each.note.id, each.reportable) for each in reports] == [("1", True), ("2", False), ("3", True)]
    assert [tumour.get("subsite") for tumour in reports[0].tumours] == [["C18.7"], None, ["C61.9"]]
    said = capsys.readouterr().err
    assert "coded.csv:7: 'morphology' is not a code" in said and "coded.csv:8: the report has no text" in said


def test_a_column_that_spells_out_the_codes_is_not_read_and_the_reports_number_is_the_id(tmp_path, capsys):
    rows = [
        {"NHC": row["nhc"], "Nº Biopsia": row["id"], "Informe": row["texto"], "Morfología": row["morfología"]}
        | {"Descripción": f"Literal del código {row['morfología']}" if row["morfología"] else ""}
        for row in laboratory.rows(50)
    ]
    reports = read_archive(write_csv(tmp_path / "coded.csv", rows), ArchiveReading())
    assert [(each.note.id, each.patient, each.note.text) for each in reports] == [
        (row["Nº Biopsia"], row["NHC"], row["Informe"]) for row in rows
    ]
    assert "not reading Descripción" in capsys.readouterr().err


def test_a_users_term_wins_over_the_archive(trained, tmp_path):
    (tmp_path / "terms.csv").write_text("término,código\nKLX-2,8522/3\n", encoding="utf-8")
    record = codifica.load(trained, terms=tmp_path / "terms.csv").annotate(report(*KINDS[1][:2]))
    assert codes(record) == ("C50.9", "8522/3")


def test_only_a_projects_finished_notes_count(root, tmp_path):
    project = tmp_path / "review.sqlite"
    shutil.copy(root / "tests/stored/review/project-1.sqlite", project)
    done = [record.id for record in Project(project).records(["done"])]
    reading = ArchiveReading()
    assert done and [each.note.id for each in read_archive(project, reading)] == done
    assert "not marked done" in next(iter(reading.left_out))


@pytest.mark.parametrize(
    ("rows", "arguments", "cause"),
    [
        (laboratory.rows(10), [], "at least 20 are needed"),
        ([{"texto": "Un nevus"}], [], "no column of codes"),
        (laboratory.rows(30), ["--accuracy", "97"], "such as 0.97"),
        (laboratory.rows(30), ["--patient-column", "cip"], "no column 'cip'"),
        (laboratory.rows(30), ["--set", "training.epochs=2"], "does not go with"),
        ([row for row in laboratory.rows(90) if not row["morfología"]], [], "too few reportable tumours"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(cli, tmp_path, rows, arguments, cause):
    data = write_csv(tmp_path / "coded.csv", rows)
    result = cli("train", "registry", "--data", data, "--out", tmp_path / "ours", *arguments)
    assert result.status == 2 and cause in result.err and "Traceback" not in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["coded.csv"]


def test_the_latest_patients_are_held_out_whole():
    dated = [(f"P{day % 40}", f"2021-{1 + day // 28:02}-{1 + day % 28:02}") for day in range(80)]
    reports = [CodedReport(codifica.Document("", ""), patient, date) for patient, date in reversed(dated)]
    ordered, held_out = _with_latest_last(reports, "archive")
    assert sorted(each.patient for each in ordered[-held_out:]) == sorted([f"P{n}" for n in range(32, 40)] * 2)


def test_the_threshold_rests_on_a_lower_bound():
    # With no error, 99 reports are the fewest whose 95% lower bound reaches 97%.
    assert choose_threshold(np.linspace(0.9, 1, 98), [True] * 98, 0.97) is None
    assert choose_threshold(np.linspace(0.9, 1, 99), [True] * 99, 0.97) == 0.9
    assert choose_threshold([0.6] * 50 + [0.9] * 200, [False] * 10 + [True] * 240, 0.97) == 0.9


def test_a_stored_model_of_format_1_gives_its_answers(root):
    folder = root / "tests/stored/archive-1"
    expected = json.loads((folder / "answers.json").read_bytes())
    records = codifica.load(folder / "model").annotate(list(expected))
    assert [list(codes(record)) for record in records] == list(expected.values())


def test_many_values_are_fitted_in_groups_as_they_are_together(monkeypatch):
    matrix, values = sparse.csr_array(np.tile(np.eye(5), (4, 1))), list("abcde" * 4)
    together = [weights for weights, _ in fitting._one_against_the_rest(matrix, values)]
    monkeypatch.setattr(fitting, "_VALUES_AT_ONCE", 2)
    in_groups = [weights for weights, _ in fitting._one_against_the_rest(matrix, values)]
    assert np.argmax(in_groups, 1).tolist() == [0, 1, 2, 3, 4] and np.allclose(in_groups, together, atol=0.2)
