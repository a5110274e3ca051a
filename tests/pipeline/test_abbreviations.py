import pytest

from codifica import Document
from codifica.core.schemes import SCHEMES
from codifica.pipeline.abbreviations import find_abbreviations
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.codes import link_spans
from codifica.pipeline.spans import mention_at
from codifica.pipeline.tags import Span


class Recorder:
    reads_context = False

    def rank_codes(self, queries, top_k):
        self.terms = [query.term for query in queries]
        return [[("8000/3", 1.0)] for _ in queries]


def followed(text, *found):
    """Return the mentions after the stage, and the terms that the linker is then asked about."""
    analysis, linker = Analysis.from_document(Document("", text)), Recorder()
    for quote in found:
        span = Span(analysis.words.touching(text.index(quote), text.index(quote) + len(quote)), "T")
        analysis.spans[span], analysis.mentions[span] = 0.8, mention_at(analysis.words, span, 0.8)
    analysis.document.mentions = list(analysis.mentions.values())
    find_abbreviations([analysis])
    link_spans([analysis], SCHEMES["icdo"], linker)
    assert all(text[m.start : m.end] == m.text and m.code for m in analysis.document.mentions)
    return [m.text for m in analysis.document.mentions], linker.terms


def test_an_abbreviation_is_coded_as_its_long_form_and_makes_no_mention_of_its_own():
    text = "El MM es un melanoma maligno (MM) de 3 MM."
    assert followed(text, "MM", "melanoma maligno") == (["MM", "melanoma maligno"], ["melanoma maligno"] * 2)


def test_it_is_spelt_out_inside_a_longer_mention_but_not_in_its_own_definition():
    text = "Carcinoma de células renales (CCR) papilar. Luego, CCR metastásico."
    found = ["Carcinoma de células renales (CCR) papilar", "CCR metastásico"]
    assert followed(text, *found) == (found, [found[0], "Carcinoma de células renales metastásico"])


@pytest.mark.parametrize(
    "text, short",
    [
        ("LSD: Melanoma en el pulmón (LSD).", "LSD"),
        ("MM: Melanoma, mediastino (MM).", "MM"),
        ("mano: Melanoma (mano).", "mano"),
    ],
)
def test_other_words_in_brackets_stand_for_nothing(text, short):
    assert followed(text, short, "Melanoma")[1] == [short, "Melanoma"]
