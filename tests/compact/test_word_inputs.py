import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import PreTrainedTokenizerFast

import codifica
from codifica.compact.word_inputs import TermLexicon, spelling, word_inputs
from codifica.text.wordings import combined
from codifica.text.words import Words

RUNS = st.lists(st.integers(0, 3), min_size=1, max_size=4)


def test_the_encoder_runs_on_its_tokenizers_output_alone(checkpoint):
    model = codifica.load(checkpoint("reranked"))
    texts = ["DIAGNÓSTICO: Linfoma de Hodgkin (pT2), tras 15 días.", "Xantoastrocitoma"]
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=model.splitter.tokenizer, pad_token="[PAD]")
    ours = [model.splitter.split(Words.from_text(text).forms) for text in texts]
    batch = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
    for states, ids, subwords in zip(model.encoder(**batch).last_hidden_state, batch.input_ids, ours, strict=True):
        assert ids[: len(subwords.ids)].tolist() == subwords.ids.tolist()
        alone = model.encoder(torch.tensor(subwords.ids)[None]).last_hidden_state[0]
        torch.testing.assert_close(states[: len(alone)], alone)
    assert len(subwords.ids) > 1 and (alone == alone[0]).all()


def test_a_words_affixes_do_not_depend_on_how_it_is_split():
    entries = ["sarcoma", "s", "sar", "lipoma", "a", "rco", "m", "coma"]
    ids = np.array([[0, 1, 4, 5, 6, 4, 2, 7, 3]])
    config, spellings = {"first_continuation": 4, "buckets": 2**40}, np.array([*map(spelling, entries)])
    words = word_inputs(ids, np.ones_like(ids), config, spellings, TermLexicon.from_terms([]))
    whole, letters, halves, other = words.buckets[words.entries[0], 1:].tolist()
    assert whole == letters == halves
    assert [mine == theirs for mine, theirs in zip(whole, other, strict=True)] == [False, False, True, True, False]


@given(st.lists(RUNS, max_size=5), st.lists(RUNS, min_size=1, max_size=3))
def test_lexicon_features_mark_the_longest_term_at_each_word_of_a_row(terms, rows):
    expected = []
    for row in rows:
        features = [any(word in t for t in terms) + 2 * any(word == t[0] for t in terms) for word in row]
        for start in range(len(row)):
            if length := max((len(t) for t in terms if row[start : start + len(t)] == t), default=0):
                features[start] |= 4
                features[start + length - 1] |= 16
                for place in range(start + 1, start + length):
                    features[place] |= 8
        expected += features
    lengths = np.array([*map(len, rows)])
    lexicon = TermLexicon.from_terms(combined(7, np.array(term)) for term in terms)
    assert lexicon.features(combined(7, np.concatenate(rows)), lengths.cumsum().repeat(lengths)).tolist() == expected


@pytest.mark.parametrize("name", ["cantemist", "meddoprof"])
def test_a_notes_result_does_not_depend_on_the_notes_beside_it(root, name):
    model, texts = codifica.load(name), [path.read_text("utf-8") for path in root.glob("examples/*/*.txt")]
    for together, alone in zip(model.annotate(texts), map(model.annotate, texts), strict=True):
        assert [(m.offsets, m.code) for m in together.mentions] == [(m.offsets, m.code) for m in alone.mentions]
        assert [m.score for m in together.mentions] == pytest.approx([m.score for m in alone.mentions], abs=1e-3)


def test_the_gate_skips_only_long_sentences_without_a_telling_word():
    model = codifica.load()
    empty = "Acude a la consulta acompañada de su hija porque desde hace dos días tiene tos y algo de fiebre"
    texts = [Words.from_text(text) for text in (empty, f"{empty} y un linfoma", "Tiene tos")]
    is_read = [bool((scores.tags[:, 0] < 1).any()) for scores in model.score_words(texts, [[]] * 3, 1)]
    assert is_read == [False, True, True]
