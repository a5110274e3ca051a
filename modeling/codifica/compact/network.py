"""The compact taggers' networks on NumPy."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from codifica.compact.arrays import Linear, Packed, Weights, ranges, softmax
from codifica.compact.first_pass import DILATIONS, Convolution, convolution_shapes, spaced, teacher_checksum
from codifica.compact.heads import crf_marginals
from codifica.compact.windows import HeadLayout, Network
from codifica.compact.wordings import FEATURE_STATES, LEXICON_SIZE, TermLexicon, WordInputs, frozen_vectors, word_inputs
from codifica.pipeline.tags import OUTSIDE
from codifica.text.windows import NO_WORD, Batch

# MERGED LSTMs, with the weights of torch's.

#: The gates in torch's order: input, forget, cell candidate, output. With its weights scaled so, each needs only
#: 1 + exp(x): dividing by that applies a sigmoid gate, and 2 / (1 + exp(-2x)) - 1 is tanh(x). NumPy's tanh is slower.
_GATE_SCALES = np.array([-1, -1, -2, -1], np.float32)[:, None, None]
#: The first and the last position, plus one, of each of some runs.
Bounds = tuple[np.ndarray, np.ndarray]


class Lstm:
    def __init__(self, weights: Weights, input_size: int, size: int) -> None:
        def by_gate(name: str, *shape: int) -> np.ndarray:
            matrices = weights.get(name, 4 * size, *shape).reshape(4, size, -1).swapaxes(1, 2)
            return np.multiply(matrices, _GATE_SCALES, order="C")

        self._input_weights, self._hidden_weights = by_gate("weight_ih_l0", input_size), by_gate("weight_hh_l0", size)
        self._bias, self._size = by_gate("bias_ih_l0") + by_gate("bias_hh_l0"), size

    @np.errstate(over="ignore")
    def __call__(self, vectors: np.ndarray, inputs: np.ndarray, packed: Packed) -> np.ndarray:
        """The state after each of the packed positions, at which it reads the vector that `inputs` names."""
        # Most of an LSTM's work is on its input, and so that is done once for each distinct vector.
        distinct, rows = np.unique(inputs[packed.positions], return_inverse=True)
        projected = vectors[distinct] @ self._input_weights
        projected += self._bias
        states = np.empty((len(rows), self._size), np.float32)
        cells = np.zeros((packed.counts[0], self._size), np.float32)
        # Written in place: fresh arrays of this size would cost page faults at every step.
        buffers = np.empty((2, 4 * cells.size), np.float32)
        for now, earlier in packed.steps():
            hidden = states[now]
            cell, (gates, recurrent) = cells[: len(hidden)], buffers[:, : 4 * hidden.size].reshape(2, 4, *hidden.shape)
            projected.take(rows[now], 1, gates, "clip")
            if earlier is not None:
                gates += np.matmul(states[earlier], self._hidden_weights, out=recurrent)
            np.exp(gates, out=gates)
            gates += 1
            input_gate, forget_gate, candidate, output_gate = gates
            cell /= forget_gate
            cell += _gated_tanh(candidate, input_gate)
            np.exp(np.multiply(cell, -2, out=hidden), out=hidden)
            hidden += 1
            _gated_tanh(hidden, output_gate)
        return states


def _gated_tanh(values: np.ndarray, gate: np.ndarray) -> np.ndarray:
    np.divide(2, values, out=values)
    values -= 1
    return np.divide(values, gate, out=values)


class BiLstm:
    def __init__(self, weights: Weights, input_size: int, size: int) -> None:
        self.size = size
        self._rightward = Lstm(weights.under("rightward"), input_size, size // 2)
        self._leftward = Lstm(weights.under("leftward"), input_size, size // 2)

    def __call__(self, vectors: np.ndarray, inputs: np.ndarray, runs: Bounds, seen: Bounds | None = None) -> np.ndarray:
        """The states of the positions of runs that follow one another. Each direction begins at the edge of `seen`."""
        (starts, stops), (lows, highs) = runs, seen or runs
        states = np.empty(((stops - starts).sum(), self.size), np.float32)
        own, steps = ranges(starts, stops), np.empty(len(inputs), np.int64)
        for lstm, first, last, out in zip(
            (self._rightward, self._leftward), (lows, starts), (stops, highs), np.split(states, 2, 1), strict=True
        ):
            # Where one run's context reaches into another run, it reads on from there.
            is_apart = first[1:] >= last[:-1]
            bounds = first[np.append(True, is_apart)], last[np.append(is_apart, True)]
            packed = Packed.of(*bounds, reverse=lstm is self._leftward)
            steps[packed.positions] = np.arange(len(packed.positions))
            out[:] = lstm(vectors, inputs, packed).take(steps[own], 0)
        return states


# MERGED Runs of words in sentences that follow one another. No run crosses from one into the next.


class WordRuns:
    def __init__(self, lengths: np.ndarray) -> None:
        #: For each word, where its sentence begins and ends.
        self._stops = lengths.cumsum().repeat(lengths)
        self._starts = self._stops - lengths.repeat(lengths)

    def around(self, starts: np.ndarray, stops: np.ndarray, reach: int) -> Bounds:
        """The runs with so many more words on each side, within their sentences."""
        return np.maximum(starts - reach, self._starts[starts]), np.minimum(stops + reach, self._stops[starts])

    def near(self, words: np.ndarray, reach: int) -> Bounds:
        """The runs of words that are near the given ones, which are in order."""
        starts, stops = self.around(words, words + 1, reach)
        is_apart = (starts[1:] > stops[:-1]) | (self._starts[words[1:]] != self._starts[words[:-1]])
        return starts[np.append(True, is_apart)], stops[np.append(is_apart, True)]


# MERGED A word-level tagger's LSTMs on NumPy, and the mean of those that have read each word.

#: How many words an LSTM reads on its way to a run.
_RUN_UP = 4
#: The logit of O for a word that no member has read.
_UNREAD = 20


def trained_vectors(table: np.ndarray, words: WordInputs) -> Any:
    return sum(table.take(buckets, 0) for buckets in words.buckets.T)


class Member:
    def __init__(self, config: Mapping[str, Any], weights: Weights, heads: np.ndarray) -> None:
        self._trained = weights.get("trained.weight", config["buckets"], config["trained_size"])
        self._lexicon = weights.get("lexicon.weight", FEATURE_STATES, LEXICON_SIZE)
        self._lstm = BiLstm(weights, config["frozen_size"] + config["trained_size"] + LEXICON_SIZE, len(heads))
        self._heads = heads

    def logits(self, frozen: np.ndarray, words: WordInputs, inputs: np.ndarray, runs: Bounds, seen: Bounds) -> Any:
        """Of the runs' words. The heads' biases are not added."""
        vectors = [frozen, trained_vectors(self._trained, words), self._lexicon[words.lexicon_features]]
        return self._lstm(np.concatenate(vectors, 1), inputs, runs, seen) @ self._heads


class MemberVote:
    def __init__(
        self, words: WordInputs, places: np.ndarray, frozen: np.ndarray, bias: np.ndarray, decoder: Callable[..., Any]
    ) -> None:
        """Only the words at `places` get tags. `decoder` turns logits and the lengths of runs into probabilities."""
        self._words, self._entries, self._bias, self._decoder = words, words.in_order, bias, decoder
        self.frozen, self.sentences = frozen, WordRuns(words.lengths)
        self._is_tagged = np.bincount(places, minlength=len(self._entries)) > 0
        self._sums, self.found = np.zeros((2, len(self._entries), len(bias)), np.float32)
        self._sums[:, OUTSIDE], self.found[:, OUTSIDE] = _UNREAD, 1
        #: How many members have read each word.
        self.counts = np.zeros(len(self._entries), np.float32)

    def read(self, member: Member, runs: Bounds) -> None:
        seen, inputs, own = self.sentences.around(*runs, _RUN_UP), np.zeros_like(self._entries), ranges(*runs)
        distinct, inputs[ranges(*seen)] = np.unique(self._entries[ranges(*seen)], return_inverse=True)
        self._sums[own[self.counts[own] == 0]] = 0
        self._sums[own] += member.logits(self.frozen[distinct], self._words.only(distinct), inputs, runs, seen)
        self.counts[own] += 1

    def decode(self, runs: Bounds) -> None:
        """Brings the runs' probabilities in `found` up to date."""
        # With the word on each side, at which any mention must have ended.
        starts, stops = self.sentences.around(*runs, 1)
        words, numbers = ranges(starts, stops), np.arange(len(starts)).repeat(stops - starts)
        words, numbers = words[self._is_tagged[words]], numbers[self._is_tagged[words]]
        logits = self._sums[words] / self.counts[words, None].clip(min=1) + self._bias
        is_own = (runs[0][numbers] <= words) & (words < runs[1][numbers])
        self.found[words[is_own]] = self._decoder(logits, np.bincount(numbers))[is_own]


# MERGED A word-level compact tagger's network on NumPy.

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


# MERGED Which taggers are compact, and the network of the subword-level ones on NumPy.

_SUBWORDS, _WORDS, _CHAIN = "codifica-compact", "codifica-word-encoder", "codifica-two-experts"


def _experts(encoder: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [encoder["first"], encoder["second"]] if encoder.get("model_type") == _CHAIN else [encoder]


def is_compact(encoder: Mapping[str, Any]) -> bool:
    """Whether an encoder's config is that of a compact encoder, or of a chain of two subword-level ones."""
    return encoder.get("model_type") == _WORDS or all(its.get("model_type") == _SUBWORDS for its in _experts(encoder))


def compact_network(config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> Network:
    return (WordNetwork if config["encoder"]["model_type"] == _WORDS else SubwordNetwork)(config, weights, layout)


def _input_size(config: Mapping[str, Any]) -> int:
    return int(config["frozen_size"] + config["trained_size"])


class SubwordNetwork:
    fills_batches = True

    def __init__(self, config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> None:
        first, *others = _experts(config["encoder"])
        encoder = weights.under("encoder")
        first_weights = encoder.under("first") if others else encoder
        self._tables = [
            first_weights.stored("embeddings.frozen", first["vocab_size"], first["frozen_size"]),
            first_weights.stored("embeddings.trained.weight", first["vocab_size"], first["trained_size"]),
        ]
        self._first = BiLstm(first_weights, _input_size(first), first["hidden_size"])
        self._second = self._bridge = None
        if others:
            self._second = BiLstm(encoder.under("second"), _input_size(others[0]), others[0]["hidden_size"])
        if others and _input_size(others[0]) != self._first.size:
            self._bridge = Linear(encoder.under("bridge"), self._first.size, _input_size(others[0]))
        size = (self._second or self._first).size
        self._heads = {name: Linear(weights.under(name), size, outputs) for name, outputs in layout.heads.items()}
        tag_count = len(layout.tags)
        self.transitions = weights.get("crf.transitions", tag_count, tag_count) if config["crf"] else None

    def word_states(self, batch: Batch) -> np.ndarray:
        is_read = batch.attention_mask > 0
        distinct, inputs = np.unique(batch.input_ids[is_read], return_inverse=True)
        vectors = np.concatenate([table[distinct] for table in self._tables], 1, dtype=np.float32)
        stops = is_read.sum(1).cumsum()
        starts = stops - is_read.sum(1)
        states = self._first(vectors, inputs, (starts, stops))
        if self._second is not None:
            vectors = self._bridge(states) if self._bridge else states
            states = self._second(vectors, np.arange(len(vectors)), (starts, stops))
        return states[(batch.word_positions + starts[:, None])[batch.word_positions != NO_WORD]]

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return self._heads[head](states)
