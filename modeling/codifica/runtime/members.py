"""A word-level tagger's LSTMs on NumPy, and the mean of those that have read each word."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from codifica.pipeline.tags import OUTSIDE
from codifica.runtime.lstm import BiLstm, Bounds
from codifica.runtime.packing import ranges
from codifica.runtime.term_lexicon import FEATURE_STATES
from codifica.runtime.weights import Weights
from codifica.runtime.word_inputs import LEXICON_SIZE, WordInputs
from codifica.runtime.word_runs import WordRuns

#: How many words an LSTM reads on its way to a run.
_RUN_UP = 4
#: The logit of O for a word that no member has read.
_UNREAD = 20


def trained_vectors(table: np.ndarray, words: WordInputs) -> Any:
    return sum(table.take(buckets, 0) for buckets in words.buckets.T)


class Member:
    def __init__(self, config: Mapping[str, Any], weights: Weights, heads: np.ndarray) -> None:
        self._trained = weights.get("trained.weight", config["buckets"], config["trained_size"])
        self._lexicon = weights.get("lexicon.weight", FEATURE_STATES, LEXICON_SIZE)
        self._lstm = BiLstm(weights, config["frozen_size"] + config["trained_size"] + LEXICON_SIZE, len(heads))
        self._heads = heads

    def logits(self, frozen: np.ndarray, words: WordInputs, inputs: np.ndarray, runs: Bounds, seen: Bounds) -> Any:
        """Of the runs' words. The heads' biases are not added."""
        vectors = [frozen, trained_vectors(self._trained, words), self._lexicon[words.lexicon_features]]
        return self._lstm(np.concatenate(vectors, 1), inputs, runs, seen) @ self._heads


class MemberVote:
    def __init__(
        self, words: WordInputs, places: np.ndarray, frozen: np.ndarray, bias: np.ndarray, decoder: Callable[..., Any]
    ) -> None:
        """Only the words at `places` get tags. `decoder` turns logits and the lengths of runs into probabilities."""
        self._words, self._entries, self._bias, self._decoder = words, words.in_order, bias, decoder
        self.frozen, self.sentences = frozen, WordRuns(words.lengths)
        self._is_tagged = np.bincount(places, minlength=len(self._entries)) > 0
        self._sums, self.found = np.zeros((2, len(self._entries), len(bias)), np.float32)
        self._sums[:, OUTSIDE], self.found[:, OUTSIDE] = _UNREAD, 1
        #: How many members have read each word.
        self.counts = np.zeros(len(self._entries), np.float32)

    def read(self, member: Member, runs: Bounds) -> None:
        seen, inputs, own = self.sentences.around(*runs, _RUN_UP), np.zeros_like(self._entries), ranges(*runs)
        distinct, inputs[ranges(*seen)] = np.unique(self._entries[ranges(*seen)], return_inverse=True)
        self._sums[own[self.counts[own] == 0]] = 0
        self._sums[own] += member.logits(self.frozen[distinct], self._words.only(distinct), inputs, runs, seen)
        self.counts[own] += 1

    def decode(self, runs: Bounds) -> None:
        """Brings the runs' probabilities in `found` up to date."""
        # With the word on each side, at which any mention must have ended.
        starts, stops = self.sentences.around(*runs, 1)
        words, numbers = ranges(starts, stops), np.arange(len(starts)).repeat(stops - starts)
        words, numbers = words[self._is_tagged[words]], numbers[self._is_tagged[words]]
        logits = self._sums[words] / self.counts[words, None].clip(min=1) + self._bias
        is_own = (runs[0][numbers] <= words) & (words < runs[1][numbers])
        self.found[words[is_own]] = self._decoder(logits, np.bincount(numbers))[is_own]
