"""From a model's raw score to the probability that span and code are both right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from codifica.core.record import scored_items
from codifica.pipeline.analysis import Analysis

_EDGE = 1e-7


def log_odds(probability: float) -> float:
    probability = min(max(probability, _EDGE), 1 - _EDGE)
    return math.log(probability / (1 - probability))


def calibrated(score: float, calibration: Sequence[float] | None) -> float:
    """Platt scaling by a slope and an intercept. It never changes which of two scores is higher."""
    if calibration is not None:
        slope, intercept = calibration
        score = 1 / (1 + math.exp(-slope * log_odds(score) - intercept))
    return round(score, 6)


@dataclass
class Calibration:
    #: The slope and intercept, or None to round the scores only.
    curve: Sequence[float] | None

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            for item in scored_items(analysis.document):
                item.score = calibrated(item.score or 0, self.curve)
            if analysis.overridden:
                _restore_certainty(analysis)


def _restore_certainty(analysis: Analysis) -> None:
    """The curve is of the model's errors, and says nothing of a user's own codes."""
    mentions = [mention for span, mention in analysis.mentions.items() if span in analysis.overridden]
    codes, certain = analysis.document.codes, {mention.code for mention in mentions}
    for mention in mentions:
        mention.score = 1.0
    for code in codes:
        code.score = 1.0 if code.code in certain else code.score
    codes.sort(key=lambda code: code.code not in certain)
