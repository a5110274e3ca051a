"""Mean average precision of each document's ranked codes."""

import datasets
import evaluate

from codifica.scoring.measures import mean_average_precision

_CODES = datasets.List(datasets.Value("string"))


class CodingMap(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=__doc__,
            citation="",
            inputs_description="For each document, its predicted codes best first, and its gold codes.",
            features=datasets.Features({"predictions": _CODES, "references": _CODES}),
        )

    def _compute(self, predictions: list[list[str]], references: list[list[str]]) -> dict[str, float]:
        return {"map": mean_average_precision(zip(predictions, references, strict=True))}
