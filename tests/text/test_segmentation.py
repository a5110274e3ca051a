import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codifica.text.segmentation import segment
from codifica.text.words import Words

PROSE = (
    "Varón de 61 años con un linfoma de células B. En la biopsia se observa un linfoma no Hodgkin de alto grado con "
    "Ki67 del 80%, en estadio IV según Ann Arbor, de grado 3. No se identifican metástasis en la Rx. de tórax ni en "
    "el T.A.C. de control, por lo que el Dr. Ruiz inicia R-CHOP tras confirmar el diagnóstico. Tolera el tratamiento."
)
REPORT = """\
Hospital del Sur
DATOS CLÍNICOS: Nódulo. Descartar melanoma.
Antecedentes familiares
- Cáncer de colon
2. Descripción macroscópica
A) Huso de piel de 2 cm. B) Ganglio.
MICROSCOPÍA.- Nidos atípicos.
IHQ: S100 positivo
*** Diagnóstico anatomopatológico ***
A. Piel: melanoma nodular
   Breslow ........ 2,4 mm
   - Nota: ulcerado
   - Márgenes libres
Frasco 2: sin tumor
Comentario: ampliar.
ADENDA (14/03/2023)
BRAF mutado
Firmado por: el servicio
"""
PIECES = [
    *"\n\n\n\r\t.:;,()-–•?¿/=*0",
    " ",
    " ",
    " ",
    "   ",
    "A",
    "B.",
    "1.",
    "12",
    "no",
    "No",
    "sin",
    "de",
    "en",
    "se",
]
PIECES += [
    "observa",
    "madre",
    "Diagnóstico",
    "Antecedentes",
    "vs",
    "2015",
    "0/12",
    "que",
    "car-\ncinoma",
    "\ufeff",
    "\x0c",
]
SOUP = st.lists(st.sampled_from(PIECES).flatmap(lambda p: st.sampled_from([p, f"{p} "])), max_size=25).map("".join)


def segments(text):
    segmentation = segment(Words.from_text(text))
    return [(" ".join(segmentation.words.quote(part.words).split()), part) for part in segmentation.segments]


def sentences(text):
    return [quoted for quoted, _ in segments(text)]


@pytest.mark.parametrize(
    "marked",
    [
        "Fumador: No|\nCarcinoma de pulmón.",
        "Sin hábitos tóxicos|\nMelanoma nodular en la espalda",
        "Sin invasión linfovascular, perineural o necrosis|\nCarcinoma ductal infiltrante",
        "Necrosis: no se identifica|\nMelanoma nodular",
        "No se observa evidencia de\ncarcinoma.",
        "El estudio de extensión no muestra\nmetástasis.",
        "Linfoma no\nHodgkin.",
        "Metástasis ganglionares\n(0/7)",
        "( ) Linfoma|\n(X) Carcinoma",
        "La médula ósea no\npresenta datos de leucemia.",
        "Fumador no|\nCarcinoma de pulmón",
        "- Carcinoma ductal\n  infiltrante|\n- Sin necrosis",
        "1. Gastritis|\n2. Adenocarcinoma",
        "1.No hay tumor.",
        "Sin tumor|\n\nde otro origen",
        "Sin dolor.|Presenta un lipoma de 2.5 cm de eje.",
        "No se ven en la Rx. de tórax ni en el T.A.C. de control metástasis.",
        "Rx. de tórax normal.| Carcinoma de mama.",
        "Sin hallazgos en la Rx.| Carcinoma de mama.",
        "Lipoma vs. Liposarcoma.",
        "Breslow ........ 2 mm",
        "A) Gastritis.| B) Adenoma.",
        "Huso de 3 mm| Descripción microscópica: nevus",
        "• Sin necrosis| • Carcinoma",
    ],
)
@pytest.mark.parametrize("style", [str, str.upper, lambda text: text.replace("\n", "\r\n")])
def test_where_a_sentence_or_an_item_ends(marked, style):
    assert sentences(style(marked.replace("|", ""))) == [" ".join(part.split()) for part in style(marked).split("|")]


@pytest.mark.parametrize("text", ["fumador: no\ncarcinoma", "sin necrosis\ncarcinoma ductal infiltrante de mama"])
def test_a_writer_without_capitals_starts_new_lines_too(text):
    assert sentences(text) == text.split("\n")


@pytest.mark.parametrize("width", range(40, 101, 3))
@pytest.mark.parametrize("style", [str, str.upper])
def test_wrapped_prose_is_read_as_if_it_were_not(width, style):
    wrapped = textwrap.fill(style(PROSE), width, break_on_hyphens=False)
    assert segment(Words.from_text(wrapped)).words.forms == Words.from_text(style(PROSE)).forms
    assert sentences(wrapped) == sentences(style(PROSE))


@pytest.mark.parametrize("style", [str, str.upper, str.lower])
def test_sections_in_any_letter_case(style):
    expected = {
        "Hospital": None,
        "Descartar": "clinical_data",
        "colon": "family_history",
        "Ganglio": "macroscopy",
        "Nidos": "microscopy",
        "S100": "immunohistochemistry",
        "nodular": "diagnosis",
        "ulcerado": "comment",
        "libres": "diagnosis",
        "ampliar": "comment",
        "BRAF": "addendum",
        "servicio": None,
    }
    quotes = segments(style(REPORT))
    sections = {word: next(part.section for quoted, part in quotes if style(word) in quoted) for word in expected}
    assert sections == expected


def test_fields():
    quotes = segments(REPORT)
    words = segment(Words.from_text(REPORT)).words
    fields = [part for quoted, part in quotes if re.match("A\\. |Breslow", quoted)]
    assert [words.forms[value] for part in fields for value in part.values] == ["melanoma", "2"]


@pytest.mark.parametrize(
    ("text", "section"),
    [
        ("Dx de envío: x", "clinical_data"),
        ("Diagnóstico clínico: x", "clinical_data"),
        ("D A T O S   C L Í N I C O S\nx", "clinical_data"),
        ("Antecedentes heredofamiliares: x", "family_history"),
        ("Antecedentes personales patológicos\nX", "history"),
        ("Conclusión - x", "diagnosis"),
        ("DIAGNÒSTIC: x", "diagnosis"),
        ("Inmunomarcación:\nX", "immunohistochemistry"),
        ("Informe complementario nº 2\n==========\nX", "addendum"),
        ("Diagnóstico diferencial: x", None),
        ("Historia clínica 0098123\nX", None),
        ("Acude tras el diagnóstico: x", None),
        ("Antecedentes familiares: ninguno. Acude por x", None),
        ("Antecedentes familiares: ninguno\nX", None),
        ("Antecedentes familiares:\n- Asma\n\nX", None),
    ],
)
def test_what_is_a_heading_and_how_far_it_reaches(text, section):
    assert segments(text)[-1][1].section == section


@given(SOUP | st.text())
@settings(max_examples=400)
def test_segments_cover_the_words_and_no_offset_moves(text):
    words = Words.from_text(text)
    segmentation = segment(words)
    assert [word for part in segmentation.segments for word in part.words] == list(range(len(segmentation.words)))
    triples = zip(segmentation.words.starts, segmentation.words.ends, segmentation.words.forms, strict=True)
    assert [word for word in triples if word[0] < word[1]] == list(
        zip(words.starts, words.ends, words.forms, strict=True)
    )
    item_ends = [part.words.start - 1 for part in segmentation.segments[1:] if part.opens_item]
    assert not any(segmentation.words.forms[mark].isalnum() for mark in item_ends)


def test_an_answer_may_be_wrapped_after_its_no():
    assert sentences("Carcinoma: no\nse puede descartar.") == ["Carcinoma: no se puede descartar."]
