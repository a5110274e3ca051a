"""The span reranker, which corrects a tagger's probabilities by the document and by how similar spans were annotated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from codifica.compact.arrays import Weights, sigmoid
from codifica.pipeline.analysis import WordScores
from codifica.pipeline.spans import LayerProbabilities, layered_spans
from codifica.pipeline.tags import MIN_PROBABILITY, OUTSIDE, Span, TagSet, span_probabilities
from codifica.text.wordings import combined, extended_hash, find, run_hashes, word_hash, wording_hash
from codifica.text.words import Words

# MERGED Boosted oblivious trees. Each asks one question at each level, so all of them are read in a few array operations.


class Trees(NamedTuple):
    #: Trees by levels: the column that is compared, and what it must exceed.
    columns: np.ndarray
    thresholds: np.ndarray
    #: Trees by leaves. The answer at each level is one bit of a leaf's number, the first level's lowest.
    leaves: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The sum over the trees, for each row."""
        by_column = np.ascontiguousarray(features.T)
        reached = np.zeros((len(self.leaves), len(features)), np.uint8)
        for level, (columns, thresholds) in enumerate(zip(self.columns.T, self.thresholds.T, strict=True)):
            reached |= (by_column[columns] > thresholds[:, None]).view(np.uint8) << level
        return np.asarray(np.take_along_axis(self.leaves, reached, 1).sum(0, dtype=np.float64))


# MERGED The wordings of the training mentions and of the terminology, as hashes, with how each was annotated.

#: In words. A known wording is also found with one gap, up to this long.
_LONGEST_KNOWN_GAP = 10


class WordingCounts(NamedTuple):
    """All are 0 for what only begins a wording."""

    #: The number of its usual label, from 1.
    label: float = 0
    #: How often it is in the training texts, and how often it is a mention there: whole, and then with a gap.
    seen: float = 0
    annotated: float = 0
    seen_with_gap: float = 0
    annotated_with_gap: float = 0
    #: Of its mentions, those that have its usual code.
    code_share: float = 0
    is_term: float = 0

    def rate(self, span: Span, prior: float) -> float:
        """How likely the span is to be a mention. The prior counts as one more occurrence."""
        seen, annotated = (self.seen_with_gap, self.annotated_with_gap) if span.gaps else (self.seen, self.annotated)
        return (annotated + prior) / (max(seen, annotated) + 1)


class KnownWordings(dict[int, WordingCounts]):
    @classmethod
    def of(cls, hashes: np.ndarray, counts: np.ndarray) -> "KnownWordings":
        return cls(zip(hashes.tolist(), map(WordingCounts._make, counts.tolist()), strict=True))

    def find(self, forms: Sequence[str], labels: Sequence[str]) -> Iterator[tuple[Span, int]]:
        """Every match, nested ones too, with its wording's hash."""
        hashes = [*map(word_hash, forms)]

        def matches(start: int, word: int, so_far: int, gaps: tuple[range, ...]) -> Iterator[tuple[Span, int]]:
            while word < len(hashes) and (known := self.get(so_far := extended_hash(so_far, hashes[word]))):
                word += 1
                if known.label:
                    yield Span(range(start, word), labels[int(known.label) - 1], gaps), so_far
                for later in range(word + 1, min(word + 1 + _LONGEST_KNOWN_GAP, len(hashes))) if not gaps else ():
                    if extended_hash(so_far, hashes[later]) in self:
                        yield from matches(start, later, so_far, (range(word, later),))

        for start, first in enumerate(hashes):
            if first + 1 in self:
                yield from matches(start, start, 0, ())


# MERGED The spans that a reranker is shown, each with a first probability and the evidence behind it.

#: The probability comes first.
Proposals = dict[Span, Sequence[float]]


@dataclass
class Proposer:
    tags: TagSet
    #: None where the outer layer's probabilities are all that there is to go on.
    known: KnownWordings | None = None

    def __call__(self, words: Words, scores: WordScores) -> Proposals:
        """In the order of their first words."""
        outer = span_probabilities(scores.tags, self.tags)
        if self.known is None:
            return {span: (probability,) for span, probability in outer.items()}
        spans = dict.fromkeys(dict(self.known.find(words.forms, self.tags.labels)), LayerProbabilities())
        spans |= layered_spans(outer, scores.layers, self.tags.labels)
        inside, proposals = (1 - scores.tags[:, OUTSIDE]).tolist(), Proposals()
        for span in sorted(spans, key=lambda span: (span.words.start, span.words.stop)):
            counts = self.known.get(wording_hash(span.forms(words)), WordingCounts())
            tagged, its_inside = spans[span].of_mention(span), [inside[word] for word in span.own_words]
            has_label = counts.label == self.tags.labels.index(span.label) + 1
            # A term that no training text has is taken for a mention half of the time.
            rate = counts.rate(span, max(tagged, counts.is_term / 2 * (not span.gaps))) if has_label else tagged
            gaps = [word for gap in span.gaps for word in gap]
            proposals[span] = (
                *(max((tagged + rate) / 2, MIN_PROBABILITY), tagged, rate, has_label, *spans[span], *counts[1:]),
                *(counts.rate(span._replace(gaps=()), 0), min(its_inside), max(its_inside)),
                *(len(gaps), sum(words.forms[word] == "." for word in gaps), sum(inside[word] for word in gaps)),
            )
        return proposals


# MERGED A tagger's candidate spans, and what the reranker knows about each from its document.

_BRACKETS = {"(": 1, "[": 1, ")": -1, "]": -1}
_CLIP = 1e-5


class Candidates(NamedTuple):
    """Of many documents, in order."""

    spans: list[Span]
    documents: np.ndarray
    probabilities: np.ndarray
    #: Candidates by features.
    features: np.ndarray
    #: Candidates by hashes: of the wording, of its first and last words, and of the words around it.
    keys: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        return self.features[:, 0]


def find_candidates(texts: Sequence[Words], proposals: Sequence[Proposals], tags: TagSet) -> Candidates | None:
    """A discontinuous span has its rivals at its first fragment."""
    spans, rows, words, offset = [], [], [], 0
    for number, (text, its) in enumerate(zip(texts, proposals, strict=True)):
        forms = ["", *text.forms, "."]
        for span in its:
            start, stop, own_words = span.words.start, span.words.stop, span.forms(text)
            spans.append(span)
            places = offset + start, offset + (span.gaps[0].start if span.gaps else stop), offset + stop
            edges = word_hash(forms[start]), word_hash(forms[stop + 1])
            rows.append((number, *places, len(own_words), tags.labels.index(span.label), *edges))
            words += own_words
        offset += len(text)
    if not spans:
        return None
    documents, starts, first_stops, stops, lengths, labels, before, after = np.array(rows).T
    found, *evidence = np.array([row for its in proposals for row in its.values()]).T
    own = np.array(found, np.float32).clip(_CLIP, 1 - _CLIP)
    firsts = lengths.cumsum() - lengths
    hashes = np.fromiter(map(word_hash, words), np.int64, len(words))
    wording, first, last = combined(run_hashes(hashes, firsts), labels), hashes[firsts], hashes[firsts + lengths - 1]
    keys = (wording,), (first,), (last,), (before,), (after,), (before, first), (last, after), (wording, after)
    features = [
        np.log(own / (1 - own)),
        lengths,
        labels,
        np.add.reduceat([_BRACKETS.get(word, 0) for word in words], firsts),
        *_rivals(starts, first_stops, own),
        *(np.bincount(groups, own)[groups] for groups in map(_groups, (starts, stops))),
        *_elsewhere(_groups(combined(documents, wording)), own),
        *evidence,
    ]
    hashed = np.stack([combined(kind, *columns) for kind, columns in enumerate(keys)], 1)
    return Candidates(spans, documents, own, np.stack(features, 1, dtype=np.float32), hashed)


def _groups(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _rivals(starts: np.ndarray, stops: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
    """The likeliest overlapping span, longer one and shorter one, and the lead over the first. Starts are in order."""
    best, longer, shorter = np.zeros((3, len(own)), np.float32)
    for distance in count(1):
        left = np.flatnonzero(starts[distance:] < stops[:-distance])
        if not len(left):
            break
        for one, other in ((left, left + distance), (left + distance, left)):
            growth = stops[other] - starts[other] - stops[one] + starts[one]
            for column, suits in ((best, True), (longer, growth > 0), (shorter, growth < 0)):
                column[one] = np.maximum(column[one], own[other] * suits)
    return [best, longer, shorter, own - best]


def _elsewhere(groups: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
    """How often the document has the same wording again, and the mean and the best probability there."""
    sizes = np.bincount(groups)
    others = sizes[groups] - 1
    ordered, last = own[np.lexsort((own, groups))], (sizes.cumsum() - 1)[groups]
    best = np.where(own == ordered[last], ordered[last - 1], ordered[last])
    mean = (np.bincount(groups, own)[groups] - own) / others.clip(min=1)
    return [others, np.where(others, mean, -1), np.where(others, best, -1)]


# MERGED The span reranker: it corrects a tagger's probabilities by the document and by how like spans were annotated.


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
