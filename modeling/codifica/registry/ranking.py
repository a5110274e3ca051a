"""The log-linear models behind the registry's choices: among candidates, and along a sequence of lines."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, repeat
from operator import itemgetter, mul
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from codifica.core.resources import read_resource

# MERGED Log-linear choices among candidates. tools/fit_registry.py fits the weights.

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


# MERGED A linear-chain conditional random field that labels a text's lines or sentences. tools/fit_registry.py fits it.

#: How a line or sentence begins. Each kind has its own table of which label follows which.
OPENINGS = ("heading", "label", "line", "sentence")


class Unit(NamedTuple):
    """A line or a sentence, as the model sees it."""

    features: list[str]
    opening: str


def transition_name(opening: str, previous_label: str) -> str:
    return f"{opening} after {previous_label}"


class SequenceModel:
    def __init__(self, labels: Sequence[str], names: Sequence[str], weights: np.ndarray) -> None:
        """`weights` has a row for each of the `names` of features and transitions, and a column for each label."""
        self.labels, self.names, self.weights = labels, names, weights
        self._rows = {name: row for row, name in enumerate(names)}
        self._transitions = {
            opening: np.exp(weights[[self._rows[transition_name(opening, label)] for label in labels]])
            for opening in OPENINGS
        }

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "SequenceModel":
        """Read a table of `parts.toml`, whose lines are a name, a tab, and weights in tenths."""
        names, rows = zip(*(line.split("\t") for line in table["weights"].splitlines()), strict=True)
        return cls(table["labels"], names, np.array(" ".join(rows).split(), float).reshape(len(names), -1) / 10)

    def scores(self, units: Sequence[Unit]) -> np.ndarray:
        """Return how well each label fits each unit alone. Every unit must have a feature that the model knows."""
        rows = [[row for row in map(self._rows.get, unit.features) if row is not None] for unit in units]
        starts = [*accumulate(map(len, rows[:-1]), initial=0)]
        return np.add.reduceat(self.weights[[row for unit_rows in rows for row in unit_rows]], starts)

    def probabilities(self, units: Sequence[Unit], scores: np.ndarray) -> np.ndarray:
        """Return each label's probability at each unit, given all the units, by the forward-backward algorithm."""
        odds = np.exp(scores - scores.max(1, keepdims=True))
        forward, backward = odds.copy(), np.ones_like(odds)
        for place in range(1, len(units)):
            step = forward[place - 1] @ self._transitions[units[place].opening] * odds[place]
            forward[place] = step / step.sum()
        for place in range(len(units) - 1, 0, -1):
            step = self._transitions[units[place].opening] @ (odds[place] * backward[place])
            backward[place - 1] = step / step.sum()
        joint = forward * backward
        return joint / joint.sum(1, keepdims=True)
