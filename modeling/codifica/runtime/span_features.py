"""A tagger's candidate spans, and what the reranker knows about each from its document."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from codifica.pipeline.tags import Span, TagSet
from codifica.runtime.proposals import Proposals
from codifica.text.hashes import combined, run_hashes, word_hash
from codifica.text.words import Words

_BRACKETS = {"(": 1, "[": 1, ")": -1, "]": -1}
_CLIP = 1e-5


class Candidates(NamedTuple):
    """Of many documents, in order."""

    spans: list[Span]
    documents: np.ndarray
    probabilities: np.ndarray
    #: Candidates by features.
    features: np.ndarray
    #: Candidates by hashes: of the wording, of its first and last words, and of the words around it.
    keys: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        return self.features[:, 0]


def find_candidates(texts: Sequence[Words], proposals: Sequence[Proposals], tags: TagSet) -> Candidates | None:
    """A discontinuous span has its rivals at its first fragment."""
    spans, rows, words, offset = [], [], [], 0
    for number, (text, its) in enumerate(zip(texts, proposals, strict=True)):
        forms = ["", *text.forms, "."]
        for span in its:
            start, stop, own_words = span.words.start, span.words.stop, span.forms(text)
            spans.append(span)
            places = offset + start, offset + (span.gaps[0].start if span.gaps else stop), offset + stop
            edges = word_hash(forms[start]), word_hash(forms[stop + 1])
            rows.append((number, *places, len(own_words), tags.labels.index(span.label), *edges))
            words += own_words
        offset += len(text)
    if not spans:
        return None
    documents, starts, first_stops, stops, lengths, labels, before, after = np.array(rows).T
    found, *evidence = np.array([row for its in proposals for row in its.values()]).T
    own = np.array(found, np.float32).clip(_CLIP, 1 - _CLIP)
    firsts = lengths.cumsum() - lengths
    hashes = np.fromiter(map(word_hash, words), np.int64, len(words))
    wording, first, last = combined(run_hashes(hashes, firsts), labels), hashes[firsts], hashes[firsts + lengths - 1]
    keys = (wording,), (first,), (last,), (before,), (after,), (before, first), (last, after), (wording, after)
    features = [
        np.log(own / (1 - own)),
        lengths,
        labels,
        np.add.reduceat([_BRACKETS.get(word, 0) for word in words], firsts),
        *_rivals(starts, first_stops, own),
        *(np.bincount(groups, own)[groups] for groups in map(_groups, (starts, stops))),
        *_elsewhere(_groups(combined(documents, wording)), own),
        *evidence,
    ]
    hashed = np.stack([combined(kind, *columns) for kind, columns in enumerate(keys)], 1)
    return Candidates(spans, documents, own, np.stack(features, 1, dtype=np.float32), hashed)


def _groups(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _rivals(starts: np.ndarray, stops: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
    """The likeliest overlapping span, longer one and shorter one, and the lead over the first. Starts are in order."""
    best, longer, shorter = np.zeros((3, len(own)), np.float32)
    for distance in count(1):
        left = np.flatnonzero(starts[distance:] < stops[:-distance])
        if not len(left):
            break
        for one, other in ((left, left + distance), (left + distance, left)):
            growth = stops[other] - starts[other] - stops[one] + starts[one]
            for column, suits in ((best, True), (longer, growth > 0), (shorter, growth < 0)):
                column[one] = np.maximum(column[one], own[other] * suits)
    return [best, longer, shorter, own - best]


def _elsewhere(groups: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
    """How often the document has the same wording again, and the mean and the best probability there."""
    sizes = np.bincount(groups)
    others = sizes[groups] - 1
    ordered, last = own[np.lexsort((own, groups))], (sizes.cumsum() - 1)[groups]
    best = np.where(own == ordered[last], ordered[last - 1], ordered[last])
    mean = (np.bincount(groups, own)[groups] - own) / others.clip(min=1)
    return [others, np.where(others, mean, -1), np.where(others, best, -1)]
