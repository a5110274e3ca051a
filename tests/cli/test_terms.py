"""`--terms` on every way in."""

import json
import subprocess
import sys

import pyarrow.parquet
import pytest
from fastapi.testclient import TestClient

import codifica
from codifica.core.task import LocalRules
from codifica.review.project import Project

NOTE = "DIAGNÓSTICO\nMama izquierda, biopsia: ZQX. Sin linfoma."


def codes(record):
    return [mention["code"] for mention in record["mentions"]]


@pytest.fixture
def terms(tmp_path):
    (tmp_path / "terms.csv").write_text("término;código\nzqx;8549/3\nlinfoma;nunca\n", encoding="utf-8")
    return tmp_path / "terms.csv"


def write_notes(path, count=1, text=NOTE):
    rows = ({"id": str(n), "text": text, "nhc": "7", "fecha": "2024-01-31"} for n in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_python_and_workers_give_the_same_record(cli, terms, tmp_path):
    text = NOTE + " " * 50_000
    expected = codifica.load(terms=terms).annotate(text).to_dict()
    notes = write_notes(tmp_path / "a.jsonl", 12, text)
    records = [
        *map(json.loads, cli("annotate", notes, "-f", "jsonl", "--terms", terms, "--workers", 2).out.splitlines())
    ]
    assert codes(expected) == ["8549/3"] and len(records) == 12
    assert all(
        record[name] == expected[name] for record in records for name in ("model", "mentions", "codes", "tumours")
    )


def test_link_and_primaries(cli, terms, tmp_path):
    linked = cli("link", "ZQX", "linfoma", "--json", "--terms", terms).out.splitlines()
    assert [json.loads(line)["codes"] for line in linked] == [[{"code": "8549/3", "score": 1}], []]
    columns = "--patient-column", "nhc", "--date-column", "fecha"
    result = cli("primaries", write_notes(tmp_path / "a.jsonl"), *columns, "-f", "jsonl", "--terms", terms)
    assert json.loads(result.out)["morphology"] == "8549/3"


def test_a_linker_alone_takes_terms(terms, tmp_path):
    codifica.load().linker.save_pretrained(tmp_path / "linker")
    assert codifica.load(tmp_path / "linker", terms=terms).link("ZQX")[0].code == "8549/3"


def test_the_service_takes_terms(cli, terms, monkeypatch):
    apps = []
    monkeypatch.setattr("codifica.server.guard.run", lambda app, listener: apps.append(app))
    assert cli("serve", "--port", 0, "--token", "t", "--terms", terms).status == 0
    assert (
        "8549/3"
        in TestClient(apps[0], headers={"authorization": "Bearer t"}).post("/annotate", json={"text": NOTE}).text
    )


def test_a_run_resumes_only_with_its_terms_and_never_writes_over_them(cli, terms, tmp_path):
    run = "annotate", write_notes(tmp_path / "a.jsonl"), "-o", tmp_path / "out.jsonl"
    assert cli(*run, "--terms", terms).status == cli(*run, "--terms", terms, "--resume").status == 0
    assert "would write over" in cli(*run[:3], terms, "--terms", terms, "--overwrite").err
    terms.write_text("zqx;8500/3\n")
    for options in ([], ["--terms", terms]):
        assert "begun with the model" in cli(*run, "--resume", *options).err


def test_a_project_keeps_its_terms_apart_from_its_rules(cli, terms, root, tmp_path):
    def export(*arguments):
        out = tmp_path / "out.jsonl"
        result = cli("review", *arguments, "--project", tmp_path / "p.sqlite", "--export", out, "--overwrite")
        assert result.status == 0, result.err
        return [json.loads(line) for line in out.read_text(encoding="utf-8").splitlines()]

    [ruled] = export(write_notes(tmp_path / "a.jsonl"), "--rules", root / "examples/rules.toml")
    assert codes(export("--terms", terms)[0]) == ["8549/3"]
    terms.write_text("término;código\n", encoding="utf-8")
    more = write_notes(tmp_path / "b.jsonl", 1, NOTE + " Fin.")
    assert [*map(codes, export(more, "--rules", root / "examples/rules.toml"))] == [["8549/3"]] * 2
    with Project(tmp_path / "p.sqlite", may_create=False).open() as notes:
        assert any("8549" in group["stems"] for group in notes.settings()["task"]["codes"])
    assert {record["model"] for record in export("--terms", terms)} == {ruled["model"]}


def test_a_bad_table_ends_the_call(cli, terms):
    terms.write_text("a;1\nb;2\nc;8000/3\n")
    result = cli("link", "a", "--terms", terms)
    assert result.status == 2 and "terms.csv:1: " in result.err and "terms.csv:2: " in result.err
    assert cli("link", "a", "--terms", terms.with_name("none.csv")).status == 2


@pytest.mark.slow
def test_the_terms_reach_rays_actors(terms, tmp_path):
    pytest.importorskip("ray.data")
    arguments = write_notes(tmp_path / "a.jsonl"), "-o", tmp_path / "out", "--ray", "--workers", "1", "--terms", terms
    subprocess.run([sys.executable, "-m", "codifica", "annotate", *arguments], check=True, timeout=400)
    assert [*map(codes, pyarrow.parquet.read_table(tmp_path / "out").to_pylist())] == [["8549/3"]]


@pytest.mark.parametrize(
    "table",
    [
        "término;código\nzqx;8549/3\nZ-14;C32.0\nmama accesoria;c44,5\nzqx;C61\n",
        "término,morfología,topografía\nzqx,8549/3,C619\nZ-14,,C32.0\nmama accesoria,,C44.5\n",
        "zqx\t8549/3\nzqx\tC61.9\nZ-14\tC32.0\nmama accesoria\tC44.5\n",
    ],
)
def test_terms_may_be_sites(tmp_path, table):
    (tmp_path / "terms.csv").write_text(table, encoding="utf-8")
    model = codifica.load(terms=tmp_path / "terms.csv")
    texts = ["MUESTRA: Bote Z-14.\nDIAGNÓSTICO: Carcinoma epidermoide.", "Mama accesoria: melanoma.", "Cilindros: ZQX."]
    records = model.annotate(texts)
    assert [record.tumours[0].topography for record in records] == ["C32.0", "C44.5", "C61.9"]
    assert [[mention.code for mention in record.mentions] for record in records] == [["8070/3"], ["8720/3"], ["8549/3"]]
    [site] = (span for span in records[0].tumours[0].evidence if span.field == "topography")
    assert texts[0][site.start : site.end] == "Z-14"
    assert LocalRules.from_dict(json.loads(json.dumps(model.rules.to_dict()))).terms.sites == model.rules.terms.sites


def test_sites_alone_change_the_identity_and_an_unknown_site_is_refused(tmp_path):
    (tmp_path / "sites.csv").write_text("término,topografía\nZ-14,C32.0\n", encoding="utf-8")
    assert codifica.load(terms=tmp_path / "sites.csv").identity != codifica.load().identity
    (tmp_path / "sites.csv").write_text("término,topografía\nZ-14,C99.1\nZ-15,laringe\n", encoding="utf-8")
    with pytest.raises(codifica.CodificaError, match=r"(?s)csv:2: ICD-O-3 has no .*csv:3: the site is not"):
        codifica.load(terms=tmp_path / "sites.csv")
