"""The MEDDOPROF paper's code tree, and reading codes off its classifiers' logits."""

from collections.abc import Iterable

import numpy as np

from codifica.core.task import Task
from codifica.pipeline.rankings import Ranking, led_by
from codifica.pipeline.tags import IGNORED

_ROOT = 0


class CodeTree:
    """The classifiers' choices laid out in one row: each non-terminal node has OUT, then its children."""

    #: The target of a word outside every mention. NER alone decides the spans, so there is none.
    outside = (IGNORED,)

    def __init__(self, task: Task) -> None:
        self.codes = task.codes
        self._numbers = {code: number for number, code in enumerate(task.codes)}
        paths = [task.scheme.path(code) for code in task.codes]
        nodes = sorted({path[:depth] for path in paths for depth in range(len(path) + 1)})
        parents = {node: index for index, node in enumerate(sorted({node[:-1] for node in nodes if node}))}
        self.classifier_count = len(parents)
        # Choice i is the OUT of classifier i; after those comes one choice for each node but the root.
        step_into = {node: len(parents) + index for index, node in enumerate(nodes[1:])}
        self.owner = np.array([*range(len(parents)), *(parents[node[:-1]] for node in step_into)])
        self.next_classifier = np.array([*[-1] * len(parents), *(parents.get(node, -1) for node in step_into)])

        self.heads = {"code_heads.choices": len(self.owner)}

        #: For each code, the choices that lead to it, filled with -1.
        self.routes = np.full((len(paths), max(map(len, paths)) + 1), -1)
        #: The code that a walk gives when it ends in each choice, or -1.
        self.code_at = np.full(len(self.owner), -1)
        for code, path in enumerate(paths):
            route = [step_into[path[: depth + 1]] for depth in range(len(path))]
            route += [parents[path]] if path in parents else []
            self.routes[code, : len(route)] = route
            self.code_at[route[-1]] = code

    def encode(self, code: str) -> list[int] | None:
        return [self._numbers[code]] if code in self._numbers else None

    def targets(self, codes: np.ndarray) -> np.ndarray:
        """Every classifier's right choice for each code: OUT, unless it lies on the code's path."""
        targets = np.tile(np.arange(self.classifier_count), (len(codes), 1))
        rows, steps = np.nonzero(self.routes[codes] >= 0)
        choices = self.routes[codes][rows, steps]
        targets[rows, self.owner[choices]] = choices
        return targets

    def walk(self, scores: np.ndarray) -> np.ndarray:
        """Follow the best choices from the root until OUT or a leaf. A node that is no code cannot say OUT."""
        usable = (self.code_at >= 0) | (self.next_classifier >= 0)
        at, last = np.full(len(scores), _ROOT), np.zeros(len(scores), int)
        while (walking := np.flatnonzero(at >= 0)).size:
            open_choices = usable & (self.owner == at[walking, None])
            last[walking] = np.where(open_choices, scores[walking], -np.inf).argmax(1)
            at[walking] = self.next_classifier[last[walking]]
        return np.asarray(self.code_at[last])

    def veto(self, logits: Iterable[np.ndarray], tags: np.ndarray) -> np.ndarray:
        """NER alone decides the spans."""
        return tags

    def rank(self, logits: Iterable[np.ndarray], top_k: int) -> list[Ranking]:
        """The code that the walk reaches, then the codes with the likeliest paths."""
        [choices] = logits
        scores = self.log_probabilities(choices)
        rankings = []
        for row, reached in zip(scores, self.walk(scores), strict=True):
            # The appended zero is what a route's filling of -1 reads.
            paths = np.exp(np.append(row, 0)[self.routes].sum(1))
            others = [(self.codes[code], float(paths[code])) for code in (-paths).argsort(kind="stable")[:top_k]]
            rankings.append(led_by((self.codes[reached], float(paths[reached])), others)[:top_k])
        return rankings

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """A softmax over the choices of each classifier."""
        order = self.owner.argsort(kind="stable")
        starts = self.owner[order].searchsorted(np.arange(self.classifier_count))
        return logits - np.logaddexp.reduceat(logits[:, order], starts, 1)[:, self.owner]
