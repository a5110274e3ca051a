import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codifica
from codifica.core.record import FLAGS
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.assertion import flag_mentions
from codifica.pipeline.pipeline import segment_texts
from codifica.pipeline.tags import Span
from codifica.text.words import Words
from tests import invented
from tests.text.test_segmentation import SOUP

LINES = Path(__file__).with_name("assertion_cases.txt").read_text(encoding="utf-8").splitlines()
CASES = [line.replace("⏎", "\n").split(" | ") for line in LINES if line and not line.startswith("#")]


def asserted(text, offsets):
    analysis = Analysis.from_document(codifica.Document("", text))
    segment_texts([analysis])
    mentions = [codifica.Mention(start, end, text[start:end], "X") for start, end in offsets]
    analysis.mentions = {Span(analysis.words.touching(m.start, m.end), m.label): m for m in mentions}
    flag_mentions([analysis])
    return mentions


def flags(marked):
    marks = enumerate(re.finditer(r"\[(.*?)\]", marked))
    mentions = asserted(re.sub(r"[][]", "", marked), [(m.start() - 2 * n, m.end() - 2 * n - 2) for n, m in marks])
    return " ".join("+".join(flag for flag, is_set in m.attributes.items() if is_set) or "-" for m in mentions)


@pytest.mark.parametrize(("expected", "marked"), CASES)
def test_flags_in_any_letter_case_and_line_ending(expected, marked):
    assert [flags(marked), flags(marked.upper()), flags(marked.replace("\n", "\r\n"))] == [expected] * 3


@given(SOUP, st.integers(1, 4))
@settings(max_examples=400)
def test_any_words_of_any_text_get_their_flags(text, step):
    words = Words.from_text(text)
    for mention in asserted(text, list(zip(words.starts, words.ends, strict=True))[::step]):
        assert list(mention.attributes) == list(FLAGS)
        assert not (mention.attributes["negated"] and mention.attributes["uncertain"])


def test_a_sentence_is_read_once_and_only_if_it_has_a_mention(monkeypatch):
    passages = []
    monkeypatch.setattr("codifica.pipeline.assertion.find_scopes", lambda passage: passages.append(passage) or ())
    flags("Buen estado. Sin [linfoma], [sarcoma] ni [melanoma]. Alta.")
    assert len(passages) == 1


def test_a_documents_code_is_affirmed_only_by_a_plain_mention_of_the_patients(checkpoint):
    text = "Madre con melanoma. Sin metástasis. Posible adenocarcinoma. Diagnóstico: adenocarcinoma."
    codes = codifica.load(checkpoint("dictionary")).annotate(text).codes
    assert {code.code: code.affirmed for code in codes} == {"8720/3": False, "8000/6": False, "8140/3": True}


def test_a_past_or_supposed_mention_still_affirms_its_code(checkpoint):
    document = codifica.load(checkpoint("dictionary")).annotate("Antecedente de melanoma. Riesgo de metástasis.")
    assert [m.attributes["historical"] for m in document.mentions] == [True, False]
    assert [code.affirmed for code in document.codes] == [True, True]


def test_a_corpus_keeps_its_own_attribute_of_a_new_flags_name(cli, tmp_path):
    notes = invented.tumour_notes(10)
    notes = [replace(n, mentions=[replace(m, attributes={"historical": "old"}) for m in n.mentions]) for n in notes]
    model = codifica.train({"kind": "dictionary"}, notes, tmp_path / "model")
    assert model.annotate("Melanoma.").mentions[0].attributes["historical"] == "old"
    assert cli("annotate", "-", "-m", tmp_path / "model", "-o", tmp_path / "a.parquet", stdin=b"Melanoma.").status == 0
