import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import codifica
from codifica.runtime.convolution import DILATIONS, Convolution, convolution_shapes, spaced
from codifica.runtime.lstm import BiLstm
from codifica.runtime.members import Member
from codifica.runtime.weights import Weights
from tests import invented

LENGTHS = st.lists(st.integers(1, 9), min_size=1, max_size=4)


@given(st.lists(st.lists(st.integers(0, 11), min_size=4, max_size=4).map(sorted), min_size=1, max_size=4))
def test_an_lstm_gives_a_run_the_states_that_it_has_within_what_it_sees(bounds):
    torch.manual_seed(0)
    lstms = torch.nn.ModuleDict({name: torch.nn.LSTM(3, 2) for name in ("rightward", "leftward")})
    vectors, (lows, starts, stops, highs) = torch.randn(12, 3) * 30, np.add(bounds, [0, 0, 1, 1]).T
    ours = BiLstm(Weights({name: its.numpy() for name, its in lstms.state_dict().items()}), 3, 4)
    expected = [
        torch.cat([lstms.rightward(seen)[0], lstms.leftward(seen.flip(0))[0].flip(0)], 1)[start - low : stop - low]
        for low, start, stop, high in zip(lows, starts, stops, highs, strict=True)
        for seen in [vectors[low:high]]
    ]
    found = ours(vectors.numpy(), np.arange(12), (starts, stops), (lows, highs))
    np.testing.assert_allclose(found, torch.cat(expected).detach(), atol=1e-5)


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
    np.testing.assert_allclose(logits(sentences), np.concatenate([logits([its]) for its in sentences]))


@pytest.mark.parametrize("name", ["cantemist", "reranked"])
def test_the_convolution_spares_the_lstms_most_words_and_changes_few_mentions(checkpoint, monkeypatch, name):
    texts, read, logits = [note.text for note in invented.tumour_notes(40)], [], Member.logits
    monkeypatch.setattr(Member, "logits", lambda *its: read.append(len(found := logits(*its))) or found)
    model, results = codifica.load(checkpoint(name) if name == "reranked" else name), []
    for size in (model.config.convolution, None):
        model.config.convolution = size
        read.clear()
        found = {(n, m.start, m.end, m.code) for n, its in enumerate(model.annotate(texts)) for m in its.mentions}
        results.append((found, sum(read)))
    (fast, few), (whole, many) = results
    assert few < many / 2 and len(fast ^ whole) <= len(whole) / 20


def test_a_convolution_does_not_hide_what_the_lstms_learn_later():
    model = codifica.load()
    assert model.annotate("Presenta metástasis.").mentions
    with torch.no_grad():
        model.tag_head.bias[0] += 50
    assert not model.annotate("Presenta metástasis.").mentions
