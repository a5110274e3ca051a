"""The cheap first passes that spare the LSTMs most words: a gate on sentences, and a small convolutional tagger."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from codifica.compact.arrays import Weights
from codifica.compact.wordings import FEATURE_STATES
from codifica.text.subwords import Subwords
from codifica.text.wordings import run_hashes

# MERGED A cheap first pass. Most sentences have no word that could be the heart of a mention, and need not be read.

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


# MERGED A small convolutional tagger that reads every word first, at a tenth of an LSTM's cost.

#: Each layer reads a word, and the two that are this far from it.
DILATIONS = (1, 2, 2)
_TAUGHT = ("encoder.members.", "tag_head.", "layer_heads.", "crf.")


def convolution_shapes(encoder: Mapping[str, Any], size: int, outputs: int) -> dict[str, tuple[int, ...]]:
    return {
        "frozen": (encoder["frozen_size"], size),
        "trained": (encoder["buckets"], size),
        "lexicon": (FEATURE_STATES, size),
        "kernels": (len(DILATIONS), 3, size, size),
        "biases": (len(DILATIONS), size),
        "heads": (size, outputs),
        "head_biases": (outputs,),
    }


def teacher_checksum(weights: Weights) -> int:
    """Of the trained weights that a convolution stands in for. Once they are trained further, it no longer does."""
    names = sorted(name for name in weights.arrays if name.startswith(tuple(weights.prefix + its for its in _TAUGHT)))
    return zlib.crc32(b"".join(np.asarray(weights.arrays[name], np.float16).tobytes() for name in names))


def spaced(lengths: np.ndarray) -> tuple[np.ndarray, int]:
    """Each word's position in one long row, with gaps that no layer reads across, and that row's length."""
    gap, margin = max(DILATIONS), sum(DILATIONS)
    positions = np.arange(lengths.sum()) + gap * np.arange(len(lengths)).repeat(lengths) + margin
    return positions, int(positions[-1]) + 1 + margin


class Convolution(NamedTuple):
    """Of NumPy's arrays or, in training, of torch's."""

    frozen: Any
    trained: Any
    lexicon: Any
    kernels: Any
    biases: Any
    heads: Any
    head_biases: Any

    @classmethod
    def of(cls, shapes: Mapping[str, tuple[int, ...]], weights: Weights) -> "Convolution":
        return cls(**{name: weights.get(name, *shape) for name, shape in shapes.items()})

    def logits(self, states: Any, is_word: Any) -> Any:
        """For a row as `spaced` lays it out, less its margins. `is_word` is a column of booleans."""
        for (left, middle, right), bias, reach in zip(self.kernels, self.biases, DILATIONS, strict=True):
            own, is_word = states[reach:-reach], is_word[reach:-reach]
            sums = own @ middle
            sums += states[: -2 * reach] @ left
            sums += states[2 * reach :] @ right
            sums += bias
            states = sums * ((sums > 0) & is_word)
            states += own
        return states @ self.heads + self.head_biases
