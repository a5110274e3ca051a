"""Adding notes to a project and removing them: what the file keeps, who may read it, and the account."""

import os
import random
import shutil
import sqlite3
from dataclasses import replace

import pytest

from codifica import Document
from codifica.core.record import Evidence
from codifica.review.project import Project
from tests.review.notes import reports, write_records
from tests.review.test_project import Coder, lines

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def project(tmp_path):
    return tmp_path / "review.sqlite"


@pytest.fixture
def take(cli, project, tmp_path):
    """Return a function that gives records to `codifica review`, and returns its messages."""

    def run(records, *flags):
        flags = flags or ("--export", tmp_path / "out.jsonl", "--overwrite")
        return cli("review", write_records(tmp_path / "in.jsonl", records), "--project", project, *flags).err

    return run


def plain(id, text="Sin alteraciones.", **columns):
    return Document(id, text, model="m@1", columns=columns, reportable=False, tumours=[])


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_removed_note_leaves_no_byte_in_the_file(take, workstation, project, root, monkeypatch, is_stored):
    connect = sqlite3.connect

    def keeping_free_pages(*arguments, **options):
        # SQLite's own default, which some Linux distributions change.
        database = connect(*arguments, **options)
        database.execute("PRAGMA secure_delete = OFF")
        return database

    monkeypatch.setattr("sqlite3.connect", keeping_free_pages)
    if is_stored:
        shutil.copy(root / "tests/stored/review/project-1.sqlite", project)
    else:
        take(reports())
    before = list(Project(project).records())
    wrong = [plain(f"zzinforme{n}", f"Doña {n}xilofonia. " * 500, nhc="qq770011", nombre="Wenceslaa") for n in range(3)]
    take(wrong)
    traces = [b"informe", b"xilofonia", b"770011", b"Wenceslaa"]
    assert all(trace in project.read_bytes() for trace in traces)
    assert "notes removed: 3" in take(wrong, "--remove")
    assert [trace for trace in traces if trace in project.read_bytes()] == []
    assert list(project.parent.glob("*review.sqlite*")) == [project]
    assert list(Project(project).records()) == before
    assert [note["record"]["id"] for note in Coder(workstation()).find(search="prostata")] == ["B2"]


@posix_only
def test_a_new_project_and_its_journal_are_for_their_owner_alone(project):
    with Project(project, may_create=True).open(writes=True) as notes:
        notes.add(plain("a"), "predicted")
        assert [path.stat().st_mode & 0o777 for path in project.parent.glob("review.sqlite*")] == [0o600, 0o600]


@posix_only
@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o664, 0o660), (0o660, 0o660), (0o640, 0o640)])
def test_a_project_that_every_account_can_read_is_closed_to_them(take, project, root, before, after):
    shutil.copy(root / "tests/stored/review/project-1.sqlite", project)
    project.chmod(before)
    assert ("every account could read it" in take([plain("a")], "--remove")) == (before != after)
    assert project.stat().st_mode & 0o777 == after


@pytest.mark.parametrize(
    "note",
    [
        lambda n: plain("a", nhc=f"P{n}", fecha="1/2/20"),
        lambda n: plain("a", nhc="7", fecha="1/2/20", bloque=str(n)),
        lambda n: plain(f"B{n}", f"Muestra {n}.", nhc="7", fecha="1/2/20"),
    ],
    ids=["one id and text", "one id, text and patient", "one patient"],
)
def test_notes_that_are_alike_are_told_apart_without_reading_them_all(take, project, monkeypatch, note):
    notes, reads, from_dict = [note(n) for n in range(60)], [], Document.from_dict
    monkeypatch.setattr(Document, "from_dict", lambda fields: reads.append(1) or from_dict(fields))
    assert "60 read: " in take(notes) and len(list(Project(project).records())) == 60
    assert "60 left out (60 already in the project)" in take(random.Random(0).sample(notes, 60))
    assert "40 read: 30 counted, 0 replaced, 10 left out" in take(notes[::2] + notes[:20:2], "--remove")
    assert len(reads) < 20 * len(notes)
    assert [record.columns for record in Project(project).records()] == [kept.columns for kept in notes[1::2]]


def test_a_later_export_changes_or_fills_the_columns_of_each_patients_own_note(take, project):
    take([plain("a", nhc=patient, sala="A") for patient in ("1", "2", "3")])
    take([plain("A", nhc="03", sala="B"), plain("a", nhc="2", sala="", cama="9"), plain("a", nhc="3", sala="C")])
    rows = [list(record.columns.values()) for record in Project(project).records()]
    assert rows == [["1", "A"], ["2", "", "9"], ["03", "B"], ["3", "C"]]


def test_a_run_has_one_account_that_adds_up(take, cli, project, tmp_path):
    first, second, third, fourth = reports()
    take([first, replace(second, review="done")])
    given = [first, replace(second, review="started"), replace(third, needs_review=True), fourth]
    with write_records(tmp_path / "more.jsonl", given).open("a") as file:
        file.write("{\n")
    log = cli("review", tmp_path / "more.jsonl", "--project", project, "--export", tmp_path / "a.csv").err
    assert [line for line in log.splitlines() if " read: " in line] == [
        "5 read: 2 counted, 0 replaced, 3 left out (1 already in the project, 1 whose decisions differ from the "
        "project's, and went only to their history, 1 that could not be read). "
        "Of those counted: 1 reportable, 1 flagged for review"
    ]


def test_a_patients_spellings_are_one_patient_and_a_placeholder_is_nobody(take, workstation):
    patients = ["0845", "845", "845.0", "8450", "NULL", "NULL"]
    take([plain(f"B{n}", f"Muestra {n}.", nhc=patient) for n, patient in enumerate(patients)])
    coder = Coder(workstation())
    views = [coder.patient(note)["reports"] for note in (1, 4, 5)]
    assert [[report["id"] for report in view] for view in views] == [["B0", "B1", "B2"], ["B3"], ["B4"]]
    assert [note["record"]["id"] for note in coder.find(search="00845")] == ["B0", "B1", "B2"]


def test_a_headers_evidence_and_a_cancellation_reach_the_export(take, workstation, tmp_path):
    headed = replace(plain("a", "NHC: 7\nSin alteraciones.", patient="7"), evidence=[Evidence("patient", 5, 6)])
    cancelled = plain("b", "", patient="7", status="cancelled")
    coder = Coder(workstation(write_records(tmp_path / "in.jsonl", [headed, cancelled])))
    assert coder.save(coder.open("a"), evidence=[{"field": "patient", "start": 5, "end": 99}]).status_code == 422
    assert coder.save(coder.open("a"), review="done").status_code == 200
    take([headed])
    first, second = lines(tmp_path / "out.jsonl")
    assert (first["review"], first["evidence"]) == ("done", [{"field": "patient", "start": 5, "end": 6}])
    assert (second["text"], second["columns"]["status"]) == ("", "cancelled")


def test_the_patients_view_counts_neither_an_amended_nor_a_cancelled_report(workstation, tmp_path):
    colon, skin, prostate = (replace(report, columns={"nhc": "7", "fecha": "1/2/20"}) for report in reports()[:3])
    amended = replace(skin, id=colon.id, columns=colon.columns | {"status": "corrected"})
    cancelled = plain(prostate.id, "", **prostate.columns, status="cancelled")
    coder = Coder(workstation(write_records(tmp_path / "in.jsonl", [colon, prostate, amended, cancelled])))
    view = coder.patient(1)
    assert [(row["omop"], row["date"], row["reports"]) for row in view["primaries"]] == [
        ("8720/3-C44.5", "2020-02-01", ["B3"])
    ]
    assert len(view["reports"]) == 4
