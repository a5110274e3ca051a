"""The view that the single file and the workstation share, in each of them and in each browser."""

import json

import pytest

import codifica
from codifica import Document, ScoredCode, Tumour
from codifica.core.record import Evidence
from tests import tiny
from tests.review.notes import MARKUP, TEXT, mention, reports, span, write_records

pytestmark = pytest.mark.slow


def decided(record, field="mentions"):
    return [(m["text"], m["code"], m.get("review")) for m in record.get(field, ())]


def test_a_review_by_keyboard_is_what_evaluate_train_and_primaries_read(review, cli, tmp_path):
    tab = review()
    assert tab.texts("#list b") == ["B1", "B2", "B3", "B4"]
    assert (tab.text("#note"), tab.texts("mark")) == (TEXT, ["melanoma", "linfoma", "sarcoma"])
    tab.press("c", "8149/77{ENTER}")
    assert tab.text("#bad-code").startswith("Ese código no existe")
    tab.press("{CONTROL+a}8721{ENTER}")
    assert tab.text("#bad-code").startswith("Complete el código")
    tab.press("{CONTROL+a}m-8721/3{ENTER}", "xar", "j")
    # Accepting keeps the coder's code, and the tumour has followed its mention.
    tab.press("a", "{SHIFT+RIGHT}e")
    assert tab.text("#morphology-0 .code") == "8721/3"
    tab.press("t", "1")
    assert (tab.text("#note-id"), tab.text("#progress")) == ("B2", "1 de 4 notas terminadas")

    tab.go()
    records = tab.result()
    done, started = records["B1"], records["B2"]
    assert decided(done) == [("melanoma nodular", "8721/3", "recoded"), ("linfoma", "9590/3", "corrected")]
    assert decided(done, "rejected") == [("sarcoma", "8800/3", "rejected")]
    assert [(code["code"], code["affirmed"]) for code in done["codes"]] == [("9590/3", False), ("8721/3", True)]
    assert [record["review"] for record in records.values()] == ["pending", "done", "started", "pending"]
    assert (done["reviewer"], decided(started)) == ("Ana", [("carcinoma", "8000/3", "recoded")])

    gold = write_records(tmp_path / "reviewed.jsonl", map(Document.from_dict, records.values()))
    predicted = write_records(tmp_path / "predicted.jsonl", reports())
    scores = json.loads(cli("evaluate", "--gold", gold, "--pred", predicted, "--json").out)
    # Of B1 alone: one of the model's three mentions is right, and its second code is one of the coder's two.
    assert (scores["norm"]["precision"], scores["norm"]["recall"]) == pytest.approx((1 / 3, 1 / 2), abs=1e-3)
    assert scores["coding"]["strict"]["map"] == pytest.approx(1 / 4)
    assert codifica.train("compact", gold, tmp_path / "model", None, tiny.COMPACT).task.codes == ["8721/3", "9590/3"]
    rows = cli("primaries", gold, "--patient-column", "nhc", "--date-column", "fecha", "-f", "jsonl").out.splitlines()
    assert [json.loads(row)["omop"] for row in rows] == ["8140/3-C18.7", "8721/3-C44.5", "8000/3-C61.9"]


def test_a_tumour_is_corrected_by_mouse_with_its_checks_live(review):
    tab = review()
    tab.click("#topography-0")
    tab.press("PRÓSTATA{ENTER}")
    assert "La localización no concuerda con el sexo" in tab.texts(".tumour .failure")
    tab.click("#done")
    assert len(tab.texts("#objections li")) == 2
    tab.press("{ENTER}")
    tab.click("#undo")
    assert (tab.text("#note-id"), tab.texts(".tumour .notice")) == ("B1", [])

    tab.drag_over("ueratoacan")
    tab.click("#add")
    tab.press("80711{ENTER}")
    tab.click("#add-tumour")
    tab.press("{ENTER}", "piel brazo{ENTER}")
    tab.drag_over("derecho")
    tab.click("#laterality-1")
    tab.click("#found-0")
    tab.click("#makePrincipal-1")
    tab.click("#removeTumour-1")
    tab.click("#grade-0")
    tab.press("1{ENTER}")
    tab.click("#tnm-0")
    tab.press("pT1 N0")
    tab.click("#done")
    tab.click("#anyway")

    record = tab.result()["B1"]
    assert decided(record)[-1] == ("queratoacantoma", "8071/1", "added")
    [tumour] = record["tumours"]
    fields = [tumour[name] for name in ("morphology", "topography", "laterality", "grade", "tnm", "review")]
    assert fields == ["8071/1", "C44.6", "right", "1", "pT1N0", "added"]
    evidence = {place["field"]: (place["start"], place["end"]) for place in tumour["evidence"]}
    assert evidence == {"morphology": span(TEXT, "queratoacantoma"), "laterality": span(TEXT, "derecho")}
    assert (record["reportable"], record["review"]) == (False, "done")


def test_a_fact_is_corrected_added_and_taken_out(review):
    documents = reports()
    documents[1].tumours[0].facts = {"breslow_mm": 1.2, "margins": "free"}
    tab = review(documents)
    tab.click("#breslow_mm-0")
    tab.press("{CONTROL+a}2.5{TAB}")
    tab.choose("#margins-0", "")
    tab.choose("#add-fact-0", "lymphovascular_invasion")
    tab.choose("#lymphovascular_invasion-0", "false")
    tab.click("#done")
    assert tab.result()["B1"]["tumours"][0]["facts"] == {"breslow_mm": 2.5, "lymphovascular_invasion": False}


def test_a_key_changes_only_the_tumour_that_the_coder_is_at(review):
    documents = reports()
    documents[1].tumours.append(Tumour("9590/3", "C44.6", evidence=[Evidence("morphology", *span(TEXT, "linfoma"))]))
    tab = review(documents)
    tab.press("{DOWN}", "l", "izquierda{ENTER}", "g", "poco{ENTER}", "{UP}", "l", "d{ENTER}", "c", "8720/32{ENTER}")
    tab.click("#metastatic-0")
    tab.press("n", " {DOWN}")
    records = tab.result()
    tumours = records["B1"]["tumours"]
    fields = [[tumour.get(name) for name in ("laterality", "grade", "metastatic")] for tumour in tumours]
    assert fields == [["right", "2", True], ["left", "3", None]]
    assert ("rejected" in records["B1"], tab.text("#note-id"), records["B2"]["review"]) == (False, "B2", "pending")


def test_one_gesture_makes_one_decision_the_buttons_stay_put_and_all_can_be_undone(review):
    tab = review()
    places = """return [...document.querySelectorAll("#mention > .bar button, #done")]
        .map((button) => [button.offsetTop, button.offsetLeft])"""
    before = tab.run(places)
    tab.actions().double_click(tab.find("#accept")).perform()
    tab.settle()
    assert tab.texts("mark.accepted") == ["melanoma"]
    for repeat in (False, True, True):
        tab.run(
            "document.body.dispatchEvent(new KeyboardEvent('keydown', arguments[0]))",
            {"key": "a", "bubbles": True, "repeat": repeat},
        )
    tab.settle()
    assert tab.texts("mark.accepted") == ["melanoma", "linfoma"]
    tab.press("r", "t", "t")
    assert (tab.text("#note-id"), tab.run(places)) == ("B3", before)
    tab.press("n")
    assert (tab.text("#note-id"), tab.run(places)) == ("B4", before)
    assert tab.run(
        "return document.documentElement.scrollHeight <= innerHeight && document.body.scrollWidth <= innerWidth"
    )

    tab.press("uuuuu")
    assert (tab.text("#note-id"), tab.text("#state"), tab.texts("mark.accepted")) == ("B1", "sin empezar", [])
    tab.press("yyy")
    assert tab.texts("mark.rejected") == ["sarcoma"]
    tab.press("h")
    tab.click("#versions tr:last-child button")
    assert tab.texts("mark.rejected, mark.accepted") == []


def test_notes_are_found_and_filtered(review):
    tab = review()
    tab.press("t")

    def lists(*ids):
        return tab.wait(lambda: tab.texts("#list b") == list(ids))

    assert lists("B2", "B3", "B4")
    for search, ids in {"007": ["B1", "B3"], "b4": ["B4"], "PROSTATA carcin": ["B2"], 'sin" OR *': []}.items():
        tab.press("{ESCAPE}f", search)
        assert lists(*ids)
    tab.press("{ESCAPE}f", "{BACKSPACE}")
    assert lists("B2", "B3", "B4")
    tab.choose("#by-site", "C18")
    assert lists("B3")
    tab.choose("#by-site", "")
    tab.click("#by-code")
    tab.press("M80103")
    assert lists("B2")
    tab.press("{CONTROL+a}c187")
    assert lists("B3")
    tab.press("{CONTROL+a}C61{ENTER}")
    assert MARKUP in tab.text("#columns")


def test_a_second_tab_neither_overwrites_nor_undoes_the_first_unawares(review):
    first = review()
    second = first.another("Luis")
    second.click("#list button")
    # While a dialog is open, the page does not catch up.
    second.press("c")
    first.press("r")
    second.press("8140/3{ENTER}")
    assert "no se ha guardado: Ana" in second.text("#notice") and second.texts("mark.rejected") == ["melanoma"]
    assert second.text("#saving") == "Un cambio en B1 no se guardó (Esc)"
    second.press("a")
    first.wait(lambda: "Luis ha cambiado" in first.text("#notice"))
    first.press("u")
    assert "no se ha guardado: Luis" in first.text("#notice")
    record = first.result()["B1"]
    assert (len(record["rejected"]), decided(record)[0]) == (1, ("linfoma", "9590/3", "accepted"))


def test_an_occupation_takes_another_label_class_and_group(review):
    text = "Albañil. Su hijo es soldado."
    job = {"label": "PROFESION", "attributes": {"class": "PACIENTE"}}
    mentions = [mention(text, "Albañil", "7112.1", 0.9, **job), mention(text, "soldado", "310.2", 0.8, **job)]
    # As release 1.0 wrote it.
    mentions[1].isco_group = "310"
    tab = review([Document("a", text, mentions, [ScoredCode("310.2", 0.8, isco_group="310")])])
    tab.choose("#label", "ACTIVIDAD")
    tab.press("c", "CORONELES{ENTER}")
    tab.choose("#attribute-0", "FAMILIAR")
    assert "ISCO 0310" in tab.text("#summary")
    record = tab.result()["a"]
    fields = [(m["label"], m["attributes"]["class"], m["code"], m["isco_group"]) for m in record["mentions"]]
    assert fields == [("ACTIVIDAD", "PACIENTE", "0110.8", "0110"), ("PROFESION", "FAMILIAR", "310.2", "0310")]
    assert [(code["isco_group"], code["affirmed"]) for code in record["codes"]] == [("0310", False), ("0110", True)]
