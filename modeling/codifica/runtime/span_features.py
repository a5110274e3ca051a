"""A tagger's candidate spans, and what the reranker knows about each from its document."""

import zlib
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from codifica.core.memo import memoized
from codifica.pipeline.spans import span_probabilities
from codifica.pipeline.tags import Span, TagSet
from codifica.text.hashes import combined, run_hashes
from codifica.text.words import Words, fold

_LEAST_CANDIDATE = 0.004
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


def find_candidates(texts: Sequence[Words], probabilities: Sequence[np.ndarray], tags: TagSet) -> Candidates | None:
    spans, found, rows, words, offset = [], [], [], [], 0
    for number, (text, its) in enumerate(zip(texts, probabilities, strict=True)):
        forms = ["", *text.forms, "."]
        for span, probability in span_probabilities(its, tags, _LEAST_CANDIDATE).items():
            start, stop = span.words.start, span.words.stop
            spans.append(span)
            found.append(probability)
            edges = _word_hash(forms[start]), _word_hash(forms[stop + 1])
            rows.append((number, offset + start, offset + stop, tags.labels.index(span.label), *edges))
            words += forms[start + 1 : stop + 1]
        offset += len(text)
    if not spans:
        return None
    documents, starts, stops, labels, before, after = np.array(rows).T
    own = np.array(found, np.float32).clip(_CLIP, 1 - _CLIP)
    lengths = stops - starts
    firsts = lengths.cumsum() - lengths
    hashes = np.fromiter(map(_word_hash, words), np.int64, len(words))
    wording, first, last = combined(run_hashes(hashes, firsts), labels), hashes[firsts], hashes[firsts + lengths - 1]
    keys = (wording,), (first,), (last,), (before,), (after,), (before, first), (last, after), (wording, after)
    features = [
        np.log(own / (1 - own)),
        lengths,
        labels,
        np.add.reduceat([_BRACKETS.get(word, 0) for word in words], firsts),
        *_rivals(starts, stops, own),
        *(np.bincount(groups, own)[groups] for groups in map(_groups, (starts, stops))),
        *_elsewhere(_groups(combined(documents, wording)), own),
    ]
    hashed = np.stack([combined(kind, *columns) for kind, columns in enumerate(keys)], 1)
    return Candidates(spans, documents, own, np.stack(features, 1, dtype=np.float32), hashed)


@memoized
def _word_hash(word: str) -> int:
    return zlib.crc32(fold(word).encode())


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
