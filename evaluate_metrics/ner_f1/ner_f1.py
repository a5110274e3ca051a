"""Micro-averaged precision, recall and F1 of mentions whose offsets and label are exactly right."""

from collections.abc import Mapping
from typing import Any

import datasets
import evaluate

from .documents import DocumentMetric
from .span_f1 import count_matches, total

#: What must be right in a mention, besides its offsets.
FIELD = "label"


class NerF1(DocumentMetric):
    """The F1 of the NER track of CANTEMIST and MEDDOPROF."""

    source = "mentions"

    def _info(self) -> evaluate.MetricInfo:
        mentions = datasets.List({"offsets": datasets.List(datasets.Value("int64")), "value": datasets.Value("string")})
        return evaluate.MetricInfo(
            description=__doc__,
            citation="",
            inputs_description=f"Documents or rows, or lists of mentions with `start`, `end` and `{FIELD}`.",
            features=datasets.Features({"predictions": mentions, "references": mentions}),
        )

    def extract(self, items: list[Any]) -> list[Any]:
        if not all(isinstance(item, Mapping) and "start" in item for item in items):
            raise ValueError("expected mentions with a start and an end, not tags")
        spans = (mention.get("fragments") or [(mention["start"], mention["end"])] for mention in items)
        return [
            {"offsets": [edge for fragment in span for edge in fragment], "value": mention.get(FIELD) or ""}
            for mention, span in zip(items, spans, strict=True)
        ]

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, float]:
        predicted, gold = (
            [[(tuple(mention["offsets"]), mention["value"]) for mention in mentions] for mentions in side]
            for side in (predictions, references)
        )
        return total(map(count_matches, predicted, gold)).scores()


# `evaluate` takes the first metric class that it finds in this file.
del DocumentMetric
