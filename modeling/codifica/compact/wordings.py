"""The word-level encoder's inputs, worked out from token ids: hashed words, affixes and their places in known terms."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from codifica.compact.arrays import ranges
from codifica.text.wordings import combined, find, run_hashes

# MERGED Lexicon features: where the terms of a terminology stand in a text. Only hashes of the terms are kept.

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


# MERGED The word-level encoder's inputs, worked out from the tokenizer's ids alone. Torch and NumPy both read these.

#: The size of the vector of a word's lexicon features.
LEXICON_SIZE = 16
_PREFIX_SIZES, _SUFFIX_SIZES, _LONGEST = (3, 5), (2, 3, 5), 5


class WordInputs(NamedTuple):
    """One entry for each distinct word of a batch. A word with other lexicon features counts as another."""

    #: Rows by words: the entry of each word, and 0 for padding.
    entries: np.ndarray
    #: How many words each row has.
    lengths: np.ndarray
    #: Rows by subwords: the place in its row of each subword's word.
    word_of_subword: np.ndarray
    #: Entries by their rows in a table of trained vectors: one for the word, and one for each prefix and suffix.
    buckets: np.ndarray
    lexicon_features: np.ndarray
    #: The subwords of every entry, and where each entry's begin.
    subwords: np.ndarray
    subword_starts: np.ndarray

    @property
    def in_order(self) -> np.ndarray:
        """The entry of each word, row after row."""
        return self.entries[np.arange(self.entries.shape[1]) < self.lengths[:, None]]

    def only(self, entries: np.ndarray) -> "WordInputs":
        """With the fields of these entries alone. `entries` itself is not renumbered."""
        starts, stops = self.subword_starts[entries], np.append(self.subword_starts, len(self.subwords))[entries + 1]
        return self._replace(
            buckets=self.buckets[entries],
            lexicon_features=self.lexicon_features[entries],
            subwords=self.subwords[ranges(starts, stops)],
            subword_starts=(stops - starts).cumsum() - (stops - starts),
        )


def spelling(subword: str) -> tuple[int, int, int]:
    """Its first bytes, its last bytes backwards, and its length. A word's affixes are put together from these."""
    text = subword.encode()
    return int.from_bytes(text[:_LONGEST], "little"), int.from_bytes(text[::-1][:_LONGEST], "little"), len(text)


def word_inputs(
    input_ids: np.ndarray,
    attention_mask: np.ndarray,
    config: Mapping[str, Any],
    spellings: np.ndarray,
    lexicon: TermLexicon,
) -> WordInputs:
    is_read = attention_mask > 0
    # A window may begin inside a word.
    opens = is_read & ((input_ids < config["first_continuation"]) | (is_read.cumsum(1) == 1))
    ids, starts, lengths = input_ids[is_read], np.flatnonzero(opens[is_read]), opens.sum(1)
    hashes = run_hashes(ids, starts)
    features = lexicon.features(hashes, lengths.cumsum().repeat(lengths))
    _, distinct, inverse = np.unique(hashes + features, return_index=True, return_inverse=True)
    entries = np.zeros((len(lengths), lengths.max()), np.int64)
    entries[np.arange(entries.shape[1]) < lengths[:, None]] = inverse

    firsts, counts = starts[distinct], np.diff(starts, append=len(ids))[distinct]
    subword_starts = counts.cumsum() - counts
    subwords = ids[ranges(firsts, firsts + counts)]
    keys = np.stack([hashes[distinct], *_affix_hashes(spellings[subwords], subword_starts, counts)], 1)
    places = (opens.cumsum(1) - 1).clip(min=0)
    return WordInputs(entries, lengths, places, keys % config["buckets"], features[distinct], subwords, subword_starts)


def _affix_hashes(spellings: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    heads, tails, sizes = spellings.T
    ends = sizes.cumsum()
    before = ends - sizes - (ends - sizes)[starts].repeat(counts)
    after = ends[starts + counts - 1].repeat(counts) - ends
    prefix, suffix = (
        np.add.reduceat(edges << 8 * gaps.clip(max=_LONGEST), starts)
        for edges, gaps in ((heads, before), (tails, after))
    )
    affixes = [*((prefix, size) for size in _PREFIX_SIZES), *((suffix, size) for size in _SUFFIX_SIZES)]
    return [combined(number, affix & 256**size - 1) for number, (affix, size) in enumerate(affixes)]


def frozen_vectors(table: np.ndarray, words: WordInputs) -> np.ndarray:
    """Each entry's mean subword vector, at the length that makes each value about a half."""
    counts = np.diff(words.subword_starts, append=len(words.subwords))
    sums = table[words.subwords[words.subword_starts]].astype(np.float32)
    # Most words are one subword, which makes this much faster than `reduceat`.
    for place in range(1, counts.max()):
        longer = np.flatnonzero(counts > place)
        sums[longer] += table[words.subwords[words.subword_starts[longer] + place]]
    squares = np.einsum("ij,ij->i", sums, sums).clip(min=1)
    sums *= (np.sqrt(np.float32(table.shape[1]) / squares) / 2)[:, None]
    return sums
