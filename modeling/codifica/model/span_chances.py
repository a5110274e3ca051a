"""Every span that could be a mention, with its probability."""

import numpy as np

from .tags import Span, TagSet

LEAST_CHANCE = 0.01


def span_chances(probabilities: np.ndarray, tags: TagSet) -> dict[Span, float]:
    """The chance that a span opens at its first word, times that of going on at each next word or closing there."""
    closed = tags.convert(probabilities, TagSet(tags.labels, "bioes"))
    by_label = closed[:, 1:].reshape(len(closed), len(tags.labels), 4)
    chances = {}
    for start, label in np.argwhere(by_label[..., 0] + by_label[..., 3] >= LEAST_CHANCE).tolist():
        still_open, _, _, ends_here = by_label[start, label].tolist()
        stop = start + 1
        while True:
            if ends_here >= LEAST_CHANCE:
                chances[Span(range(start, stop), tags.labels[label])] = ends_here
            if still_open < LEAST_CHANCE or stop == len(closed):
                break
            _, inside, end, _ = by_label[stop, label].tolist()
            share = still_open / max(inside + end, still_open)
            still_open, ends_here, stop = share * inside, share * end, stop + 1
    return chances
