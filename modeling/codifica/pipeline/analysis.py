"""What the stages know about a document so far, and what they ask of a tagger and a linker."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple, Protocol

import numpy as np

from codifica.core.record import Document, Mention
from codifica.pipeline.tags import Span
from codifica.text.sections import Segmentation
from codifica.text.words import Words

# MERGED Codes with scores, best first, and the sums over them.

Ranking = list[tuple[str, float]]

#: How many codes are kept for a word or a mention.
SHORTLIST = 5


def add_rankings(rankings: Iterable[Ranking], divisor: float = 1.0) -> Ranking:
    """Sum the scores of each code. Codes that tie keep the order in which they first came."""
    totals: dict[str, float] = {}
    for ranking in rankings:
        for code, score in ranking:
            totals[code] = totals.get(code, 0) + score
    return sorted([(code, total / divisor) for code, total in totals.items()], key=itemgetter(1), reverse=True)


def scaled(ranking: Ranking, factor: float) -> Ranking:
    return [(code, score * factor) for code, score in ranking] if factor else []


def led_by(winner: tuple[str, float], others: Ranking) -> Ranking:
    """A ranking whose winner was chosen by another rule than the score: no other code may outscore it."""
    return [winner, *((code, min(score, winner[1])) for code, score in others if code != winner[0])]


# MERGED What the pipeline asks of a model. The `PreTrainedModel` classes and the NumPy runtime both implement it.


@dataclass
class WordScores:
    """A tagger's probabilities for each word of one text. Voting and distillation work on these."""

    #: Words by tags, for the mentions.
    tags: np.ndarray
    #: The same for each attribute and each entity type.
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    #: The code heads' shortlist for each word that may be in a mention.
    codes: dict[int, Ranking] = field(default_factory=dict)
    #: A reranker's candidates with their probabilities. The mentions are then chosen from these, not from `tags`.
    spans: dict[Span, float] | None = None
    #: Given where a word has one whole label, as in the CANTEMIST paper: O, or its best tag with its best code. A
    #: label's weight is the product of the code heads' probabilities. This is that weight for the words labelled O.
    outside_weights: np.ndarray | None = None

    def split(self, firsts: Sequence[int]) -> list["WordScores"]:
        """Of texts that were scored as one. `firsts` has each one's first word, and then the end of the last."""
        parts = [
            WordScores(self.tags[start:stop], {name: its[start:stop] for name, its in self.layers.items()})
            for start, stop in pairwise(firsts)
        ]
        for word in sorted(self.codes):
            number = bisect_right(firsts, word) - 1
            parts[number].codes[word - firsts[number]] = self.codes[word]
        if self.outside_weights is not None:
            for part, (start, stop) in zip(parts, pairwise(firsts), strict=True):
                part.outside_weights = self.outside_weights[start:stop]
        return parts

    def span_codes(self, words: range) -> Ranking:
        """Each code's mean over all the words or, with whole labels, over those that have it as their label."""
        if not self.codes:
            return []
        rankings = [self.codes.get(word, []) for word in words]
        means = add_rankings(rankings, len(words))
        if self.outside_weights is None or not means:
            return means
        labels = [ranking[0] for ranking in rankings if ranking]
        counts = Counter(code for code, _ in labels)
        averages = [(code, total / counts[code]) for code, total in add_rankings([labels])]
        return led_by(max(averages, key=lambda item: item[1]), means)


class WordTagger(Protocol):
    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        """Score each text. The words of its spans in `coded` get codes even where they seem to be in no mention."""


class Query(NamedTuple):
    """A mention to link, in its context."""

    term: str
    #: None where it is not known.
    label: str | None
    context: Words
    #: Empty to ask about the term alone.
    span: range


class Linker(Protocol):
    @property
    def reads_context(self) -> bool:
        """Whether the words around a term can change its codes."""

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        """The best codes of each mention."""


# MERGED What the stages know about one document so far.


@dataclass
class Analysis:
    """Each field after `words` is filled by the stage that its comment names."""

    #: The result.
    document: Document
    words: Words
    #: How many codes are kept for a word or a span.
    top_k: int = SHORTLIST
    #: segmentation, which also adds to `words` the full stops that the text's lines leave out.
    segmentation: Segmentation | None = None
    #: tagger
    scores: WordScores | None = None
    #: spans: those to link, with their probabilities. Besides the mentions, they may hold some that fell short.
    spans: dict[Span, float] = field(default_factory=dict)
    #: spans: the document's mentions, by their words.
    mentions: dict[Span, Mention] = field(default_factory=dict)
    #: spans: the codes of those that a model has decoded itself, in place of its words' codes.
    head_codes: dict[Span, Ranking] = field(default_factory=dict)
    #: linker: the codes of each of `spans`.
    rankings: dict[Span, Ranking] = field(default_factory=dict)
    #: overrides: where the user has decided. Those that are not among `mentions` are never to be coded.
    overridden: set[Span] = field(default_factory=set)

    @classmethod
    def of(cls, given: Document, model: str | None = None, top_k: int = SHORTLIST) -> "Analysis":
        """The given document lends its text, id and columns, and is left as it is."""
        return cls(
            Document(given.id, given.text, model=model, columns=dict(given.columns)), Words.of(given.text), top_k
        )


#: A stage takes many documents at once, so that a model can fill its batches.
Stage = Callable[[Sequence[Analysis]], None]
