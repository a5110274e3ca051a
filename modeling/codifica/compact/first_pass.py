"""The cheap first passes that spare the LSTMs most words: a gate on sentences, and a small convolutional tagger."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from codifica.compact.arrays import Weights
from codifica.compact.word_inputs import FEATURE_STATES
from codifica.text.subwords import Subwords
from codifica.text.wordings import run_hashes

WORD_BUCKETS = 2**16
#: A sentence of so few words costs little to read, and may be a diagnosis in words that the gate has never met.
SHORT_SENTENCE = 12
#: Each layer of the convolution reads a word, and the two words that are this far from it.
DILATIONS = (1, 2, 2)
_TEACHER_MODULES = ("encoder.members.", "tag_head.", "layer_heads.", "crf.")


def word_buckets(subwords: Subwords) -> np.ndarray:
    return run_hashes(subwords.ids, subwords.firsts) % WORD_BUCKETS


class SentenceGate(NamedTuple):
    """A filter that rules out the sentences, most of any text, in which no word could be the heart of a mention."""

    subword_scores: np.ndarray
    word_scores: np.ndarray

    def scores(self, subwords: Subwords) -> np.ndarray:
        """Score each word as the mean of its subwords, plus its own hashed entry."""
        lengths = np.diff(subwords.firsts, append=len(subwords.ids))
        means = np.add.reduceat(self.subword_scores[subwords.ids], subwords.firsts) / lengths
        return np.asarray(means + self.word_scores[word_buckets(subwords)])

    def is_open(self, subwords: Subwords, starts: Sequence[int]) -> np.ndarray:
        """Return whether each sentence must be read. The text must have at least one word."""
        is_short = np.diff(starts, append=len(subwords.firsts)) <= SHORT_SENTENCE
        return np.asarray(is_short | (np.maximum.reduceat(self.scores(subwords), starts) > 0))


def gate_shapes(encoder: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {"subword_scores": (encoder["vocab_size"],), "word_scores": (WORD_BUCKETS,)}


class Convolution(NamedTuple):
    """A tagger that reads every word first, at a tenth of an LSTM's cost. In training, its arrays are torch's."""

    frozen: Any
    trained: Any
    lexicon: Any
    kernels: Any
    biases: Any
    heads: Any
    head_biases: Any

    def logits(self, states: Any, is_word: Any) -> Any:
        """Return the logits of a row that `spaced` has laid out, less its margins. `is_word` is a column."""
        for (left, middle, right), bias, reach in zip(self.kernels, self.biases, DILATIONS, strict=True):
            residual, is_word = states[reach:-reach], is_word[reach:-reach]
            sums = residual @ middle
            sums += states[: -2 * reach] @ left
            sums += states[2 * reach :] @ right
            sums += bias
            states = sums * ((sums > 0) & is_word)
            states += residual
        return states @ self.heads + self.head_biases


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


def spaced(lengths: np.ndarray) -> tuple[np.ndarray, int]:
    """Lay sentences in one row, with gaps that no layer reads across. Return the words' positions, and its length."""
    gap, margin = max(DILATIONS), sum(DILATIONS)
    positions = np.arange(lengths.sum()) + gap * np.arange(len(lengths)).repeat(lengths) + margin
    return positions, int(positions[-1]) + 1 + margin


def teacher_checksum(weights: Weights) -> int:
    """Return a checksum of the weights that a convolution is distilled from. Once they change, it is out of date."""
    prefixes = tuple(weights.prefix + module for module in _TEACHER_MODULES)
    names = sorted(name for name in weights.arrays if name.startswith(prefixes))
    return zlib.crc32(b"".join(np.asarray(weights.arrays[name], np.float16).tobytes() for name in names))
