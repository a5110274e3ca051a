"""Which taggers are compact, and the network of the subword-level ones on NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from codifica.runtime.lstm import BiLstm
from codifica.runtime.tagger import HeadLayout, Network
from codifica.runtime.weights import Linear, Weights
from codifica.runtime.word_network import WordNetwork
from codifica.text.windows import NO_WORD, Batch

_SUBWORDS, _WORDS, _CHAIN = "codifica-compact", "codifica-word-encoder", "codifica-two-experts"


def _experts(encoder: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [encoder["first"], encoder["second"]] if encoder.get("model_type") == _CHAIN else [encoder]


def is_compact(encoder: Mapping[str, Any]) -> bool:
    """Whether an encoder's config is that of a compact encoder, or of a chain of two subword-level ones."""
    return encoder.get("model_type") == _WORDS or all(its.get("model_type") == _SUBWORDS for its in _experts(encoder))


def compact_network(config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> Network:
    return (WordNetwork if config["encoder"]["model_type"] == _WORDS else SubwordNetwork)(config, weights, layout)


def _input_size(config: Mapping[str, Any]) -> int:
    return int(config["frozen_size"] + config["trained_size"])


class SubwordNetwork:
    fills_batches = True

    def __init__(self, config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> None:
        first, *others = _experts(config["encoder"])
        encoder = weights.under("encoder")
        first_weights = encoder.under("first") if others else encoder
        self._tables = [
            first_weights.stored("embeddings.frozen", first["vocab_size"], first["frozen_size"]),
            first_weights.stored("embeddings.trained.weight", first["vocab_size"], first["trained_size"]),
        ]
        self._first = BiLstm(first_weights, _input_size(first), first["hidden_size"])
        self._second = self._bridge = None
        if others:
            self._second = BiLstm(encoder.under("second"), _input_size(others[0]), others[0]["hidden_size"])
        if others and _input_size(others[0]) != self._first.size:
            self._bridge = Linear(encoder.under("bridge"), self._first.size, _input_size(others[0]))
        size = (self._second or self._first).size
        self._heads = {name: Linear(weights.under(name), size, outputs) for name, outputs in layout.heads.items()}
        tag_count = len(layout.tags)
        self.transitions = weights.get("crf.transitions", tag_count, tag_count) if config["crf"] else None

    def word_states(self, batch: Batch) -> np.ndarray:
        is_read = batch.attention_mask > 0
        distinct, inputs = np.unique(batch.input_ids[is_read], return_inverse=True)
        vectors = np.concatenate([table[distinct] for table in self._tables], 1, dtype=np.float32)
        stops = is_read.sum(1).cumsum()
        starts = stops - is_read.sum(1)
        states = self._first(vectors, inputs, (starts, stops))
        if self._second is not None:
            vectors = self._bridge(states) if self._bridge else states
            states = self._second(vectors, np.arange(len(vectors)), (starts, stops))
        return states[(batch.word_positions + starts[:, None])[batch.word_positions != NO_WORD]]

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return self._heads[head](states)
