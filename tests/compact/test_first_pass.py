import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import codifica
from codifica.compact.arrays import Weights
from codifica.compact.first_pass import DILATIONS, Convolution, convolution_shapes, spaced
from codifica.compact.network import BiLstm, Member, WordRuns
from tests import invented

LENGTHS = st.lists(st.integers(1, 9), min_size=1, max_size=4)


@given(LENGTHS, st.sets(st.integers(0, 35)), st.integers(0, 4))
def test_an_lstm_reads_up_to_a_run_and_on_from_any_run_that_it_meets(lengths, wanted, reach):
    torch.manual_seed(0)
    lstms = torch.nn.ModuleDict({name: torch.nn.LSTM(3, 2) for name in ("rightward", "leftward")})
    vectors, sentences = torch.randn(sum(lengths), 3) * 30, WordRuns(np.array(lengths))
    runs = sentences.near(np.array(sorted({0, *(word % len(vectors) for word in wanted)})), 0)
    lows, highs = map(list, seen := sentences.around(*runs, reach))
    for n in range(1, len(lows)):
        lows[n] = lows[n - 1] if lows[n] < runs[1][n - 1] else lows[n]
        highs[-n - 1] = highs[-n] if highs[-n - 1] > runs[0][-n] else highs[-n - 1]
    expected = [
        torch.cat([rightward[start - low :], leftward[: stop - start]], 1)
        for low, start, stop, high in zip(lows, *runs, highs, strict=True)
        for rightward in [lstms.rightward(vectors[low:stop])[0]]
        for leftward in [lstms.leftward(vectors[start:high].flip(0))[0].flip(0)]
    ]
    ours = BiLstm(Weights({name: tensor.numpy() for name, tensor in lstms.state_dict().items()}), 3, 4)
    states = ours(vectors.numpy(), np.arange(len(vectors)), runs, seen)
    np.testing.assert_allclose(states, torch.cat(expected).detach(), atol=1e-5)


def test_a_notes_record_does_not_depend_on_its_neighbours(root):
    lines = (root / "benchmarks/data/reports-e.jsonl").read_bytes().splitlines()[:40]
    model, texts = codifica.load(), ["", *(json.loads(line)["text"] for line in lines), " "]
    for together, alone in zip(model.annotate(texts), map(model.annotate, texts), strict=True):
        assert [(m.offsets, m.code) for m in together.mentions] == [(m.offsets, m.code) for m in alone.mentions]
        assert [m.score for m in together.mentions] == pytest.approx([m.score for m in alone.mentions], abs=1e-4)


@given(LENGTHS)
def test_the_convolution_reads_nothing_of_another_sentence(lengths):
    random, shapes = np.random.default_rng(0), convolution_shapes({"frozen_size": 1, "buckets": 1}, 4, 3)
    convolution = Convolution(**{name: random.normal(size=shape) for name, shape in shapes.items()})

    def logits(sentences):
        positions, length = spaced(np.array([*map(len, sentences)]))
        states, is_word = np.zeros((length, 4)), np.zeros((length, 1), bool)
        states[positions], is_word[positions] = np.concatenate(sentences), True
        return convolution.logits(states, is_word)[positions - sum(DILATIONS)]

    sentences = [random.normal(size=(length, 4)) for length in lengths]
    np.testing.assert_allclose(logits(sentences), np.concatenate([logits([sentence]) for sentence in sentences]))


@pytest.mark.parametrize("name", ["cantemist", "reranked"])
def test_the_convolution_spares_the_lstms_most_words_and_changes_few_mentions(checkpoint, monkeypatch, name):
    texts, read, logits = [note.text for note in invented.tumour_notes(40)], [], Member.logits

    def counted(*arguments):
        result = logits(*arguments)
        read.append(len(result))
        return result

    monkeypatch.setattr(Member, "logits", counted)
    model, results = codifica.load(checkpoint(name) if name == "reranked" else name), []
    for size in (model.config.convolution, None):
        model.config.convolution = size
        read.clear()
        spans = {(n, m.start, m.end, m.code) for n, note in enumerate(model.annotate(texts)) for m in note.mentions}
        results.append((spans, sum(read)))
    (fast, few), (whole, many) = results
    assert few < many / 2 and len(fast ^ whole) <= len(whole) / 20


def test_a_convolution_does_not_hide_what_the_lstms_learn_later():
    model = codifica.load()
    assert model.annotate("Presenta metástasis.").mentions
    with torch.no_grad():
        model.tag_head.bias[0] += 50
    assert not model.annotate("Presenta metástasis.").mentions
