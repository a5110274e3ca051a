"""Codes with scores, best first, and the sums over them."""

from collections.abc import Iterable
from operator import itemgetter

Ranking = list[tuple[str, float]]

#: How many codes are kept for a word or a mention.
SHORTLIST = 5


def add_rankings(rankings: Iterable[Ranking], divisor: float = 1.0) -> Ranking:
    """Sum the scores of each code. Codes that tie keep the order in which they first came."""
    totals: dict[str, float] = {}
    for ranking in rankings:
        for code, score in ranking:
            totals[code] = totals.get(code, 0) + score
    return sorted([(code, total / divisor) for code, total in totals.items()], key=itemgetter(1), reverse=True)


def scaled(ranking: Ranking, factor: float) -> Ranking:
    return [(code, score * factor) for code, score in ranking] if factor else []


def led_by(winner: tuple[str, float], others: Ranking) -> Ranking:
    """A ranking whose winner was chosen by another rule than the score: no other code may outscore it."""
    return [winner, *((code, min(score, winner[1])) for code, score in others if code != winner[0])]
