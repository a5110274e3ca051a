"""LSTMs, with the weights of torch's."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from codifica.runtime.threads import parallel_map
from codifica.runtime.weights import Weights

#: sigmoid(x) is (1 + tanh(x / 2)) / 2, so with halved weights one tanh serves all four gates.
#: They are in torch's order: input, forget, cell candidate, output.
_GATE_SCALES = np.array([0.5, 0.5, 1, 0.5], np.float32)
#: With fewer rows, two threads would mostly wait for the interpreter's lock.
_PARALLEL_ROWS = 24


class Steps(NamedTuple):
    """What a batch of sequences reads and writes. The arrays are steps by rows, and rows come longest first."""

    #: Which of the input vectors is read.
    inputs: np.ndarray
    #: Which row of the output takes the state.
    outputs: np.ndarray
    #: How many rows reach each step.
    row_counts: Sequence[int]


class Lstm:
    def __init__(self, weights: Weights, input_size: int, size: int, reverse: bool) -> None:
        scales = _GATE_SCALES.repeat(size)
        self._input_weights = weights.get("weight_ih_l0", 4 * size, input_size).T * scales
        self._hidden_weights = np.ascontiguousarray(weights.get("weight_hh_l0", 4 * size, size).T * scales / 2)
        self._bias = (weights.get("bias_ih_l0", 4 * size) + weights.get("bias_hh_l0", 4 * size)) * scales
        self._shifts = 2 - 2 * scales
        self._size, self._reverse = size, reverse

    def run(self, vectors: np.ndarray, steps: Steps, out: np.ndarray) -> None:
        """Most of an LSTM's work is on its input, and so that is done once for each distinct vector."""
        inputs, outputs, row_counts = steps
        projected = vectors @ self._input_weights
        projected += self._bias
        hidden_states, cell_states = np.zeros((2, inputs.shape[1], self._size), np.float32)
        # Written in place: fresh arrays of this size would cost page faults at every step.
        buffers = np.empty((2, inputs.shape[1], 4 * self._size), np.float32)
        for step in range(len(inputs))[:: -1 if self._reverse else 1]:
            rows = row_counts[step]
            hidden, cell = hidden_states[:rows], cell_states[:rows]
            gates = np.matmul(hidden, self._hidden_weights, out=buffers[0, :rows])
            gates += projected.take(inputs[step, :rows], 0, buffers[1, :rows], "clip")
            np.tanh(gates, out=gates)
            # Each sigmoid gate is now twice its value, and so `hidden` is too.
            gates += self._shifts
            input_gate, forget_gate, candidate, output_gate = gates.reshape(rows, 4, -1).swapaxes(0, 1)
            cell *= forget_gate
            cell += np.multiply(candidate, input_gate, out=hidden)
            cell *= 0.5
            np.tanh(cell, out=hidden)
            hidden *= output_gate
            out[outputs[step, :rows]] = hidden
        out *= 0.5


class BiLstm:
    def __init__(self, weights: Weights, input_size: int, size: int) -> None:
        self.size = size
        self._directions = [
            Lstm(weights.under(name), input_size, size // 2, reverse=name == "leftward")
            for name in ("rightward", "leftward")
        ]

    def __call__(self, vectors: np.ndarray, steps: Steps, output_count: int) -> np.ndarray:
        states = np.zeros((output_count, self.size), np.float32)
        with parallel_map() if steps.row_counts[0] >= _PARALLEL_ROWS else nullcontext(map) as run:
            list(run(lambda lstm, out: lstm.run(vectors, steps, out), self._directions, np.split(states, 2, 1)))
        return states
