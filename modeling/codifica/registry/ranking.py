"""The log-linear models behind the registry's choices. tools/fit_registry.py fits their weights."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, chain, repeat
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

_Candidate = TypeVar("_Candidate")
#: Each feature's value, by the name that keys its weight. A feature that is left out is 0.
Features = dict[str, float]
#: The weights by decision, by document type and by feature.
FeatureWeights = Mapping[str, Mapping[str, Mapping[str, float]]]
#: The value of a feature that is one word of many, so that no few of them outweigh the rest.
WORD_VALUE = 0.7
#: The ways in which a line or a sentence begins. Each has its own table of which label follows which.
OPENINGS = ("heading", "label", "line", "sentence")
#: A sweep rescales its weights once in so many steps, which is far too few for them to overflow or vanish.
_UNSCALED_STEPS = 8


class Ranker(NamedTuple):
    """Makes each decision, such as `organ` or `principal`, by its weights for reports or for cases."""

    weights: FeatureWeights
    document_type: str

    def _odds(self, decision: str, rows: Iterable[Features]) -> list[float]:
        weights, odds = self.weights[decision][self.document_type], []
        for features in rows:
            total = 0.0
            for name, value in features.items():
                if value and name in weights:
                    total += weights[name] * value
            odds.append(math.exp(total))
        return odds

    def probability(self, decision: str, *rows: Features) -> float:
        """Return the probability that a decision is yes for any of the rows of features."""
        odds = sum(self._odds(decision, rows))
        return odds / (1 + odds)

    def ranked(self, decision: str, candidates: Mapping[_Candidate, Features]) -> list[tuple[_Candidate, float]]:
        """Return the candidates, best first, with probabilities that add up to 1."""
        odds = self._odds(decision, candidates.values())
        total = sum(odds)
        return sorted(zip(candidates, [share / total for share in odds], strict=True), key=itemgetter(1), reverse=True)


def likeliest(ranked: Sequence[tuple[_Candidate, float]], group: Callable[..., Hashable]) -> tuple[_Candidate, float]:
    """Return the best candidate of the group that has the most probability in all, and that group's probability."""
    totals: dict[Hashable, float] = defaultdict(float)
    for candidate, probability in ranked:
        totals[group(candidate)] += probability
    best = max(totals, key=totals.__getitem__)
    return next(candidate for candidate, _ in ranked if group(candidate) == best), totals[best]


class Unit(NamedTuple):
    """A line or a sentence as a `SequenceModel` sees it: the names of its features, and one of the `OPENINGS`."""

    features: list[str]
    opening: str


def transition_names(labels: Sequence[str]) -> list[str]:
    """Return the name of the row of weights for each opening and each previous label."""
    return [f"{opening} after {label}" for opening in OPENINGS for label in labels]


class SequenceModel:
    """A linear-chain conditional random field that labels a text's lines or sentences."""

    def __init__(self, labels: Sequence[str], names: Sequence[str], weights: np.ndarray) -> None:
        """`weights` has a row for each of the `names` of features and transitions, and a column for each label."""
        self.labels, self.names, self.weights = labels, names, weights
        self._rows = {name: row for row, name in enumerate(names)}
        transitions = np.exp(weights[[self._rows[name] for name in transition_names(labels)]])
        self._transitions = transitions.reshape(len(OPENINGS), len(labels), len(labels))
        #: The last row, of zeros, is that of every unknown feature.
        self._padded_weights = np.pad(weights.astype(np.float64), ((0, 1), (0, 0)))

    def probabilities(self, units: Sequence[Unit], extra_scores: np.ndarray | int = 0) -> np.ndarray:
        """Return each label's probability at each unit, by forward-backward. Each unit must have a feature."""
        features = [unit.features for unit in units]
        rows = np.fromiter(map(self._rows.get, chain.from_iterable(features), repeat(-1)), np.int64)
        starts = list(accumulate(map(len, features[:-1]), initial=0))
        scores = np.add.reduceat(self._padded_weights.take(rows, 0), starts) + extra_scores
        odds = np.exp(scores - scores.max(1, keepdims=True))
        steps = self._transitions.take([OPENINGS.index(unit.opening) for unit in units], 0)[1:] * odds[1:, None]
        joint = _swept(odds[0], steps) * _swept(np.ones(len(self.labels)), steps[::-1].swapaxes(1, 2))[::-1]
        return np.asarray(joint / joint.sum(1, keepdims=True))


def _swept(first: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return a row of weights, and then its product with each matrix in turn. Each row has a scale of its own."""
    rows = [first]
    for number, step in enumerate(steps, 1):
        row = rows[-1].dot(step)
        rows.append(row if number % _UNSCALED_STEPS else row / row.sum())
    return np.array(rows)
