"""Crude and directly age-standardised rates per 100,000 person-years, with their 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

PER = 100_000
#: The weight of each of the 18 age groups, per cent: Segi's World standard as modified by Doll, and Europe's of 2013.
STANDARDS = {
    "world": (12, 10, 9, 9, 8, 8, 6, 6, 6, 6, 5, 4, 4, 3, 2, 1, 0.5, 0.5),
    "europe": (5, 5.5, 5.5, 5.5, 6, 6, 6.5, 7, 7, 7, 7, 6.5, 6, 5.5, 5, 4, 2.5, 2.5),
}


class Rate(NamedTuple):
    value: float
    low: float
    high: float


def crude_rate(cases: int, person_years: float) -> Rate:
    """Return a rate with its exact Poisson interval, which is the gamma interval of a single count."""
    return _gamma_interval(np.array([cases]), np.array([PER / person_years]))


def standardised_rate(
    cases: Sequence[int], unknown_age: int, person_years: Sequence[float], standard: str
) -> Rate | None:
    """Return the rate of the cases in each age group, or None if no case has an age.

    The cases of unknown age are taken to have the ages of the others, which scales the rate and its interval.
    """
    known_age = sum(cases)
    if unknown_age and not known_age:
        return None
    correction = 1 + unknown_age / known_age if unknown_age else 1
    weights = np.array(STANDARDS[standard]) / 100 * PER / np.array(person_years)
    return _gamma_interval(np.array(cases), weights * correction)


def _gamma_interval(counts: np.ndarray, weights: np.ndarray) -> Rate:
    """Return a weighted sum of Poisson counts, with the interval of Fay and Feuer."""

    def quantile(mean: float, variance: float, probability: float) -> float:
        return float(gammaincinv(mean**2 / variance, probability) * variance / mean) if mean else 0.0

    mean, variance, heaviest = float(weights @ counts), float(weights**2 @ counts), weights.max()
    return Rate(mean, quantile(mean, variance, 0.025), quantile(mean + heaviest, variance + heaviest**2, 0.975))
