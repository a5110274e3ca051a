"""The span reranker: it corrects a tagger's probabilities by the document and by how like spans were annotated."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from codifica.pipeline.protocols import WordScores
from codifica.pipeline.tags import Span, TagSet
from codifica.runtime.known_wordings import KnownWordings, WordingCounts
from codifica.runtime.numeric import sigmoid
from codifica.runtime.proposals import Proposer
from codifica.runtime.span_features import Candidates, find_candidates
from codifica.runtime.trees import Trees
from codifica.runtime.weights import Weights
from codifica.text.hashes import find
from codifica.text.words import Words


class KeyCounts(NamedTuple):
    """How the training documents' candidates fared, by hashed key."""

    #: Sorted.
    keys: np.ndarray
    #: Keys by three sums: of the candidates, of the annotated ones, and of the tagger's probabilities.
    counts: np.ndarray

    def features(self, candidates: Candidates) -> np.ndarray:
        """The candidates' own, and four more for each of their keys."""
        rows = find(self.keys, candidates.keys)
        counts = np.zeros((*rows.shape, 3), np.float32)
        counts[rows >= 0] = self.counts[rows[rows >= 0]]
        seen, annotated, expected = np.moveaxis(counts, -1, 0)
        rate = (annotated + candidates.probabilities[:, None]) / (seen + 1)
        surprise = np.log((annotated + 0.5) / (expected + 0.5))
        return np.concatenate([candidates.features, seen, annotated, rate, surprise], 1)


class SpanReranker(NamedTuple):
    counts: KeyCounts
    trees: Trees
    known: KnownWordings | None = None

    @classmethod
    def of(cls, sizes: Mapping[str, int], weights: Weights) -> "SpanReranker":
        keys, trees, depth = sizes["keys"], sizes["trees"], sizes["depth"]
        columns, thresholds = weights.stored("columns", trees, depth), weights.get("thresholds", trees, depth)
        counts = KeyCounts(weights.stored("keys", keys), weights.stored("counts", keys, 3))
        known = None
        if (size := sizes.get("wordings")) is not None:
            table = weights.get("wording_counts", size, len(WordingCounts._fields))
            known = KnownWordings.of(weights.stored("wordings", size), table)
        return cls(counts, Trees(columns, thresholds, weights.get("leaves", trees, 2**depth)), known)

    def __call__(self, texts: Sequence[Words], scores: Sequence[WordScores], tags: TagSet) -> list[dict[Span, float]]:
        """Each text's candidates with their probabilities."""
        spans: list[dict[Span, float]] = [{} for _ in texts]
        if candidates := find_candidates(texts, [*map(Proposer(tags, self.known), texts, scores)], tags):
            probabilities = sigmoid(candidates.log_odds + self.trees(self.counts.features(candidates))).tolist()
            for span, number, probability in zip(candidates.spans, candidates.documents, probabilities, strict=True):
                spans[number][span] = probability
        return spans
