"""`codifica review` and its routes, with no browser."""

import json
import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

import codifica
from codifica import Document
from codifica.review.project import Project
from tests.review.notes import reports, write_records

STATES = ["pending", "started", "done"]


class Coder:
    def __init__(self, app, name="Ana"):
        self.client, self.name = TestClient(app, base_url="http://127.0.0.1"), name
        self.client.headers["authorization"] = f"Bearer {app.token}"
        self.client.headers["codifica-project"] = re.search(r'"projectId":"(\w+)"', self.client.get("/").text)[1]

    def find(self, **query):
        return self.client.post("/notes", json={"states": STATES, **query}).json()["notes"]

    def open(self, id):
        return self.client.post(f"/notes/{self.find(search=id)[0]['key']}", json={"tab": "a", "coder": "a"}).json()

    def save(self, note, **changes):
        body = {"revision": note["revision"], "record": note["record"] | changes, "action": "done", "coder": self.name}
        return self.client.put(f"/notes/{note['key']}", json=body)

    def patient(self, note):
        return self.client.post("/register/patient", json={"note": note, "tab": "a", "coder": self.name}).json()

    def history(self, note):
        versions = self.client.get(f"/notes/{note['key']}/history").json()
        return [(version["action"], version["record"].get("reviewer")) for version in versions]


@pytest.fixture
def ana(workstation, tmp_path):
    return Coder(workstation(write_records(tmp_path / "in.jsonl", reports())))


@pytest.fixture
def export(cli, tmp_path):
    def run(name, *arguments):
        result = cli("review", "--project", tmp_path / "review.sqlite", "--export", tmp_path / name, *arguments)
        assert result.status == 0, result.err
        return tmp_path / name

    return run


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_of_decisions_made_at_once_on_one_version_one_is_stored(ana, workstation):
    note, others = ana.open("B1"), [Coder(workstation(), name) for name in ("Luis", "Eva")]
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda coder: coder.save(note, review="done"), [ana, *others]))
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409]
    [winner] = {answer.json()["record"]["reviewer"] for answer in answers}
    assert ana.history(note) == [("predicted", None), ("done", winner)]


def test_a_decision_that_is_sent_again_is_stored_once(ana):
    note = ana.open("B1")
    assert [ana.save(note, review="done").json()["revision"] for _ in range(2)] == [2, 2]


@pytest.mark.parametrize(
    "changes",
    [
        {"mentions": [{"start": 0, "end": 9999, "label": "A"}]},
        {"mentions": [{"start": 0, "end": 1, "label": "A", "code": "8149/77"}]},
        {"tumours": [{"morphology": "8140/3", "topography": "C99.9"}]},
        {"tumours": [{"morphology": "melanoma", "topography": "C18.7"}]},
        {"review": "melanoma"},
        {"mentions": "melanoma"},
    ],
)
def test_an_unsound_decision_is_refused_without_an_echo(ana, changes):
    answer = ana.save(note := ana.open("B1"), **changes)
    assert (answer.status_code, len(ana.history(note))) == (422, 1) and "melanoma" not in answer.text


def test_every_route_with_notes_is_guarded_and_the_page_holds_none(workstation, tmp_path):
    app = workstation(write_records(tmp_path / "in.jsonl", reports()))
    client = Coder(app).client
    del client.headers["authorization"]
    routes = [
        (method, route.path.replace("{key}", "1"))
        for route in app.routes
        for method in route.methods
        if route.path not in ("/", "/patients")
    ]
    assert len(routes) > 5 and {client.request(*route).status_code for route in routes} == {401}
    assert not re.search(f"Sin alteraciones|{app.token}", client.get("/").text)
    assert len(app.token) == 48 and app.token != workstation().token


def test_a_project_that_cannot_be_written_says_so_and_keeps_the_note(ana, tmp_path, monkeypatch):
    monkeypatch.setattr("codifica.review.project._WAIT_SECONDS", 0)
    note = ana.open("B1")
    with closing(sqlite3.connect(tmp_path / "review.sqlite", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert ana.save(note, review="done").status_code == 507
    assert ana.save(note, review="done").status_code == 200


def test_running_the_model_again_recodes_only_what_no_one_has_worked_on(ana, workstation, export, tmp_path):
    stale = ana.open("B3")
    ana.save(ana.open("B2"), review="started", mentions=[])
    table = "id;nhc;fecha;texto\nB2;008;5/6/22;Próstata: carcinoma.\nB3;007;1/2/20;Sigma: adenocarcinoma.\n"
    (tmp_path / "notes.csv").write_text(table + "B3;009;1/2/20;Sigma: adenocarcinoma.\n", encoding="cp1252")
    for _ in range(2):
        workstation(tmp_path / "notes.csv")
    records = lines(export("a.jsonl"))
    rows = [(record["id"], record["columns"]["nhc"], record["model"][0]) for record in records]
    assert rows == [("B3", "007", "c"), ("B1", "007", "m"), ("B2", "008", "m"), ("B4", "008", "m"), ("B3", "009", "c")]
    assert (records[2]["mentions"], records[0]["columns"]["sexo"], len(ana.history(stale))) == ([], "Mujer", 2)
    assert ana.save(stale, review="done").status_code == 409
    assert [record["model"][0] for record in lines(export("b.jsonl", "-m", "cantemist"))] == list("ccmcc")


def test_rows_that_differ_in_another_column_are_two_notes_and_a_wrong_addition_is_removed(
    workstation, export, cli, tmp_path
):
    rows = "".join(f"{side};7;1/2/20;Carcinoma ductal.\n" for side in ("derecha", "izquierda"))
    (table := tmp_path / "a.csv").write_text(f"lado;nhc;fecha;texto\n{rows}", encoding="utf-8")
    for name in ("a.jsonl", "b.jsonl"):
        assert [record["columns"]["lado"] for record in lines(export(name, table))] == ["derecha", "izquierda"]
    again = ("review", table, "--project", tmp_path / "review.sqlite", "--id-column", "lado")
    assert "another's text, patient and date" in cli(*again, "--export", tmp_path / "c.csv").err
    coder = Coder(workstation())
    stale = coder.open("izquierda")
    coder.save(coder.open("derecha"), review="started")
    assert "1 counted, 0 replaced, 1 left out (1 that someone has worked on)" in cli(*again, "--remove").err
    assert sorted(note["record"]["id"] for note in coder.find(search="ductal")) == ["7", "7", "derecha"]
    assert coder.client.post("/notes", json={"states": STATES}).json()["progress"]["total"] == 3
    workstation(*again[1:])
    assert coder.save(stale, review="done").status_code == 404
    assert "a table of results" in cli("review", tmp_path / "c.csv", *again[2:4], "--port", 0).err


def test_a_project_keeps_its_model_rules_and_columns(workstation, export, checkpoint, tmp_path, monkeypatch):
    (tmp_path / "rules.toml").write_text('[cues]\nnegation = ["ni rastro de"]')
    for name, heading in {"a": "quien", "b": "num_historia"}.items():
        (tmp_path / f"{name}.csv").write_text(f"id;{heading};texto\n{name};7;Un melanoma.\n")
    monkeypatch.chdir(checkpoint("compact").parent)
    workstation(tmp_path / "a.csv", "-m", "./compact", "--rules", tmp_path / "rules.toml", "--patient-column", "quien")
    monkeypatch.chdir(tmp_path)
    first, second = Coder(workstation("b.csv")).find()
    assert (first["record"]["model"], first["patient"]) == (second["record"]["model"], second["patient"])
    (tmp_path / "rules.toml").write_text("")
    assert lines(export("a.jsonl", "--rules", "rules.toml"))[0]["model"] != first["record"]["model"]


def test_a_report_and_its_amendment_are_scored_apart(cli, tmp_path):
    documents = [replace(report, id="B1", review="done") for report in reports()]
    gold, predicted = write_records(tmp_path / "a.jsonl", documents[2:]), write_records(tmp_path / "b.jsonl", documents)
    scores = json.loads(cli("evaluate", "--gold", gold, "--pred", predicted, "--task", "tumours", "--json").out)
    assert [(scores[name]["right"], scores[name]["of"]) for name in ("cleared", "site")] == [(1, 1), (1, 1)]


def test_a_reviewed_file_joins_a_project_and_replaces_no_decision(ana, workstation, export, cli, tmp_path):
    ana.save(ana.open("B1"), review="started")
    earlier = export("earlier.jsonl")
    ana.save(ana.open("B1"), review="done")
    mailed = reports()
    for report in mailed[:2]:
        report.review, report.reviewer = "done", "Luis"
    for _ in range(2):
        workstation(earlier, write_records(tmp_path / "mailed.jsonl", mailed))
    assert [(record["id"], record["reviewer"]) for record in lines(export("a.jsonl", "--done-only"))] == [
        ("B3", "Luis"),
        ("B1", "Ana"),
    ]
    assert ana.history(ana.open("B1")) == [("predicted", None), ("done", "Ana"), ("done", "Ana"), ("imported", "Luis")]
    assert ana.save(ana.open("B1"), review="started").json()["revision"] == 5


@pytest.mark.parametrize("form", ["jsonl", "csv", "xlsx"])
def test_only_the_notes_that_are_done_are_gold_for_the_tumours(ana, export, cli, tmp_path, form):
    arguments = ("--pred", tmp_path / "in.jsonl", "--task", "tumours", "--json")
    assert "no note of this review is marked done" in cli("evaluate", "--gold", export(f"none.{form}"), *arguments).err
    ana.save(ana.open("B1"), review="done", tumours=[{"morphology": "8721/3", "topography": "C44.5"}])
    ana.save(ana.open("B4"), review="done")
    scores = json.loads(cli("evaluate", "--gold", export(f"gold.{form}"), *arguments).out)
    counts = {name: (scores[name]["right"], scores[name]["of"]) for name in ("cleared", "morphology", "site", "grade")}
    assert counts == {"cleared": (1, 1), "morphology": (0, 1), "site": (1, 1), "grade": (1, 1)}


def test_a_review_of_release_one_has_no_suggested_code_as_gold(cli, tmp_path):
    reviewed, predicted = reports()[1], reports()[1]
    reviewed.mentions[0].review = "accepted"
    del predicted.codes[-1]
    files = [write_records(tmp_path / f"{n}.jsonl", [report]) for n, report in enumerate((reviewed, predicted))]
    result = cli("evaluate", "--gold", files[0], "--pred", files[1], "--json")
    assert json.loads(result.out)["coding"]["strict"]["map"] == 1 and "2 mentions that no one reviewed" in result.err


def test_rows_of_an_unfinished_review_are_not_trained_on(tmp_path):
    rows = [report.to_dict() | {"review": "started"} for report in reports()]
    with pytest.raises(codifica.CodificaError, match="no note of this review is marked done"):
        codifica.train("compact", rows, tmp_path / "model")


@pytest.mark.parametrize(
    ("header", "row", "flags", "expected"),
    [
        ("NHC;Fecha nacimiento;Fecha informe", "7;1/1/50;2/3/20", [], ("7", "2020-03-02")),
        ("id;Paciente;Nº historia;fecha", "a;Eva Gil;7;ayer", [], ("7", None)),
        ("id;nombre paciente", "a;Eva Gil", [], (None, None)),
        (
            "id;nhc;quien;dia",
            "a;7;8;2/3/20",
            ["--patient-column", "QUIEN", "--date-column", "día"],
            ("8", "2020-03-02"),
        ),
    ],
)
def test_a_notes_patient_and_date_are_found(workstation, tmp_path, header, row, flags, expected):
    (tmp_path / "a.csv").write_text(f"{header};texto\n{row};Un melanoma.\n", encoding="utf-8")
    [note] = Coder(workstation(tmp_path / "a.csv", *flags)).find()
    assert (note["patient"], note["date"]) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--project new", "no such project"),
        ("in.jsonl --project in.jsonl", "in.jsonl: file is not a database"),
        ("in.jsonl --project other.db", "other.db: not a review project"),
        ("--project later.sqlite", "from a later release"),
        ("in.jsonl --project new --patient-column quien", "in.jsonl:1: no column 'quien'"),
        ("a.txt --project new -m nada", "no such model"),
        ("a.txt -m meddoprof", "start another project"),
        ("bad.jsonl --project new", "bad.jsonl:1: a span lies outside the text"),
        ("--export in.jsonl", "already exists"),
        ("in.jsonl --export in.jsonl --overwrite", "write over the inputs"),
        ("--export a.csv --done-only", "no note is marked done"),
        ("--remove", "--remove goes with the inputs"),
        ("--export a.pdf", "an export ends in"),
        ("--token=", "the token is empty"),
    ],
)
def test_a_wrong_call_says_why_and_changes_nothing(ana, cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("Un melanoma.")
    write_records(tmp_path / "bad.jsonl", [Document("a", "b", reports()[0].mentions)])
    shutil.copy("review.sqlite", "later.sqlite")
    for name in ("later.sqlite", "other.db"):
        with closing(sqlite3.connect(name)) as database:
            database.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("review", "--port", 0, *arguments.split())
    assert result.status == 2 and message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_stored_project_opens_whole_and_takes_more_decisions(workstation, export, root, tmp_path):
    stored = root / "tests/stored/review"
    shutil.copy(stored / "project-1.sqlite", tmp_path / "review.sqlite")
    assert [record.to_dict() for record in Project(tmp_path / "review.sqlite").records()] == lines(
        stored / "project-1.jsonl"
    )
    coder = Coder(workstation())
    assert [note["record"]["id"] for note in coder.find(search="prostata")] == ["B2"]
    assert coder.history(note := coder.open("B1"))[-1] == ("done", "Ana")
    assert coder.save(note, review="started").status_code == 200


def test_a_stored_project_keeps_its_rules_and_terms_for_new_notes(export, root, tmp_path):
    stored = root / "tests/stored/review"
    shutil.copy(stored / "project-1-local.sqlite", tmp_path / "review.sqlite")
    (tmp_path / "B2.txt").write_text("Parecer del patólogo:\nColon: ADK.", encoding="utf-8")
    old, new = lines(export("out.jsonl", tmp_path / "B2.txt"))
    assert [old] == lines(stored / "project-1-local.jsonl")
    assert [(m["code"], m["score"], m["section"]) for m in new["mentions"]] == [("8140/3", 1, "diagnosis")]


def test_the_page_downloads_every_note_or_those_that_are_done(ana):
    ana.save(ana.open("B1"), review="done")
    bodies = {"format": "jsonl"}, {"format": "jsonl", "done_only": True}
    assert [len(ana.client.post("/export", json=body).content.splitlines()) for body in bodies] == [4, 1]
    assert ana.client.post("/export", json={"format": "brat"}).status_code == 422
