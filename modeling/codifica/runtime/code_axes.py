"""Codes that are predicted piece by piece, and put together again."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from codifica.core.task import Task
from codifica.pipeline.rankings import Ranking
from codifica.pipeline.tags import OUTSIDE
from codifica.runtime.numeric import softmax, top_indices


class CodeAxes:
    """The values that each piece of a code takes. A code's probability is the product of its pieces'."""

    def __init__(self, codes: Sequence[str], split: Callable[[str], Iterable[str]]) -> None:
        self._codes = codes
        self._split = split
        columns = list(zip(*map(split, codes), strict=True))
        self.values = [sorted(set(column)) for column in columns]
        self._indices = [{value: index for index, value in enumerate(values)} for values in self.values]
        pieces = np.array(
            [[*map(index.__getitem__, column)] for index, column in zip(self._indices, columns, strict=True)]
        )
        # For each value of the first axis, the valid codes that have it; -1 fills the rows.
        counts = np.bincount(pieces[0])
        self._families = np.full((len(counts), counts.max()), -1)
        self._families[np.arange(counts.max()) < counts[:, None]] = pieces[0].argsort(kind="stable")
        # The other pieces of a code are its ending. There are few, so each is scored once.
        keys = np.ravel_multi_index((0 * pieces[0], *pieces[1:]), self.sizes)
        _, examples, endings = np.unique(keys, return_index=True, return_inverse=True)
        self._endings, self._family_endings = pieces[1:, examples], endings[self._families]

    @property
    def sizes(self) -> list[int]:
        return [len(values) for values in self.values]

    def encode(self, code: str) -> list[int] | None:
        pieces = [index.get(value, -1) for index, value in zip(self._indices, self._split(code), strict=True)]
        return None if -1 in pieces else pieces

    def best_valid(self, probabilities: Sequence[np.ndarray], top_k: int) -> list[Ranking]:
        """The likeliest codes of the list, among those whose first piece is one of the likeliest."""
        leading = top_indices(probabilities[0], max(top_k, 8))
        rows, shortlist = np.arange(len(leading))[:, None], self._families[leading]
        endings = np.ones((len(leading), self._endings.shape[1]), np.float32)
        for axis, pieces in zip(probabilities[1:], self._endings, strict=True):
            endings *= axis[:, pieces]
        scores = endings.take(self._family_endings[leading] + rows[..., None] * endings.shape[1])
        scores *= probabilities[0][rows, leading][..., None]
        scores[shortlist < 0] = -1
        shortlist, scores = (its.reshape(len(rows), its.shape[1] * its.shape[2]) for its in (shortlist, scores))
        best = top_indices(scores, top_k)
        chosen, chosen_scores = (np.take_along_axis(values, best, 1).tolist() for values in (shortlist, scores))
        return [
            [(self._codes[code], score) for code, score in zip(codes, row, strict=True) if code >= 0]
            for codes, row in zip(chosen, chosen_scores, strict=True)
        ]

    def best_composed(self, probabilities: Sequence[np.ndarray], top_k: int) -> list[Ranking]:
        """The likeliest joinings of the pieces, whether or not the list has them."""
        rankings: list[Ranking] = [[("", 1.0)] for _ in probabilities[0]]
        for axis, values in zip(probabilities, self.values, strict=True):
            for row, indices in enumerate(top_indices(axis, top_k).tolist()):
                longer = [
                    (stem + values[index], stem_score * float(axis[row, index]))
                    for stem, stem_score in rankings[row]
                    for index in indices
                ]
                rankings[row] = sorted(longer, key=lambda item: -item[1])[:top_k]
        return rankings


class AxisDecoder:
    """Reads the logits of the CANTEMIST paper's code heads, one for each piece of the code. Class 0 of each is O."""

    def __init__(self, task: Task, valid_codes_only: bool) -> None:
        self.axes = CodeAxes(task.codes, task.scheme.axes)
        self._best = self.axes.best_valid if valid_codes_only else self.axes.best_composed
        self.heads = {f"code_heads.classifiers.{axis}": 1 + size for axis, size in enumerate(self.axes.sizes)}
        #: The target of a word outside every mention.
        self.outside = (OUTSIDE,) * len(self.heads)

    def encode(self, code: str) -> list[int] | None:
        pieces = self.axes.encode(code)
        return pieces and [1 + piece for piece in pieces]

    def veto(self, logits: Iterable[np.ndarray], tags: np.ndarray) -> np.ndarray:
        """Make O the likeliest tag of each word for which any code head says O."""
        outside = tags[..., OUTSIDE]
        for head in map(softmax, logits):
            outside = np.where(head.argmax(-1) == OUTSIDE, np.maximum(outside, head[..., OUTSIDE].clip(0.51)), outside)
        return with_outside(tags, outside)

    def rank(self, logits: Iterable[np.ndarray], top_k: int) -> list[Ranking]:
        return self._best([softmax(head)[:, 1:] for head in logits], top_k)


def with_outside(tags: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return tag probabilities in which O has the given ones, and the other tags share the rest as before."""
    inside = tags[..., 1:] * ((1 - outside) / tags[..., 1:].sum(-1).clip(1e-12))[..., None]
    return np.concatenate([outside[..., None], inside], -1)
