"""Lexicon features: where the terms of a terminology stand in a text. Only hashes of the terms are kept."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from codifica.text.hashes import combined, find

#: What an entry is. One hash may be several of these.
_WORD_OF_TERM, _START_OF_TERM, _TERM = 1, 2, 4
#: A word's features, as bits. The last three are its place in the longest term that begins at any word.
_IN_A_TERM, _OPENS_A_TERM, _BEGINS, _CONTINUES, _ENDS = 1, 2, 4, 8, 16
FEATURE_STATES = 32
_HIDDEN_ONE_IN = 4


class TermLexicon(NamedTuple):
    #: Sorted.
    hashes: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, terms: Iterable[np.ndarray]) -> "TermLexicon":
        """Each term is the hashes of its words."""
        kinds: dict[int, int] = defaultdict(int)
        for words in terms:
            prefix = words[:1]
            for place, word in enumerate(words.tolist()):
                prefix = combined(prefix, words[place]) if place else prefix
                kinds[word] |= _WORD_OF_TERM
                kinds[prefix.item()] |= _START_OF_TERM | (_TERM if place == len(words) - 1 else 0)
        hashes = sorted(kinds)
        return cls(np.array(hashes, np.int64), np.array([kinds[its] for its in hashes], np.uint8))

    def with_entries_hidden(self, salt: int) -> "TermLexicon":
        """For training: a tagger that only met listed terms would never find an unlisted one."""
        is_hidden = combined(self.hashes, salt) % _HIDDEN_ONE_IN == 0
        return self._replace(kinds=np.where(is_hidden, self.kinds & _START_OF_TERM, self.kinds))

    def features(self, words: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """`words` are hashes. No term that begins at a word reaches that word's entry in `stops`."""
        kinds = np.append(self.kinds, np.uint8(0))
        found = kinds[find(self.hashes, words)]
        features = np.where(found & _WORD_OF_TERM, found & (_IN_A_TERM | _OPENS_A_TERM), 0).astype(np.int64)
        lengths = np.zeros(len(words), np.int64)
        starts, prefixes, length = np.arange(len(words)), words, 1
        while len(starts):
            lengths[starts[found & _TERM > 0]] = length
            goes_on = (found & _START_OF_TERM > 0) & (starts + length < stops[starts])
            starts = starts[goes_on]
            prefixes = combined(prefixes[goes_on], words[starts + length])
            found, length = kinds[find(self.hashes, prefixes)], length + 1
        starts = np.flatnonzero(lengths)
        features[starts] |= _BEGINS
        features[starts + lengths[starts] - 1] |= _ENDS
        reach = np.maximum.accumulate(np.arange(len(words)) + lengths)
        features[1:][reach[:-1] > np.arange(1, len(words))] |= _CONTINUES
        return features
