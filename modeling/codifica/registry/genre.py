"""Telling a pathology report from a case report, by its headings and by all of its words together."""

import math
from collections.abc import Mapping, Sequence
from itertools import repeat

from codifica.text.segments import Segmentation


def genre_features(segmentation: Segmentation, tokens: Sequence[str]) -> tuple[set[str], dict[str, float]]:
    """Return the text's distinct words, and the features of its layout."""
    words = set(tokens)
    headings = [segment.heading for segment in segmentation.segments if segment.heading]
    layout = {"the bias": 1, "the length": math.log(1 + len(words)) - 4}
    layout |= dict.fromkeys((f"heading {heading}" for heading in headings), 1)
    layout |= dict.fromkeys((f"last heading {heading}" for heading in headings[-1:]), 1)
    return words, layout


def word_value(words: set[str]) -> float:
    """Return how much each word counts. It falls with their number, so that no few words can decide."""
    return 1 / math.sqrt(10 + len(words))


def find_genre(segmentation: Segmentation, tokens: Sequence[str], weights: Mapping[str, float]) -> str:
    """Return `report` or `case`."""
    words, layout = genre_features(segmentation, tokens)
    logit = word_value(words) * sum(map(weights.get, words, repeat(0)))
    logit += sum(weights.get(name, 0) * value for name, value in layout.items())
    return "case" if logit > 0 else "report"
