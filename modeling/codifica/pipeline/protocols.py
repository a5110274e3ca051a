"""What the pipeline asks of a model. The `PreTrainedModel` classes and the NumPy runtime both implement it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from codifica.pipeline.rankings import Ranking, add_rankings, led_by
from codifica.pipeline.tags import Span
from codifica.text.words import Words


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
