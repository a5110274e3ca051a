"""A linear-chain CRF's marginals."""

import numpy as np

from codifica.pipeline.tags import TagSet

#: The log-weight of a step that the tags forbid. Finite, so that any sequence still has a probability.
FORBIDDEN = -20.0


def crf_marginals(emissions: np.ndarray, log_transitions: np.ndarray, tags: TagSet, is_word: np.ndarray) -> np.ndarray:
    """Each word's tag probabilities, given all the words of its row. Any tag may open or close a row."""
    transitions = np.exp(np.where(tags.allowed, log_transitions, np.float32(FORBIDDEN)))
    joined = (is_word[:, 1:] & is_word[:, :-1]).T[..., None]
    by_position = np.ascontiguousarray(emissions.swapaxes(0, 1))
    before = _sweep(by_position, transitions, joined)
    after = _sweep(by_position[::-1], transitions.T, joined[::-1])[::-1]
    joint = before * by_position * after
    return (joint / joint.sum(-1, keepdims=True)).swapaxes(0, 1)


def _sweep(emissions: np.ndarray, transitions: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """For each position, the rescaled weight that reaches each tag from the positions before it."""
    incoming = np.ones_like(emissions)
    for position, is_joined in enumerate(joined):
        weights = incoming[position] * emissions[position]
        np.copyto(incoming[position + 1], (weights / weights.sum(-1, keepdims=True)) @ transitions, where=is_joined)
    return incoming
