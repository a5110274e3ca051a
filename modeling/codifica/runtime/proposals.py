"""The spans that a reranker is shown, each with a first probability and the evidence behind it."""

from collections.abc import Sequence
from dataclasses import dataclass

from codifica.pipeline.overlaps import LayerProbabilities, layered_spans
from codifica.pipeline.protocols import WordScores
from codifica.pipeline.tags import MIN_PROBABILITY, OUTSIDE, Span, TagSet, span_probabilities
from codifica.runtime.known_wordings import KnownWordings, WordingCounts
from codifica.text.hashes import wording_hash
from codifica.text.words import Words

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
