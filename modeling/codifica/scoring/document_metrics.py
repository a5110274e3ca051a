"""What the `evaluate` metrics share."""

from collections.abc import Iterable, Mapping
from typing import Any

import datasets
import evaluate

from codifica.core.errors import CodificaError
from codifica.pipeline.inputs import notes_of
from codifica.scoring.measures import count_matches, total


def as_plain(item: Any) -> Any:
    """A part of a record as a dict, whichever copy of the classes made it."""
    return item.to_dict() if hasattr(item, "to_dict") else item


class DocumentMetric(evaluate.Metric):
    """Takes each document as a `Document`, a record, a dataset's row, or the list that the metric reads from one."""

    #: The field of a document that holds that list.
    source: str

    def add_batch(self, *, predictions: Iterable[Any], references: Iterable[Any]) -> None:
        """Add documents. Only what the metric reads is kept, since `evaluate` would refuse the rest."""
        sides = [[as_plain(document) for document in notes_of(side)] for side in (predictions, references)]
        if len(sides[0]) != len(sides[1]):
            raise CodificaError(f"there are {len(sides[0])} predictions for {len(sides[1])} references")
        for number, pair in enumerate(zip(*sides, strict=True), 1):
            if len({its["text"] for its in pair if isinstance(its, Mapping) and its.get("text")}) > 1:
                raise CodificaError(f"prediction {number} is of another text than reference {number}")
        predicted, gold = ([self._kept(self._items(document)) for document in side] for side in sides)
        super().add_batch(predictions=predicted, references=gold)

    def add(self, *, prediction: Any = None, reference: Any = None, **plurals: Any) -> None:
        """Add one document. `evaluate.combine` gives it as `predictions` and `references`."""
        self.add_batch(
            predictions=[plurals.get("predictions", prediction)], references=[plurals.get("references", reference)]
        )

    def _items(self, document: Any) -> list[Any]:
        items = document
        if isinstance(document, Mapping):
            # A row without codes has those of its mentions.
            items = document[self.source] if len(document.get(self.source, ())) else document.get("mentions")
            items = document.get(self.source) if items is None else items
        if items is None or isinstance(items, str):
            raise CodificaError(f"expected a Document, a row with {self.source}, or a list of {self.source}")
        return [as_plain(item) for item in items]

    def _kept(self, items: list[Any]) -> list[Any]:
        raise NotImplementedError


class MentionF1(DocumentMetric):
    source = "mentions"
    #: The field that must be right besides the offsets.
    field: str

    def _info(self) -> evaluate.MetricInfo:
        mentions = datasets.List({"offsets": datasets.List(datasets.Value("int64")), "value": datasets.Value("string")})
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            inputs_description=f"Documents or rows, or lists of mentions with `start`, `end` and `{self.field}`.",
            features=datasets.Features({"predictions": mentions, "references": mentions}),
        )

    def _kept(self, items: list[Any]) -> list[Any]:
        if not all(isinstance(item, Mapping) and "start" in item for item in items):
            raise CodificaError("expected mentions with a start and an end, not tags")
        spans = (mention.get("fragments") or [(mention["start"], mention["end"])] for mention in items)
        return [
            {"offsets": [edge for piece in span for edge in piece], "value": mention.get(self.field) or ""}
            for mention, span in zip(items, spans, strict=True)
        ]

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, float]:
        sides = (
            [[(tuple(mention["offsets"]), mention["value"]) for mention in mentions] for mentions in side]
            for side in (predictions, references)
        )
        return total(map(count_matches, *sides)).scores()
