"""Turning a tagger's scores into spans: mentions with their attributes, nested and discontinuous ones, and entities."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codifica.core.record import Mention
from codifica.core.task import Task
from codifica.pipeline.analysis import Analysis, WordScores
from codifica.pipeline.tags import (
    FIRST_FRAGMENT,
    LATER_FRAGMENT,
    MENTION_LAYERS,
    MIN_PROBABILITY,
    NESTED_MENTION,
    OUTSIDE,
    Span,
    TagSet,
    layer_tags,
    span_probabilities,
)
from codifica.text.words import Words

# MERGED Mentions that one tag a word cannot hold: those inside another, and those in several fragments.

#: In words, between two fragments.
LONGEST_GAP = 64
MOST_FRAGMENTS = 3
#: A fragment's share of a partner halves with every so many words between them.
_HALF_DISTANCE = 16


class LayerProbabilities(NamedTuple):
    """What each layer of tags makes of a span. For a discontinuous one, `later` is the product of its fragments'."""

    outer: float = 0
    nested: float = 0
    first: float = 0
    later: float = 0

    def of_mention(self, span: Span) -> float:
        gap = sum(map(len, span.gaps))
        return min(self.outer + self.nested + self.first * self.later * 0.5 ** (gap / _HALF_DISTANCE), 1)


def layered_spans(
    outer: Mapping[Span, float], layers: Mapping[str, np.ndarray], labels: list[str]
) -> dict[Span, LayerProbabilities]:
    """The outer layer's spans, and the likely ones of any other layers of mentions."""
    tags = TagSet(labels)
    nested, firsts, laters = (
        span_probabilities(layers[name], tags) if name in layers else {}
        for name in (NESTED_MENTION, FIRST_FRAGMENT, LATER_FRAGMENT)
    )
    found = {span: LayerProbabilities(outer.get(span, 0), nested.get(span, 0)) for span in (*outer, *nested)}
    starts, ordered = np.array([span.words.start for span in laters]), [*laters.items()]

    def continued(span: Span, its: LayerProbabilities) -> Iterator[tuple[Span, LayerProbabilities]]:
        low, high = starts.searchsorted([span.words.stop, span.words.stop + LONGEST_GAP], "right")
        for later, probability in ordered[low:high]:
            longer, joint = span.with_fragment(later.words), its._replace(later=its.later * probability)
            if later.label == span.label and joint.of_mention(longer) >= MIN_PROBABILITY:
                yield longer, joint
                yield from continued(longer, joint) if len(longer.gaps) + 1 < MOST_FRAGMENTS else ()

    for span, probability in firsts.items():
        found.update(continued(span, LayerProbabilities(first=probability, later=1)))
    return found


# MERGED From a tagger's scores to spans: the mentions with their attributes, and the entities.

#: A word is in a mention, however doubtful its edges are, if the tagger is this sure and the reranker does not object.
_SURE_WORD = 0.99
#: No real note has so many likely spans, and linking them all would fill the memory.
_MOST_SUGGESTIONS = 50_000


def best_disjoint(spans: Mapping[Span, float], floor: float, may_overlap: bool = False) -> dict[Span, float]:
    """Those that reach the floor and share no word with a likelier one, in the order of the text.

    If they `may_overlap`, so is any that is more likely than not: two readings of one mention cannot both be.
    """
    taken: set[int] = set()
    kept = []
    for span, probability in sorted(spans.items(), key=lambda item: -item[1]):
        if probability >= floor and (taken.isdisjoint(span.own_words) or (may_overlap and probability > 0.5)):
            taken.update(span.own_words)
            kept.append((span, probability))
    return dict(sorted(kept, key=lambda item: (item[0].words.start, item[0].words.stop)))


@dataclass
class SpanDecoder:
    task: Task
    tags: TagSet
    #: Whether to decode the likeliest valid tag sequence, rather than each word's likeliest tag.
    constrained: bool
    #: A decoded span whose own probability is below this is no mention.
    floor: float
    #: Whether spans that are no mentions are linked too, to suggest codes.
    suggest: bool

    def __post_init__(self) -> None:
        self.layers = layer_tags(self.task)
        self._may_overlap = not MENTION_LAYERS.keys().isdisjoint(self.layers)

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            assert analysis.scores is not None, "the tagger stage comes first"
            self._find_mentions(analysis, analysis.scores)
            self._find_entities(analysis, analysis.scores)

    def _decode(
        self, analysis: Analysis, probabilities: np.ndarray, tags: TagSet
    ) -> tuple[dict[Span, float], dict[Span, float]]:
        """The decoded spans and all the likely ones, with their probabilities. None runs across two items."""
        if analysis.segmentation is not None:
            probabilities = tags.closed_at(probabilities, analysis.segmentation.item_ends())
        likely = span_probabilities(probabilities, tags)
        decoded = tags.spans(tags.decode(probabilities, self.constrained))
        return {span: likely.get(span, MIN_PROBABILITY) for span in decoded}, likely

    def _choose(
        self, analysis: Analysis, spans: dict[Span, float], tags: np.ndarray
    ) -> tuple[dict[Span, float], dict[Span, float]]:
        """The mentions and all the likely spans, of those that are given."""
        marks = set(analysis.segmentation.item_ends() if analysis.segmentation else ())
        likely = {
            span: its for span, its in spans.items() if its >= MIN_PROBABILITY and marks.isdisjoint(span.own_words)
        }
        totals: dict[int, float] = defaultdict(float)
        for span, probability in likely.items():
            for word in span.own_words:
                totals[word] += probability
        kept = best_disjoint(likely, self.floor, self._may_overlap)
        taken = {word for span in kept for word in span.own_words}
        sure = {
            word for word, total in totals.items() if total >= 0.5 and 1 - tags[word, OUTSIDE] >= _SURE_WORD
        } - taken
        rescued = {span: its for span, its in likely.items() if not sure.isdisjoint(span.own_words)}
        return best_disjoint(kept | rescued, 0, self._may_overlap), likely

    def _find_mentions(self, analysis: Analysis, scores: WordScores) -> None:
        if scores.spans is None and self._may_overlap:
            outer = self._decode(analysis, scores.tags, self.tags)[1]
            layered = layered_spans(outer, scores.layers, self.tags.labels).items()
            kept, likely = self._choose(analysis, {span: its.of_mention(span) for span, its in layered}, scores.tags)
        elif scores.spans is None:
            decoded, likely = self._decode(analysis, scores.tags, self.tags)
            kept = {span: probability for span, probability in decoded.items() if probability >= self.floor}
            likely |= decoded
        else:
            kept, likely = self._choose(analysis, scores.spans, scores.tags)
        analysis.spans = likely if self.suggest and len(likely) <= _MOST_SUGGESTIONS else kept
        for span, probability in kept.items():
            mention = analysis.mentions[span] = mention_at(analysis.words, span, probability)
            for name in self.task.attributes:
                rows = scores.layers[name][span.own_words]
                mention.attributes[name] = self.layers[name].likeliest_label(rows)
        analysis.document.mentions = list(analysis.mentions.values())

    def _find_entities(self, analysis: Analysis, scores: WordScores) -> None:
        entities = [
            mention_at(analysis.words, span, round(probability, 6))
            for name in self.task.entities
            for span, probability in self._decode(analysis, scores.layers[name], self.layers[name])[0].items()
        ]
        analysis.document.entities = sorted(entities, key=lambda entity: (entity.start, entity.end))


def mention_at(words: Words, span: Span, score: float) -> Mention:
    start, end = words.offsets(span.words)
    fragments = [*map(words.offsets, span.fragments)] if span.gaps else []
    return Mention(start, end, span.quote(words), span.label, score=score, fragments=fragments)
