import re

import pytest

import codifica
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.stages import find_sentences
from codifica.pipeline.tags import Span

CASES = [
    ("Sin [metástasis].", "negated"),
    ("No se observan [metástasis] ni [implantes].", "negated negated"),
    ("No hay adenopatías, derrame ni [metástasis].", "negated"),
    ("Sin imágenes sugestivas de [metástasis].", "negated"),
    ("Ganglios negativos para [malignidad]. Se descarta [linfoma].", "negated negated"),
    ("El [linfoma] fue descartado. [Metástasis]: no.", "negated negated"),
    ("No se descarta [linfoma].", "uncertain"),
    ("Se pide una TC para descartar [metástasis].", "uncertain"),
    ("Lesión de 2.5 cm sugestiva de [melanoma]. ¿[Linfoma]?", "uncertain uncertain"),
    ("Sin poder descartar [metástasis].", "uncertain"),
    ("[Carcinoma no microcítico] de pulmón.", "-"),
    ("[Carcinoma] no microcítico [metastásico].", "- -"),
    ("[Linfoma no Hodgkin] y [melanoma].", "- -"),
    ("[Carcinoma] triple negativo. [Adenocarcinoma] EGFR negativo.", "- -"),
    ("Sin cambios en las [metástasis] hepáticas.", "-"),
    ("No fumador, diagnosticado de [melanoma].", "-"),
    ("No fumador con [melanoma]. Sin dolor, pero hay [metástasis].", "- -"),
    ("Sin embargo, la TC muestra [metástasis].", "-"),
    ("Madre con [melanoma]. Presenta un [linfoma].", "family -"),
    ("Antecedentes familiares: [cáncer] de mama, [melanoma].", "family family"),
    ("[Melanoma] en su madre.", "family"),
    ("Acude con su madre por un [linfoma]. Trasplante de células madre por [leucemia].", "- -"),
    ("Sin antecedentes familiares de [cáncer].", "negated+family"),
]
LINES = [
    ("No se observan signos de\n[metástasis].", "negated"),
    ("EN EL ESTUDIO DE EXTENSION NO SE OBSERVAN\n[METASTASIS].", "negated"),
    ("Sin fiebre\n[Metástasis] hepáticas", "-"),
    ("SIN FIEBRE\n[METASTASIS] HEPATICAS", "-"),
    ("- no fiebre\n- [metástasis] hepáticas", "-"),
]


def flags(marked):
    text = marked.replace("[", "").replace("]", "")
    found = enumerate(re.finditer(r"\[(.*?)\]", marked))
    mentions = [codifica.Mention(m.start() - 2 * n, m.end() - 2 * n - 2, m[1], "X") for n, m in found]
    analysis = Analysis.of(codifica.Document("", text))
    analysis.mentions = {Span(analysis.words.touching(m.start, m.end), m.label): m for m in mentions}
    find_sentences([analysis])
    assert_mentions([analysis])
    return " ".join("+".join(flag for flag, is_set in m.attributes.items() if is_set) or "-" for m in mentions)


@pytest.mark.parametrize(("marked", "expected"), CASES)
def test_flags_in_any_letter_case(marked, expected):
    assert flags(marked) == flags(marked.upper()) == expected


@pytest.mark.parametrize(("marked", "expected"), LINES)
def test_a_wrapped_line_goes_on_and_a_list_item_ends(marked, expected):
    assert flags(marked) == expected


def test_a_documents_code_is_affirmed_only_by_a_plain_mention_of_the_patients(checkpoint):
    text = "Madre con melanoma. Sin metástasis. Posible adenocarcinoma. Diagnóstico: adenocarcinoma."
    codes = codifica.load(checkpoint("dictionary")).annotate(text).codes
    assert {code.code: code.affirmed for code in codes} == {"8720/3": False, "8000/6": False, "8140/3": True}
