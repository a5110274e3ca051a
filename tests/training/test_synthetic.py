import random
from dataclasses import replace

import pytest

import codifica
from codifica.training.data import gather, read_corpus
from codifica.training.recipe import read_recipe
from codifica.training.synthetic import compounds, synthetic_texts, with_variant
from codifica.training.wordlist import read_wordlist

TASKS = {"cantemist": "tumour_codes", "meddoprof": "occupation_codes"}


def gathered(name, data):
    return gather(read_recipe(name), read_corpus(getattr(data, name)), getattr(data, TASKS[name]))


@pytest.mark.parametrize("name", TASKS)
def test_synthetic_mentions_quote_their_text_and_some_lines_have_none(data, name):
    training_data = gathered(name, data)
    texts = synthetic_texts(training_data, 3000, 1)
    assert texts == synthetic_texts(training_data, 3000, 1) != synthetic_texts(training_data, 3000, 2)
    assert all(text.text[m.start : m.end] == m.text and "{" not in text.text for text in texts for m in text.mentions)
    assert 500 < sum(not text.mentions for text in texts) < 1000
    assert any(m.text == text.text for text in texts for m in text.mentions)


def test_another_corpus_gets_its_own_sentences_and_none_of_the_word_lists_lines(data):
    training_data = gathered("cantemist", data)
    texts = synthetic_texts(replace(training_data, task=replace(training_data.task, labels=["OTHER"])), 200, 1)
    openings = ("La biopsia muestra ", "Diagnóstico: ", "Se confirma ")
    assert len(texts) == 200 and all(text.text.startswith(openings) for text in texts)


@pytest.mark.parametrize("name", TASKS)
def test_every_code_of_a_word_list_is_valid(name):
    task = codifica.load(name).task
    terms = read_wordlist(read_recipe(name).wordlist).terms(task.scheme)
    assert len(terms) > 2000 and {code for _, code in terms} <= set(task.codes)


def test_a_variant_changes_the_code_with_the_words():
    generator, wordlist = random.Random(0), read_wordlist("tumours")
    made = dict(
        with_variant(*term, wordlist, generator) for term in [("CDI", "8500/3"), ("meningioma", "9530/0")] * 500
    )
    assert (made["CDI grado 2"], made["meningioma grado I"]) == ("8500/32", "9530/01")
    assert {code for term, code in made.items() if "meningioma" in term} == {"9530/01"}


def test_a_term_with_a_glued_prefix_joins_the_lexicon(data):
    assert "exalbañil" in compounds(gathered("meddoprof", data))
