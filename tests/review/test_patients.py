"""The patients' page: its routes, and then the page in a browser."""

import csv
import json
import time
from dataclasses import replace

import pytest

from codifica import Document
from codifica.server.patients import wilson_interval
from tests.browser import running
from tests.review.notes import MARKUP, report, write_records
from tests.review.test_project import Coder

VISIT = {"tab": "a", "coder": "Ana"}


def history_of_two_patients():
    """Return the reports of a woman with two primaries, and of a man with one."""
    woman, man = {"nhc": "41", "sexo": "Mujer"}, {"nhc": "52", "sexo": "Hombre"}
    skin = f"😀 {MARKUP} Piel de espalda: melanoma."
    return [
        report(
            "B1", "Colon: adenocarcinoma.", "adenocarcinoma", "8140/3", "Colon", "C18.9", 0.9, fecha="1/2/20", **woman
        ),
        report(
            "B2",
            "Pieza de sigma: adenocarcinoma.",
            "adenocarcinoma",
            "8140/3",
            "sigma",
            "C18.7",
            0.9,
            fecha="2/3/20",
            **woman,
        ),
        report("B3", skin, "melanoma", "8720/3", "Piel", "C44.5", 0.9, fecha="3/4/21", **woman),
        Document("B4", "", model="m@1", columns=woman | {"fecha": "4/5/21", "status": "cancelled"}, tumours=[]),
        report(
            "B5",
            "Próstata: adenocarcinoma.",
            "adenocarcinoma",
            "8140/3",
            "Próstata",
            "C61.9",
            0.9,
            fecha="5/6/22",
            **man,
        ),
    ]


@pytest.fixture
def records(tmp_path):
    return write_records(tmp_path / "in.jsonl", history_of_two_patients())


@pytest.fixture
def post(workstation, records):
    client = Coder(workstation(records)).client
    return lambda route, **body: client.post(f"/register/{route}", json=VISIT | body)


def decide(post, patient, action, **details):
    decision = {"action": action, "primary": patient["primaries"][0]["id"], **details}
    return post("decision", key=patient["key"], revision=patient["revision"], decision=decision)


def test_the_interval_is_wilsons():
    # Worked by hand from the formula, with z = 1.96.
    assert wilson_interval(45, 50) == pytest.approx((0.7864, 0.9565), abs=1e-4)
    assert wilson_interval(30, 30) == pytest.approx((0.8865, 1), abs=1e-4)
    assert wilson_interval(0, 0) is None


def test_a_decision_is_stored_once_and_counts_towards_the_accuracy(post):
    man = post("patient", note=5).json()
    edited = decide(post, man, "edit", fields={"grade": "2"}).json()
    assert edited["stored"] and edited["patient"]["primaries"][0]["grade"] == "2"
    assert not decide(post, man, "exclude").json()["stored"]
    decide(post, edited["patient"], "confirm")
    decide(post, post("patient", note=1).json(), "confirm")
    queue = post("queue", kind="queue", tab="b").json()
    assert [(entry["patient"], entry["others"]) for entry in queue["patients"]] == [("41", ["Ana"])]
    assert queue["accuracy"] == {"sampled": 3, "checked": 2, "right": 1, "interval": list(wilson_interval(1, 2))}


@pytest.mark.parametrize("action", ["merge", "split"])
def test_undoing_brings_back_the_primaries_with_their_ids_and_their_places_in_the_sample(post, action):
    woman = post("patient", note=1).json()
    details = {"into": woman["primaries"][1]["id"], "tumours": [{"note": 1, "index": 0}]}
    changed = decide(post, woman, action, **details).json()["patient"]
    assert decide(post, changed, "undo").json()["patient"]["primaries"] == woman["primaries"]
    assert post("queue", kind="queue").json()["accuracy"] == {"sampled": 3, "checked": 0, "right": 0, "interval": None}


def test_a_patient_is_found_by_their_id_a_reports_or_a_primarys(post):
    for search in ("052", "b5", post("patient", note=5).json()["primaries"][0]["id"]):
        assert [entry["patient"] for entry in post("queue", kind="all", search=search).json()["patients"]] == ["52"]


def test_an_unsound_request_is_refused_without_an_echo(post):
    man = post("patient", note=5).json()
    for fields in ({"topography": "C61.3"}, {"morphology": "8007/3"}, {"date": "Pérez"}, ["Pérez"], {"Pérez": 1}):
        response = decide(post, man, "edit", fields=fields)
        assert response.status_code == 422 and "Pérez" not in response.text
    assert post("patient", note=5).json() == man
    assert {post("patient", note=9).status_code, post("patient", key="9").status_code} == {404}
    assert post("export", format="brat").status_code == 422


def test_an_export_has_every_primary_or_those_that_changed(post, tmp_path):
    def changed():
        lines = post("export", format="jsonl", changed_only=True).text.splitlines()
        return [(row["omop"], row["withdrawn"]) for row in map(json.loads, lines)]

    for format in ("csv", "xlsx", "canreg", "encr", "fhir"):
        assert len(post("export", format=format).content) > 100
    assert changed() == []
    decide(post, post("patient", note=5).json(), "exclude")
    assert (changed(), changed()) == ([("8140/3-C61.9", True)], [])
    assert not list(tmp_path.glob(".*.tmp"))


def test_a_project_of_another_task_has_no_patients_page(workstation, tmp_path):
    (tmp_path / "note.txt").write_text("Es albañil.", encoding="utf-8")
    assert Coder(workstation(tmp_path / "note.txt", "-m", "meddoprof")).client.get("/patients").status_code == 404


def sign_in(open_tab, address, name="Ana", note=1):
    tab = open_tab(f"{address.replace('/?', '/patients?')}#{note}")
    tab.press(f"{{CONTROL+a}}{name}{{ENTER}}")
    return tab


@pytest.fixture
def start(workstation, serve, records):
    """Return a function that serves the project, and returns the link with its token."""

    def start(*arguments):
        app = workstation(records, *arguments)
        return f"{serve(app)}/?token={app.token}"

    return start


def confirm(tab):
    """Confirm, and wait until the page takes keys again."""
    tab.press("t")
    time.sleep(0.55)


@pytest.mark.slow
def test_a_patient_is_corrected_merged_split_and_exported_by_keyboard(open_tab, start):
    tab = sign_in(open_tab, start())
    assert tab.texts("#timeline b") == ["B1", "B2", "B3", "B4"] and tab.texts("#timeline .struck b") == ["B4"]
    assert tab.texts("#timeline .chip") == ["1 C18.9 8140/3", "1 C18.7 8140/3", "2 C44.5 8720/3"]
    tab.press("{DOWN}")
    assert (tab.text("#report-id"), tab.texts(".pointed"), tab.text(".entry.current .source")) == (
        "B2",
        ["sigma"],
        "B2",
    )
    tab.press("j{DOWN}{DOWN}")
    assert tab.texts(".pointed") == ["melanoma"] and MARKUP in tab.text("#note")

    tab.press("m{DOWN}{ENTER}")
    assert len(tab.texts(".primary")) == 1
    tab.press("u", "k")
    tab.press("e{ENTER}")
    assert tab.text("#bad-split") == "Marque alguno, pero no todos."
    tab.click("#split-tumours input")
    tab.press("{ENTER}")
    assert tab.texts(".primary .summary") == ["C18.9 8140/3", "C18.7 8140/3", "C44.5 8720/3"]
    tab.press("u", "c31/02/2020{ENTER}")
    assert tab.text("#bad-value") == "Ese valor no es válido."
    tab.press("{CONTROL+a}28012020{ENTER}ipt3 pn1a{ENTER}g2{ENTER}+tama{ENTER}12,5{ENTER}")
    confirm(tab)
    tab.press("lizq{ENTER}", "sesofago{ENTER}", "x", "h")
    assert tab.texts("#changes td")[1:4] == ["Ana", "2 · C15.9 8720/3", "Excluye"]
    tab.press("{ESCAPE}", "x", "d")
    exported = tab.download(lambda: tab.click("#export-view [value=csv]"), "primaries")
    colon, other, _ = csv.DictReader(exported.read_text("utf-8-sig").splitlines())
    fields = [colon[name] for name in ("date", "tnm", "grade", "size_mm", "review", "reviewer")]
    assert fields == ["2020-01-28", "pT3N1a", "2", "12.5", "corrected", "Ana"]
    assert (other["topography"], other["laterality"]) == ("C15.9", "")
    assert tab.run(
        "return document.documentElement.scrollHeight <= innerHeight && document.body.scrollWidth <= innerWidth"
    )


@pytest.mark.slow
def test_keys_just_after_confirming_leave_the_next_patient_alone_and_undo_goes_back(open_tab, start):
    tab = sign_in(open_tab, start("--language", "en"), note=5)
    tab.press("txspulmon{ENTER}")
    assert (tab.text("#patient-name"), tab.texts(".excluded, dialog[open]")) == ("41", [])
    assert "was ignored" in tab.text("#notice") and tab.text("#sample").startswith("Right: 1 of 1")
    time.sleep(0.55)
    tab.press("u")
    assert (tab.text("#patient-name"), tab.texts(".primary .flag")) == ("52", ["sampled"])
    # A click straight after typing, in the search and in a field.
    tab.press("f41")
    tab.click("#field-tnm")
    tab.press("pT2")
    tab.actions().click(tab.find("#exclude")).perform()
    tab.wait(lambda: tab.texts(".excluded #field-tnm") == ["pT2"] and tab.texts("#list b") == ["41"])


@pytest.mark.slow
def test_the_two_pages_lead_to_each_other_and_a_coder_cannot_overwrite_another(open_tab, start):
    address = start()
    ana = sign_in(open_tab, address, note=3)
    ana.press("v")
    ana.wait(lambda: ana.texts("#note-id") == ["B3"])
    ana.press("v")
    ana.wait(lambda: ana.texts("#report-id") == ["B3"])
    assert ana.driver.current_url.endswith("/patients#3")
    ana.settle()
    luis = sign_in(open_tab, address, "Luis", note=3)
    assert "Ana" in luis.text("#others")
    luis.press("g")
    ana.press("g1{ENTER}")
    luis.press("3{ENTER}")
    assert luis.text("#notice").startswith("No se ha guardado «Corrige · Grado: 3 poco diferenciado»: Ana")
    luis.press("x")
    ana.press("u")
    assert "Luis" in ana.text("#notice") and ana.text(".excluded #field-grade") == "1 bien diferenciado"


@pytest.mark.slow
def test_two_ids_of_one_person_are_merged_when_the_coder_says_so(open_tab, start, records):
    person = {"patient_name": "Eva Ríos Luna", "birth_date": "1950-06-07", "sexo": "Mujer"}
    first, second = history_of_two_patients()[:2]
    columns = [report.columns | person | {"nhc": id} for report, id in ((first, "41"), (second, "63"))]
    write_records(records, [replace(first, columns=columns[0]), replace(second, columns=columns[1])])
    tab = sign_in(open_tab, start())
    assert tab.text(".proposal b") == "63 · Eva Ríos Luna · 07/06/1950"
    tab.press("a{TAB}{ENTER}")
    assert (tab.texts("#timeline b"), tab.texts(".summary")) == (["B1", "B2"], ["C18.7 8140/3"])
    tab.press("u", "a{TAB}{TAB}{ENTER}")
    assert (tab.texts("#timeline b"), tab.texts(".proposal")) == (["B1"], [])


@pytest.mark.slow
def test_a_doubt_is_settled_as_a_known_case(open_tab, start, records, cli, tmp_path):
    known = tmp_path / "known.csv"
    known.write_text("id,patient,date,topography,morphology\nK7,52,2015-03-04,C61.9,8041/3\n", encoding="utf-8")
    cli("primaries", records, "--project", tmp_path / "review.sqlite", "--known-cases", known)
    tab = sign_in(open_tab, start(), note=5)
    assert tab.texts("#known-cases td")[:2] == ["K7", "04/03/2015"] and tab.texts(".primary .doubt")
    tab.press("rk7{ENTER}")
    assert (tab.text("#field-known_case"), tab.text("#field-date")) == ("K7", "04/03/2015")


@pytest.mark.slow
def test_a_decision_waits_for_a_server_that_is_away(open_tab, records, tmp_path):
    arguments = "review", records, "--project", tmp_path / "review.sqlite"
    with running(*arguments, "--port", 0) as server:
        tab = sign_in(open_tab, server.address, note=5)
        tab.press("i")
    tab.press("pT2{ENTER}")
    tab.wait(lambda: "no responde" in tab.text("#notice"))
    assert (tab.text("#saving"), tab.text("#field-tnm"), tab.warns_on_leaving()) == ("Sin guardar", "No consta", True)
    with running(*arguments, "--port", server.port, "--token", server.address.partition("=")[2]):
        tab.wait(lambda: tab.text("#saving") == "Todo guardado")
        tab.go()
        assert (tab.text("#field-tnm"), tab.warns_on_leaving()) == ("pT2", False)
