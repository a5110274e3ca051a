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
from codifica.pipeline.tags import OUTSIDE, Span
from codifica.text.segmentation import Segmentation
from codifica.text.words import Words

#: Codes with their scores, best first.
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


def scale_ranking(ranking: Ranking, factor: float) -> Ranking:
    return [(code, score * factor) for code, score in ranking] if factor else []


def with_winner(winner: tuple[str, float], others: Ranking) -> Ranking:
    """Put first a code that was chosen by another rule than its score, and let no other code outscore it."""
    return [winner, *((code, min(score, winner[1])) for code, score in others if code != winner[0])]


@dataclass
class WordScores:
    """A tagger's probabilities for each word of one text. Voting and distillation work on these."""

    #: The probabilities of the mentions' tags, as words by tags.
    tags: np.ndarray
    #: The tag probabilities of each attribute, entity type and further layer of mentions.
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    #: The code heads' shortlist for each word that may be in a mention.
    codes: dict[int, Ranking] = field(default_factory=dict)
    #: A reranker's candidates with their probabilities. The mentions are then chosen from these, not from `tags`.
    spans: dict[Span, float] | None = None
    #: The weight of each word's label O, where a word has one whole label as in the CANTEMIST paper: O, or its best tag
    #: with its best code. A label's weight is the product of the code heads' probabilities.
    outside_weights: np.ndarray | None = None

    def in_mention(self) -> np.ndarray:
        """Return each word's probability of being in a mention."""
        return 1 - self.tags[:, OUTSIDE]

    def split(self, firsts: Sequence[int]) -> list["WordScores"]:
        """Separate texts that were scored as one. `firsts` has each text's first word, and then the end of the last."""
        parts = []
        for start, stop in pairwise(firsts):
            layers = {name: layer[start:stop] for name, layer in self.layers.items()}
            weights = None if self.outside_weights is None else self.outside_weights[start:stop]
            parts.append(WordScores(self.tags[start:stop], layers, outside_weights=weights))
        for word in sorted(self.codes):
            number = bisect_right(firsts, word) - 1
            parts[number].codes[word - firsts[number]] = self.codes[word]
        return parts

    def span_codes(self, words: range) -> Ranking:
        """Return each code's mean over the words. Under whole labels, the best mean over a code's own words wins."""
        if not self.codes:
            return []
        rankings = [self.codes.get(word, []) for word in words]
        means = add_rankings(rankings, len(words))
        if self.outside_weights is None or not means:
            return means
        labels = [ranking[0] for ranking in rankings if ranking]
        counts = Counter(code for code, _ in labels)
        averages = [(code, total / counts[code]) for code, total in add_rankings([labels])]
        return with_winner(max(averages, key=itemgetter(1)), means)


class WordTagger(Protocol):
    """A model that gives words their tag scores, whether it runs on torch or on NumPy."""

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        """Score each text. The words of its spans in `coded` get codes even where they seem to be in no mention."""


class Query(NamedTuple):
    """A mention to link, in its context. `label` is None if unknown, and `span` is empty for a term that is alone."""

    term: str
    label: str | None
    context: Words
    span: range


class Linker(Protocol):
    """A model that gives mentions their scored codes."""

    @property
    def reads_context(self) -> bool:
        """Return whether the words around a term can change its codes."""

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        """Return the best codes of each mention."""


@dataclass
class Analysis:
    """One document on its way through the stages. `document` is the result."""

    document: Document
    words: Words
    #: How many codes are kept for a word or a span.
    top_k: int = SHORTLIST
    #: Set by the `segmentation` stage, which also adds to `words` the full stops that the text's lines leave out.
    segmentation: Segmentation | None = None
    #: Set by the `tagger` stage.
    scores: WordScores | None = None
    #: The spans to link, with their probabilities: the `spans` stage's mentions, and perhaps spans that fell short.
    spans: dict[Span, float] = field(default_factory=dict)
    mentions: dict[Span, Mention] = field(default_factory=dict)
    #: The codes of the spans that a paper's model has decoded itself. They take the place of the words' codes.
    head_codes: dict[Span, Ranking] = field(default_factory=dict)
    #: The codes that the `linker` stage gives each of `spans`.
    rankings: dict[Span, Ranking] = field(default_factory=dict)
    #: The spans that the user has decided. Any that is not among `mentions` is never to be coded.
    overridden: set[Span] = field(default_factory=set)

    @classmethod
    def from_document(cls, given: Document, model: str | None = None, top_k: int = SHORTLIST) -> "Analysis":
        """Begin a result with the given document's text, id and columns. That document is not changed."""
        result = Document(given.id, given.text, model=model, columns=dict(given.columns))
        return cls(result, Words.from_text(given.text), top_k)

    def item_ends(self) -> list[int]:
        """Return the full stops that segmentation has added, which no span may cover."""
        return self.segmentation.item_ends() if self.segmentation else []


#: A stage takes many documents at once, so that a model can fill its batches.
Stage = Callable[[Sequence[Analysis]], None]
