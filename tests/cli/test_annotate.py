import json

import pytest


def records(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_the_bundled_tumour_model_codes_the_examples(cli, root):
    coded = records(cli("annotate", root / "examples/cantemist", "-f", "jsonl"))
    codes = {record["id"]: {mention["code"][:6] for mention in record["mentions"]} for record in coded}
    assert {"8500/3", "8720/3"} <= codes["mama"] and {"8140/3", "8000/6"} <= codes["pulmon"]
    assert "9650/3" in codes["linfoma"]
    flags = {
        m["text"]: [name for name, is_set in m["attributes"].items() if is_set] for r in coded for m in r["mentions"]
    }
    assert [flags[text] for text in ("LEUCEMIA", "melanoma", "carcinomatosis")] == [
        ["negated"],
        ["family"],
        ["uncertain"],
    ]


def test_the_bundled_occupation_model_says_whose_occupation_it_is(cli, root):
    [record] = records(cli("annotate", root / "examples/meddoprof/lumbalgia.txt", "-m", "meddoprof", "-f", "jsonl"))
    occupations = {m["text"]: (m["attributes"]["class"], m.get("isco_group")) for m in record["mentions"]}
    assert occupations["albañil"] == ("PACIENTE", "7112")
    assert occupations["médico de atención primaria"] == ("SANITARIO", "2211")


def test_the_table_shows_the_evidence(cli, data):
    result = cli("annotate", "-", "--terminology", data.tumour_codes, stdin=b"La biopsia muestra un melanoma.")
    assert all(cell in result.out for cell in ("stdin", "22-30", "melanoma", "8720/3", "Melanoma, SAI"))


def test_empty_text_gives_an_empty_record(cli):
    [record] = records(cli("annotate", "-", "-f", "jsonl"))
    assert (record["text"], record["mentions"], record["codes"]) == ("", [], [])


def test_colliding_names_keep_their_folders_and_a_bad_file_stops_nothing(cli, tmp_path):
    for name, content in {
        "a/nota.txt": b"Hola",
        "b/nota.txt": b"Hola",
        "b/otra.TXT": b"Hola",
        "b/foto.txt": bytes(range(256)),
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    result = cli("annotate", tmp_path, "-f", "jsonl")
    assert [record["id"] for record in records(result)] == ["a/nota", "b/nota", "otra"]
    assert result.status == 1 and "foto.txt" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt"], "missing.txt: no such file or folder"),
        (["-", "-m", "cantemis"], "no such model; give cantemist, meddoprof"),
        (["-", "-m", "."], "not a checkpoint folder"),
        (["-", "-f", "brat"], "name it with -o"),
        (["-", "--terminology", "codes.tsv"], "codes.tsv: no such file"),
    ],
)
def test_a_wrong_call_gets_one_clear_line(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli("annotate", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
