"""Reading a tagger's heads on NumPy: the CRF over tags, and codes by their axes or along their tree."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from codifica.compact.arrays import Packed, softmax, top_indices
from codifica.core.task import Task
from codifica.pipeline.analysis import Ranking, led_by
from codifica.pipeline.tags import IGNORED, OUTSIDE, TagSet

# MERGED A linear-chain CRF's marginals.

#: The log-weight of a step that the tags forbid. Finite, so that any sequence still has a probability.
FORBIDDEN = -20.0


def crf_marginals(emissions: np.ndarray, log_transitions: np.ndarray, tags: TagSet, lengths: np.ndarray) -> np.ndarray:
    """Each word's tag probabilities, for sequences that follow one another. Any tag may open or close one."""
    transitions = np.exp(np.where(tags.allowed, log_transitions, np.float32(FORBIDDEN)))
    stops = lengths.cumsum()
    joint = emissions * _sweep(emissions, transitions, Packed.of(stops - lengths, stops))
    joint *= _sweep(emissions, transitions.T, Packed.of(stops - lengths, stops, reverse=True))
    return np.asarray(joint / (joint @ np.ones_like(transitions)))


def _sweep(emissions: np.ndarray, transitions: np.ndarray, packed: Packed) -> np.ndarray:
    """For each word, the rescaled weight that reaches each tag from the words before it."""
    # A product sums so short an axis much faster than `sum` does.
    ones, in_order = np.ones_like(transitions), emissions.take(packed.positions, 0)
    incoming = np.ones_like(in_order)
    for now, earlier in packed.steps():
        if earlier is not None:
            weights = incoming[earlier] * in_order[earlier]
            np.matmul(weights / (weights @ ones), transitions, out=incoming[now])
    in_order[packed.positions] = incoming
    return in_order


# MERGED Codes that are predicted piece by piece, and put together again.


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


# MERGED The MEDDOPROF paper's code tree, and reading codes off its classifiers' logits.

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
