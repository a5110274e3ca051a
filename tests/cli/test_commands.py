import json
import subprocess
import sys

import pytest

import codifica


def test_help_and_scoring_import_no_heavy_library():
    check = "import sys, codifica.cli.app, codifica.scoring.report; assert not {'torch', 'datasets'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("form", ["jsonl", "brat", "submission"])
def test_a_tiny_model_is_trained_saved_reloaded_and_scored(cli, checkpoint, data, tmp_path, form):
    gold, out = data.cantemist / "dev-set2", tmp_path / ("out.jsonl" if form == "jsonl" else "out")
    assert cli("annotate", gold, "-m", checkpoint("compact"), "-f", form, "-o", out).status == 0
    scores = json.loads(cli("evaluate", "--task", "cantemist", "--gold", gold, "--pred", out, "--json").out)
    assert min(scores["ner"]["f1"], scores["norm"]["f1"], scores["coding"]["map"]) > 0.9


def test_a_meddoprof_submission_answers_its_three_tracks(cli, checkpoint, data, tmp_path):
    cli("annotate", data.meddoprof / "task1", "-m", checkpoint("occupations"), "-f", "submission", "-o", tmp_path)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["class", "ner", "norm.tsv"]
    sides = ["--task", "meddoprof", "--gold", data.meddoprof, "--split", "dev", "--pred", tmp_path]
    scores = json.loads(cli("evaluate", *sides, "--json").out)
    assert [scores[track]["f1"] > 0.9 for track in ("ner", "class", "norm")] == [True] * 3
    report = cli("evaluate", *sides, "--errors", "--train", data.meddoprof).out
    assert all(word in report for word in ("strict", "95% interval", "spurious", "unseen code"))


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("coding.tsv", "tumor2-0\t8140/3\ntumor2-1\n", "coding.tsv:2"),
        ("brat/tumor2-0.ann", "\nT1 X 0 4 Buen\n", "tumor2-0.ann:2"),
        ("out.jsonl", '{"id": "a", "mentions": []}\n{"id": "b", "mentions": [{"start": 1}]}\n', "out.jsonl:2"),
    ],
)
def test_a_malformed_prediction_is_named_by_line(cli, data, tmp_path, name, content, place):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content, encoding="utf-8")
    predictions = tmp_path / name if name == "out.jsonl" else tmp_path
    result = cli("evaluate", "--task", "cantemist", "--gold", data.cantemist / "dev-set2", "--pred", predictions)
    assert (result.status, result.out) == (2, "")
    assert f"{place}: " in result.err


def test_link_gives_descriptions_and_isco_groups(cli, data):
    result = cli("link", "albañil", "-m", "meddoprof", "--terminology", data.occupation_codes, "--json", "-k", "2")
    best, _ = json.loads(result.out)["codes"]
    assert (best["code"], best["isco_group"], best["description"]) == ("7112.1", "7112", "albañil")


def test_ensemble_takes_bundled_models_and_checkpoints(cli, checkpoint, tmp_path):
    assert cli("ensemble", "meddoprof", checkpoint("joint"), "--out", tmp_path / "both").status == 0
    [mention] = codifica.load(tmp_path / "both").annotate("El paciente es albañil.").mentions
    assert (mention.code, mention.attributes["class"]) == ("7112.1", "PACIENTE")
    mixed = cli("ensemble", "meddoprof", "cantemist", "--out", tmp_path / "mixed")
    assert (mixed.status, mixed.err.count("\n")) == (2, 1)
