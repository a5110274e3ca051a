"""Mean average precision of each document's ranked codes."""

from typing import Any

import datasets
import evaluate

from .average_precision import mean_average_precision
from .documents import DocumentMetric

_CODES = datasets.List(datasets.Value("string"))


class CodingMap(DocumentMetric):
    """The mean average precision of CANTEMIST's coding track, over every document that has a gold code."""

    source = "codes"

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=__doc__,
            citation="",
            inputs_description="Documents or rows, or for each its codes best first, or its mentions.",
            features=datasets.Features({"predictions": _CODES, "references": _CODES}),
        )

    def extract(self, items: list[Any]) -> list[str]:
        if items and not isinstance(items[0], str) and "start" in items[0]:
            items = sorted(items, key=lambda mention: -(mention.get("score") or 0))
        return [code for item in items if (code := item if isinstance(item, str) else item.get("code"))]

    def _compute(self, predictions: list[list[str]], references: list[list[str]]) -> dict[str, float]:
        return {"map": mean_average_precision(zip(predictions, references, strict=True))}


# `evaluate` takes the first metric class that it finds in this file.
del DocumentMetric
