"""The span reranker, which corrects a tagger's probabilities by the document and by how similar spans were labelled."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from codifica.compact.arrays import Weights, sigmoid
from codifica.compact.span_context import span_context
from codifica.pipeline.analysis import WordScores
from codifica.pipeline.spans import LayerProbabilities, layered_spans
from codifica.pipeline.tags import MIN_PROBABILITY, Span, TagSet, span_probabilities
from codifica.text.wordings import WordingIndex, combined, find, run_hashes, word_hash, wording_hash
from codifica.text.words import Words

#: A known wording is also found with one gap of up to this many words.
_LONGEST_KNOWN_GAP = 10
_BRACKETS = {"(": 1, "[": 1, ")": -1, "]": -1}
#: How near to 0 or 1 a candidate's probability may be.
_CLIP = 1e-5
#: The reranker's arrays that hold hashes or numbers of columns. The others hold floats.
RERANKER_INTEGERS = ("keys", "columns", "wordings")
#: The spans that a reranker is shown, each with a first probability and then the evidence behind that.
Proposals = dict[Span, Sequence[float]]


class WordingCounts(NamedTuple):
    """How a wording was annotated in the training texts. Every field is 0 for what only begins a wording."""

    #: The number of the wording's usual label, from 1.
    label: float = 0
    #: How often the wording occurs, and how often it is a mention: whole, and then with a gap.
    seen: float = 0
    annotated: float = 0
    seen_with_gap: float = 0
    annotated_with_gap: float = 0
    #: The share of the wording's mentions that have its usual code.
    code_share: float = 0
    is_term: float = 0

    def rate(self, with_gap: bool, prior: float) -> float:
        """Return how likely the wording is to be a mention. The prior counts as one more occurrence."""
        seen, annotated = (self.seen_with_gap, self.annotated_with_gap) if with_gap else (self.seen, self.annotated)
        return (annotated + prior) / (max(seen, annotated) + 1)


class KnownWordings(WordingIndex[WordingCounts]):
    """The wordings of the training mentions and of the terminology."""

    def find(self, forms: Sequence[str], labels: Sequence[str]) -> Iterator[tuple[Span, int]]:
        """Yield every match, nested ones too, with its wording's hash."""
        for words, gaps, key in self.matches(forms, _LONGEST_KNOWN_GAP):
            if label := int(self[key].label):
                yield Span(words, labels[label - 1], gaps), key


def _propose(words: Words, scores: WordScores, tags: TagSet, known: KnownWordings | None) -> Proposals:
    """Return a text's proposals in the order of their first words. Without `known`, only the outer tags give any."""
    outer, labels = span_probabilities(scores.tags, tags), tags.labels
    if known is None:
        return {span: (probability,) for span, probability in outer.items()}
    spans = {span: LayerProbabilities() for span, _ in known.find(words.forms, labels)}
    spans |= layered_spans(outer, scores, labels)
    inside, proposals = scores.in_mention().tolist(), Proposals()
    for span in sorted(spans, key=lambda span: (span.words.start, span.words.stop)):
        counts = known.get(wording_hash(span.forms(words)), WordingCounts())
        tagged, has_label = spans[span].mention_probability(span), counts.label == labels.index(span.label) + 1
        # A term that no training text has is taken for a mention half of the time.
        prior = tagged if span.gaps else max(tagged, counts.is_term / 2)
        rate = counts.rate(bool(span.gaps), prior) if has_label else tagged
        by_word, gaps = [inside[word] for word in span.own_words], [word for gap in span.gaps for word in gap]
        row = [max((tagged + rate) / 2, MIN_PROBABILITY), tagged, rate, has_label, *spans[span], *counts[1:]]
        row += [counts.rate(False, 0), min(by_word), max(by_word), len(gaps)]
        proposals[span] = [*row, sum(words.forms[word] == "." for word in gaps), sum(inside[word] for word in gaps)]
    return proposals


class Candidates(NamedTuple):
    """The proposed spans of many documents in order, with what the reranker knows about each from its document."""

    spans: list[Span]
    documents: np.ndarray
    probabilities: np.ndarray
    #: One row a candidate. The stored trees refer to the columns by number, so their order must stay.
    features: np.ndarray
    #: One row of hashes a candidate: of its wording, of its first and last words, and of the words around it.
    keys: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        return self.features[:, 0]

    def in_context(self, texts: Sequence[Words]) -> "Candidates":
        """Return the candidates with the further features and keys of `span_context`."""
        features, keys = span_context(texts, self.documents, self.spans, self.probabilities)
        return self._replace(features=np.hstack([self.features, features]), keys=np.hstack([self.keys, keys]))


def find_candidates(
    texts: Sequence[Words], scores: Sequence[WordScores], tags: TagSet, known: KnownWordings | None = None
) -> Candidates | None:
    """Return the spans that a tagger's scores and any known wordings propose, or None if there are none."""
    return as_candidates(texts, [_propose(*scored, tags, known) for scored in zip(texts, scores, strict=True)], tags)


def as_candidates(texts: Sequence[Words], proposals: Sequence[Proposals], tags: TagSet) -> Candidates | None:
    """Return the proposals with their features, or None if there are no proposals."""
    spans, rows, words, offset = [], [], [], 0
    for number, (text, proposed) in enumerate(zip(texts, proposals, strict=True)):
        forms = ["", *text.forms, "."]
        for span in proposed:
            start, stop, own_words = span.words.start, span.words.stop, span.forms(text)
            spans.append(span)
            # A discontinuous span has its rivals at its first fragment.
            places = offset + start, offset + (span.gaps[0].start if span.gaps else stop), offset + stop
            edges = word_hash(forms[start]), word_hash(forms[stop + 1])
            rows.append((number, *places, len(own_words), tags.labels.index(span.label), *edges))
            words += own_words
        offset += len(text)
    if not spans:
        return None
    documents, starts, first_stops, stops, lengths, labels, before, after = np.array(rows).T
    priors, *evidence = np.array([row for proposed in proposals for row in proposed.values()]).T
    priors, firsts = np.array(priors, np.float32).clip(_CLIP, 1 - _CLIP), lengths.cumsum() - lengths
    hashes = np.fromiter(map(word_hash, words), np.int64, len(words))
    wording, first, last = combined(run_hashes(hashes, firsts), labels), hashes[firsts], hashes[firsts + lengths - 1]
    open_brackets = np.add.reduceat([_BRACKETS.get(word, 0) for word in words], firsts)
    features = [np.log(priors / (1 - priors)), lengths, labels, open_brackets, *_rivals(starts, first_stops, priors)]
    features += [np.bincount(edges, priors)[edges] for edges in (starts, stops)]
    features += [*_repeats(combined(documents, wording), priors), *evidence]
    keys = (wording,), (first,), (last,), (before,), (after,), (before, first), (last, after), (wording, after)
    hashed = np.stack([combined(kind, *columns) for kind, columns in enumerate(keys)], 1)
    return Candidates(spans, documents, priors, np.stack(features, 1, dtype=np.float32), hashed)


def _rivals(starts: np.ndarray, stops: np.ndarray, priors: np.ndarray) -> list[np.ndarray]:
    """Return the best prior of an overlapping span, a longer one and a shorter one, and the lead over the first."""
    best, longer, shorter = np.zeros((3, len(priors)), np.float32)
    # The starts are in order, so once no spans so far apart in the list overlap, none further apart do.
    for distance in count(1):
        left = np.flatnonzero(starts[distance:] < stops[:-distance])
        if not len(left):
            break
        for one, other in ((left, left + distance), (left + distance, left)):
            growth = stops[other] - starts[other] - stops[one] + starts[one]
            for column, suits in ((best, True), (longer, growth > 0), (shorter, growth < 0)):
                column[one] = np.maximum(column[one], priors[other] * suits)
    return [best, longer, shorter, priors - best]


def _repeats(keys: np.ndarray, priors: np.ndarray) -> list[np.ndarray]:
    """Return how many other candidates have the same key, and the mean and the best of their priors."""
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    others, last, ordered = sizes[groups] - 1, (sizes.cumsum() - 1)[groups], priors[np.lexsort((priors, groups))]
    best = np.where(priors == ordered[last], ordered[last - 1], ordered[last])
    mean = (np.bincount(groups, priors)[groups] - priors) / others.clip(min=1)
    return [others, np.where(others, mean, -1), np.where(others, best, -1)]


class KeyCounts(NamedTuple):
    """How the training documents' candidates fared, by sorted hashed key."""

    keys: np.ndarray
    #: Three sums for each key: of the candidates, of the annotated ones, and of the tagger's probabilities.
    counts: np.ndarray

    def features(self, candidates: Candidates) -> np.ndarray:
        """Return the candidates' own features, and four more for each of their keys."""
        rows = find(self.keys, candidates.keys)
        counts = np.zeros((*rows.shape, 3), np.float32)
        counts[rows >= 0] = self.counts[rows[rows >= 0]]
        seen, annotated, expected = np.moveaxis(counts, -1, 0)
        rate = (annotated + candidates.probabilities[:, None]) / (seen + 1)
        surprise = np.log((annotated + 0.5) / (expected + 0.5))
        return np.concatenate([candidates.features, seen, annotated, rate, surprise], 1)


class Trees(NamedTuple):
    """Boosted oblivious trees. Each asks one question a level, so all are read in a few array operations."""

    #: For each tree and level, the column that is compared, and the value that it must exceed.
    columns: np.ndarray
    thresholds: np.ndarray
    #: Each tree's leaves. The answer at each level is one bit of a leaf's number, the first level's lowest.
    leaves: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Return for each row the sum of the leaves that it reaches."""
        by_column = np.ascontiguousarray(features.T)
        reached = np.zeros((len(self.leaves), len(features)), np.uint8)
        for level, (columns, thresholds) in enumerate(zip(self.columns.T, self.thresholds.T, strict=True)):
            reached |= (by_column[columns] > thresholds[:, None]).view(np.uint8) << level
        return np.asarray(np.take_along_axis(self.leaves, reached, 1).sum(0, dtype=np.float64))


def reranker_shapes(sizes: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    keys, trees, depth = sizes["keys"], sizes["trees"], sizes["depth"]
    shapes: dict[str, tuple[int, ...]] = {"keys": (keys,), "counts": (keys, 3)}
    shapes |= {"columns": (trees, depth), "thresholds": (trees, depth), "leaves": (trees, 2**depth)}
    if (wordings := sizes.get("wordings")) is not None:
        shapes |= {"wordings": (wordings,), "wording_counts": (wordings, len(WordingCounts._fields))}
    return shapes


class SpanReranker:
    """A trained reranker, whose trees add a correction to each candidate's log-odds."""

    def __init__(self, sizes: Mapping[str, int], weights: Weights) -> None:
        arrays = {name: weights.stored(name, *shape) for name, shape in reranker_shapes(sizes).items()}
        self.counts = KeyCounts(arrays["keys"], arrays["counts"])
        self.trees = Trees(arrays["columns"], *(arrays[name].astype(np.float32) for name in ("thresholds", "leaves")))
        self.known, self._reads_context = None, bool(sizes.get("context"))
        if "wordings" in arrays:
            rows = map(WordingCounts._make, arrays["wording_counts"].tolist())
            self.known = KnownWordings(zip(arrays["wordings"].tolist(), rows, strict=True))

    def rerank(self, texts: Sequence[Words], scores: Sequence[WordScores], tags: TagSet) -> None:
        """Set the `spans` of each text's scores to its candidates, with their corrected probabilities."""
        spans: list[dict[Span, float]] = [{} for _ in texts]
        if candidates := find_candidates(texts, scores, tags, self.known):
            candidates = candidates.in_context(texts) if self._reads_context else candidates
            probabilities = sigmoid(candidates.log_odds + self.trees(self.counts.features(candidates))).tolist()
            for span, number, probability in zip(candidates.spans, candidates.documents, probabilities, strict=True):
                spans[number][span] = probability
        for text_scores, reranked in zip(scores, spans, strict=True):
            text_scores.spans = reranked
