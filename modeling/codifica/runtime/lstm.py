"""LSTMs, with the weights of torch's."""

import numpy as np

from codifica.runtime.packing import Packed, ranges
from codifica.runtime.weights import Weights

#: The gates in torch's order: input, forget, cell candidate, output. With its weights scaled so, each needs only
#: 1 + exp(x): dividing by that applies a sigmoid gate, and 2 / (1 + exp(-2x)) - 1 is tanh(x). NumPy's tanh is slower.
_GATE_SCALES = np.array([-1, -1, -2, -1], np.float32)[:, None, None]
#: The first and the last position, plus one, of each of some runs.
Bounds = tuple[np.ndarray, np.ndarray]


class Lstm:
    def __init__(self, weights: Weights, input_size: int, size: int) -> None:
        def by_gate(name: str, *shape: int) -> np.ndarray:
            matrices = weights.get(name, 4 * size, *shape).reshape(4, size, -1).swapaxes(1, 2)
            return np.multiply(matrices, _GATE_SCALES, order="C")

        self._input_weights, self._hidden_weights = by_gate("weight_ih_l0", input_size), by_gate("weight_hh_l0", size)
        self._bias, self._size = by_gate("bias_ih_l0") + by_gate("bias_hh_l0"), size

    @np.errstate(over="ignore")
    def __call__(self, vectors: np.ndarray, inputs: np.ndarray, packed: Packed) -> np.ndarray:
        """The state after each of the packed positions, at which it reads the vector that `inputs` names."""
        # Most of an LSTM's work is on its input, and so that is done once for each distinct vector.
        distinct, rows = np.unique(inputs[packed.positions], return_inverse=True)
        projected = vectors[distinct] @ self._input_weights
        projected += self._bias
        states = np.empty((len(rows), self._size), np.float32)
        cells = np.zeros((packed.counts[0], self._size), np.float32)
        # Written in place: fresh arrays of this size would cost page faults at every step.
        buffers = np.empty((2, 4 * cells.size), np.float32)
        for now, earlier in packed.steps():
            hidden = states[now]
            cell, (gates, recurrent) = cells[: len(hidden)], buffers[:, : 4 * hidden.size].reshape(2, 4, *hidden.shape)
            projected.take(rows[now], 1, gates, "clip")
            if earlier is not None:
                gates += np.matmul(states[earlier], self._hidden_weights, out=recurrent)
            np.exp(gates, out=gates)
            gates += 1
            input_gate, forget_gate, candidate, output_gate = gates
            cell /= forget_gate
            cell += _gated_tanh(candidate, input_gate)
            np.exp(np.multiply(cell, -2, out=hidden), out=hidden)
            hidden += 1
            _gated_tanh(hidden, output_gate)
        return states


def _gated_tanh(values: np.ndarray, gate: np.ndarray) -> np.ndarray:
    np.divide(2, values, out=values)
    values -= 1
    return np.divide(values, gate, out=values)


class BiLstm:
    def __init__(self, weights: Weights, input_size: int, size: int) -> None:
        self.size = size
        self._rightward = Lstm(weights.under("rightward"), input_size, size // 2)
        self._leftward = Lstm(weights.under("leftward"), input_size, size // 2)

    def __call__(self, vectors: np.ndarray, inputs: np.ndarray, runs: Bounds, seen: Bounds | None = None) -> np.ndarray:
        """The states of the positions of runs that follow one another. Each direction begins at the edge of `seen`."""
        (starts, stops), (lows, highs) = runs, seen or runs
        states = np.empty(((stops - starts).sum(), self.size), np.float32)
        own, steps = ranges(starts, stops), np.empty(len(inputs), np.int64)
        for lstm, first, last, out in zip(
            (self._rightward, self._leftward), (lows, starts), (stops, highs), np.split(states, 2, 1), strict=True
        ):
            # Where one run's context reaches into another run, it reads on from there.
            is_apart = first[1:] >= last[:-1]
            bounds = first[np.append(True, is_apart)], last[np.append(is_apart, True)]
            packed = Packed.of(*bounds, reverse=lstm is self._leftward)
            steps[packed.positions] = np.arange(len(packed.positions))
            out[:] = lstm(vectors, inputs, packed).take(steps[own], 0)
        return states
