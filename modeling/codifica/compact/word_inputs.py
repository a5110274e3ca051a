"""The word-level encoder's inputs: hashed words, their affixes, and their places in the terms of a terminology.

All are worked out from the tokenizer's ids alone, and the torch encoder and the NumPy network both read them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from codifica.compact.arrays import ranges
from codifica.text.wordings import combined, find, run_hashes

#: The kinds of entry in a lexicon, as bits, since one hash may be of several kinds.
_WORD_OF_TERM, _START_OF_TERM, _TERM = 1, 2, 4
#: A word's lexicon features, as bits. The last three are its place in the longest term that begins at any word.
_IN_A_TERM, _OPENS_A_TERM, _BEGINS, _CONTINUES, _ENDS = 1, 2, 4, 8, 16
#: How many values the lexicon features take together, and the size of the vector that stands for each value.
FEATURE_STATES, LEXICON_SIZE = 32, 16
_HIDDEN_ONE_IN = 4
_PREFIX_SIZES, _SUFFIX_SIZES, _LONGEST_AFFIX = (3, 5), (2, 3, 5), 5


class TermLexicon(NamedTuple):
    """A terminology's terms, their prefixes and their words, kept only as sorted hashes with the kind of each."""

    hashes: np.ndarray
    kinds: np.ndarray

    @classmethod
    def from_terms(cls, terms: Iterable[np.ndarray]) -> "TermLexicon":
        """Build a lexicon from terms that are each given as the hashes of their words."""
        kinds: dict[int, int] = defaultdict(int)
        for words in terms:
            prefix = words[:1]
            for place, word in enumerate(words.tolist()):
                prefix = combined(prefix, words[place]) if place else prefix
                kinds[word] |= _WORD_OF_TERM
                kinds[prefix.item()] |= _START_OF_TERM | (_TERM if place == len(words) - 1 else 0)
        hashes = sorted(kinds)
        return cls(np.array(hashes, np.int64), np.array([kinds[key] for key in hashes], np.uint8))

    def with_entries_hidden(self, salt: int) -> "TermLexicon":
        """Hide some entries for training, since a tagger that only met listed terms would never find another."""
        is_hidden = combined(self.hashes, salt) % _HIDDEN_ONE_IN == 0
        return self._replace(kinds=np.where(is_hidden, self.kinds & _START_OF_TERM, self.kinds))

    def features(self, words: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return each hashed word's lexicon features. No term that begins at a word reaches that word's stop."""
        # The appended zero is the kind of a hash that the lexicon lacks.
        table = np.append(self.kinds, np.uint8(0))
        kinds = table[find(self.hashes, words)]
        features = np.where(kinds & _WORD_OF_TERM, kinds & (_IN_A_TERM | _OPENS_A_TERM), 0).astype(np.int64)
        lengths = np.zeros(len(words), np.int64)
        starts, prefixes, length = np.arange(len(words)), words, 1
        while len(starts):
            lengths[starts[kinds & _TERM > 0]] = length
            goes_on = (kinds & _START_OF_TERM > 0) & (starts + length < stops[starts])
            starts = starts[goes_on]
            prefixes = combined(prefixes[goes_on], words[starts + length])
            kinds, length = table[find(self.hashes, prefixes)], length + 1
        starts = np.flatnonzero(lengths)
        features[starts] |= _BEGINS
        features[starts + lengths[starts] - 1] |= _ENDS
        reach = np.maximum.accumulate(np.arange(len(words)) + lengths)
        features[1:][reach[:-1] > np.arange(1, len(words))] |= _CONTINUES
        return features


class WordInputs(NamedTuple):
    """A batch's words, with one entry for each distinct word. A word with other lexicon features counts as another."""

    #: The entry of each word, as rows by words, with 0 for padding.
    entries: np.ndarray
    #: How many words each row has.
    lengths: np.ndarray
    #: The place in its row of each subword's word, as rows by subwords.
    word_of_subword: np.ndarray
    #: Each entry's rows in a table of trained vectors: one for the word, and one for each prefix and suffix.
    buckets: np.ndarray
    lexicon_features: np.ndarray
    #: The subwords of every entry, and where each entry's subwords begin.
    subwords: np.ndarray
    subword_starts: np.ndarray

    @property
    def in_order(self) -> np.ndarray:
        """Return the entry of each word, row after row."""
        return self.entries[np.arange(self.entries.shape[1]) < self.lengths[:, None]]

    def frozen_vectors(self, table: np.ndarray) -> np.ndarray:
        """Return each entry's mean subword vector, at the length that makes each value about a half."""
        counts = np.diff(self.subword_starts, append=len(self.subwords))
        sums = table[self.subwords[self.subword_starts]].astype(np.float32)
        # Most words are one subword, which makes this much faster than `reduceat`.
        for place in range(1, counts.max()):
            longer = np.flatnonzero(counts > place)
            sums[longer] += table[self.subwords[self.subword_starts[longer] + place]]
        squares = np.einsum("ij,ij->i", sums, sums).clip(min=1)
        sums *= (np.sqrt(np.float32(table.shape[1]) / squares) / 2)[:, None]
        return sums


def word_inputs(
    input_ids: np.ndarray, mask: np.ndarray, config: Mapping[str, Any], spellings: np.ndarray, lexicon: TermLexicon
) -> WordInputs:
    """Group a batch's subwords into words, and work out what the encoder reads of each distinct word."""
    is_read = mask > 0
    # A window may begin inside a word.
    opens = is_read & ((input_ids < config["first_continuation"]) | (is_read.cumsum(1) == 1))
    ids, starts, lengths = input_ids[is_read], np.flatnonzero(opens[is_read]), opens.sum(1)
    hashes = run_hashes(ids, starts)
    features = lexicon.features(hashes, lengths.cumsum().repeat(lengths))
    _, distinct, inverse = np.unique(hashes + features, return_index=True, return_inverse=True)
    entries = np.zeros((len(lengths), lengths.max()), np.int64)
    entries[np.arange(entries.shape[1]) < lengths[:, None]] = inverse

    firsts, counts = starts[distinct], np.diff(starts, append=len(ids))[distinct]
    subwords, subword_starts = ids[ranges(firsts, firsts + counts)], counts.cumsum() - counts
    keys = np.stack([hashes[distinct], *_affix_hashes(spellings[subwords], subword_starts, counts)], 1)
    places = (opens.cumsum(1) - 1).clip(min=0)
    return WordInputs(entries, lengths, places, keys % config["buckets"], features[distinct], subwords, subword_starts)


def spelling(subword: str) -> tuple[int, int, int]:
    """Return a subword's first bytes, its last bytes backwards, and its length. A word's affixes are made of these."""
    text = subword.encode()
    head, tail = text[:_LONGEST_AFFIX], text[::-1][:_LONGEST_AFFIX]
    return int.from_bytes(head, "little"), int.from_bytes(tail, "little"), len(text)


def _affix_hashes(spellings: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Return each word's hash for each size of prefix and suffix, from the spellings of the word's subwords."""
    heads, tails, sizes = spellings.T
    ends = sizes.cumsum()
    bytes_before = ends - sizes - (ends - sizes)[starts].repeat(counts)
    bytes_after = ends[starts + counts - 1].repeat(counts) - ends
    prefix = np.add.reduceat(heads << 8 * bytes_before.clip(max=_LONGEST_AFFIX), starts)
    suffix = np.add.reduceat(tails << 8 * bytes_after.clip(max=_LONGEST_AFFIX), starts)
    affixes = [(prefix, size) for size in _PREFIX_SIZES] + [(suffix, size) for size in _SUFFIX_SIZES]
    return [combined(number, affix & 256**size - 1) for number, (affix, size) in enumerate(affixes)]
