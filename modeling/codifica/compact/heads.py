"""Reading a tagger's heads on NumPy: the CRF over tags, and codes by their axes or along their tree."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from codifica.compact.arrays import Packed, softmax, top_indices
from codifica.core.task import Task
from codifica.pipeline.analysis import Ranking, with_winner
from codifica.pipeline.tags import IGNORED, OUTSIDE, TagSet, layer_tags

#: The log-weight of a step that the tags forbid. It is finite, so that any sequence still has a probability.
FORBIDDEN = -20.0


def crf_marginals(emissions: np.ndarray, log_transitions: np.ndarray, tags: TagSet, lengths: np.ndarray) -> np.ndarray:
    """Return each word's tag probabilities under a linear-chain CRF. Any tag may open or close one of the sequences."""
    transitions = np.exp(np.where(tags.allowed, log_transitions, np.float32(FORBIDDEN)))
    stops = lengths.cumsum()
    joint = emissions * _sweep(emissions, transitions, Packed.from_runs(stops - lengths, stops))
    joint *= _sweep(emissions, transitions.T, Packed.from_runs(stops - lengths, stops, reverse=True))
    return np.asarray(joint / (joint @ np.ones_like(transitions)))


def _sweep(emissions: np.ndarray, transitions: np.ndarray, packed: Packed) -> np.ndarray:
    """Return for each word the rescaled weight that reaches each tag from the words before it."""
    # A product sums so short an axis much faster than `sum` does.
    ones, in_order = np.ones_like(transitions), emissions.take(packed.positions, 0)
    incoming = np.ones_like(in_order)
    for now, earlier in packed.steps():
        if earlier is not None:
            weights = incoming[earlier] * in_order[earlier]
            np.matmul(weights / (weights @ ones), transitions, out=incoming[now])
    in_order[packed.positions] = incoming
    return in_order


def with_outside(tags: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return tag probabilities in which O has the given ones, and the other tags share the rest as before."""
    inside = tags[..., 1:] * ((1 - outside) / tags[..., 1:].sum(-1).clip(1e-12))[..., None]
    return np.concatenate([outside[..., None], inside], -1)


class CodeAxes:
    """The values that each piece of a code takes. A code's probability is the product of its pieces'."""

    def __init__(self, codes: Sequence[str], split: Callable[[str], Iterable[str]]) -> None:
        self._codes, self._split = codes, split
        columns = list(zip(*map(split, codes), strict=True))
        self.values = [sorted(set(column)) for column in columns]
        self.sizes = [len(values) for values in self.values]
        self._indices = [{value: index for index, value in enumerate(values)} for values in self.values]
        pieces = np.array([[*map(index.get, column)] for index, column in zip(self._indices, columns, strict=True)])
        # A family is the valid codes that share their first piece. Each is a row, filled with -1.
        counts = np.bincount(pieces[0])
        self._families = np.full((len(counts), counts.max()), -1)
        self._families[np.arange(counts.max()) < counts[:, None]] = pieces[0].argsort(kind="stable")
        # The other pieces of a code are its ending. There are few endings, so each is scored once.
        keys = np.ravel_multi_index((0 * pieces[0], *pieces[1:]), self.sizes)
        _, examples, endings = np.unique(keys, return_index=True, return_inverse=True)
        self._endings, self._family_endings = pieces[1:, examples], endings[self._families]

    def encode(self, code: str) -> list[int] | None:
        """Return the number of each of a code's pieces, or None if any piece is unknown."""
        pieces = [index.get(value, -1) for index, value in zip(self._indices, self._split(code), strict=True)]
        return None if -1 in pieces else pieces

    def best_valid(self, probabilities: Sequence[np.ndarray], top_k: int) -> list[Ranking]:
        """Return the likeliest codes of the list, among those whose first piece is one of the likeliest."""
        leading = top_indices(probabilities[0], max(top_k, 8))
        rows, shortlist = np.arange(len(leading))[:, None], self._families[leading]
        endings = np.ones((len(leading), self._endings.shape[1]), np.float32)
        for axis, pieces in zip(probabilities[1:], self._endings, strict=True):
            endings *= axis[:, pieces]
        scores = endings.take(self._family_endings[leading] + rows[..., None] * endings.shape[1])
        scores *= probabilities[0][rows, leading][..., None]
        scores[shortlist < 0] = -1
        shape = len(rows), scores.shape[1] * scores.shape[2]
        best = top_indices(scores.reshape(shape), top_k)
        chosen, chosen_scores = (values.reshape(shape)[rows, best].tolist() for values in (shortlist, scores))
        return [
            [(self._codes[code], score) for code, score in zip(codes, row, strict=True) if code >= 0]
            for codes, row in zip(chosen, chosen_scores, strict=True)
        ]

    def best_composed(self, probabilities: Sequence[np.ndarray], top_k: int) -> list[Ranking]:
        """Return the likeliest codes that the pieces can make, whether or not the list has them."""
        rankings: list[Ranking] = [[("", 1.0)] for _ in probabilities[0]]
        for axis, values in zip(probabilities, self.values, strict=True):
            for row, indices in enumerate(top_indices(axis, top_k).tolist()):
                pieces = [(values[index], float(axis[row, index])) for index in indices]
                longer = [(start + piece, score * share) for start, score in rankings[row] for piece, share in pieces]
                rankings[row] = sorted(longer, key=lambda item: -item[1])[:top_k]
        return rankings


class AxisDecoder:
    """The reader of the CANTEMIST paper's code heads, one for each piece of the code. Class 0 of each head is O."""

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


class CodeTree:
    """The MEDDOPROF paper's code tree. Each non-terminal node is a classifier that chooses OUT or one of its children.

    All the choices lie in one row: first the OUT of each classifier, and then the step into each node but the root.
    """

    #: The target of a word outside every mention. The tags alone decide the spans, so there is none.
    outside = (IGNORED,)

    def __init__(self, task: Task) -> None:
        self.codes, self._numbers = task.codes, {code: number for number, code in enumerate(task.codes)}
        paths = [task.scheme.path(code) for code in task.codes]
        nodes = sorted({path[:depth] for path in paths for depth in range(len(path) + 1)})
        parents = {node: index for index, node in enumerate(sorted({node[:-1] for node in nodes if node}))}
        step_into = {node: len(parents) + index for index, node in enumerate(nodes[1:])}
        #: For each choice, the classifier that makes it, and the classifier that it leads to or -1.
        self.owner = np.array([*range(len(parents)), *(parents[node[:-1]] for node in step_into)])
        self.next_classifier = np.array([-1] * len(parents) + [parents.get(node, -1) for node in step_into])
        self.classifier_count, self.heads = len(parents), {"code_heads.choices": len(self.owner)}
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
        """Return every classifier's right choice for each code, which is OUT unless it lies on the code's path."""
        targets = np.tile(np.arange(self.classifier_count), (len(codes), 1))
        rows, steps = np.nonzero(self.routes[codes] >= 0)
        choices = self.routes[codes][rows, steps]
        targets[rows, self.owner[choices]] = choices
        return targets

    def walk(self, scores: np.ndarray) -> np.ndarray:
        """Follow the best choices from the root until OUT or a leaf. A node that is no code cannot choose OUT."""
        usable = (self.code_at >= 0) | (self.next_classifier >= 0)
        classifiers, last = np.zeros((2, len(scores)), int)
        while (walking := np.flatnonzero(classifiers >= 0)).size:
            open_choices = usable & (self.owner == classifiers[walking, None])
            last[walking] = np.where(open_choices, scores[walking], -np.inf).argmax(1)
            classifiers[walking] = self.next_classifier[last[walking]]
        return np.asarray(self.code_at[last])

    def rank(self, logits: Iterable[np.ndarray], top_k: int) -> list[Ranking]:
        """Return for each word the code that the walk reaches, and then the codes with the likeliest paths."""
        scores, rankings = self.log_probabilities(*logits), []
        for row, reached in zip(scores, self.walk(scores), strict=True):
            # The appended zero is what a route's filling of -1 reads.
            paths = np.exp(np.append(row, 0)[self.routes].sum(1))
            others = [(self.codes[code], float(paths[code])) for code in (-paths).argsort(kind="stable")[:top_k]]
            rankings.append(with_winner((self.codes[reached], float(paths[reached])), others)[:top_k])
        return rankings

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return a log-softmax over the choices of each classifier."""
        order = self.owner.argsort(kind="stable")
        starts = self.owner[order].searchsorted(np.arange(self.classifier_count))
        return logits - np.logaddexp.reduceat(logits[:, order], starts, 1)[:, self.owner]


class HeadLayout:
    """The heads that a tagger's config asks for, and how each is read."""

    def __init__(self, task: Task, config: Mapping[str, Any]) -> None:
        self.tags, self.layers = TagSet(task.labels, config["tags"]), layer_tags(task)
        self.codes: AxisDecoder | CodeTree | None = None
        if config["code_heads"] == "axes":
            self.codes = AxisDecoder(task, config["valid_codes_only"])
        elif config["code_heads"] == "tree":
            self.codes = CodeTree(task)
        layer_heads = {f"layer_heads.{number}": len(tags) for number, tags in enumerate(self.layers.values())}
        #: Each head's number of outputs, by its name in the checkpoint.
        self.heads = {"tag_head": len(self.tags)} | layer_heads | (self.codes.heads if self.codes else {})
        #: Each head's place among the outputs of all the heads, side by side.
        ends = dict(zip(self.heads, accumulate(self.heads.values()), strict=True))
        self.columns = {name: slice(ends[name] - size, ends[name]) for name, size in self.heads.items()}
