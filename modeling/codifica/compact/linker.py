"""The n-gram linker on NumPy: its features, its classifier, and the rules that adjust its ranking."""

import hashlib
import re
import zlib
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from codifica.compact.arrays import Weights, softmax
from codifica.compact.heads import CodeAxes
from codifica.core.memo import memoized
from codifica.core.schemes import Scheme
from codifica.core.task import Task
from codifica.pipeline.analysis import Query, Ranking, add_rankings, scaled
from codifica.text.words import Words, fold, wording

# MERGED What the n-gram linker knows beside its weights: whole terms, cue words, and which codes are usual.

#: Of a known term's probability: what goes to its code, whatever the classifier says.
_KNOWN_SHARE = 0.8
#: Taken from the logit of each value that contradicts a cue. Those of a code's first part spread far wider.
_CUE_PENALTY, _FIRST_PART_PENALTY = 4, 30
_FOREIGN_PENALTY = 1000
_UNUSUAL_FACTOR = 0.1
#: At least so many codes are weighed by whether they are usual.
_SHORTLIST = 8
_SCORE = itemgetter(1)


def wording_hashes(wordings: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(its.encode(), digest_size=8).digest() for its in wordings)
    return np.frombuffer(b"".join(digests), "<i8")


def stem(scheme: Scheme, code: str) -> str:
    """A code's first two parts, such as a histology with a behaviour. Few of the valid pairs are ever used."""
    return "".join(scheme.parts(code)[:2])


class CodeRules:
    """Adjusts a ranking by known terms, cue words and usual codes. A linker may have none of the three."""

    def __init__(self, config: Mapping[str, Any], weights: Weights, task: Task, axes: CodeAxes) -> None:
        self._task, self._axes, self._usual = task, axes, (usual := set(config.get("usual_stems") or ()))
        self._factor: Callable[[str], float] = memoized(
            lambda code: 1 if stem(task.scheme, code) in usual else _UNUSUAL_FACTOR
        )
        count = config.get("known_terms") or 0
        self._hashes, self._codes = (
            weights.stored(name, count) if count else np.zeros(0, np.int64) for name in ("term_hashes", "term_codes")
        )
        by_label = config.get("label_roots") or {}
        roots, seen = [task.scheme.path(value)[0] for value in axes.values[0] if by_label], {*chain(*by_label.values())}
        #: By label, whether each value of a code's first part is ruled out.
        self._foreign = {label: np.isin(roots, [*seen.difference(its)]) for label, its in by_label.items()}
        self._cues: list[list[tuple[Callable[[str], object], np.ndarray]]] = [[] for _ in axes.values]
        for cue in config.get("cues") or ():
            axis = task.scheme.part_names.index(cue["part"])
            contradicts = np.array([not re.fullmatch(cue["values"], value) for value in axes.values[axis]])
            words, penalty = re.compile(cue["words"]), _CUE_PENALTY if axis else _FIRST_PART_PENALTY
            # A search would try a pattern that is tied to the start at every other character too.
            self._cues[axis].append((words.match if words.pattern[0] == "^" else words.search, penalty * contradicts))

    def rank(
        self, wordings: Sequence[str], labels: Sequence[str | None], logits: Sequence[np.ndarray], top_k: int
    ) -> list[Ranking]:
        """`logits` has those of each part of the code, and is changed. For each part, the first cue found counts."""
        for cues, its_logits in zip(self._cues, logits, strict=True):
            rows = range(len(wordings))
            uncued = set(rows)
            for search, penalties in cues:
                found = uncued.intersection(compress(rows, map(search, wordings)))
                its_logits[[*found]] -= penalties
                uncued -= found
        for row, label in enumerate(labels):
            if label in self._foreign:
                logits[0][row, self._foreign[label]] -= _FOREIGN_PENALTY
        rankings = self._axes.best_valid([*map(softmax, logits)], max(top_k, _SHORTLIST) if self._usual else top_k)
        if self._usual:
            rankings = [*map(self._usual_first, rankings)]
        hashes = wording_hashes(wordings)
        starts, stops = self._hashes.searchsorted(hashes, "left"), self._hashes.searchsorted(hashes, "right")
        for row in np.flatnonzero(starts < stops).tolist():
            # A wording that is listed more than once has all those codes together.
            codes = [self._task.codes[number] for number in self._codes[starts[row] : stops[row]]]
            if known := [(code, _KNOWN_SHARE) for code in codes if self._suits(code, labels[row])]:
                rankings[row] = add_rankings([known, scaled(rankings[row], 1 - _KNOWN_SHARE)])
        if self._foreign:
            rankings = [
                [it for it in its if self._suits(it[0], label)] for its, label in zip(rankings, labels, strict=True)
            ]
        return [ranking[:top_k] for ranking in rankings]

    def _suits(self, code: str, label: str | None) -> bool:
        return label not in self._foreign or not self._foreign[label][(self._axes.encode(code) or [0])[0]]

    def _usual_first(self, ranking: Ranking) -> Ranking:
        """The scores keep their sum."""
        weighed = [(code, score * self._factor(code)) for code, score in ranking]
        if weighed == ranking or not (after := sum(map(_SCORE, weighed))):
            return ranking
        weighed.sort(key=_SCORE, reverse=True)
        return scaled(weighed, sum(map(_SCORE, ranking)) / after)


# MERGED The n-gram linker's features and classes, and its inference on NumPy.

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
