"""The n-gram linker on NumPy: its classifier, and the rules that adjust its ranking."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import numpy as np

from codifica.compact.arrays import Weights, softmax
from codifica.compact.heads import CodeAxes
from codifica.compact.term_features import context_features, term_features
from codifica.core.schemes import Scheme
from codifica.core.task import Task
from codifica.pipeline.analysis import Query, Ranking, add_rankings, scale_ranking
from codifica.text.words import memoized, wording

#: The weight of each word of the context. The weights of the term's own features make a vector of length 1.
CONTEXT_STRENGTH = 0.15
#: The hidden layer's weights are stored so many times larger than they act, which makes them learn more slowly.
LAYER_SCALE = 8
_BATCH_SIZE = 256
#: The share of a known term's probability that goes to its code, whatever the classifier says.
_KNOWN_SHARE = 0.8
#: What is taken from the logit of a value that contradicts a cue. The logits of a code's first part spread far wider.
_CUE_PENALTY, _FIRST_PART_PENALTY = 4, 30
#: What is taken from the logit of a code that only mentions of another label have.
_FOREIGN_PENALTY = 1000
#: What the score of a code with an unusual `stem` is multiplied by, and the fewest codes that are weighed so.
_UNUSUAL_FACTOR, _WEIGHED_CODES = 0.1, 8
_SCORE = itemgetter(1)


def known_term_keys(wordings: Iterable[str]) -> np.ndarray:
    """Return the keys under which a linker's table of known terms stores these wordings."""
    return np.frombuffer(b"".join(hashlib.blake2b(plain.encode(), digest_size=8).digest() for plain in wordings), "<i8")


def stem(scheme: Scheme, code: str) -> str:
    """Return a code's first two parts, such as a histology with a behaviour. Few of the valid pairs are ever used."""
    return "".join(scheme.parts(code)[:2])


class CodeClasses:
    """The values of each part of the code, in one row. Each has a lineage: its own node and those above it."""

    def __init__(self, task: Task) -> None:
        self.task, self.axes = task, CodeAxes(task.codes, task.scheme.parts)
        nodes: dict[tuple[int, str], int] = {}
        lineages = []
        for axis, values in enumerate(self.axes.values):
            for value in values:
                path = task.scheme.path(value) if axis == 0 else [value]
                lineages.append([nodes.setdefault((axis, node), len(nodes)) for node in path])
        self.nodes = list(nodes)
        #: The numbers of the nodes of every lineage, and where each lineage starts among them.
        self.lineages = np.fromiter(chain.from_iterable(lineages), np.int64)
        self.lineage_starts = np.cumsum([0, *map(len, lineages[:-1])])


class NgramScorer:
    """A trained n-gram linker: a low-rank classifier for each part of the code, and rules that adjust its ranking."""

    def __init__(self, config: Mapping[str, Any], weights: Weights, classes: CodeClasses) -> None:
        self._config, self._task, self._axes = config, classes.task, classes.axes
        self._feature_vectors = weights.get("feature_vectors", config["buckets"], config["hidden_size"])
        node_vectors = weights.get("node_vectors", len(classes.nodes), config["hidden_size"])
        self._class_vectors = np.add.reduceat(node_vectors[classes.lineages], classes.lineage_starts)
        self._bias = weights.get("bias", len(self._class_vectors))
        self._layer = None
        if size := config.get("layer_size"):
            shapes = {"layer_in": (config["hidden_size"], size), "layer_bias": (size,)}
            arrays = weights.get_all(shapes | {"layer_out": (size, config["hidden_size"])})
            self._layer = [array / LAYER_SCALE for array in arrays.values()]
        self._reach = config.get("context_words") or 0
        self.reads_context = self._reach > 0
        # A term whose code is in doubt comes again, with each of its contexts.
        self._term_vector = lru_cache(4096)(self._new_term_vector)
        self._read_rules(config, weights)

    def _read_rules(self, config: Mapping[str, Any], weights: Weights) -> None:
        """Read what the linker may know beside its vectors: usual codes, whole terms, each label's codes, and cues."""
        task, axes = self._task, self._axes
        self._usual = set(config.get("usual_stems") or ())
        self._factor: Callable[[str], float] = memoized(
            lambda code: 1 if stem(task.scheme, code) in self._usual else _UNUSUAL_FACTOR
        )
        self._hashes = self._codes = np.zeros(0, np.int64)
        if count := config.get("known_terms"):
            self._hashes, self._codes = weights.stored("term_hashes", count), weights.stored("term_codes", count)
        by_label = config.get("label_roots") or {}
        roots = [task.scheme.path(value)[0] for value in axes.values[0]] if by_label else []
        seen = set(chain(*by_label.values()))
        #: By label, whether each value of a code's first part is ruled out.
        self._foreign = {label: np.isin(roots, [*seen.difference(allowed)]) for label, allowed in by_label.items()}
        self._cues: list[list[tuple[Callable[[str], object], np.ndarray]]] = [[] for _ in axes.values]
        for cue in config.get("cues") or ():
            axis = task.scheme.part_names.index(cue["part"])
            contradicts = np.array([not re.fullmatch(cue["values"], value) for value in axes.values[axis]])
            words, penalty = re.compile(cue["words"]), _CUE_PENALTY if axis else _FIRST_PART_PENALTY
            # A search would try a pattern that is tied to the start at every other character too.
            self._cues[axis].append((words.match if words.pattern[0] == "^" else words.search, penalty * contradicts))

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        rankings = []
        for start in range(0, len(queries), _BATCH_SIZE):
            batch = queries[start : start + _BATCH_SIZE]
            wordings = [wording(query.term) for query in batch]
            vectors = np.stack([*map(self._vector, wordings, batch)])
            if self._layer:
                into, bias, out_of = self._layer
                vectors += np.maximum(vectors @ into + bias, 0) @ out_of
            logits = vectors @ self._class_vectors.T + self._bias
            parts = np.split(logits, np.cumsum(self._axes.sizes[:-1], dtype=int), 1)
            rankings += self._rank_logits(wordings, [query.label for query in batch], parts, top_k)
        return rankings

    def _vector(self, plain: str, query: Query) -> np.ndarray:
        vector = self._term_vector(plain, query.label is None)
        if not (self._reach and query.span):
            return vector
        around = context_features(query.context, query.span, self._reach, len(self._feature_vectors))
        return np.asarray(vector + CONTEXT_STRENGTH * self._feature_vectors.take(around, 0).sum(0))

    def _new_term_vector(self, plain: str, is_bare: bool) -> np.ndarray:
        features = term_features(plain, self._config, is_bare)
        return np.full(len(features), len(features) ** -0.5, np.float32) @ self._feature_vectors.take(features, 0)

    def _rank_logits(
        self, wordings: Sequence[str], labels: Sequence[str | None], logits: Sequence[np.ndarray], top_k: int
    ) -> list[Ranking]:
        """Return each wording's best codes, from the logits of each part of the code. The logits are changed."""
        for cues, part_logits in zip(self._cues, logits, strict=True):
            uncued = dict(enumerate(wordings))
            # For each part of the code, only the first cue that a wording has counts.
            for search, penalties in cues:
                for row in [*compress(uncued, map(search, uncued.values()))]:
                    part_logits[row] -= penalties
                    del uncued[row]
        for row, label in enumerate(labels):
            if label in self._foreign:
                logits[0][row, self._foreign[label]] -= _FOREIGN_PENALTY
        rankings = self._axes.best_valid([*map(softmax, logits)], max(top_k, _WEIGHED_CODES) if self._usual else top_k)
        if self._usual:
            rankings = [*map(self._usual_first, rankings)]
        hashes = known_term_keys(wordings)
        starts, stops = self._hashes.searchsorted(hashes, "left"), self._hashes.searchsorted(hashes, "right")
        for row in np.flatnonzero(starts < stops).tolist():
            # The table has the codes that texts give a wording, and a bare term may have another.
            if labels[row] is None and self._config.get("bare_terms"):
                continue
            # A wording that is listed more than once has all those codes together.
            listed = [(self._task.codes[number], _KNOWN_SHARE) for number in self._codes[starts[row] : stops[row]]]
            if known := self._suited(listed, labels[row]):
                rankings[row] = add_rankings([known, scale_ranking(rankings[row], 1 - _KNOWN_SHARE)])
        return [ranking[:top_k] for ranking in map(self._suited, rankings, labels)]

    def _suited(self, ranking: Ranking, label: str | None) -> Ranking:
        """Return the codes of a ranking that a mention with this label can have."""
        if label not in self._foreign:
            return ranking
        return [item for item in ranking if not self._foreign[label][(self._axes.encode(item[0]) or [0])[0]]]

    def _usual_first(self, ranking: Ranking) -> Ranking:
        """Move probability from the unusual codes to the usual ones. The scores keep their sum."""
        weighed = [(code, score * self._factor(code)) for code, score in ranking]
        if weighed == ranking or not (after := sum(map(_SCORE, weighed))):
            return ranking
        return scale_ranking(sorted(weighed, key=_SCORE, reverse=True), sum(map(_SCORE, ranking)) / after)
