import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codifica
from codifica import Document
from codifica.batch.options import PipelineOptions
from codifica.core.errors import CodificaError
from codifica.io.exports.rows import phrases
from codifica.registry.site_names import known_sites
from codifica.registry.stage import MOST_FINDINGS, TOO_MANY_FINDINGS
from tests.registry.rows import summary

LINES = Path(__file__).with_name("report_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = [line.replace("⏎", "\n").split(" | ") for line in LINES if line and not line.startswith("#")]
STORY = """Anamnesis
Varón de 63 años, intervenido hace años de un lipoma. Su madre tuvo un cáncer de mama. Acude por disnea.
Exploración física
En la TC hay una masa en el lóbulo superior derecho, con metástasis hepáticas y óseas. La biopsia da un adenocarcinoma.
Evolución
Inicia quimioterapia, con progresión cerebral tras cuatro ciclos."""


@pytest.mark.parametrize(("expected", "text"), CASES, ids=[text[:40] for _, text in CASES])
def test_a_report_gives_its_tumours(code, expected, text):
    for written in (text, text.replace("\n", "\r\n"), text.upper()):
        document = code(written)
        assert summary(document) == sorted(expected.split("; ")), written
        assert document.reportable == (expected != "-")


def test_a_case_report_gives_the_primary_and_not_its_metastases(code):
    assert (code(STORY).document_type, summary(code(STORY))) == ("case", ["8140/3 C34.1 right"])


def test_the_document_type_can_be_given(cli):
    model = codifica.load()
    as_case = model.annotate("Hígado: metástasis de adenocarcinoma de sigma.", document_type="case")
    assert (as_case.document_type, summary(as_case)) == ("case", ["8140/3 C18.7"])
    record = json.loads(cli("annotate", "-", "-f", "jsonl", "--document-type", "report", stdin=STORY.encode()).out)
    assert record["document_type"] == "report"
    with pytest.raises(CodificaError, match="choose report or case"):
        model.annotate(STORY, document_type="letter")
    refused = cli("annotate", "-", "-m", "meddoprof", "--document-type", "case", stdin=b"Es panadero.")
    assert refused.status == 2 and "no tumour model" in refused.err


@pytest.mark.parametrize(
    ("statement", "facts"),
    [
        ("Tamaño tumoral: 2,3 x 1,8 cm.", {"size_mm": 23}),
        ("La pieza mide 9 cm.", {}),
        ("Ganglio centinela: 1/2.\nVaciamiento axilar: 0/11 ganglios.", {"nodes_positive": 1, "nodes_examined": 13}),
        ("No se observa invasión linfovascular.", {"lymphovascular_invasion": False}),
        ("Invasión linfovascular: no valorable.", {}),
        ("El tumor contacta con el margen profundo.", {"margins": "involved"}),
        ("RE positivo, RP negativo, HER2 negativo (1+).", {"er": "positive", "pr": "negative", "her2": "negative"}),
        ("HER2: 2+.\nAdenda: FISH de HER2: amplificado.", {"her2": "positive"}),
        ("Ki-67 pendiente.", {}),
    ],
)
def test_a_fact_is_given_only_where_it_is_stated_of_the_tumour(code, statement, facts):
    [tumour] = code(f"Diagnóstico: Mama derecha, mastectomía: carcinoma ductal infiltrante.\n{statement}").tumours
    assert tumour.facts == facts and set(facts) <= {span.field for span in tumour.evidence}


@pytest.mark.parametrize(("name", "wrong_code"), [("queratoacantoma", "9080"), ("xantoma", "8830")])
def test_a_word_that_looks_like_a_term_does_not_get_its_code(code, name, wrong_code):
    document = code(f"Piel del párpado, exéresis: {name}.")
    assert not document.reportable and wrong_code not in [tumour.morphology[:4] for tumour in document.tumours]


def test_the_last_of_many_specimens_is_read(code):
    specimens = [f"{number}. Colon, biopsia: mucosa sin alteraciones." for number in range(1, 60)]
    text = "\n".join(["Diagnóstico:", *specimens, "60. Recto, biopsia: adenocarcinoma."])
    assert summary(code(text)) == ["8140/3 C20.9"]


def test_a_text_past_the_limit_is_flagged_and_not_cut(code):
    document = code("Colon: adenocarcinoma.\n" * (MOST_FINDINGS + 1))
    assert (document.tumours, document.needs_review, document.reasons) == ([], True, [TOO_MANY_FINDINGS])


def test_each_field_has_its_evidence(code):
    text = "Mama izquierda, CSE: carcinoma ductal infiltrante.\nGrado histológico: 2\npT1c pN0"
    [tumour] = code(text).tumours
    assert {span.field: text[span.start : span.end] for span in tumour.evidence} == {
        "morphology": "carcinoma ductal infiltrante",
        "topography": "CSE",
        "grade": "Grado histológico: 2",
        "laterality": "izquierda",
        "tnm": "pT1c pN0",
    }
    assert tumour.score > 0.8 and not tumour.needs_review


def test_a_benign_tumour_is_listed_and_not_reportable(code):
    document = code("Mama derecha, BAG: fibroadenoma.")
    assert (document.reportable, document.needs_review) == (False, False)
    assert [(tumour.morphology, tumour.topography) for tumour in document.tumours] == [("9010/0", "C50.9")]


def test_only_a_tumour_models_record_has_the_fields(code):
    assert {"reportable": False, "tumours": []}.items() <= code("").to_dict().items()
    assert {"reportable", "tumours"}.isdisjoint(codifica.load("meddoprof").annotate("Es albañil.").to_dict())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Diagnóstico: Colon: zorblax de Quintero, pT3 pN1.", "reads like a diagnosis"),
        ("Diagnóstico: ver informe adjunto.", "reads like a diagnosis"),
        ("Diagnóstico: Ganglio: no se puede descartar linfoma.", "suspected|unclear"),
        ("Próstata: hepatocarcinoma.", "unusual at this site"),
        ("Ganglio cervical: metástasis de carcinoma.", "site is not known"),
        ("Pleura, biopsia: adenocarcinoma.", "often a metastasis|site is not known"),
        ("Hígado, biopsia: carcinoma escamoso.", "often a metastasis|site is not known"),
        ("Biopsia: hepatocarcinoma.", "type implies the site"),
        ("Vejiga, RTU: carcinoma urotelial in situ, pT2.", "behaviour does not fit the stage|morphology is in doubt"),
        *((text, "text is empty") for text in ("", " \n", "NULL", "N/A", "-")),
    ],
)
def test_a_doubt_is_given_in_words(code, text, reason):
    document = code(text)
    assert document.needs_review and re.search(reason, " ".join(document.reasons))


@pytest.mark.parametrize(
    ("sex", "is_flagged"), [("Mujer", True), ("F", True), (2, True), ("varón", False), ("M", False)]
)
def test_a_column_of_sex_is_checked_against_the_site(code, sex, is_flagged):
    [tumour] = code("Próstata, biopsia: adenocarcinoma acinar.", Sexo=sex).tumours
    assert ("the site does not fit the patient's sex" in tumour.reasons) == is_flagged == tumour.needs_review


def test_a_cancer_that_the_model_passes_over_is_still_found():
    pipeline = PipelineOptions().build()
    del pipeline.stages["spans"]
    affirmed, denied = pipeline.annotate(
        ["Diagnóstico: Sigma: adenocarcinoma.", "Diagnóstico: Sigma: sin adenocarcinoma."]
    )
    assert (affirmed.mentions, summary(affirmed), denied.reportable) == ([], ["8140/3 C18.7"], False)


@settings(max_examples=60)
@given(st.lists(st.sampled_from([word for _, text in CASES for word in re.findall(r"\S+|\n", text)]), max_size=25))
def test_any_text_gives_valid_tumours(code, words):
    document = code(" ".join(words))
    assert Document.from_dict(document.to_dict()) == document
    for tumour in document.tumours:
        assert re.fullmatch(r"\d{4}/[0-3]", tumour.morphology) and tumour.topography in known_sites()
        assert all(0 <= span.start < span.end <= len(document.text) for span in tumour.evidence)
        assert set(tumour.reasons) <= set(phrases("es")["reasons"])
