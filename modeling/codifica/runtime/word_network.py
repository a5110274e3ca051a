"""A word-level compact tagger's network on NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from codifica.runtime.crf import crf_marginals
from codifica.runtime.lstm import BiLstm, Steps
from codifica.runtime.numeric import softmax
from codifica.runtime.tagger import HeadLayout
from codifica.runtime.term_lexicon import FEATURE_STATES, TermLexicon
from codifica.runtime.weights import Weights
from codifica.runtime.word_inputs import LEXICON_SIZE, WordInputs, frozen_vectors, word_inputs
from codifica.text.windows import Batch

_SURE_TAG = 0.95


class _Member:
    def __init__(self, config: Mapping[str, Any], weights: Weights, heads: np.ndarray) -> None:
        self._trained = weights.stored("trained.weight", config["buckets"], config["trained_size"])
        self._lexicon = weights.get("lexicon.weight", FEATURE_STATES, LEXICON_SIZE)
        self._lstm = BiLstm(weights, config["frozen_size"] + config["trained_size"] + LEXICON_SIZE, len(heads))
        self._heads = heads

    def logits(self, frozen: np.ndarray, words: WordInputs, rows: np.ndarray) -> np.ndarray:
        """Of the given rows, which come longest first. The heads' biases are not added."""
        is_word = np.arange(words.lengths[rows[0]])[:, None] < words.lengths[rows]
        distinct, inputs = np.unique(words.entries[rows, : len(is_word)].T, return_inverse=True)
        trained = self._trained[words.buckets[distinct]].sum(1, dtype=np.float32)
        vectors = np.concatenate([frozen[distinct], trained, self._lexicon[words.lexicon_features[distinct]]], 1)
        outputs = is_word.cumsum().reshape(is_word.shape) - 1
        states = self._lstm(vectors, Steps(inputs, outputs, is_word.sum(1).tolist()), is_word.sum())
        logits = np.zeros((len(rows), words.entries.shape[1], self._heads.shape[1]), np.float32)
        logits.swapaxes(0, 1)[: len(is_word)][is_word] = states @ self._heads
        return logits


class WordNetwork:
    """Its states are the logits of all the heads, side by side."""

    fills_batches = True

    def __init__(self, config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> None:
        self._config = sizes = config["encoder"]
        encoder = weights.under("encoder")
        self._frozen = encoder.stored("frozen", sizes["vocab_size"], sizes["frozen_size"])
        self._spellings = encoder.stored("spellings", sizes["vocab_size"], 3)
        tables = (encoder.stored(name, sizes["lexicon_entries"]) for name in ("term_hashes", "term_kinds"))
        self._lexicon = TermLexicon(*tables)
        heads = layout.heads.items()
        matrix = np.concatenate([weights.get(f"{name}.weight", count, sizes["hidden_size"]) for name, count in heads])
        self._bias = np.concatenate([weights.get(f"{name}.bias", count) for name, count in heads])
        ends = np.cumsum(list(layout.heads.values())).tolist()
        self._columns = {name: slice(end - count, end) for (name, count), end in zip(heads, ends, strict=True)}
        self._members = [
            _Member(sizes, encoder.under(f"members.{number}"), its_heads)
            for number, its_heads in enumerate(np.split(matrix.T, sizes["members"]))
        ]
        self._tags, tag_count = layout.tags, len(layout.tags)
        self.transitions = weights.get("crf.transitions", tag_count, tag_count) if config["crf"] else None

    def word_states(self, batch: Batch) -> np.ndarray:
        words = word_inputs(batch.input_ids, batch.attention_mask, self._config, self._spellings, self._lexicon)
        frozen, rows = frozen_vectors(self._frozen, words), np.argsort(-words.lengths, kind="stable")
        first, *others = self._members
        logits = first.logits(frozen, words, rows)
        if others and (doubtful := self._is_doubtful(logits + self._bias, words.lengths[rows])).any():
            total = logits[doubtful] + sum(member.logits(frozen, words, rows[doubtful]) for member in others)
            logits[doubtful] = total / len(self._members)
        places = np.take_along_axis(words.word_of_subword, batch.word_positions.clip(min=0), 1)
        return logits[np.argsort(rows)[:, None], places] + self._bias

    def _is_doubtful(self, logits: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Whether the first member is unsure of any word of each row. Only those rows are worth the others' time."""
        tags = softmax(logits[..., self._columns["tag_head"]])
        is_word = np.arange(logits.shape[1]) < lengths[:, None]
        if self.transitions is not None:
            tags = crf_marginals(tags, self.transitions, self._tags, is_word)
        return np.asarray(((tags.max(-1) < _SURE_TAG) & is_word).any(1))

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[..., self._columns[head]]
