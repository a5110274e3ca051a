from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from codifica.models.layers import Crf
from codifica.pipeline.tags import Span, TagSet


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 4), st.sampled_from("AB")), max_size=8),
    st.sampled_from(["bio", "bioes"]),
    st.booleans(),
)
def test_gold_spans_survive_encoding_and_decoding(layout, scheme, constrained):
    spans, position = [], 0
    for gap, length, label in layout:
        spans.append(Span(range(position + gap, position + gap + length), label))
        position += gap + length
    tags = TagSet(["A", "B"], scheme)
    probabilities = np.eye(len(tags))[tags.encode(spans, position)]
    assert tags.spans(tags.decode(probabilities, constrained)) == spans


def test_constrained_decoding_mends_an_impossible_sequence():
    tags = TagSet(["A"])
    probabilities = np.array([[0.6, 0.4, 0.0], [0.0, 0.1, 0.9]])
    assert tags.spans(tags.decode(probabilities, False)) == [Span(range(1, 2), "A")]
    assert tags.spans(tags.decode(probabilities, True)) == [Span(range(2), "A")]


def test_the_crf_agrees_with_enumerating_every_sequence():
    torch.manual_seed(0)
    crf = Crf(TagSet(["A"], "bioes"))
    torch.nn.init.normal_(crf.transitions)
    emissions = torch.randn(1, 5, 5).log_softmax(-1)
    mask = torch.tensor([[False, True, True, True, False]])
    transitions = crf._log_transitions().detach()
    paths = list(product(range(5), repeat=3))
    scores = [
        sum(emissions[0, 1 + word, tag] for word, tag in enumerate(path)) + sum(transitions[s] for s in pairwise(path))
        for path in paths
    ]
    weights = torch.stack(scores).softmax(0).numpy()
    loss = crf.loss(emissions, torch.eye(5)[[0, 1, 3, 0, 0]][None], mask)
    assert loss.item() == pytest.approx(-np.log(weights[paths.index((1, 3, 0))]), abs=1e-4)
    middle = [sum(weight for weight, path in zip(weights, paths, strict=True) if path[1] == tag) for tag in range(5)]
    assert crf.marginals(emissions, mask)[0, 2].tolist() == pytest.approx(middle, abs=1e-5)
