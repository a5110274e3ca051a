"""A compact tagger's network on NumPy: subword vectors, bidirectional LSTMs and linear heads."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from codifica.runtime.lstm import Lstm, Steps
from codifica.runtime.tagger import HeadLayout
from codifica.runtime.threads import parallel_map
from codifica.runtime.weights import Linear, Weights
from codifica.text.windows import NO_WORD, Batch

_COMPACT, _CHAIN = "codifica-compact", "codifica-two-experts"
#: With fewer windows, two threads would mostly wait for the interpreter's lock.
_PARALLEL_ROWS = 24


def _experts(encoder: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [encoder["first"], encoder["second"]] if encoder.get("model_type") == _CHAIN else [encoder]


def is_compact(encoder: Mapping[str, Any]) -> bool:
    """Whether an encoder's config is that of a compact encoder, or of a chain of two."""
    return all(expert.get("model_type") == _COMPACT for expert in _experts(encoder))


def _input_size(config: Mapping[str, Any]) -> int:
    return int(config["frozen_size"] + config["trained_size"])


class _BiLstm:
    def __init__(self, config: Mapping[str, Any], weights: Weights) -> None:
        self.size = config["hidden_size"]
        self._directions = [
            Lstm(weights.under(name), _input_size(config), self.size // 2, reverse=name == "leftward")
            for name in ("rightward", "leftward")
        ]

    def __call__(self, vectors: np.ndarray, steps: Steps, output_count: int) -> np.ndarray:
        states = np.zeros((output_count, self.size), np.float32)
        with parallel_map() if steps.row_counts[0] >= _PARALLEL_ROWS else nullcontext(map) as run:
            list(run(lambda lstm, out: lstm.run(vectors, steps, out), self._directions, np.split(states, 2, 1)))
        return states


class CompactNetwork:
    fills_batches = True

    def __init__(self, config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> None:
        first, *others = _experts(config["encoder"])
        encoder = weights.under("encoder")
        first_weights = encoder.under("first") if others else encoder
        self._tables = [
            first_weights.stored("embeddings.frozen", first["vocab_size"], first["frozen_size"]),
            first_weights.stored("embeddings.trained.weight", first["vocab_size"], first["trained_size"]),
        ]
        self._first = _BiLstm(first, first_weights)
        self._second = _BiLstm(others[0], encoder.under("second")) if others else None
        self._bridge = None
        if others and _input_size(others[0]) != self._first.size:
            self._bridge = Linear(encoder.under("bridge"), self._first.size, _input_size(others[0]))
        size = (self._second or self._first).size
        self._heads = {name: Linear(weights.under(name), size, outputs) for name, outputs in layout.heads.items()}
        tag_count = len(layout.tags)
        self.transitions = weights.get("crf.transitions", tag_count, tag_count) if config["crf"] else None

    def word_states(self, batch: Batch) -> np.ndarray:
        distinct, inputs = np.unique(batch.input_ids.T, return_inverse=True)
        vectors = np.concatenate([table[distinct] for table in self._tables], 1, dtype=np.float32)
        row_counts = batch.attention_mask.sum(0).tolist()
        last = self._first
        if self._second is not None:
            everywhere = np.arange(inputs.size).reshape(inputs.shape)
            states = self._first(vectors, Steps(inputs, everywhere, row_counts), inputs.size)
            last, vectors, inputs = self._second, self._bridge(states) if self._bridge else states, everywhere
        # Only the state at each word's first subword is kept. The others all land in one spare row.
        is_word, spare = batch.word_positions != NO_WORD, batch.word_positions.size
        outputs = np.full(inputs.shape, spare)
        outputs[batch.word_positions[is_word], is_word.nonzero()[0]] = np.flatnonzero(is_word)
        return last(vectors, Steps(inputs, outputs, row_counts), spare + 1)[:spare].reshape(*is_word.shape, last.size)

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return self._heads[head](states)
