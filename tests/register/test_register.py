"""The project as a register that stands from month to month."""

import json
import random
import re
import shutil
import sqlite3
from dataclasses import replace

import pytest

import codifica
from codifica import CodificaError, Document, Tumour
from codifica.review.project import Project

COLON, BREAST, MELANOMA, BASAL = "8140/3 C18.7", "8500/3 C50.4", "8720/3 C44.5", "8090/3 C44.5"


def report(number, patient, date, codes=COLON, words="", side=None, **columns):
    tumours = [Tumour(*codes.split(), laterality=side, metastatic=False, needs_review=False)] if codes else []
    text = f"{words} Biopsia: {codes or 'gastritis'}."
    columns |= {"nhc": patient, "fecha": date}
    return Document(f"B24-{number:04}", text, model="m", columns=columns, reportable=bool(codes), tumours=tumours)


class Desk:
    """A register, with a coder at it."""

    def __init__(self, path):
        self.path = path

    def add(self, *reports, **options):
        return codifica.primaries(reports, project=self.path, **options)

    def rows(self):
        with Project(self.path).open() as notes:
            return [primary.row for primary in notes.register.primaries()]

    def patient(self, key="7"):
        with Project(self.path).open() as notes:
            return notes.register.patient(key)

    def decide(self, action, key="7", **fields):
        revision = self.patient(key)["revision"]
        with Project(self.path).open(writes=True) as notes:
            assert notes.register.decide(key, revision, {"action": action, **fields}, "Ana")
        return self.rows()


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "register.sqlite")


def a_year(has_amendments):
    chance, reports = random.Random(0), []
    for number in range(120):
        date = f"{number % 10 + 1}/{number // 10 + 1}/2024"
        codes = chance.choice([COLON, BREAST, "8500/2 C50.4", MELANOMA, "8140/3 C80.9", ""])
        reports.append(report(number, chance.choice([*map(str, range(1, 30)), "NULL"]), date, codes))
        if has_amendments and number > 20 and number % 7 == 0:
            earlier = reports[-20]
            amended = report(int(earlier.id[4:]), earlier.columns["nhc"], date, BASAL, "Informe rectificado.")
            reports.append(amended)
    return reports


@pytest.mark.parametrize("has_amendments", [False, True])
def test_twelve_monthly_imports_equal_one_of_the_year_and_a_run_with_no_project(desk, tmp_path, has_amendments):
    reports = a_year(has_amendments)
    for month in range(1, 13):
        monthly = desk.add(*(entry for entry in reports if entry.columns["fecha"].split("/")[1] == str(month)))
    yearly = Desk(tmp_path / "year.sqlite").add(*reports)
    # A primary keeps its id when an amendment takes away the report that the id came from.
    ignored = {"id": None} if has_amendments else {}
    assert [row | ignored for row in monthly] == [row | ignored for row in yearly]
    assert yearly == codifica.primaries(reports)
    assert len({row["id"] for row in monthly}) == len(monthly) > 40
    before = desk.path.read_bytes()
    assert desk.add(*reports, changed=True) == [] and desk.rows() == monthly
    with sqlite3.connect(desk.path) as database, sqlite3.connect(":memory:") as earlier:
        earlier.deserialize(before)
        assert [*database.execute("SELECT * FROM history")] == [*earlier.execute("SELECT * FROM history")]


def test_an_id_stands_when_an_earlier_report_arrives_and_the_change_is_exported(desk):
    [first] = desk.add(report(2, "7", "1/3/24"))
    [row] = desk.add(report(1, "7", "1/2/24"), report(3, "8", "1/2/24", ""), changed=True)
    assert (row["id"], row["date"], row["withdrawn"]) == (first["id"], "2024-02-01", False)
    cancelled = [report(number, "7", "9/3/24", "", estado="Anulado") for number in (1, 2)]
    assert [(row["id"], row["withdrawn"]) for row in desk.add(*cancelled, changed=True)] == [(first["id"], True)]
    assert desk.add(changed=True) == desk.rows() == []


def test_a_decision_stands_until_a_report_changes_its_primary(desk):
    [row] = desk.add(report(1, "7", "1/2/24", BREAST))
    [edited] = desk.decide("edit", primary=row["id"], fields={"topography": "C50.2", "size_mm": 12})
    assert edited["needs_review"] and (edited["icd10"], edited["facts"]) == ("C50.2", {"size_mm": 12})
    desk.decide("confirm", primary=row["id"])
    [row] = desk.add(report(1, "7", "1/2/24", BREAST), report(2, "7", "1/12/24", BREAST))
    assert (row["topography"], row["review"], row["reviewer"], row["needs_review"]) == (
        "C50.2",
        "corrected",
        "Ana",
        False,
    )
    [row] = desk.add(report(3, "7", "5/1/24", BREAST))
    assert (row["topography"], row["date"], row["review"]) == ("C50.2", "2024-01-05", None)
    assert row["reasons"] == ["it has changed since a coder decided on it"]
    history = desk.patient()["history"]
    assert [entry["action"] for entry in history if entry["who"] == "Ana"] == ["edit", "changed", "confirm"]
    assert all(entry["who"] and entry["at"].endswith("Z") for entry in history)


def test_an_amendment_reopens_a_decision_and_sets_aside_only_what_it_changes(desk):
    [row] = desk.add(report(1, "7", "1/2/24", MELANOMA))
    desk.decide("edit", primary=row["id"], fields={"morphology": "8743/3", "laterality": "left"})
    desk.decide("confirm", primary=row["id"])
    [new] = desk.add(report(1, "7", "9/3/24", BASAL, "Informe rectificado."))
    assert [new[name] for name in ("id", "date", "morphology", "laterality")] == [
        row["id"],
        "2024-02-01",
        "8090/3",
        "left",
    ]
    assert new["reasons"] == ["a report was amended after a coder's decision"]
    assert [entry["fate"] for entry in desk.patient()["reports"]] == ["replaced", None]
    assert not desk.decide("confirm", primary=row["id"])[0]["needs_review"]


@pytest.mark.parametrize("wrong", ["7", "NULL"])
def test_a_corrected_patient_moves_the_report_and_its_decision_for_good(desk, wrong):
    [row] = desk.add(report(1, wrong, "1/2/24"))
    desk.decide("edit", "7" if wrong == "7" else " 1", primary=row["id"], fields={"grade": "2"})
    for patient in ("9", wrong, "9"):
        [moved] = desk.add(report(1, patient, "1/2/24"))
        assert (moved["id"], moved["patient"], moved["grade"]) == (row["id"], "9", "2")
    assert len(list(Project(desk.path).records())) == 1
    assert [row["patient"] for row in codifica.primaries([report(1, wrong, "1/2/24"), report(1, "9", "1/2/24")])] == [
        "9"
    ]


def test_a_coder_splits_merges_excludes_and_undoes(desk):
    [row] = start = desk.add(
        report(1, "7", "1/2/24", BREAST, side="left"), report(2, "7", "1/3/24", BREAST, side="right")
    )
    left, right = desk.decide("split", primary=row["id"], tumours=[{"note": 2, "index": 0}])
    assert (left["id"], left["laterality"], right["laterality"], right["date"]) == (
        row["id"],
        "left",
        "right",
        "2024-03-01",
    )
    assert [row["id"] for row in desk.add(report(3, "7", "1/4/24", ""))] == [left["id"], right["id"]]
    assert [row["id"] for row in desk.decide("exclude", primary=left["id"])] == [right["id"]]
    desk.decide("include", primary=left["id"])
    [merged] = desk.decide("merge", primary=left["id"], into=right["id"])
    assert (merged["id"], merged["reports"]) == (right["id"], row["reports"])
    assert [len(desk.decide("undo")) for _ in range(4)] == [2, 1, 2, 1] and desk.rows() == start


@pytest.mark.parametrize(
    "decision",
    [
        {"action": "edit", "fields": {"morphology": None}},
        {"action": "edit", "fields": {"date": "31/02/2024"}},
        {"action": "edit", "fields": {"patient": "9"}},
        {"action": "edit", "fields": {"size_mm": "grande"}},
        {"action": "split", "tumours": [{"note": 1, "index": 0}]},
        {"action": "merge", "into": "T1"},
        {"action": "merge patients", "other": "99"},
        {"action": "undo"},
    ],
)
def test_a_bad_decision_changes_nothing(desk, decision):
    [row] = desk.add(report(1, "7", "1/2/24"))
    with pytest.raises(CodificaError):
        desk.decide(**decision, primary=row["id"])
    with Project(desk.path).open(writes=True) as notes:
        assert not notes.register.decide("7", -1, {"action": "exclude", "primary": row["id"]}, "Luis")
    assert desk.rows() == [row]


def test_one_person_under_two_ids_is_proposed_and_merged_only_when_asked(desk):
    born = {"nacimiento": "3/4/1950"}
    desk.add(
        report(1, "7", "1/2/24", nombre="Ríos Lago, Eva", **born),
        report(3, "5", "1/2/24", nombre="Sanz Paz, Eva", **born),
    )
    rows = desk.add(report(2, "9", "1/3/24", nombre="EVA RIOS", **born))
    assert [(row["patient"], row["needs_review"]) for row in rows] == [("5", False), ("7", True), ("9", True)]
    assert [other["key"] for other in desk.patient()["similar"]] == ["9"]
    desk.decide("merge patients", other="9")
    _, merged = desk.add(report(4, "9", "1/4/24"))
    assert (merged["id"], merged["patient"], len(merged["reports"]), merged["age"]) == (rows[1]["id"], "7", 3, 73)
    assert [row["id"] for row in desk.decide("undo")] == [row["id"] for row in rows]
    assert not any(row["needs_review"] for row in desk.decide("keep apart", other="9"))


def test_each_report_is_a_new_case_more_on_a_known_one_or_a_doubt(desk, tmp_path):
    lines = [f"{patient};R{patient};3/4/2015;C50.4;8500/3;izquierda" for patient in "1234"]
    (known := tmp_path / "known.csv").write_text("\n".join(["nhc;id;fecha;topografia;morfologia;lateralidad", *lines]))
    reports = [
        report(1, "01", "1/2/24", BREAST),
        report(2, "2", "1/2/24"),
        report(3, "3", "1/2/24", BREAST, side="right"),
    ]
    rows = desk.add(*reports, report(5, "5", "1/2/24"), known_cases=known)
    assert [(row["case"], row["known_case"], row["date"], row["incident"], row["needs_review"]) for row in rows] == [
        ("known", "R1", "2015-04-03", False, False),
        ("new", None, "2024-02-01", True, False),
        ("doubt", None, "2024-02-01", True, True),
        ("new", None, "2024-02-01", True, False),
    ]
    assert desk.add(known_cases=known, changed=True) == []
    desk.decide("edit", "3", primary=rows[2]["id"], fields={"known_case": None})
    settled = desk.decide("confirm", "3", primary=rows[2]["id"])[2]
    assert [settled[name] for name in ("case", "date", "incident", "needs_review")] == [
        "new",
        "2024-02-01",
        True,
        False,
    ]


def test_the_sample_of_unflagged_rows_measures_their_accuracy(desk):
    desk.add(*(report(n, str(n), "1/2/24") for n in range(1, 31)), report(99, "99", ""))
    with Project(desk.path).open() as notes:
        total, queue = notes.register.queue("queue")
    sampled = [entry for entry in queue if entry["primaries"][0]["sampled"]]
    assert (total, len(sampled)) == (21, 20)
    for entry, grade in zip(sampled, [None, None, "3"], strict=False):
        desk.decide("edit", entry["key"], primary=entry["primaries"][0]["id"], fields={"grade": grade})
        desk.decide("confirm", entry["key"], primary=entry["primaries"][0]["id"])
    with Project(desk.path).open() as notes:
        assert (notes.register.accuracy(), notes.register.queue("queue")[0]) == (
            {"sampled": 20, "checked": 3, "right": 2},
            18,
        )


def test_the_command_adds_a_month_and_a_stopped_import_loses_nothing(cli, root, tmp_path, monkeypatch):
    table, project = root / "examples/pathology.csv", ("--project", tmp_path / "register.sqlite")
    whole = cli("primaries", table, "-f", "jsonl").out

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("codifica.register.refresh._top_up_sample", stop)
        assert cli("primaries", table, *project).status == 130
    assert cli("primaries", *project, "--changed").status == 0
    assert cli("primaries", *project, "--changed", "-f", "jsonl").out.replace(', "withdrawn": false', "") == whole
    again = cli("primaries", table, *project, "--changed", "-f", "jsonl")
    assert not again.out and "0 counted" in again.err and "already in the project" in again.err
    assert cli("primaries", *project, "-f", "jsonl").out == whole
    assert "needs a register" in cli("primaries", table, "--changed").err


def test_a_project_of_format_1_gains_the_register_of_its_records(cli, root, tmp_path):
    shutil.copy(root / "tests/stored/review/project-1.sqlite", project := tmp_path / "old.sqlite")
    rows = cli("primaries", "--project", project, "-f", "jsonl").out
    assert rows and rows == cli("primaries", root / "tests/stored/review/project-1.jsonl", "-f", "jsonl").out


def test_a_stored_register_opens_whole(root, tmp_path):
    stored = root / "tests/stored/review"
    shutil.copy(stored / "project-2.sqlite", (desk := Desk(tmp_path / "register.sqlite")).path)
    expected = json.loads((stored / "project-2.json").read_bytes())
    assert desk.rows() == expected["rows"] and desk.patient() == expected["patient"]
    assert len(desk.decide("undo")) == len(expected["rows"])


def two_tumours(number, date, first, second, words=""):
    entry = report(number, "7", date, first, words)
    entry.tumours += report(number, "7", date, second).tumours
    return entry


@pytest.mark.parametrize("number", range(1, 5))
def test_two_primaries_of_one_organ_keep_their_own_decisions(desk, number):
    melanoma, basal = desk.add(two_tumours(number, "1/2/24", MELANOMA, BASAL))
    desk.decide("edit", primary=melanoma["id"], fields={"breslow_mm": 2})
    rows = desk.add(two_tumours(number, "9/2/24", BASAL, MELANOMA, "Informe rectificado."))
    assert [(row["id"], row.get("facts")) for row in rows] == [(basal["id"], None), (melanoma["id"], {"breslow_mm": 2})]


def test_undoing_a_merge_gives_each_primary_its_own_id_and_decision(desk):
    colon, breast = desk.add(report(1, "7", "1/2/24"), report(2, "7", "1/3/24", BREAST))
    before = desk.decide("edit", primary=breast["id"], fields={"grade": "2"})
    assert len(desk.decide("merge", primary=colon["id"], into=breast["id"])) == 1
    assert desk.decide("undo") == before


def test_merging_patients_keeps_the_decisions_of_both_and_can_be_undone(desk):
    _, later = desk.add(report(1, "7", "1/3/24"), report(2, "9", "1/2/24"))[::-1]
    desk.decide("edit", primary=later["id"], fields={"grade": "2"})
    before = desk.decide("confirm", primary=later["id"])
    [merged] = desk.decide("merge patients", other="9")
    assert (merged["grade"], merged["date"], merged["needs_review"]) == ("2", "2024-02-01", True)
    assert desk.decide("undo") == before


def test_a_split_outlives_an_amendment(desk):
    [row] = desk.add(report(1, "7", "1/2/24", BREAST), report(2, "7", "1/3/24", BREAST))
    ids = [row["id"] for row in desk.decide("split", primary=row["id"], tumours=[{"note": 2, "index": 0}])]
    rows = desk.add(report(2, "7", "9/3/24", "8520/3 C50.4", "Informe rectificado."))
    assert [row["id"] for row in rows] == ids and "amended" in rows[1]["reasons"][-1]


def test_an_exclusion_hides_no_later_cancer(desk):
    [row] = desk.add(report(1, "7", "1/2/24", "8500/2 C50.4"))
    assert desk.decide("exclude", primary=row["id"]) == desk.add(report(2, "7", "1/3/24", "")) == []
    [row] = desk.add(report(3, "7", "9/3/24", BREAST))
    assert (row["morphology"], row["needs_review"]) == ("8500/3", True)


def test_undo_does_not_reach_a_primary_that_has_moved(desk):
    [row] = desk.add(report(1, "7", "1/2/24"), report(2, "7", "1/2/24", ""))
    desk.decide("edit", primary=row["id"], fields={"grade": "2"})
    desk.add(report(1, "8", "1/2/24"))
    desk.decide("undo")
    assert desk.add(report(3, "8", "1/2/24", ""))[0]["grade"] == "2"


def test_a_row_number_moves_no_report(desk):
    for patient in "78":
        rows = desk.add(replace(report(1, patient, "1/2/24"), id="1"))
    assert [row["patient"] for row in rows] == ["7", "8"]


def test_removing_a_moved_report_leaves_neither_patient(cli, desk, tmp_path):
    desk.add(report(1, "7770001", "1/2/24"), report(2, "5", "1/2/24"))
    desk.add(moved := report(1, "8880002", "1/2/24"))
    (records := tmp_path / "moved.jsonl").write_text(json.dumps(moved.to_dict()))
    assert cli("review", records, "--project", desk.path, "--remove").status == 0
    assert not re.search(rb"7770001|8880002|B24-0001", desk.path.read_bytes()) and len(desk.rows()) == 1


def test_an_old_export_does_not_revive_a_report_that_was_cancelled_since(desk):
    first, cancelled = (report(1, "7", "1/2/24", estado=state) for state in ("Validado", "Anulado"))
    assert [len(desk.add(entry)) for entry in (first, cancelled, first)] == [1, 0, 0]
    desk.add(report(2, "8", "1/2/23"))
    assert desk.add(report(2, "8", "1/6/24", "", estado="Anulado")) == []


def test_a_resection_that_shows_more_than_the_known_case_is_not_hidden(desk, tmp_path):
    (known := tmp_path / "known.csv").write_text("nhc;id;fecha;topografia;morfologia\n7;R7;1/2/2024;C50.4;8500/2")
    [row] = desk.add(report(2, "7", "1/3/24", BREAST), known_cases=known)
    assert (row["case"], row["morphology"]) == ("doubt", "8500/3")
    [row] = desk.decide("confirm", primary=row["id"])
    assert (row["case"], row["known_case"], row["morphology"]) == ("known", "R7", "8500/3")
