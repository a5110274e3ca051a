"""Word-wise soft voting, of taggers and of their linkers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from codifica.core.task import Task
from codifica.pipeline.analysis import Linker, Query, Ranking, WordScores, WordTagger, add_rankings, led_by
from codifica.pipeline.tags import OUTSIDE, Span, TagSet, layer_tags
from codifica.text.words import Words


def vote_on_code(rankings: Sequence[Ranking]) -> Ranking:
    """Each member votes for its best code, with that code's probability. An empty ranking abstains.

    The winner's weight is its votes over the number of members. Runners-up follow with their mean probability.
    """
    tally = add_rankings((ranking[:1] for ranking in rankings), len(rankings))
    return led_by(tally[0], add_rankings(rankings, len(rankings))) if tally else []


def _vote_on_labels(voted: WordScores, by_member: Sequence[WordScores], tags: Sequence[np.ndarray]) -> None:
    """The CANTEMIST paper's vote: each member gives a word's whole label its weight, and the heaviest label wins."""
    best_tags = np.stack([its.argmax(-1) for its in tags])
    outside_votes = np.array([scores.outside_weights for scores in by_member]) * (best_tags == OUTSIDE)
    voted.outside_weights = _mean(outside_votes)
    for word in np.flatnonzero((best_tags != OUTSIDE).any(0)).tolist():
        tally: dict[tuple[int, str], float] = defaultdict(float)
        for scores, tag in zip(by_member, best_tags[:, word].tolist(), strict=True):
            if tag != OUTSIDE:
                code, weight = scores.codes[word][0]
                tally[tag, code] += weight / len(by_member)
        (_, code), weight = max(tally.items(), key=lambda item: item[1])
        voted.codes[word] = led_by((code, weight), voted.codes[word])
        # Each tag counts as its heaviest label, so the likeliest tag is the winner's.
        row = np.zeros_like(voted.tags[word])
        row[OUTSIDE] = voted.outside_weights[word]
        np.maximum.at(row, [tag for tag, _ in tally], [*tally.values()])
        voted.tags[word] = row / row.sum()


def _mean(probabilities: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    # In double precision the mean of equal votes is exactly that vote.
    return np.asarray(np.mean(probabilities, axis=0, dtype=np.float64), np.float32)


def _mean_spans(by_member: Sequence[dict[Span, float] | None]) -> dict[Span, float] | None:
    """None unless every member has a reranker."""
    reranked = [spans for spans in by_member if spans is not None]
    if len(reranked) < len(by_member):
        return None
    return {span: fmean(its.get(span, 0) for its in reranked) for spans in reranked for span in spans}


@dataclass
class TaggerVote:
    task: Task
    tags: TagSet
    #: Each with the tags that it predicts.
    members: Sequence[tuple[WordTagger, TagSet]]

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        by_member = [tagger.score_words(texts, coded, top_k) for tagger, _ in self.members]
        return [self._vote(scores) for scores in zip(*by_member, strict=True)]

    def _vote(self, by_member: Sequence[WordScores]) -> WordScores:
        tags = [its.convert(scores.tags, self.tags) for (_, its), scores in zip(self.members, by_member, strict=True)]
        layers = {n: _mean([s.layers[n] for s in by_member if n in s.layers]) for n in layer_tags(self.task)}
        words = {word for scores in by_member for word in scores.codes}
        codes = {word: vote_on_code([scores.codes.get(word, []) for scores in by_member]) for word in words}
        voted = WordScores(_mean(tags), layers, codes, _mean_spans([scores.spans for scores in by_member]))
        if all(scores.outside_weights is not None for scores in by_member):
            _vote_on_labels(voted, by_member, tags)
        return voted


@dataclass
class LinkerVote:
    """The mean over all the members. One without a linker has already voted through its code heads."""

    members: Sequence[Linker | None]

    @property
    def reads_context(self) -> bool:
        return any(linker.reads_context for linker in self.members if linker is not None)

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        by_member = [linker.rank_codes(queries, top_k) for linker in self.members if linker is not None]
        return [add_rankings((its[n] for its in by_member), len(self.members)) for n in range(len(queries))]
