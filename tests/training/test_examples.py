import json
import random

import numpy as np
import pytest

import codifica
from codifica.compact.term_features import content_stems, term_features
from codifica.core.migrations import migrate_run, recipe_to_resume
from codifica.core.schemes import SCHEMES
from codifica.text.words import wording
from codifica.training import data as training_data
from codifica.training.examples import Examples, parse_sentence, read_examples
from codifica.training.made_up_terms import misspelt, with_synonyms_swapped
from codifica.training.recipe import read_recipe
from codifica.training.wordlist import Wordlist
from tests import invented, tiny


def test_a_written_sentence_gives_its_text_and_mentions():
    sentence = parse_sentence("Es [albañil|PROFESION|7112.1|class=PACIENTE], hoy [en paro|SITUACION_LABORAL|SCTID: 1].")
    assert sentence.text == "Es albañil, hoy en paro."
    assert [(m.start, m.end, m.label, m.code, m.attributes) for m in sentence.mentions] == [
        (3, 10, "PROFESION", "7112.1", {"class": "PACIENTE"}),
        (16, 23, "SITUACION_LABORAL", "SCTID: 1", {}),
    ]


@pytest.mark.parametrize("name, model", [("tumours", "cantemist"), ("occupations", "meddoprof")])
def test_every_example_fits_its_task_and_no_wording_has_two_codes(name, model):
    task = codifica.load(model).task
    examples = read_examples(name, task.scheme)
    assert examples.terms and examples.for_task(task) == examples
    assert len({wording(term) for term, _ in examples.terms}) == len(examples.terms)
    assert not [sentence for sentence in examples.sentences if set("[]|") & set(sentence.text)]
    mentions = training_data.mentions_in(examples.sentences)
    assert all(m.code in task.codes and m.attributes["class"] in task.attributes["class"] for m in mentions)
    assert read_examples(name, SCHEMES["icd10"]).terms == []


def test_a_word_is_swapped_only_for_one_that_stands_in_for_it_under_three_codes():
    nouns = {"carcinoma": "1", "papiloma": "2", "tumor": "3"}
    terms = [(f"{noun} {word}", code) for noun, code in nouns.items() for word in ("escamoso", "epidermoide")]
    terms += [("quiste escamoso", "4"), ("tumor raro", "3"), ("nevus raro", "5")]
    assert with_synonyms_swapped(terms, 10, random.Random(0)) == [("quiste epidermoide", "4")]


def test_a_misspelling_is_one_slip_and_keeps_its_code():
    slips = misspelt([("carpintero", "7115")], 200, random.Random(0))
    assert {code for _, code in slips} == {"7115"} and {len(term) for term, _ in slips} == {9, 10, 11}
    assert len(set(slips)) > 50 and all(term[0] == "c" for term, _ in slips)


@pytest.mark.parametrize(
    "terms",
    [
        ("enfermera", "Enfermeros"),
        ("conductor de autobús", "conductoras del autobus"),
        ("ayudante de cocina", "alludante cosina"),
        ("rhabdomyosarcoma", "rabdomiosarcomas"),
    ],
)
def test_gender_number_and_spelling_leave_the_stems_alike(terms):
    assert content_stems(wording(terms[0])) == content_stems(wording(terms[1]))


def test_the_features_of_stored_linkers_keep_their_values():
    config = {"buckets": 1000, "stems": True, "bare_terms": True}
    sums = [int(term_features("enfermera de atencion primaria", config, is_bare).sum()) for is_bare in (False, True)]
    assert sums == [43514, 45780]


@pytest.fixture(scope="module")
def taught(data, tmp_path_factory):
    """A tiny model whose index gives "albañil" another code than its corpus does."""
    sentences = [parse_sentence(f"Es [zzyq|PROFESION|7512.1|class=PACIENTE] desde {year}.") for year in range(12)]
    examples = Examples(sentences, [("albañil", "221"), ("qwixo", "11")], Wordlist())
    overrides = tiny.WORDS | {"examples": {"name": "occupations"}, "refinement": {"sentences": 1}}
    overrides |= {"linker.stems": True, "linker.layer_size": 8, "linker.bare_terms": True, "linker.misspellings": 9}
    folder = tmp_path_factory.mktemp("taught")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training_data, "read_examples", lambda *_: examples)
        codifica.train("meddoprof", data.meddoprof, folder, data.occupation_codes, overrides)
    return folder


def test_a_model_learns_the_written_sentences(taught):
    assert [(m.text, m.code) for m in codifica.load(taught).annotate("Es zzyq desde 3.").mentions] == [
        ("zzyq", "7512.1")
    ]


def test_the_index_decides_a_bare_term_and_the_corpus_a_mention(taught):
    model = codifica.load(taught)
    linked = model.link(["albañil", "qwixo", "albañil"], 1, [None, None, "PROFESION"])
    assert [code.code for [code] in linked] == ["221", "11", "7112.1"]


def test_the_linker_with_a_hidden_layer_answers_alike_on_numpy_and_on_torch(taught):
    linker = codifica.load(taught).linker
    features = term_features("panaderos", vars(linker.config), is_bare=True)
    probabilities = linker(**linker.stack([features]))["logits"].softmax(-1).detach().numpy()
    assert np.allclose([code.score for code in linker.link("panaderos", 3)], -np.sort(-probabilities[0])[:3], atol=1e-4)


def test_fine_tuning_keeps_the_kind_and_the_weights_of_such_a_linker(taught, tmp_path):
    overrides = {"base": str(taught), "training.epochs": 1, "linker.training.epochs": 1}
    model = codifica.train("meddoprof-finetune", invented.occupation_notes(2), tmp_path, overrides=overrides)
    assert model.link("qwixo")[0].code == "11" and model.linker.config.layer_size == 8


def test_a_run_begun_before_the_examples_ends_with_its_own_recipe(root):
    stored = json.loads((root / "tests/stored/2/reranked/run.json").read_bytes())
    resumed = read_recipe(recipe_to_resume(stored, read_recipe("cantemist-reranked").model_dump()))
    assert resumed == read_recipe(migrate_run(stored)["recipe"]) and resumed.examples is None
    today = {"recipe": read_recipe("cantemist-reranked", {"examples": None}).model_dump()}
    assert recipe_to_resume(today, read_recipe("cantemist-reranked").model_dump()) is None
