"""Ways in which the page could lose a decision, put it on the wrong note, or leave a record at odds with itself."""

import asyncio
from dataclasses import dataclass
from typing import Any

import pytest
from starlette.responses import Response

from codifica import Document
from codifica.batch.options import PipelineOptions
from codifica.server.app import create_app
from codifica.server.guard import Limits
from tests.review.notes import TEXT, mention, report, reports, write_records

pytestmark = pytest.mark.slow


@dataclass
class Unreliable:
    """A workstation that can be made to refuse decisions with a status, or to hold them back."""

    app: Any
    refusal: int | None = None
    is_held: bool = False

    async def __call__(self, scope, receive, send):
        is_decision = scope.get("method") == "PUT"
        while is_decision and self.is_held:
            await asyncio.sleep(0.01)
        await (Response(status_code=self.refusal) if is_decision and self.refusal else self.app)(scope, receive, send)


@pytest.fixture
def unreliable(workstation, serve, open_tab, tmp_path):
    """Return a tab at an `Unreliable` workstation, and that server."""
    documents = reports()
    documents[1].tumours[0].facts = {"breslow_mm": 1.2, "margins": "free"}
    documents[1].entities = [mention(TEXT, "espalda", None, None, "LUGAR")]
    server = Unreliable(workstation(write_records(tmp_path / "in.jsonl", documents)))
    server.address = f"{serve(server)}/?token={server.app.token}"
    tab = open_tab(server.address)
    tab.press("Ana{ENTER}")
    yield tab, server
    server.is_held = False


def value(tab, selector):
    return tab.find(selector).get_property("value")


def saved(tab):
    return tab.records(lambda: tab.press("d", "{TAB}{ENTER}"))


def test_a_waiting_decision_outlives_its_page_and_a_refused_one_is_never_called_saved(unreliable):
    tab, server = unreliable
    for status in (503, 507, 401):
        server.refusal = status
        tab.press("r")
        assert tab.text("#saving") != "Todo guardado" and tab.warns_on_leaving()
        kept = tab.run("return JSON.stringify(localStorage)")
        assert "8720/3" in kept and not any(word in kept for word in ("melanoma", "espalda", "Mujer"))
        tab.run("addEventListener('beforeunload', (event) => event.stopImmediatePropagation(), {capture: true})")
        tab.driver.get("about:blank")
        server.refusal = None
        tab.go(server.address)
    assert (tab.texts("mark.rejected"), tab.text("#saving")) == (["melanoma", "linfoma", "sarcoma"], "Todo guardado")
    assert "unanswered" not in tab.run("return JSON.stringify(localStorage)")

    tab.press("n", "i", "pT2")
    assert tab.warns_on_leaving()
    server.refusal = 500
    tab.press("{ENTER}")
    tab.wait(lambda: tab.run("return faults.pop()"))
    server.refusal = None
    tab.press("a", "n")
    assert (tab.text("#note-id"), tab.text("#saving")) == ("B3", "Un cambio en B2 no se guardó (Esc)")
    tab.press("{ESCAPE}")
    assert tab.text("#saving") == "Todo guardado"
    assert saved(tab)["B1"]["entities"][0]["text"] == "espalda"


def test_no_key_or_click_reaches_a_note_before_the_coder_sees_it(unreliable):
    tab, server = unreliable
    server.is_held = True
    tab.actions().send_keys("trxts").perform()
    tab.find("#reject").click()
    server.is_held = False
    tab.settle()
    assert (tab.text("#note-id"), tab.texts("dialog[open]")) == ("B2", [])
    assert tab.text("#notice").startswith("Se ha ignorado")
    assert [record["review"] for record in saved(tab).values()] == ["pending", "done", "pending", "pending"]


def test_what_follows_the_typing_in_a_field_is_not_lost_to_its_saving(unreliable):
    tab, server = unreliable

    def click_slowly(selector):
        tab.actions().click_and_hold(tab.find(selector)).pause(0.2).release().perform()
        tab.settle()

    tab.press("i", "pt1")
    click_slowly("#metastatic-0")
    tab.press("{ESCAPE}i", "pt2")
    click_slowly("mark[data-code='8800/3']")
    assert tab.text("#summary .code") == "sarcoma"
    tab.press("i", "pt3")
    tab.drag_over("derecho")
    assert tab.run("return String(getSelection())") == "derecho"

    server.is_held = True
    tab.actions().send_keys("ipt4 pn1A").click(tab.find("#breslow_mm-0")).send_keys("5").perform()
    field = tab.find("#breslow_mm-0")
    server.is_held = False
    tab.settle()
    assert (field.get_property("value"), value(tab, "#tnm-0")) == ("1.25", "pT4N1a")
    tab.press("{CONTROL+a}dos{ENTER}")
    tab.click("#done")
    assert tab.text("#state") == "empezada"
    tab.press("{CONTROL+a}2,5{ENTER}")
    [tumour] = saved(tab)["B1"]["tumours"]
    assert (tumour["tnm"], tumour["metastatic"], tumour["facts"]["breslow_mm"]) == ("pT4N1a", True, 2.5)


def test_a_tumour_stays_in_step_with_its_mention_and_its_site(open_tab, page_of):
    text = "Mama izquierda: carcinoma."
    note = report("A", text, "carcinoma", "8010/3", "Mama", "C50.9", 0.5)
    note.tumours[0].morphology, note.tumours[0].laterality, note.tumours[0].grade = "8500/3", "left", "2"
    tab = open_tab(page_of([note]))

    def fields():
        return [tab.text(selector) for selector in ("#morphology-0 .code", "#grade-0", "#laterality-0")]

    tab.press("s", "pulmón{ENTER}", "c", "8070/33{ENTER}")
    assert fields() == ["8070/3", "3 poco diferenciado", "Izquierda"]
    # What the coder has chosen for the tumour itself stays.
    tab.press("o", "8140/3{ENTER}", "c", "8010/3{ENTER}", "s", "colon{ENTER}", "l")
    assert fields() == ["8140/3", "3 poco diferenciado", "No procede"]
    assert "no es un órgano par" in tab.text("#notice") and not tab.texts("dialog[open]")
    tab.press("i", "estadio II{ENTER}")
    assert tab.texts(".tumour .failure") == ["El TNM no tiene la forma de pT3N1aM0"]
    assert "laterality" not in tab.records()["A"]["tumours"][0]


def test_finishing_asks_first_if_an_affirmed_cancer_has_no_tumour(open_tab, page_of):
    tab = open_tab(page_of(reports()))

    def objections():
        tab.press("t")
        texts = tab.texts("#confirmation[open] li")
        tab.press("{ESCAPE}")
        return [text.split()[0] for text in texts]

    tab.press("{DOWN}", "c", "9680/3{ENTER}")
    assert objections() == ["«linfoma»"]
    tab.click("#removeTumour-0")
    assert objections() == ["«melanoma»", "«linfoma»", "«sarcoma»"]
    tab.press("r", "r", "{DOWN}x")
    assert (objections(), tab.text("#note-id")) == ([], "B2")


def test_an_occupations_class_and_its_family_flag_change_together(open_tab, page_of):
    text, attributes = "Albañil.", {"class": "PACIENTE", "family": False}
    job = mention(text, "Albañil", "7112.1", 0.9, "PROFESION", attributes=attributes)
    tab = open_tab(page_of([Document("a", text, [job])]))

    def whose():
        return value(tab, "#attribute-0"), tab.find("#flag-family").is_selected()

    tab.choose("#attribute-0", "FAMILIAR")
    assert whose() == ("FAMILIAR", True)
    tab.choose("#attribute-0", "SANITARIO")
    assert whose() == ("SANITARIO", False)
    tab.click("#flag-family")
    assert whose() == ("FAMILIAR", True)
    tab.click("#flag-family")
    assert whose() == ("PACIENTE", False)


def test_the_heading_names_its_columns_and_guesses_no_date(open_tab, page_of):
    header = {"patient_name": "Ana Gil", "sex": "female", "sampling_date": "2021-04-03", "status": "cancelled"}
    table = {"fecha_exportacion": "2025-01-31", "fecha": "4/13/21", "fecha (as read)": "13/4/21", "constructor": 1}
    notes = [Document("A", "", columns=header, tumours=[]), Document("B", "Normal.", columns=table, tumours=[])]
    tab = open_tab(page_of(notes))
    assert tab.text("#columns") == "Nombre: Ana Gil · Sexo: mujer · Toma: 03/04/2021 · Estado: anulado"
    assert "ha anulado" in tab.find("#cancelled").text and "Informe anulado" in tab.text("#note-0")
    tab.press("n")
    assert tab.text("#columns") == "fecha_exportacion: 2025-01-31 · fecha: 4/13/21 (se lee 13/4/21) · constructor: 1"
    assert not tab.find("#cancelled").is_displayed()


def test_the_services_page_outlives_a_reload_and_leaves_no_text_in_lasting_storage(open_tab, serve):
    tab = open_tab(serve(create_app(PipelineOptions().build(), Limits("secreto", 1000, 8), "es")) + "/?token=secreto")
    for word in ("melanoma", "linfoma"):
        tab.click("#text")
        tab.press(f"Piel: {word}.{{TAB}}{{ENTER}}")
        tab.wait(lambda word=word: tab.texts("mark") == [word])
    tab.press("r")
    tab.click("#text")
    tab.press("Colon: adenoma")
    tab.go()
    assert (tab.texts("#list b"), tab.texts("mark.rejected")) == (["1", "2"], ["linfoma"])
    assert value(tab, "#text") == "Colon: adenoma"
    assert not any(word in tab.run("return JSON.stringify(localStorage)") for word in ("Piel", "linfoma", "Colon"))
