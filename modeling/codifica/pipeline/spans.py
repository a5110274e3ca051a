"""From a tagger's scores to spans: the mentions with their attributes, and the entities."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from codifica.core.record import Mention
from codifica.core.task import Task
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.protocols import WordScores
from codifica.pipeline.tags import OUTSIDE, Span, TagSet, layer_tags
from codifica.text.words import Words

#: Less likely spans and codes are not considered.
MIN_PROBABILITY = 0.01
#: A word is in a mention, however doubtful its edges are, if the tagger is this sure and the reranker does not object.
_SURE_WORD = 0.99
#: No real note has so many likely spans, and linking them all would fill the memory.
_MOST_SUGGESTIONS = 50_000


def span_probabilities(probabilities: np.ndarray, tags: TagSet, least: float = MIN_PROBABILITY) -> dict[Span, float]:
    """Every likely span, with the probability that it opens, goes on at each next word, and closes."""
    closed = tags.convert(probabilities, TagSet(tags.labels, "bioes"))
    by_label = closed[:, 1:].reshape(len(closed), len(tags.labels), 4)
    found = {}
    for start, label in np.argwhere(by_label[..., 0] + by_label[..., 3] >= least).tolist():
        still_open, _, _, ends_here = by_label[start, label].tolist()
        stop = start + 1
        while True:
            if ends_here >= least:
                found[Span(range(start, stop), tags.labels[label])] = ends_here
            if still_open < least or stop == len(closed):
                break
            _, inside, end, _ = by_label[stop, label].tolist()
            share = still_open / max(inside + end, still_open)
            still_open, ends_here, stop = share * inside, share * end, stop + 1
    return found


def best_disjoint(spans: Mapping[Span, float], floor: float) -> dict[Span, float]:
    """Those that reach the floor and share no word with a likelier one, in the order of the text."""
    taken: set[int] = set()
    kept = []
    for span, probability in sorted(spans.items(), key=lambda item: -item[1]):
        if probability >= floor and taken.isdisjoint(span.words):
            taken.update(span.words)
            kept.append((span, probability))
    return dict(sorted(kept, key=lambda item: item[0].words.start))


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
        self._layers = layer_tags(self.task)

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
        """The mentions and all the likely spans, of those that a reranker has scored."""
        marks = set(analysis.segmentation.item_ends() if analysis.segmentation else ())
        likely = {span: its for span, its in spans.items() if its >= MIN_PROBABILITY and marks.isdisjoint(span.words)}
        totals: dict[int, float] = defaultdict(float)
        for span, probability in likely.items():
            for word in span.words:
                totals[word] += probability
        kept = best_disjoint(likely, self.floor)
        taken = {word for span in kept for word in span.words}
        sure = {
            word for word, total in totals.items() if total >= 0.5 and 1 - tags[word, OUTSIDE] >= _SURE_WORD
        } - taken
        rescued = {span: its for span, its in likely.items() if not sure.isdisjoint(span.words)}
        return best_disjoint(kept | rescued, 0), likely

    def _find_mentions(self, analysis: Analysis, scores: WordScores) -> None:
        if scores.spans is None:
            decoded, likely = self._decode(analysis, scores.tags, self.tags)
            kept = {span: probability for span, probability in decoded.items() if probability >= self.floor}
            likely |= decoded
        else:
            kept, likely = self._choose(analysis, scores.spans, scores.tags)
        analysis.spans = likely if self.suggest and len(likely) <= _MOST_SUGGESTIONS else kept
        for span, probability in kept.items():
            mention = analysis.mentions[span] = _mention(analysis.words, span, probability)
            for name in self.task.attributes:
                rows = scores.layers[name][span.words.start : span.words.stop]
                mention.attributes[name] = self._layers[name].likeliest_label(rows)
        analysis.document.mentions = list(analysis.mentions.values())

    def _find_entities(self, analysis: Analysis, scores: WordScores) -> None:
        entities = [
            _mention(analysis.words, span, round(probability, 6))
            for name in self.task.entities
            for span, probability in self._decode(analysis, scores.layers[name], self._layers[name])[0].items()
        ]
        analysis.document.entities = sorted(entities, key=lambda entity: (entity.start, entity.end))


def _mention(words: Words, span: Span, score: float) -> Mention:
    start, end = words.offsets(span.words)
    return Mention(start, end, words.text[start:end], span.label, score=score)
