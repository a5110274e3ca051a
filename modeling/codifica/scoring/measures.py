"""Micro-averaged F1 over exact spans, and mean average precision."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

#: A span and what is said of it: a label, a class or a code.
LabelledSpan = tuple[Hashable, str]


class Counts(NamedTuple):
    right: int = 0
    predicted: int = 0
    gold: int = 0

    def scores(self) -> dict[str, float]:
        return {
            "precision": self.right / self.predicted if self.predicted else 0.0,
            "recall": self.right / self.gold if self.gold else 0.0,
            "f1": 2 * self.right / (self.predicted + self.gold) if self.right else 0.0,
        }


def total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def count_matches(predicted: Iterable[LabelledSpan], gold: Iterable[LabelledSpan]) -> Counts:
    """Count one document. A gold span with two values counts once, and either is right."""
    accepted = defaultdict(set)
    for span, value in gold:
        accepted[span].add(value)
    found = set(predicted)
    right = {span for span, value in found if value in accepted.get(span, ())}
    wrong = sum(value not in accepted.get(span, ()) for span, value in found)
    return Counts(len(right), len(right) + wrong, len(accepted))


def average_precision(ranked: Sequence[str], gold: Iterable[str]) -> float:
    """Letter case is ignored, and a repeated code keeps its first place."""
    relevant = {code.lower() for code in gold}
    ranks = [rank for rank, code in enumerate(dict.fromkeys(map(str.lower, ranked)), 1) if code in relevant]
    return sum(found / rank for found, rank in enumerate(ranks, 1)) / len(relevant) if relevant else 0.0


def mean_average_precision(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> float:
    """Over the pairs of ranked and gold codes that have a gold code."""
    precisions = [average_precision(ranked, gold) for ranked, gold in pairs if gold]
    return sum(precisions) / len(precisions) if precisions else 0.0
