import numpy as np
import pytest

from codifica.pipeline.spans import best_disjoint
from codifica.pipeline.tags import Span, TagSet, span_probabilities


def test_rival_spans_share_the_probability():
    # O, B, I, E, S: the first word alone, or the first two together.
    probabilities = np.array([[0.1, 0.6, 0, 0, 0.3], [0.4, 0, 0, 0.6, 0]])
    spans = span_probabilities(probabilities, TagSet(["A"], "bioes"))
    assert spans == {Span(range(1), "A"): pytest.approx(0.3), Span(range(2), "A"): pytest.approx(0.6)}
    as_bio = TagSet(["A"], "bioes").convert(probabilities, TagSet(["A"]))
    assert span_probabilities(as_bio, TagSet(["A"])) == pytest.approx(spans)


def test_of_overlapping_spans_the_likeliest_is_kept():
    long, head, tail, weak = (Span(range(*edges), "T") for edges in ((0, 3), (0, 1), (2, 4), (5, 6)))
    assert [*best_disjoint({tail: 0.8, weak: 0.2, long: 0.6, head: 0.5}, 0.4)] == [head, tail]
