"""How a laboratory prints a report changes nothing of its row."""

import random
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codifica.registry.parts import _TICK_BOX, _TICK_BOX_OPENINGS, bundled_part_models
from codifica.text.segmentation import segment
from codifica.text.words import Words, matches_at
from tests.registry.rows import summary
from tools.layouts import Printout, diagnosis_first, in_capitals, with_furniture, with_page_break, wrapped

REPORTS = tomllib.loads(Path(__file__).with_name("printouts.toml").read_text(encoding="utf-8"))
LETTERHEADS = [
    "INSTITUTO ONCOLÓGICO DEL LITORAL\nUnidad de Mama y Tumores Cutáneos\nAvda. del Puerto, 14",
    "Hospital Comarcal de Valdeolmos - Servicio de Anatomía Patológica\nNHC: 883120   Biopsia: B24-C189",
    "Laboratorio Central de Patología\nTel. 900 000 000\nFecha de recepción: 03/04/2024",
]
FOOTERS = [
    "Informe validado electrónicamente. Codificado según CIE-O.",
    "Los casos de cáncer se comunican al Registro de Tumores.\nDocumento confidencial.",
    "Página 2 de 2",
]
PAGE_BREAKS = ["Página 1 de 2", "Página 1 de 2\n\fHospital del Litoral - Servicio de Anatomía Patológica"]


def printout(name):
    parts = {"before": "clinical", "diagnosis": "diagnosis", "after": "comment"}
    return Printout.joined(*(Printout.plain(REPORTS[name][key], part) for key, part in parts.items()))


def result(document):
    return "; ".join(summary(document)), document.tumours[0].facts if document.reportable else {}


@pytest.mark.parametrize("name", REPORTS)
def test_a_printout_gives_its_row_and_its_facts(code, name):
    document = code(printout(name).text)
    assert result(document) == (REPORTS[name]["row"], REPORTS[name]["facts"])
    assert document.document_type == "report" and (document.reportable or not document.needs_review)


CHANGES = {
    "furniture": lambda report, chance: with_furniture(report, chance.choice(LETTERHEADS), chance.choice(FOOTERS)),
    "wrapped lines": lambda report, chance: wrapped(report, chance.randrange(50, 100)),
    "a page break": lambda report, chance: with_page_break(report, chance.choice(PAGE_BREAKS), chance),
    "capitals": lambda report, chance: in_capitals(report),
    "the diagnosis first": lambda report, chance: diagnosis_first(report),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", REPORTS)
def test_another_layout_changes_no_row(code, name, change):
    report = printout(name)
    for text in {CHANGES[change](report, random.Random(seed)).text for seed in range(20)}:
        assert text != report.text
        assert result(code(text)) == (REPORTS[name]["row"], REPORTS[name]["facts"]), text


PIECES = [
    "EPIDER-\nMOIDE",
    ".",
    " de",
    " no",
    "\n",
    "\r\n",
    " ",
    "[ ]",
    "[X]",
    "( )",
    ":",
    "Página 1 de 2",
    "carcinoma",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_what_is_left_to_read_keeps_its_offsets(text):
    readable = bundled_part_models().readable_text(segment(Words.from_text(text)))
    assert len(readable) == len(text)
    assert all(new == old for new, old in zip(readable, text, strict=True) if new.isalnum())


@given(st.text("[]() _xa☐□◻❑○☒☑■✅●✓"))
def test_a_search_from_the_openings_misses_no_tick_box(text):
    found = matches_at(_TICK_BOX, _TICK_BOX_OPENINGS, text)
    assert [box.span() for box in found] == [box.span() for box in _TICK_BOX.finditer(text)]
