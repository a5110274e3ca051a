"""Reading documents in any of their forms. Each metric's folder has a copy, so that it can be shared alone."""

import logging
from collections.abc import Mapping
from typing import Any

import evaluate


class DocumentMetric(evaluate.Metric):
    """A metric that takes each document as a `Document`, a record, a dataset's row, or a list of mentions or codes."""

    #: The field of a document that the metric reads: `mentions` or `codes`.
    source: str

    def add_batch(self, *, predictions: Any, references: Any) -> None:
        """Add documents. Only what the metric reads is kept, since `evaluate` would refuse the rest."""
        predicted, gold = ([as_dict(document) for document in table_rows(side)] for side in (predictions, references))
        if len(predicted) != len(gold):
            raise ValueError(f"there are {len(predicted)} predictions for {len(gold)} references")
        for number, pair in enumerate(zip(predicted, gold, strict=True), 1):
            if len({row["text"] for row in pair if isinstance(row, Mapping) and row.get("text")}) > 1:
                raise ValueError(f"prediction {number} is of another text than reference {number}")
        if seen := sum(isinstance(row, Mapping) and row.get("seen_in_training") is True for row in predicted):
            logging.getLogger("codifica").warning(f"the model was trained on {seen} of these {len(predicted)} texts")
        predicted, gold = ([self.extract(self.list_items(document)) for document in side] for side in (predicted, gold))
        super().add_batch(predictions=predicted, references=gold)

    def add(self, *, prediction: Any = None, reference: Any = None, **plurals: Any) -> None:
        """Add one document. `evaluate.combine` gives it as `predictions` and `references`."""
        self.add_batch(
            predictions=[plurals.get("predictions", prediction)], references=[plurals.get("references", reference)]
        )

    def list_items(self, document: Any) -> list[Any]:
        """Return a document's mentions or codes, whichever `source` names."""
        items = document
        if isinstance(document, Mapping):
            # A row without codes has those of its mentions.
            items = document[self.source] if len(document.get(self.source, ())) else document.get("mentions")
            items = document.get(self.source) if items is None else items
        if items is None or isinstance(items, str):
            raise ValueError(f"expected a Document, a row with {self.source}, or a list of {self.source}")
        return [as_dict(item) for item in items]

    def extract(self, items: list[Any]) -> list[Any]:
        """Return what the metric needs of one document's mentions or codes."""
        raise NotImplementedError


def as_dict(item: Any) -> Any:
    return item.to_dict() if hasattr(item, "to_dict") else item


def table_rows(table: Any) -> Any:
    """Return a table's rows, since iterating over a DataFrame, an Arrow table or a dict would give its columns."""
    if hasattr(table, "to_pylist"):
        return table.to_pylist()
    if isinstance(table, Mapping) or hasattr(table, "columns"):
        return [dict(zip(table, row, strict=True)) for row in zip(*(table[name] for name in table), strict=True)]
    # A Dataset may be set to give its rows as tensors or DataFrames.
    return table.with_format(None) if hasattr(table, "with_format") else table
