"""The bundled models on lines as pathologists and clerks write them. The word lists have most of these terms."""

import pytest
from huggingface_hub import ModelCard

import codifica
from codifica.core.record import is_affirmed

DIAGNOSES = {
    "Glioblastoma": "9440/3",
    "Melanoma nodular": "8721/3",
    "Linfoma folicular": "9690/3",
    "Carcinoma ductal infiltrante, grado 2 de Nottingham (3+2+1)": "8500/3",
    "CBC": "8090/3",
    "CEC": "8070/3",
    "LLC-B": "9823/3",
    "CPNM": "8046/3",
    "HSIL": "8077/2",
    "Policitemia vera": "9950/3",
    "Lentigo maligno": "8742/2",
    "Linfoma de Hodgkin clásico": "9650/3",
    "Adenoma tubulovelloso": "8263/0",
}
TRADES = {"estibador": "9333", "fundidor": "7211", "plomero": "7126", "exminero": "8111", "TCAE": "5321"}


@pytest.fixture(scope="module")
def tumours():
    return codifica.load()


@pytest.mark.parametrize("layout", ["{}", "{}.", "- {}", "Diagnóstico: {}.", "DIAGNÓSTICO\n1. {}\nBordes libres"])
def test_a_diagnosis_line_is_coded(tumours, layout):
    for case in (str, str.upper):
        found = tumours.annotate([case(layout.format(term)) for term in DIAGNOSES])
        codes = {term: [m.code[:6] for m in record.mentions] for term, record in zip(DIAGNOSES, found, strict=True)}
        assert codes == {term: [code] for term, code in DIAGNOSES.items()}


@pytest.mark.parametrize(
    "line", ["Dx: CARCINOMA MICROCÍTICO (DE CÉLULAS PEQUEÑAS).", "Astrocitoma pilocítico (grado 1 OMS)."]
)
def test_a_tumour_whose_edges_are_in_doubt_is_still_found(tumours, line):
    assert [mention.code[:4] for mention in tumours.annotate(line).mentions] in (["8041"], ["9421"])


@pytest.mark.parametrize("stage", ["pT1cN0M0", "pT2 N1 M0", "cT3N0Mx", "ypT1a pN0 (sn) cM0"])
@pytest.mark.parametrize("layout", ["{}", "Carcinoma de mama {} tratado con cirugía.", "Se estadifica como {}."])
def test_a_stage_without_metastasis_affirms_none(tumours, stage, layout):
    assert not [m.text for m in tumours.annotate(layout.format(stage)).mentions if is_affirmed(m) and "/6" in m.code]


@pytest.mark.parametrize("line", ["Gastritis crónica.", "- APENDICITIS AGUDA", "Mucosa de colon sin alteraciones"])
def test_a_line_without_a_tumour_has_no_mention(tumours, line):
    assert tumours.annotate(line).mentions == []


@pytest.mark.parametrize("layout", ["Varón de 58 años, {}, que consulta por tos.", "Profesión: {}"])
def test_an_everyday_trade_gets_its_group(layout):
    found = codifica.load("meddoprof").annotate([layout.format(trade) for trade in TRADES])
    assert [[m.isco_group for m in record.mentions] for record in found] == [[group] for group in TRADES.values()]


@pytest.mark.parametrize("name", ["cantemist", "meddoprof"])
def test_a_bundled_card_has_what_the_hub_shows_and_its_examples_are_found(root, name):
    model = codifica.load(name)
    card = ModelCard(model.card)
    assert (card.data.datasets, card.data.base_model) == ([name], ["sentence-transformers/LaBSE"])
    assert len(card.data.eval_results) == 3 and card.text.count("@inproceedings") == 2
    assert all(model.annotate(example["text"]).mentions for example in card.data.widget)
    assert (root / f"model_cards/{name}.md").read_text("utf-8") == model.card.replace("precision.svg", f"{name}.svg")
