"""Mean average precision of ranked codes. It needs only the standard library, and codifica scores with it too."""

from collections.abc import Iterable, Sequence


def average_precision(ranked: Sequence[str], gold: Iterable[str]) -> float:
    """Score one document. Letter case is ignored, and a repeated code keeps its first place."""
    relevant = {code.lower() for code in gold}
    ranks = [rank for rank, code in enumerate(dict.fromkeys(map(str.lower, ranked)), 1) if code in relevant]
    return sum(hits / rank for hits, rank in enumerate(ranks, 1)) / len(relevant) if relevant else 0.0


def mean_average_precision(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> float:
    """Average over the pairs of ranked and gold codes that have a gold code."""
    precisions = [average_precision(ranked, gold) for ranked, gold in pairs if gold]
    return sum(precisions) / len(precisions) if precisions else 0.0
