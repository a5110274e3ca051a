"""Word-wise soft voting, of taggers and of their linkers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean

import numpy as np

from codifica.core.task import Task
from codifica.pipeline.analysis import Linker, Query, Ranking, WordScores, WordTagger, add_rankings, with_winner
from codifica.pipeline.tags import OUTSIDE, TagSet, layer_tags
from codifica.text.words import Words


def vote_on_code(rankings: Sequence[Ranking]) -> Ranking:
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
        codes = {word: vote_on_code([scores.codes.get(word, []) for scores in by_member]) for word in words}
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
