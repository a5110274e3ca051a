"""Turning a tagger's scores into spans: mentions with their attributes, nested and discontinuous ones, and entities."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codifica.core.record import Mention
from codifica.core.task import Task
from codifica.pipeline.analysis import Analysis, WordScores
from codifica.pipeline.tags import MENTION_LAYERS, MIN_PROBABILITY, Span, TagSet, layer_tags, span_probabilities
from codifica.text.words import Words

#: The most words between two fragments of a mention.
LONGEST_GAP = 64
MOST_FRAGMENTS = 3
#: A discontinuous span's probability halves with every so many words between its fragments.
_HALF_DISTANCE = 16
#: A word is in a mention, however doubtful its edges are, if the tagger is this sure and the reranker does not object.
#: That gains nothing on CANTEMIST, but finds 92% rather than 85% of the unseen terms in `benchmarks/terms.py`.
_SURE_WORD = 0.99
#: No real note has so many likely spans, and linking them all would fill the memory.
_MOST_SUGGESTIONS = 50_000
_ScoredSpans = dict[Span, float]


class LayerProbabilities(NamedTuple):
    """A span's probability in each layer of tags. `later` is the product over all the fragments but the first."""

    outer: float = 0
    nested: float = 0
    first: float = 0
    later: float = 0

    def mention_probability(self, span: Span) -> float:
        gap = sum(map(len, span.gaps))
        return min(self.outer + self.nested + self.first * self.later * 0.5 ** (gap / _HALF_DISTANCE), 1)


def layered_spans(outer: _ScoredSpans, scores: WordScores, labels: list[str]) -> dict[Span, LayerProbabilities]:
    """Return the `outer` spans with the likely ones that one tag a word cannot hold: the nested and discontinuous."""
    nested, firsts, laters = (
        span_probabilities(scores.layers[name], TagSet(labels)) if name in scores.layers else {}
        for name in MENTION_LAYERS
    )
    spans = {span: LayerProbabilities(outer.get(span, 0), nested.get(span, 0)) for span in (*outer, *nested)}
    starts, ordered = np.array([span.words.start for span in laters]), [*laters.items()]

    def continued(span: Span, so_far: LayerProbabilities) -> Iterator[tuple[Span, LayerProbabilities]]:
        low, high = starts.searchsorted([span.words.stop, span.words.stop + LONGEST_GAP], "right")
        for later, probability in ordered[low:high]:
            longer, joint = span.with_fragment(later.words), so_far._replace(later=so_far.later * probability)
            if later.label == span.label and joint.mention_probability(longer) >= MIN_PROBABILITY:
                yield longer, joint
                if len(longer.fragments) < MOST_FRAGMENTS:
                    yield from continued(longer, joint)

    for span, probability in firsts.items():
        spans.update(continued(span, LayerProbabilities(first=probability, later=1)))
    return spans


def best_disjoint(spans: Mapping[Span, float], floor: float, may_overlap: bool = False) -> _ScoredSpans:
    """Return in text order the spans that reach the floor and share no word with a likelier one.

    If spans `may_overlap`, any that is more likely than not is kept too: two readings of one mention cannot both be.
    """
    kept, taken = [], set[int]()
    for span, probability in sorted(spans.items(), key=lambda item: -item[1]):
        if probability >= floor and (taken.isdisjoint(span.own_words) or (may_overlap and probability > 0.5)):
            taken.update(span.own_words)
            kept.append((span, probability))
    return dict(sorted(kept, key=lambda item: (item[0].words.start, item[0].words.stop)))


def mention_at(words: Words, span: Span, score: float) -> Mention:
    start, end = words.offsets(span.words)
    fragments = [*map(words.offsets, span.fragments)] if span.gaps else []
    return Mention(start, end, span.quote(words), span.label, score=score, fragments=fragments)


@dataclass
class SpanDecoder:
    """The stage that finds the mentions with their attributes, and the entities. No span runs across two items."""

    task: Task
    tags: TagSet
    #: True to decode the likeliest valid tag sequence, rather than each word's likeliest tag.
    constrained: bool
    #: A span whose own probability is below this is no mention.
    floor: float
    #: True to link the spans that fall short too, so that their codes can be suggested.
    suggest: bool

    def __post_init__(self) -> None:
        self.layers = layer_tags(self.task)
        self._may_overlap = not MENTION_LAYERS.keys().isdisjoint(self.layers)

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            scores, document, item_ends = analysis.scores, analysis.document, analysis.item_ends()
            assert scores is not None, "the tagger stage comes first"
            kept, likely = self._find_mentions(scores, item_ends)
            analysis.spans = likely if self.suggest and len(likely) <= _MOST_SUGGESTIONS else kept
            for span, probability in kept.items():
                mention = analysis.mentions[span] = mention_at(analysis.words, span, probability)
                for name in self.task.attributes:
                    mention.attributes[name] = self.layers[name].likeliest_label(scores.layers[name][span.own_words])
            document.mentions = list(analysis.mentions.values())
            for name in self.task.entities:
                for span, probability in self._decode(scores.layers[name], self.layers[name], item_ends)[0].items():
                    document.entities.append(mention_at(analysis.words, span, round(probability, 6)))
            document.entities.sort(key=lambda entity: (entity.start, entity.end))

    def _find_mentions(self, scores: WordScores, item_ends: list[int]) -> tuple[_ScoredSpans, _ScoredSpans]:
        """Return the mentions and all the likely spans: a reranker's, or those of several layers of tags, or of one."""
        if scores.spans is not None:
            return self._choose(scores.spans, scores, set(item_ends))
        decoded, likely = self._decode(scores.tags, self.tags, item_ends)
        if self._may_overlap:
            layered = layered_spans(likely, scores, self.tags.labels)
            return self._choose({s: layered[s].mention_probability(s) for s in layered}, scores, set(item_ends))
        return {span: score for span, score in decoded.items() if score >= self.floor}, likely | decoded

    def _decode(self, layer: np.ndarray, tags: TagSet, item_ends: list[int]) -> tuple[_ScoredSpans, _ScoredSpans]:
        """Return the spans of a layer's best tag sequence, and all its likely spans."""
        closed = tags.closed_at(layer, item_ends)
        likely, decoded = span_probabilities(closed, tags), tags.spans(tags.decode(closed, self.constrained))
        return {span: likely.get(span, MIN_PROBABILITY) for span in decoded}, likely

    def _choose(self, spans: _ScoredSpans, scores: WordScores, ends: set[int]) -> tuple[_ScoredSpans, _ScoredSpans]:
        """Return the mentions among some rival spans, and all the likely ones."""
        likely = {s: score for s, score in spans.items() if score >= MIN_PROBABILITY and ends.isdisjoint(s.own_words)}
        kept, inside = best_disjoint(likely, self.floor, self._may_overlap), scores.in_mention()
        totals: dict[int, float] = defaultdict(float)
        for span, probability in likely.items():
            for word in span.own_words:
                totals[word] += probability
        sure = {word for word, total in totals.items() if total >= 0.5 and inside[word] >= _SURE_WORD}
        sure -= {word for span in kept for word in span.own_words}
        rescued = {span: score for span, score in likely.items() if not sure.isdisjoint(span.own_words)}
        return best_disjoint(kept | rescued, 0, self._may_overlap), likely
