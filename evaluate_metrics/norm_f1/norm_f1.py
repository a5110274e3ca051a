"""Micro-averaged precision, recall and F1 of mentions whose offsets and code are exactly right."""

from typing import Any

import datasets
import evaluate

from codifica.scoring.measures import mention_scores

_OFFSET = datasets.Value("int64")
_MENTIONS = datasets.List({"start": _OFFSET, "end": _OFFSET, "code": datasets.Value("string")})


class NormF1(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=__doc__,
            citation="",
            inputs_description="For each document, a list of mentions with `start`, `end` and `code`.",
            features=datasets.Features({"predictions": _MENTIONS, "references": _MENTIONS}),
        )

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, float]:
        return mention_scores(predictions, references, "code")
