import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codifica
from codifica import Document
from codifica.batch.options import PipelineOptions
from codifica.core.resources import read_resource, resource_text
from codifica.io.language import phrases
from codifica.registry.codes import is_reportable
from codifica.registry.site_names import known_sites

LINES = Path(__file__).with_name("report_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = [line.replace("⏎", "\n").split(" | ") for line in LINES if line and not line.startswith("#")]
STORY = """Anamnesis
Varón de 63 años, intervenido hace años de un lipoma. Su madre tuvo un cáncer de mama. Acude por disnea.
Exploración física
En la TC hay una masa en el lóbulo superior derecho, con metástasis hepáticas y óseas. La biopsia da un adenocarcinoma.
Evolución
Inicia quimioterapia, con progresión cerebral tras cuatro ciclos."""


@pytest.fixture(scope="module")
def code():
    pipeline = PipelineOptions().build()
    return lambda text, **columns: next(pipeline.annotate([Document("", text, columns=columns)]))


def summary(document):
    rows = (
        (
            its.morphology,
            its.topography,
            its.grade and f"G{its.grade}",
            its.laterality,
            its.tnm,
            its.metastatic and "met",
        )
        for its in document.tumours
        if is_reportable(its.morphology, its.topography)
    )
    return sorted(" ".join(filter(None, row)) for row in rows) or ["-"]


@pytest.mark.parametrize(("expected", "text"), CASES, ids=[text[:40] for _, text in CASES])
def test_a_report_gives_its_tumours(code, expected, text):
    for written in (text, text.replace("\n", "\r\n"), text.upper()):
        document = code(written)
        assert summary(document) == sorted(expected.split("; ")), written
        assert document.reportable == (expected != "-")


def test_a_case_report_gives_the_primary_and_not_its_metastases(code):
    assert summary(code(STORY)) == ["8140/3 C34.1 right"]


def test_each_field_has_its_evidence(code):
    text = "Mama izquierda, CSE: carcinoma ductal infiltrante.\nGrado histológico: 2\npT1c pN0"
    [tumour] = code(text).tumours
    assert {its.field: text[its.start : its.end] for its in tumour.evidence} == {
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
    assert [(its.morphology, its.topography) for its in document.tumours] == [("9010/0", "C50.9")]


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
    found, denied = pipeline.annotate(
        ["Diagnóstico: Sigma: adenocarcinoma.", "Diagnóstico: Sigma: sin adenocarcinoma."]
    )
    assert (found.mentions, summary(found), denied.reportable) == ([], ["8140/3 C18.7"], False)


@settings(max_examples=60)
@given(st.lists(st.sampled_from([word for _, text in CASES for word in re.findall(r"\S+|\n", text)]), max_size=25))
def test_any_text_gives_valid_tumours(code, words):
    document = code(" ".join(words))
    assert Document.from_dict(document.to_dict()) == document
    for tumour in document.tumours:
        assert re.fullmatch(r"\d{4}/[0-3]", tumour.morphology) and tumour.topography in known_sites()
        assert all(0 <= its.start < its.end <= len(document.text) for its in tumour.evidence)
        assert set(tumour.reasons) <= set(phrases("es")["reasons"])


def test_every_subsite_can_be_given(corpora):
    rows = (corpora.parent / "registry/topography.tsv").read_text(encoding="utf-8").splitlines()[1:]
    assert known_sites() == {row[:5] for row in rows}


def test_the_word_list_keeps_to_its_notation():
    lists = read_resource("registry/sites.toml")
    patterns = " , ".join(its for table in lists.values() if isinstance(table, dict) for its in table.values())
    assert re.findall(r"\[[^\]]*\s[^\]]*\]|[A-ZÁÉÍÓÚÑáéíóúñ]", patterns) == []
    assert set(re.findall(r"C\d\d\.\d", resource_text("registry/morphology.toml"))) <= known_sites()
