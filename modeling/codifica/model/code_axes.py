"""Codes that are predicted piece by piece, and put together again."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from .ranking import Ranking


class CodeAxes:
    """The values that each piece of a code takes. A code's probability is the product of its pieces'."""

    def __init__(self, codes: Sequence[str], split: Callable[[str], Iterable[str]]) -> None:
        self._codes = codes
        self._split = split
        columns = list(zip(*map(split, codes), strict=True))
        self.values = [sorted(set(column)) for column in columns]
        self._indices = [{value: index for index, value in enumerate(values)} for values in self.values]
        self._pieces = np.array(
            [[index[v] for v in column] for index, column in zip(self._indices, columns, strict=True)]
        )
        # For each value of the first axis, the valid codes that have it; -1 fills the rows.
        counts = np.bincount(self._pieces[0])
        self._families = np.full((len(counts), counts.max()), -1)
        self._families[np.arange(counts.max()) < counts[:, None]] = self._pieces[0].argsort(kind="stable")

    @property
    def sizes(self) -> list[int]:
        return [len(values) for values in self.values]

    def encode(self, code: str) -> list[int] | None:
        pieces = [index.get(value, -1) for index, value in zip(self._indices, self._split(code), strict=True)]
        return None if -1 in pieces else pieces

    def best_valid(self, probabilities: Sequence[Tensor], top_k: int) -> list[Ranking]:
        """The likeliest codes of the list, among those whose first piece is one of the likeliest."""
        leading = probabilities[0].topk(min(max(top_k, 8), self.sizes[0])).indices.cpu().numpy()
        shortlist = self._families[leading].reshape(len(leading), leading.shape[1] * self._families.shape[1])
        scores = np.ones(shortlist.shape, np.float32)
        for axis, pieces in zip(probabilities, self._pieces, strict=True):
            scores *= np.take_along_axis(axis.cpu().numpy(), pieces[shortlist], 1)
        scores[shortlist < 0] = -1
        best = torch.from_numpy(scores).topk(min(top_k, scores.shape[1]))
        chosen = np.take_along_axis(shortlist, best.indices.numpy(), 1)
        return [
            [(self._codes[code], score) for code, score in zip(codes, row, strict=True) if code >= 0]
            for codes, row in zip(chosen.tolist(), best.values.tolist(), strict=True)
        ]

    def best_composed(self, probabilities: Sequence[Tensor], top_k: int) -> list[Ranking]:
        """The likeliest joinings of the pieces, whether or not the list has them."""
        rankings: list[Ranking] = [[("", 1.0)] for _ in probabilities[0]]
        for axis, values in zip(probabilities, self.values, strict=True):
            best = axis.topk(min(top_k, len(values)))
            for row, (indices, scores) in enumerate(zip(best.indices.tolist(), best.values.tolist(), strict=True)):
                longer = [
                    (stem + values[index], stem_score * score)
                    for stem, stem_score in rankings[row]
                    for index, score in zip(indices, scores, strict=True)
                ]
                rankings[row] = sorted(longer, key=lambda item: -item[1])[:top_k]
        return rankings
