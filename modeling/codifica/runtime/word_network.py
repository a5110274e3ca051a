"""A word-level compact tagger's network on NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from codifica.pipeline.tags import OUTSIDE
from codifica.runtime.convolution import DILATIONS, Convolution, convolution_shapes, spaced, teacher_checksum
from codifica.runtime.crf import crf_marginals
from codifica.runtime.members import Member, MemberVote, trained_vectors
from codifica.runtime.numeric import softmax
from codifica.runtime.packing import ranges
from codifica.runtime.tagger import HeadLayout
from codifica.runtime.term_lexicon import TermLexicon
from codifica.runtime.weights import Weights
from codifica.runtime.word_inputs import WordInputs, frozen_vectors, word_inputs
from codifica.text.windows import NO_WORD, Batch

#: The convolution is sure that a word is in no mention, and of its place in one.
_SURE_OUTSIDE, _SURE_INSIDE = 0.9, 0.9
#: The first member is sure of a tag, and then the mean of several is.
_SURE_IN_A_RUN, _SURE_IN_A_SENTENCE = (0.95, 0.9), (0.95, np.inf)
#: How many words are read on each side of a doubtful one.
_MARGIN = 1
#: Reaches both ends of any sentence.
_WHOLE = 10**9
_BLOCK = 1024


class WordNetwork:
    """Its states are the log-probabilities of all the heads, side by side.

    It is a cascade: a convolution if there is one, and then each member. Each reads only what those
    before it are unsure of. With a convolution that is a few words, and without one it is their sentence.
    """

    fills_batches = True
    #: It applies the CRF itself, to what the members read.
    transitions = None

    def __init__(self, config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> None:
        self._config = sizes = config["encoder"]
        encoder = weights.under("encoder")
        self.frozen = encoder.stored("frozen", sizes["vocab_size"], sizes["frozen_size"])
        self._spellings = encoder.stored("spellings", sizes["vocab_size"], 3)
        tables = (encoder.stored(name, sizes["lexicon_entries"]) for name in ("term_hashes", "term_kinds"))
        self._lexicon = TermLexicon(*tables)
        heads = layout.heads.items()
        matrix = np.concatenate([weights.get(f"{name}.weight", count, sizes["hidden_size"]) for name, count in heads])
        self._bias = np.concatenate([weights.get(f"{name}.bias", count) for name, count in heads])
        ends = np.cumsum(list(layout.heads.values())).tolist()
        self._columns = {name: slice(end - count, end) for (name, count), end in zip(heads, ends, strict=True)}
        self._members = [
            Member(sizes, encoder.under(f"members.{number}"), its_heads)
            for number, its_heads in enumerate(np.split(matrix.T, sizes["members"]))
        ]
        self._tags, tag_count = layout.tags, len(layout.tags)
        self._transitions = weights.get("crf.transitions", tag_count, tag_count) if config["crf"] else None
        self._convolution = None
        if (size := config.get("convolution")) and config["convolution_teacher"] == teacher_checksum(weights):
            self._convolution = Convolution.of(convolution_shapes(sizes, size, ends[-1]), weights.under("convolution"))

    def word_states(self, batch: Batch) -> np.ndarray:
        words, places = self.inputs(batch)
        return np.log(self.probabilities(words, places).take(places, 0) + np.float32(1e-30))

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[..., self._columns[head]]

    def inputs(self, batch: Batch) -> tuple[WordInputs, np.ndarray]:
        """The words as the encoder finds them, and the place of each of the batch's own among those."""
        words = word_inputs(batch.input_ids, batch.attention_mask, self._config, self._spellings, self._lexicon)
        rows, columns = np.nonzero(batch.word_positions != NO_WORD)
        places = words.word_of_subword[rows, batch.word_positions[rows, columns]]
        return words, places + (words.lengths.cumsum() - words.lengths)[rows]

    def probabilities(self, words: WordInputs, places: np.ndarray) -> np.ndarray:
        """Of each word as the encoder finds them, for what `inputs` gives."""
        vote = MemberVote(words, places, frozen_vectors(self.frozen, words), self._bias, self._softmax)
        if self._convolution:
            vote.found = self._softmax(self._convolved(self._convolution, words, vote.frozen))
            wanted, margin, thresholds = self._doubted_by_convolution(vote.found), _MARGIN, _SURE_IN_A_RUN
        else:
            wanted, margin, thresholds = np.arange(len(vote.found)), _WHOLE, _SURE_IN_A_SENTENCE
        sentences, (first, *others) = vote.sentences, self._members
        if len(wanted):
            vote.read(first, runs := sentences.near(wanted, margin))
            vote.decode(runs)
        for count, member in enumerate(others, 1):
            latest = np.flatnonzero(vote.counts == count)
            doubtful = latest[vote.found[latest, self._columns["tag_head"]].max(1) < thresholds[count > 1]]
            if len(doubtful):
                near = ranges(*sentences.near(doubtful, margin))
                vote.read(member, sentences.near(near[vote.counts[near] == count], 0))
                vote.decode(sentences.near(np.flatnonzero(vote.counts), 0))
        return vote.found

    def _convolved(self, convolution: Convolution, words: WordInputs, frozen: np.ndarray) -> np.ndarray:
        vectors = frozen @ convolution.frozen + trained_vectors(convolution.trained, words)
        vectors += convolution.lexicon[words.lexicon_features]
        positions, length = spaced(words.lengths)
        rows = np.full(length, len(vectors))
        rows[positions] = words.in_order
        states, is_word = np.pad(vectors, ((0, 1), (0, 0))).take(rows, 0), rows[:, None] < len(vectors)
        # In blocks that stay in the processor's cache.
        blocks = (
            slice(start, start + _BLOCK + 2 * sum(DILATIONS))
            for start in range(0, positions[-1] - positions[0] + 1, _BLOCK)
        )
        logits = np.concatenate([convolution.logits(states[block], is_word[block]) for block in blocks])
        return logits.take(positions - positions[0], 0)

    def _doubted_by_convolution(self, found: np.ndarray) -> np.ndarray:
        """Of the words that may be in a mention, each unbroken run of which any head is unsure somewhere."""
        possible = np.flatnonzero(np.any([found[:, its.start] < _SURE_OUTSIDE for its in self._columns.values()], 0))
        is_unsure = np.any([found[possible, its].max(1) < _SURE_INSIDE for its in self._columns.values()], 0)
        is_unsure |= found[possible, OUTSIDE] > 0.5
        groups = np.cumsum(np.diff(possible, prepend=-2) > 1)
        return possible[np.bincount(groups, is_unsure)[groups] > 0]

    def _softmax(self, logits: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """Of each head. Given the lengths of the runs, the tags go through the CRF."""
        tags, *others = (softmax(logits[:, columns]) for columns in self._columns.values())
        if self._transitions is not None and lengths is not None:
            tags = crf_marginals(tags, self._transitions, self._tags, lengths)
        return np.concatenate([tags, *others], 1)
