"""A linear-chain CRF's marginals."""

import numpy as np

from codifica.pipeline.tags import TagSet
from codifica.runtime.packing import Packed

#: The log-weight of a step that the tags forbid. Finite, so that any sequence still has a probability.
FORBIDDEN = -20.0


def crf_marginals(emissions: np.ndarray, log_transitions: np.ndarray, tags: TagSet, lengths: np.ndarray) -> np.ndarray:
    """Each word's tag probabilities, for sequences that follow one another. Any tag may open or close one."""
    transitions = np.exp(np.where(tags.allowed, log_transitions, np.float32(FORBIDDEN)))
    stops = lengths.cumsum()
    joint = emissions * _sweep(emissions, transitions, Packed.of(stops - lengths, stops))
    joint *= _sweep(emissions, transitions.T, Packed.of(stops - lengths, stops, reverse=True))
    return np.asarray(joint / (joint @ np.ones_like(transitions)))


def _sweep(emissions: np.ndarray, transitions: np.ndarray, packed: Packed) -> np.ndarray:
    """For each word, the rescaled weight that reaches each tag from the words before it."""
    # A product sums so short an axis much faster than `sum` does.
    ones, in_order = np.ones_like(transitions), emissions.take(packed.positions, 0)
    incoming = np.ones_like(in_order)
    for now, earlier in packed.steps():
        if earlier is not None:
            weights = incoming[earlier] * in_order[earlier]
            np.matmul(weights / (weights @ ones), transitions, out=incoming[now])
    in_order[packed.positions] = incoming
    return in_order
