"""Mentions that one tag a word cannot hold: those inside another, and those in several fragments."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from codifica.pipeline.tags import (
    FIRST_FRAGMENT,
    LATER_FRAGMENT,
    MIN_PROBABILITY,
    NESTED_MENTION,
    Span,
    TagSet,
    span_probabilities,
)

#: In words, between two fragments.
LONGEST_GAP = 64
MOST_FRAGMENTS = 3
#: A fragment's share of a partner halves with every so many words between them.
_HALF_DISTANCE = 16


class LayerProbabilities(NamedTuple):
    """What each layer of tags makes of a span. For a discontinuous one, `later` is the product of its fragments'."""

    outer: float = 0
    nested: float = 0
    first: float = 0
    later: float = 0

    def of_mention(self, span: Span) -> float:
        gap = sum(map(len, span.gaps))
        return min(self.outer + self.nested + self.first * self.later * 0.5 ** (gap / _HALF_DISTANCE), 1)


def layered_spans(
    outer: Mapping[Span, float], layers: Mapping[str, np.ndarray], labels: list[str]
) -> dict[Span, LayerProbabilities]:
    """The outer layer's spans, and the likely ones of any other layers of mentions."""
    tags = TagSet(labels)
    nested, firsts, laters = (
        span_probabilities(layers[name], tags) if name in layers else {}
        for name in (NESTED_MENTION, FIRST_FRAGMENT, LATER_FRAGMENT)
    )
    found = {span: LayerProbabilities(outer.get(span, 0), nested.get(span, 0)) for span in (*outer, *nested)}
    starts, ordered = np.array([span.words.start for span in laters]), [*laters.items()]

    def continued(span: Span, its: LayerProbabilities) -> Iterator[tuple[Span, LayerProbabilities]]:
        low, high = starts.searchsorted([span.words.stop, span.words.stop + LONGEST_GAP], "right")
        for later, probability in ordered[low:high]:
            longer, joint = span.with_fragment(later.words), its._replace(later=its.later * probability)
            if later.label == span.label and joint.of_mention(longer) >= MIN_PROBABILITY:
                yield longer, joint
                yield from continued(longer, joint) if len(longer.gaps) + 1 < MOST_FRAGMENTS else ()

    for span, probability in firsts.items():
        found.update(continued(span, LayerProbabilities(first=probability, later=1)))
    return found
