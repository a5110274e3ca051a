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
from codifica.runtime.numeric import softmax
from codifica.runtime.weights import Weights
from codifica.text.words import wording

_BATCH_SIZE = 256


def ngram_features(term: str, buckets: int) -> np.ndarray:
    plain = wording(term)
    padded, words = f" {plain} ", plain.split()
    names = [padded[start : start + n] for n in (3, 4, 5) for start in range(len(padded) - n + 1)]
    names += [f"w{word}" for word in words]
    names += [f"b{first} {second}" for first, second in pairwise(["^", *words, "$"])]
    # The whole wording twice, so that one hash collision cannot cost a known wording its code.
    names += [f"={plain}", f"=={plain}"]
    return np.fromiter(map(zlib.crc32, map(str.encode, names)), np.int64, len(names)) % buckets


class CodeClasses:
    """The values of each part of the code, in one row. Each has a lineage: its own node and those above it."""

    def __init__(self, task: Task) -> None:
        scheme = task.scheme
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

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        rankings = []
        for start in range(0, len(queries), _BATCH_SIZE):
            terms = np.stack([self._term_vector(query.term) for query in queries[start : start + _BATCH_SIZE]])
            logits = np.split(
                terms @ self._class_vectors.T + self._bias, np.cumsum(self._axes.sizes[:-1], dtype=int), 1
            )
            rankings += self._axes.best_valid([*map(softmax, logits)], top_k)
        return rankings

    def _term_vector(self, term: str) -> np.ndarray:
        features = ngram_features(term, len(self._feature_vectors))
        return np.full(len(features), len(features) ** -0.5, np.float32) @ self._feature_vectors.take(features, 0)
