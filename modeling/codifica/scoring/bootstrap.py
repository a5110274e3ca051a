"""How sure a strict figure is, and whether one system beats another, from resampling whole documents."""

from typing import Any

import numpy as np

from codifica.scoring.annotations import AnnotationSet
from codifica.scoring.coding_map.average_precision import average_precision
from codifica.scoring.tracks import rankings, strict_counts

_RESAMPLES = 2000


def interval(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> list[float]:
    """Return the strict figure's 95% interval."""
    return np.percentile(_resampled(track, gold, predicted)[1], [2.5, 97.5]).tolist()


def compare_systems(track: str, gold: AnnotationSet, first: AnnotationSet, second: AnnotationSet) -> dict[str, Any]:
    """Compare two systems' strict figures by a paired bootstrap, which scores both on the same resamples.

    The p-value is two-sided: the share of resamples whose difference strays from the observed one by as much as that
    is from zero (Berg-Kirkpatrick, Burkett and Klein, 2012).
    """
    (figure, samples), (other, other_samples) = (_resampled(track, gold, system) for system in (first, second))
    difference, differences = figure - other, samples - other_samples
    return {
        "against": other,
        "difference": difference,
        "interval": np.percentile(differences, [2.5, 97.5]).tolist(),
        "p": float((1 + (abs(differences - difference) >= abs(difference)).sum()) / (1 + _RESAMPLES)),
    }


def _resampled(track: str, gold: AnnotationSet, predicted: AnnotationSet) -> tuple[float, np.ndarray]:
    """Return the figure, and its value on each resample. The seed is fixed, so every system gets the same resamples."""
    # F1 and MAP are both a ratio of two sums over the documents.
    if track == "coding":
        terms = [(average_precision(ranked, codes), bool(codes)) for ranked, codes in rankings(gold, predicted)]
    else:
        terms = [(2 * counts.right, counts.predicted + counts.gold) for counts in strict_counts(track, gold, predicted)]
    table, random = np.array(terms, float), np.random.default_rng(0)
    resamples = (table[random.integers(len(table), size=len(table))] for _ in range(_RESAMPLES))
    sums = np.array([table.sum(0), *(resample.sum(0) for resample in resamples)])
    figures = sums[:, 0] / np.maximum(sums[:, 1], 1)
    return float(figures[0]), figures[1:]
