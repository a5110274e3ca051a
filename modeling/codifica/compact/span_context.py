"""What the rest of a document says about a candidate span, as further features and keys for the reranker.

A "nódulo pulmonar" is annotated where the lung is the site of a metastasis, and not where it is that of the primary.
Only the document's other mentions can tell which. Stored trees refer to the columns by number, so keep their order.
"""

import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from codifica.pipeline.tags import Span
from codifica.text.wordings import combined, word_hash
from codifica.text.words import Words, fold, memoized

#: A candidate with this probability is taken for a mention, when the others are judged.
_SURE = 0.7
#: So many words after a mention count as said of it, as its site does.
_WORDS_AFTER = 4
#: So many letters stand for a word, which makes "pulmón" and "pulmonar" one.
_PREFIX_LETTERS = 5
#: The distance in words to a mention that is not there.
_FAR = 10_000


@memoized
def _prefix_hash(word: str) -> int:
    return zlib.crc32(fold(word)[:_PREFIX_LETTERS].encode())


def span_context(
    texts: Sequence[Words], documents: np.ndarray, spans: Sequence[Span], priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of features and a row of hashed keys for each candidate. They are in the order of their texts."""
    places = [(n, span.words.start, span.words.stop) for n, span in zip(documents.tolist(), spans, strict=True)]
    is_sure = priors > _SURE
    said_of = _mentions_by_prefix(texts, compress(places, is_sure))
    rows = []
    # Two words each from before a span, its start, its end, and after it.
    nearby: list[str] = []
    for number, start, stop in places:
        forms, sentences = texts[number].forms, texts[number].sentence_starts
        sentence, last = bisect_right(sentences, start), _prefix_hash(forms[stop - 1])
        closing = sentences[sentence] if sentence < len(sentences) else len(forms)
        others = [first for a, b, first in said_of.get((number, last), ()) if b <= start or stop <= a]
        companion = max(others, key=others.count) if others else 0
        prefixes = _prefix_hash(forms[start]), last, companion
        rows.append((sentences[sentence - 1], closing, len(forms), len(others), *prefixes))
        inside = forms[start:stop]
        for pair in (forms[max(start - 2, 0) : start], inside[:2], inside[-2:], forms[stop : stop + 2]):
            nearby += (*pair, "", "")[:2]
    _, start, stop = np.array(places).T
    opening, closing, length, companions, first, last, companion = np.array(rows).T
    before, head, tail, after = np.array([*map(word_hash, nearby)]).reshape(-1, 4, 2).transpose(1, 2, 0)

    # The documents are laid end to end, far apart, so that one search finds every candidate's neighbours.
    offset = documents * (length.max() + 2 * _FAR)
    sure_starts = np.append((offset + start)[is_sure], offset[-1] + length[-1] + _FAR)
    sure_stops = np.append(-_FAR, np.sort((offset + stop)[is_sure]))
    earlier, later = sure_stops.searchsorted(offset + start, "right"), sure_starts.searchsorted(offset + stop)
    count_before = earlier - sure_stops.searchsorted(offset, "right")
    count_after = sure_starts.searchsorted(offset + length) - later
    gaps = offset + start - sure_stops[earlier - 1], sure_starts[later] - offset - stop
    previous = np.append(0, first[is_sure])[earlier - 1] * (count_before > 0)

    features = [start / length, length, start - opening, closing - stop, count_before, count_after, companions]
    features += [np.minimum(gap, _FAR) for gap in gaps]
    features += [_sum_in_groups(combined(documents, column), priors) - priors for column in (opening, first, last)]
    quarter, size = 4 * start // length, np.minimum(stop - start, 6)
    keys = [(first, last), (companion, size > 1), (first, companion), (previous, first), (first, size)]
    keys += [(first, quarter), (first, after[0]), *map(tuple, (before, head, tail, after))]
    hashed = [combined(-kind, *columns) for kind, columns in enumerate(keys, 1)]
    return np.stack(features, 1, dtype=np.float32), np.stack(hashed, 1)


def _mentions_by_prefix(
    texts: Sequence[Words], places: Iterable[tuple[int, int, int]]
) -> dict[tuple[int, int], list[tuple[int, int, int]]]:
    """Return, by document and prefix, the start, stop and first prefix of each mention that has such a word."""
    mentions = defaultdict(list)
    for number, start, stop in places:
        forms = texts[number].forms
        for prefix in set(map(_prefix_hash, forms[start + 1 : stop + _WORDS_AFTER])):
            mentions[number, prefix].append((start, stop, _prefix_hash(forms[start])))
    return mentions


def _sum_in_groups(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    groups = np.unique(keys, return_inverse=True)[1]
    return np.bincount(groups, values)[groups]
