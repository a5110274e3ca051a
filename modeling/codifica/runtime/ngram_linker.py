"""The n-gram linker's features and classes, and its inference on NumPy."""

import re
import zlib
from array import array
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from codifica.core.memo import memoized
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
_WORD_AND_NEXT_LETTERS = re.compile(r" ([^ ]*)(?=(.{0,4}))")


def ngram_features(term: str, buckets: int) -> np.ndarray:
    return _wording_features(wording(term), buckets)


def _wording_features(plain: str, buckets: int) -> np.ndarray:
    names = [f"b{first} {second}" for first, second in pairwise(["^", *plain.split(), "$"])]
    # The whole wording twice, so that one hash collision cannot cost a known wording its code.
    whole = _hashed([*names, f"={plain}", f"=={plain}"])
    return _features(b"".join([*map(_word_hashes, _WORD_AND_NEXT_LETTERS.findall(f" {plain} ")), whole]), buckets)


@memoized
def _word_hashes(pieces: tuple[str, str]) -> bytes:
    """Of a word, and of the character n-grams that begin in it or at the space before it."""
    word, text = pieces[0], f" {pieces[0]}{pieces[1]}"
    return _hashed([*map(text.__getitem__, _ngrams((len(word), len(text)))), *[f"w{word}"] * bool(word)])


@memoized
def _ngrams(lengths: tuple[int, int]) -> list[slice]:
    word, text = lengths
    return [slice(start, start + n) for n in (3, 4, 5) for start in range(min(word, text - n) + 1)]


def context_features(words: Words, span: range, reach: int, buckets: int) -> np.ndarray:
    before, after = words.forms[max(span.start - reach, 0) : span.start], words.forms[span.stop : span.stop + reach]
    names = [*(f"<{fold(word)}" for word in before), *(f">{fold(word)}" for word in after)] if span else []
    return _features(_hashed(names), buckets)


def _hashed(names: Sequence[str]) -> bytes:
    """As bytes, which join into an array at once."""
    return array("q", map(zlib.crc32, map(str.encode, names))).tobytes()


def _features(hashes: bytes, buckets: int) -> np.ndarray:
    return np.frombuffer(hashes, np.int64) % buckets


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
        # A term whose code is in doubt comes again, with each of its contexts.
        self._term_vector = lru_cache(4096)(self._new_term_vector)

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        rankings = []
        for start in range(0, len(queries), _BATCH_SIZE):
            batch = queries[start : start + _BATCH_SIZE]
            wordings = [wording(query.term) for query in batch]
            logits = np.stack([*map(self._vector, wordings, batch)]) @ self._class_vectors.T + self._bias
            parts = np.split(logits, np.cumsum(self._axes.sizes[:-1], dtype=int), 1)
            rankings += self._rules.rank(wordings, [query.label for query in batch], parts, top_k)
        return rankings

    def _vector(self, plain: str, query: Query) -> np.ndarray:
        table = self._feature_vectors
        if not (self._reach and query.span):
            return self._term_vector(plain)
        around = context_features(query.context, query.span, self._reach, len(table))
        return np.asarray(self._term_vector(plain) + CONTEXT_STRENGTH * table.take(around, 0).sum(0))

    def _new_term_vector(self, plain: str) -> np.ndarray:
        features = _wording_features(plain, len(self._feature_vectors))
        return np.full(len(features), len(features) ** -0.5, np.float32) @ self._feature_vectors.take(features, 0)
