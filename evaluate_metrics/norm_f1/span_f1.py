"""Micro-averaged F1 over exact spans. It needs only the standard library, and codifica scores with it too."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

#: A span and what is said of it: a label, a class or a code.
LabelledSpan = tuple[Hashable, str]


class Counts(NamedTuple):
    """The numbers of right, predicted and gold spans."""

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
    distinct = set(predicted)
    right = {span for span, value in distinct if value in accepted.get(span, ())}
    wrong = sum(value not in accepted.get(span, ()) for span, value in distinct)
    return Counts(len(right), len(right) + wrong, len(accepted))
