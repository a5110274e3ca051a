"""A cheap first pass. Most sentences have no word that could be the heart of a mention, and need not be read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codifica.runtime.weights import Weights
from codifica.text.hashes import run_hashes
from codifica.text.subwords import Subwords

WORD_BUCKETS = 2**16
#: A line as short as this costs little to read, and may be a diagnosis in words that the gate has never met.
SHORT_SENTENCE = 12


def word_buckets(subwords: Subwords) -> np.ndarray:
    return run_hashes(subwords.ids, subwords.firsts) % WORD_BUCKETS


class SentenceGate(NamedTuple):
    """A word scores as the mean of its subwords, plus its own hashed entry. One above 0 opens its sentence."""

    subword_scores: np.ndarray
    word_scores: np.ndarray

    @classmethod
    def of(cls, vocabulary_size: int, weights: Weights) -> "SentenceGate":
        return cls(weights.get("subword_scores", vocabulary_size), weights.get("word_scores", WORD_BUCKETS))

    def scores(self, subwords: Subwords) -> np.ndarray:
        lengths = np.diff(subwords.firsts, append=len(subwords.ids))
        means = np.add.reduceat(self.subword_scores[subwords.ids], subwords.firsts) / lengths
        return np.asarray(means + self.word_scores[word_buckets(subwords)])

    def is_open(self, subwords: Subwords, starts: Sequence[int]) -> np.ndarray:
        """For each sentence of a text that has words."""
        is_short = np.diff(starts, append=len(subwords.firsts)) <= SHORT_SENTENCE
        return np.asarray(is_short | (np.maximum.reduceat(self.scores(subwords), starts) > 0))
