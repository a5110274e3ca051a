"""The word-level encoder's inputs, worked out from the tokenizer's ids alone. Torch and NumPy both read these."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from codifica.runtime.packing import ranges
from codifica.runtime.term_lexicon import TermLexicon
from codifica.text.hashes import combined, run_hashes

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
