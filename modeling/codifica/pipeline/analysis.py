"""The scores that taggers and linkers give, alone or by soft voting, and what the stages know about a document."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple, Protocol

import numpy as np

from codifica.core.record import Document, Mention
from codifica.core.task import Task
from codifica.pipeline.tags import OUTSIDE, Span, TagSet, layer_tags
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
    divided = totals.items() if divisor == 1 else [(code, total / divisor) for code, total in totals.items()]
    return sorted(divided, key=itemgetter(1), reverse=True)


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


def _vote_on_code(rankings: Sequence[Ranking]) -> Ranking:
    """Let each member vote for its best code, with that code's probability. An empty ranking abstains.

    The winner's weight is its votes over the number of members. Runners-up follow with their mean probability.
    """
    tally = add_rankings((ranking[:1] for ranking in rankings), len(rankings))
    return with_winner(tally[0], add_rankings(rankings, len(rankings))) if tally else []


def _vote_on_labels(voted: WordScores, by_member: Sequence[WordScores], tags: Sequence[np.ndarray]) -> None:
    """Vote as in the CANTEMIST paper: each member gives a word's whole label its weight, and the heaviest wins."""
    best_tags = np.stack([probabilities.argmax(-1) for probabilities in tags])
    outside_votes = np.array([scores.outside_weights for scores in by_member]) * (best_tags == OUTSIDE)
    voted.outside_weights = _mean(outside_votes)
    for word in np.flatnonzero((best_tags != OUTSIDE).any(0)).tolist():
        tally: dict[tuple[int, str], float] = defaultdict(float)
        for scores, tag in zip(by_member, best_tags[:, word].tolist(), strict=True):
            if tag != OUTSIDE:
                code, weight = scores.codes[word][0]
                tally[tag, code] += weight / len(by_member)
        (_, code), weight = max(tally.items(), key=lambda item: item[1])
        voted.codes[word] = with_winner((code, weight), voted.codes[word])
        # Each tag counts as its heaviest label, so the likeliest tag is the winner's.
        row = np.zeros_like(voted.tags[word])
        row[OUTSIDE] = voted.outside_weights[word]
        np.maximum.at(row, [tag for tag, _ in tally], [*tally.values()])
        voted.tags[word] = row / row.sum()


def _mean(probabilities: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    # In double precision the mean of equal votes is exactly that vote.
    return np.asarray(np.mean(probabilities, axis=0, dtype=np.float64), np.float32)


@dataclass
class TaggerVote:
    """A tagger that averages its members, each of which is given with the tags that it predicts."""

    task: Task
    tags: TagSet
    members: Sequence[tuple[WordTagger, TagSet]]

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        by_member = [tagger.score_words(texts, coded, top_k) for tagger, _ in self.members]
        return [self._vote(scores) for scores in zip(*by_member, strict=True)]

    def _vote(self, by_member: Sequence[WordScores]) -> WordScores:
        pairs = zip(self.members, by_member, strict=True)
        tags = [tag_set.convert(scores.tags, self.tags) for (_, tag_set), scores in pairs]
        layers = {n: _mean([s.layers[n] for s in by_member if n in s.layers]) for n in layer_tags(self.task)}
        words = {word for scores in by_member for word in scores.codes}
        codes = {word: _vote_on_code([scores.codes.get(word, []) for scores in by_member]) for word in words}
        voted = WordScores(_mean(tags), layers, codes)
        reranked = [scores.spans for scores in by_member if scores.spans is not None]
        if len(reranked) == len(by_member):
            voted.spans = {span: fmean(spans.get(span, 0) for spans in reranked) for span in chain(*reranked)}
        if all(scores.outside_weights is not None for scores in by_member):
            _vote_on_labels(voted, by_member, tags)
        return voted


@dataclass
class LinkerVote:
    """A linker that averages over all the members. One without a linker has already voted through its code heads."""

    members: Sequence[Linker | None]

    @property
    def reads_context(self) -> bool:
        return any(linker.reads_context for linker in self.members if linker is not None)

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        by_member = [linker.rank_codes(queries, top_k) for linker in self.members if linker is not None]
        return [add_rankings((member[n] for member in by_member), len(self.members)) for n in range(len(queries))]


@dataclass
class Analysis:
    """One document on its way through the stages. `document` is the result."""

    document: Document
    words: Words
    top_k: int = SHORTLIST
    #: Set by the `segmentation` stage, which also adds to `words` the full stops that the text's lines leave out.
    segmentation: Segmentation | None = None
    scores: WordScores | None = None
    #: The spans to link, with their probabilities: the `spans` stage's mentions, and perhaps spans that fell short.
    spans: dict[Span, float] = field(default_factory=dict)
    mentions: dict[Span, Mention] = field(default_factory=dict)
    #: What each abbreviation that the text defines beside a mention stands for.
    abbreviations: dict[str, str] = field(default_factory=dict)
    #: The codes of the spans that a paper's model has decoded itself. They take the place of the words' codes.
    head_codes: dict[Span, Ranking] = field(default_factory=dict)
    #: The codes that the `linker` stage gives each of `spans`.
    rankings: dict[Span, Ranking] = field(default_factory=dict)
    #: The spans that the user has decided. Any that is not among `mentions` is never to be coded.
    overridden: set[Span] = field(default_factory=set)

    @classmethod
    def from_document(cls, given: Document, model: str | None = None, top_k: int = SHORTLIST) -> "Analysis":
        """Begin a result with the given document's text, id, columns and their evidence. It is not changed."""
        result = Document(given.id, given.text, model=model, columns=dict(given.columns), evidence=[*given.evidence])
        return cls(result, Words.from_text(given.text), top_k)

    def item_ends(self) -> list[int]:
        """Return the words that end an item. They are all punctuation marks, and no span may cover one."""
        segments = self.segmentation.segments if self.segmentation else []
        return [segment.words.start - 1 for segment in segments[1:] if segment.opens_item]


#: A stage takes many documents at once, so that a model can fill its batches.
Stage = Callable[[Sequence[Analysis]], None]
