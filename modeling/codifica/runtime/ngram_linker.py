"""The n-gram linker's features and classes, and its inference on NumPy."""

import zlib
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from codifica.core.task import Task
from codifica.pipeline.protocols import Query
from codifica.pipeline.rankings import Ranking
from codifica.runtime.code_axes import CodeAxes
from codifica.runtime.code_rules import CodeRules
from codifica.runtime.weights import Weights
from codifica.text.words import Words, fold, wording

_BATCH_SIZE = 256
#: Of each word of the context, beside the term's features, whose strengths have a length of 1.
CONTEXT_STRENGTH = 0.15


def ngram_features(term: str, buckets: int) -> np.ndarray:
    plain = wording(term)
    padded, words = f" {plain} ", plain.split()
    names = [padded[start : start + n] for n in (3, 4, 5) for start in range(len(padded) - n + 1)]
    names += [f"w{word}" for word in words]
    names += [f"b{first} {second}" for first, second in pairwise(["^", *words, "$"])]
    # The whole wording twice, so that one hash collision cannot cost a known wording its code.
    names += [f"={plain}", f"=={plain}"]
    return _hashed(names, buckets)


def context_features(words: Words, span: range, reach: int, buckets: int) -> np.ndarray:
    before, after = words.forms[max(span.start - reach, 0) : span.start], words.forms[span.stop : span.stop + reach]
    names = [*(f"<{fold(word)}" for word in before), *(f">{fold(word)}" for word in after)] if span else []
    return _hashed(names, buckets)


def _hashed(names: Sequence[str], buckets: int) -> np.ndarray:
    return np.fromiter(map(zlib.crc32, map(str.encode, names)), np.int64, len(names)) % buckets


class CodeClasses:
    """The values of each part of the code, in one row. Each has a lineage: its own node and those above it."""

    def __init__(self, task: Task) -> None:
        self.task, scheme = task, task.scheme
        self.axes = CodeAxes(task.codes, scheme.parts)
        nodes: dict[tuple[int, str], int] = {}
        lineages = [
            [nodes.setdefault((axis, node), len(nodes)) for node in (scheme.path(value) if axis == 0 else [value])]
            for axis, values in enumerate(self.axes.values)
            for value in values
        ]
        self.nodes = list(nodes)
        #: The numbers of the nodes of every lineage, and where each lineage starts among them.
        self.lineages = np.fromiter(chain.from_iterable(lineages), np.int64)
        self.lineage_starts = np.cumsum([0, *map(len, lineages[:-1])])


class NgramScorer:
    def __init__(self, config: Mapping[str, Any], weights: Weights, classes: CodeClasses) -> None:
        self._axes, size = classes.axes, config["hidden_size"]
        self._feature_vectors = weights.get("feature_vectors", config["buckets"], size)
        node_vectors = weights.get("node_vectors", len(classes.nodes), size)
        self._class_vectors = np.add.reduceat(node_vectors[classes.lineages], classes.lineage_starts)
        self._bias = weights.get("bias", len(self._class_vectors))
        self._reach = config.get("context_words") or 0
        self.reads_context = self._reach > 0
        self._rules = CodeRules(config, weights, classes.task, self._axes)

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        rankings = []
        for start in range(0, len(queries), _BATCH_SIZE):
            batch = queries[start : start + _BATCH_SIZE]
            logits = np.stack([*map(self._vector, batch)]) @ self._class_vectors.T + self._bias
            parts = np.split(logits, np.cumsum(self._axes.sizes[:-1], dtype=int), 1)
            rankings += self._rules.rank([wording(query.term) for query in batch], parts, top_k)
        return rankings

    def _vector(self, query: Query) -> np.ndarray:
        table = self._feature_vectors
        features = ngram_features(query.term, len(table))
        vector = np.full(len(features), len(features) ** -0.5, np.float32) @ table.take(features, 0)
        if self._reach:
            around = context_features(query.context, query.span, self._reach, len(table))
            vector += CONTEXT_STRENGTH * table.take(around, 0).sum(0)
        return np.asarray(vector)
