"""The MEDDOPROF paper's code heads: one classifier for each non-terminal node of the code tree."""

import numpy as np
import torch
from torch import Tensor, nn

from .axis_heads import IGNORED
from .ranking import Ranking, led_by
from .task import Task

_ROOT = 0


class CodeTree:
    """The classifiers' choices laid out in one row: each non-terminal node has OUT, then its children."""

    def __init__(self, task: Task) -> None:
        self.codes = task.codes
        paths = [task.scheme.path(code) for code in task.codes]
        nodes = sorted({path[:depth] for path in paths for depth in range(len(path) + 1)})
        parents = {node: index for index, node in enumerate(sorted({node[:-1] for node in nodes if node}))}
        self.classifier_count = len(parents)
        # Choice i is the OUT of classifier i; after those comes one choice for each node but the root.
        step_into = {node: len(parents) + index for index, node in enumerate(nodes[1:])}
        self.owner = np.array([*range(len(parents)), *(parents[node[:-1]] for node in step_into)])
        self.next_classifier = np.array([*[-1] * len(parents), *(parents.get(node, -1) for node in step_into)])

        #: For each code, the choices that lead to it, filled with -1.
        self.routes = np.full((len(paths), max(map(len, paths)) + 1), -1)
        #: The code that a walk gives when it ends in each choice, or -1.
        self.code_at = np.full(len(self.owner), -1)
        for code, path in enumerate(paths):
            route = [step_into[path[: depth + 1]] for depth in range(len(path))]
            route += [parents[path]] if path in parents else []
            self.routes[code, : len(route)] = route
            self.code_at[route[-1]] = code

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


class TreeHeads(nn.Module):
    """All the classifiers are one matrix product and one segmented softmax.

    NER alone decides the spans, so only words inside a mention have a target.
    """

    outside = (IGNORED,)

    def __init__(self, task: Task, hidden_size: int) -> None:
        super().__init__()
        self.tree = CodeTree(task)
        self._index = {code: index for index, code in enumerate(task.codes)}
        self.choices = nn.Linear(hidden_size, len(self.tree.owner))

    def encode(self, code: str) -> list[int] | None:
        return [self._index[code]] if code in self._index else None

    def log_probabilities(self, states: Tensor) -> Tensor:
        logits = self.choices(states).float()
        owner = torch.as_tensor(self.tree.owner, device=logits.device).expand_as(logits)
        zeros = logits.new_zeros(len(logits), self.tree.classifier_count)
        logits = logits - zeros.scatter_reduce(1, owner, logits.detach(), "amax", include_self=False).gather(1, owner)
        return logits - zeros.scatter_add(1, owner, logits.exp()).log().gather(1, owner)

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Summed over the nodes and the words."""
        coded = targets[:, 0] != IGNORED
        choices = torch.as_tensor(self.tree.targets(targets[coded, 0].cpu().numpy()), device=states.device)
        return -self.log_probabilities(states[coded]).gather(1, choices).sum()

    def veto(self, states: Tensor, tags: Tensor) -> Tensor:
        return tags

    def rank(self, states: Tensor, top_k: int) -> list[Ranking]:
        """The code that the walk reaches, then the codes with the likeliest paths."""
        scores = self.log_probabilities(states).cpu().numpy()
        codes = self.tree.codes
        rankings = []
        for row, reached in zip(scores, self.tree.walk(scores), strict=True):
            # The appended zero is what a route's filling of -1 reads.
            paths = np.exp(np.append(row, 0)[self.tree.routes].sum(1))
            others = [(codes[code], float(paths[code])) for code in (-paths).argsort(kind="stable")[:top_k]]
            rankings.append(led_by((codes[reached], float(paths[reached])), others)[:top_k])
        return rankings
