"""A word-level compact tagger's network on NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from codifica.runtime.lstm import BiLstm, Steps
from codifica.runtime.tagger import HeadLayout
from codifica.runtime.term_lexicon import FEATURE_STATES, TermLexicon
from codifica.runtime.weights import Weights
from codifica.runtime.word_inputs import LEXICON_SIZE, WordInputs, frozen_vectors, word_inputs
from codifica.text.windows import Batch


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
        tag_count = len(layout.tags)
        self.transitions = weights.get("crf.transitions", tag_count, tag_count) if config["crf"] else None

    def word_states(self, batch: Batch) -> np.ndarray:
        words = word_inputs(batch.input_ids, batch.attention_mask, self._config, self._spellings, self._lexicon)
        frozen, rows = frozen_vectors(self._frozen, words), np.argsort(-words.lengths, kind="stable")
        logits = sum(member.logits(frozen, words, rows) for member in self._members) / len(self._members)
        places = np.take_along_axis(words.word_of_subword, batch.word_positions.clip(min=0), 1)
        return logits[np.argsort(rows)[:, None], places] + self._bias

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[..., self._columns[head]]
