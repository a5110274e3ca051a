"""What the `ner_f1` and `norm_f1` metrics share."""

from collections.abc import Iterable, Mapping
from typing import Any

import datasets
import evaluate

from codifica.scoring.measures import count_matches, total

_Mentions = Iterable[Mapping[str, Any]]


class MentionF1(evaluate.Metric):
    #: The field that must be right besides the offsets.
    field: str

    def _info(self) -> evaluate.MetricInfo:
        offset = datasets.Value("int64")
        mentions = datasets.List({"start": offset, "end": offset, self.field: datasets.Value("string")})
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            inputs_description=f"For each document, a list of mentions with `start`, `end` and `{self.field}`.",
            features=datasets.Features({"predictions": mentions, "references": mentions}),
        )

    def add_batch(self, *, predictions: Iterable[_Mentions], references: Iterable[_Mentions]) -> None:
        """Add documents. Other fields of their mentions are dropped, since `evaluate` would refuse them."""
        super().add_batch(predictions=[*map(self._bare, predictions)], references=[*map(self._bare, references)])

    def add(self, *, prediction: _Mentions, reference: _Mentions) -> None:
        """Add one document."""
        self.add_batch(predictions=[prediction], references=[reference])

    def _bare(self, mentions: _Mentions) -> list[dict[str, Any]]:
        return [
            {key: mention[key] for key in ("start", "end", self.field)} for mention in mentions if mention[self.field]
        ]

    def _compute(self, predictions: list[_Mentions], references: list[_Mentions]) -> dict[str, float]:
        sides = (
            [[((m["start"], m["end"]), m[self.field]) for m in mentions] for mentions in side]
            for side in (predictions, references)
        )
        return total(map(count_matches, *sides)).scores()
