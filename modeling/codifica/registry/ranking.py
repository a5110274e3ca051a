"""Log-linear choices among candidates. tools/fit_registry.py fits the weights."""

import math
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import itemgetter, mul
from typing import Generic, NamedTuple, TypeVar

from codifica.core.resources import read_resource

Item = TypeVar("Item")
#: A feature that is left out is 0.
Features = dict[str, float]
#: The value of a feature that is one word of many, so that no few of them outweigh the rest.
WORD_VALUE = 0.7
#: By decision, by genre, by feature.
FeatureWeights = Mapping[str, Mapping[str, Mapping[str, float]]]


class Candidate(NamedTuple, Generic[Item]):
    item: Item
    features: Features


def bundled_weights() -> FeatureWeights:
    return read_resource("registry/weights.toml")


class Ranker(NamedTuple):
    weights: FeatureWeights
    #: `report` or `case`.
    genre: str

    def logit(self, decision: str, features: Features) -> float:
        weights = self.weights[decision][self.genre]
        return sum(map(mul, map(weights.get, features, repeat(0)), features.values()))

    def probability(self, decision: str, *features: Features) -> float:
        """That the answer is yes, for any of them."""
        odds = sum(math.exp(self.logit(decision, its)) for its in features)
        return odds / (1 + odds)

    def ranked(self, decision: str, candidates: Sequence[Candidate[Item]]) -> list[tuple[Item, float]]:
        """Best first, with probabilities that add up to 1."""
        weight, zeros = self.weights[decision][self.genre].get, repeat(0)
        odds = [math.exp(sum(map(mul, map(weight, its, zeros), its.values()))) for _, its in candidates]
        total = sum(odds)
        shares = [(item, its / total) for (item, _), its in zip(candidates, odds, strict=True)]
        return sorted(shares, key=itemgetter(1), reverse=True)
