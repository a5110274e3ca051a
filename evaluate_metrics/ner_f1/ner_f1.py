"""Micro-averaged precision, recall and F1 of mentions whose offsets and label are exactly right."""

from typing import Any

import datasets
import evaluate

from codifica.scoring.measures import mention_scores

_OFFSET = datasets.Value("int64")
_MENTIONS = datasets.List({"start": _OFFSET, "end": _OFFSET, "label": datasets.Value("string")})


class NerF1(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=__doc__,
            citation="",
            inputs_description="For each document, a list of mentions with `start`, `end` and `label`.",
            features=datasets.Features({"predictions": _MENTIONS, "references": _MENTIONS}),
        )

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, float]:
        return mention_scores(predictions, references, "label")
