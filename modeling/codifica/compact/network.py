"""The compact taggers' networks on NumPy: LSTMs with the weights of torch's, over words or over subwords."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from codifica.compact.arrays import Packed, Weights, ranges, softmax
from codifica.compact.first_pass import DILATIONS, Convolution, convolution_shapes, spaced, teacher_checksum
from codifica.compact.heads import HeadLayout, crf_marginals
from codifica.compact.word_inputs import FEATURE_STATES, LEXICON_SIZE, TermLexicon, WordInputs, word_inputs
from codifica.pipeline.tags import OUTSIDE
from codifica.text.windows import NO_WORD, Batch

_SUBWORDS, _WORDS, _CHAIN = "codifica-compact", "codifica-word-encoder", "codifica-two-experts"
#: The gates in torch's order: input, forget, cell candidate, output. With its weights scaled so, each needs only
#: 1 + exp(x): dividing by that applies a sigmoid gate, and 2 / (1 + exp(-2x)) - 1 is tanh(x). NumPy's tanh is slower.
_GATE_SCALES = np.array([-1, -1, -2, -1], np.float32)[:, None, None]
#: The probability at which the convolution is sure that a word is in no mention, or of its place in one.
_SURE_CONVOLUTION = 0.9
#: The probabilities at which the first member is sure of a tag, and then the mean of several members.
_SURE_IN_A_RUN, _SURE_IN_A_SENTENCE = (0.95, 0.9), (0.95, np.inf)
#: How many words a member tags on each side of a doubtful one: after a convolution, and without one.
_MARGIN, _WHOLE_SENTENCE = 1, 10**9
#: How many words an LSTM reads on its way to those that it tags.
_RUN_UP = 4
#: The logit of O for a word that no member has read.
_UNREAD = 20
#: So many words are convolved at once, which keeps them in the processor's cache.
_BLOCK = 1024
#: The starts and the stops of some runs of positions.
Bounds = tuple[np.ndarray, np.ndarray]


def is_compact(encoder: Mapping[str, Any]) -> bool:
    """Return whether an encoder's config is that of a compact encoder, or of a chain of two subword-level ones."""
    if encoder.get("model_type") == _CHAIN:
        return all(encoder[expert].get("model_type") == _SUBWORDS for expert in ("first", "second"))
    return encoder.get("model_type") in (_WORDS, _SUBWORDS)


def compact_network(config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> "WordNetwork | _SubwordNetwork":
    return (WordNetwork if config["encoder"]["model_type"] == _WORDS else _SubwordNetwork)(config, weights, layout)


class Lstm:
    """One direction of an LSTM, which reads many runs at once."""

    def __init__(self, weights: Weights, input_size: int, size: int) -> None:
        def by_gate(name: str, *shape: int) -> np.ndarray:
            matrices = weights.get(name, 4 * size, *shape).reshape(4, size, -1).swapaxes(1, 2)
            return np.multiply(matrices, _GATE_SCALES, order="C")

        self._input_weights, self._hidden_weights = by_gate("weight_ih_l0", input_size), by_gate("weight_hh_l0", size)
        self._bias, self._size = by_gate("bias_ih_l0") + by_gate("bias_hh_l0"), size

    @np.errstate(over="ignore")
    def __call__(self, vectors: np.ndarray, inputs: np.ndarray, packed: Packed) -> np.ndarray:
        """Return the state after each of the packed positions. `inputs` has each position's row of `vectors`."""
        # Most of an LSTM's work is on its input, and so that is done once for each distinct vector.
        distinct, rows = np.unique(inputs[packed.positions], return_inverse=True)
        projected = vectors[distinct] @ self._input_weights
        projected += self._bias
        states = np.empty((len(rows), self._size), np.float32)
        cells = np.zeros((packed.counts[0], self._size), np.float32)
        # Every step writes in place, since fresh arrays of this size would cost page faults.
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
    """Two LSTMs that read in opposite directions, each giving half of a position's state."""

    def __init__(self, weights: Weights, input_size: int, size: int) -> None:
        self.size = size
        self._lstms = [Lstm(weights.under(name), input_size, size // 2) for name in ("rightward", "leftward")]

    def __call__(self, vectors: np.ndarray, inputs: np.ndarray, runs: Bounds, seen: Bounds) -> np.ndarray:
        """Return the states of the runs' positions, in order. Each direction begins reading at the edge of `seen`."""
        positions, steps = ranges(*runs), np.empty(len(inputs), np.int64)
        states = np.empty((len(positions), self.size), np.float32)
        for is_leftward, half in enumerate(np.split(states, 2, 1)):
            starts, stops = (runs[0], seen[1]) if is_leftward else (seen[0], runs[1])
            # Where one run's context reaches into another run, the LSTM reads on from there.
            packed = Packed.from_runs(*_joined_runs(starts, stops, starts[1:] >= stops[:-1]), bool(is_leftward))
            steps[packed.positions] = np.arange(len(packed.positions))
            half[:] = self._lstms[is_leftward](vectors, inputs, packed).take(steps[positions], 0)
        return states


def _joined_runs(starts: np.ndarray, stops: np.ndarray, is_apart: np.ndarray) -> Bounds:
    """Join each run with the next, except where the two are apart."""
    return starts[np.append(True, is_apart)], stops[np.append(is_apart, True)]


class WordRuns:
    """Sentences that follow one another, in which to find runs of words. No run crosses into another sentence."""

    def __init__(self, lengths: np.ndarray) -> None:
        self._stops = lengths.cumsum().repeat(lengths)
        self._starts = self._stops - lengths.repeat(lengths)

    def around(self, starts: np.ndarray, stops: np.ndarray, reach: int) -> Bounds:
        """Return the runs with up to `reach` more words on each side."""
        return np.maximum(starts - reach, self._starts[starts]), np.minimum(stops + reach, self._stops[starts])

    def near(self, words: np.ndarray, reach: int) -> Bounds:
        """Return the runs of the words within `reach` of the given ones, which must be in order."""
        starts, stops = self.around(words, words + 1, reach)
        return _joined_runs(starts, stops, (starts[1:] > stops[:-1]) | (np.diff(self._starts[words]) > 0))


def _trained_vectors(table: np.ndarray, buckets: np.ndarray) -> Any:
    return sum(table.take(column, 0) for column in buckets.T)


class Member:
    """One of a word-level tagger's LSTMs, with its trained vectors and its share of the heads."""

    def __init__(self, config: Mapping[str, Any], weights: Weights, heads: np.ndarray) -> None:
        self._trained = weights.get("trained.weight", config["buckets"], config["trained_size"])
        self._lexicon, self._heads = weights.get("lexicon.weight", FEATURE_STATES, LEXICON_SIZE), heads
        self._lstm = BiLstm(weights, _input_size(config) + LEXICON_SIZE, len(heads))

    def logits(self, frozen: np.ndarray, words: WordInputs, runs: Bounds, seen: Bounds) -> Any:
        """Return the logits of the runs' words, without the heads' biases."""
        inputs, read = words.in_order, ranges(*seen)
        entries, inputs[read] = np.unique(inputs[read], return_inverse=True)
        trained = _trained_vectors(self._trained, words.buckets[entries])
        vectors = np.concatenate([frozen[entries], trained, self._lexicon[words.lexicon_features[entries]]], 1)
        return self._lstm(vectors, inputs, runs, seen) @ self._heads


class WordNetwork:
    """A word-level tagger, whose states are the log-probabilities of all its heads side by side.

    It is a cascade: a convolution if there is one, and then each member. Each reads only what those before it are
    unsure of, which is a few words or, without a convolution, their sentence. The members' logits are averaged.
    """

    #: The CRF is applied here, and only to what the members read.
    fills_batches, transitions = True, None

    def __init__(self, config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> None:
        self._config = sizes = config["encoder"]
        encoder, heads = weights.under("encoder"), layout.heads.items()
        self.frozen = encoder.stored("frozen", sizes["vocab_size"], sizes["frozen_size"])
        self._spellings = encoder.stored("spellings", sizes["vocab_size"], 3)
        tables = (encoder.stored(name, sizes["lexicon_entries"]) for name in ("term_hashes", "term_kinds"))
        self._lexicon = TermLexicon(*tables)
        matrix = np.concatenate([weights.get(f"{name}.weight", count, sizes["hidden_size"]) for name, count in heads])
        self._bias = np.concatenate([weights.get(f"{name}.bias", count) for name, count in heads])
        shares = np.split(matrix.T, sizes["members"])
        self._members = [Member(sizes, encoder.under(f"members.{n}"), share) for n, share in enumerate(shares)]
        self._tags, self._columns = layout.tags, layout.columns
        self._transitions = _crf_transitions(config, weights, layout)
        self._convolution = None
        if config.get("convolution") and config["convolution_teacher"] == teacher_checksum(weights):
            shapes = convolution_shapes(sizes, config["convolution"], len(self._bias))
            self._convolution = Convolution(**weights.under("convolution").get_all(shapes))

    def word_states(self, batch: Batch) -> np.ndarray:
        words, places = self.inputs(batch)
        return np.log(self.probabilities(words, places).take(places, 0) + np.float32(1e-30))

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[..., self._columns[head]]

    def inputs(self, batch: Batch) -> tuple[WordInputs, np.ndarray]:
        """Return the words as the encoder finds them, and the place among those of each word that needs a tag."""
        words = word_inputs(batch.input_ids, batch.attention_mask, self._config, self._spellings, self._lexicon)
        rows, columns = np.nonzero(batch.word_positions != NO_WORD)
        places = words.word_of_subword[rows, batch.word_positions[rows, columns]]
        return words, places + (words.lengths.cumsum() - words.lengths)[rows]

    def probabilities(self, words: WordInputs, places: np.ndarray) -> np.ndarray:
        """Return every head's probabilities for each of the words that `inputs` has found."""
        frozen, sentences = words.frozen_vectors(self.frozen), WordRuns(words.lengths)
        size = words.lengths.sum()
        # For each word, `readers` counts the members that have read it, and `sums` adds up their logits.
        is_tagged, readers = np.bincount(places, minlength=size) > 0, np.zeros(size, np.float32)
        sums, result = np.zeros((2, size, len(self._bias)), np.float32)
        sums[:, OUTSIDE], result[:, OUTSIDE] = _UNREAD, 1
        doubtful, margin, thresholds = np.arange(size), _WHOLE_SENTENCE, _SURE_IN_A_SENTENCE
        if self._convolution:
            result = self._softmax(self._convolved(self._convolution, words, frozen))
            doubtful, margin, thresholds = self._doubted_by_convolution(result), _MARGIN, _SURE_IN_A_RUN
        for number, member in enumerate(self._members):
            if not len(doubtful):
                break
            # A member reads no word that the member before it has not read.
            read = ranges(*sentences.near(doubtful, margin))
            read = read[readers[read] == number]
            runs = sentences.near(read, 0)
            logits = member.logits(frozen, words, runs, sentences.around(*runs, _RUN_UP))
            sums[read] = sums[read] + logits if number else logits
            readers[read] += 1
            tagged, decoded = self._decode(sums, readers, sentences, is_tagged)
            result[tagged] = decoded
            doubtful = read[result[read, self._columns["tag_head"]].max(1) < thresholds[number > 0]]
        return result

    def _decode(self, sums: np.ndarray, readers: np.ndarray, sentences: WordRuns, is_tagged: np.ndarray) -> Any:
        """Return the words that members have read and that need a tag, and the probabilities of their mean logits."""
        runs = sentences.near(np.flatnonzero(readers), 0)
        # Each run is decoded with the word on each side, at which any mention must have ended.
        starts, stops = sentences.around(*runs, 1)
        words, run_of = ranges(starts, stops), np.arange(len(starts)).repeat(stops - starts)
        words, run_of = words[is_tagged[words]], run_of[is_tagged[words]]
        decoded = self._softmax(sums[words] / readers[words, None].clip(min=1) + self._bias, np.bincount(run_of))
        is_inside = (runs[0][run_of] <= words) & (words < runs[1][run_of])
        return words[is_inside], decoded[is_inside]

    def _convolved(self, convolution: Convolution, words: WordInputs, frozen: np.ndarray) -> np.ndarray:
        vectors = frozen @ convolution.frozen + _trained_vectors(convolution.trained, words.buckets)
        vectors += convolution.lexicon[words.lexicon_features]
        positions, length = spaced(words.lengths)
        rows = np.full(length, len(vectors))
        rows[positions] = words.in_order
        states, is_word = np.pad(vectors, ((0, 1), (0, 0))).take(rows, 0), rows[:, None] < len(vectors)
        margins = 2 * sum(DILATIONS)
        blocks = (slice(start, start + _BLOCK + margins) for start in range(0, length - margins, _BLOCK))
        logits = np.concatenate([convolution.logits(states[block], is_word[block]) for block in blocks])
        return logits.take(positions - positions[0], 0)

    def _doubted_by_convolution(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each unbroken run of words that may be in a mention, if any head is unsure somewhere in the run."""
        heads = [probabilities[:, columns] for columns in self._columns.values()]
        possible = np.flatnonzero(np.any([head[:, OUTSIDE] < _SURE_CONVOLUTION for head in heads], 0))
        is_unsure = np.any([head[possible].max(1) < _SURE_CONVOLUTION for head in heads], 0)
        is_unsure |= probabilities[possible, OUTSIDE] > 0.5
        groups = np.cumsum(np.diff(possible, prepend=-2) > 1)
        return possible[np.bincount(groups, is_unsure)[groups] > 0]

    def _softmax(self, logits: np.ndarray, lengths: np.ndarray | None = None) -> np.ndarray:
        """Return each head's probabilities. If the lengths of the runs are given, the tags go through any CRF."""
        tags, *others = (softmax(logits[:, columns]) for columns in self._columns.values())
        if self._transitions is not None and lengths is not None:
            tags = crf_marginals(tags, self._transitions, self._tags, lengths)
        return np.concatenate([tags, *others], 1)


class _SubwordNetwork:
    """A tagger that takes one step a subword: one LSTM, or a chain of two as in the CANTEMIST paper's two experts."""

    fills_batches = True

    def __init__(self, config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> None:
        first, second = config["encoder"].get("first", config["encoder"]), config["encoder"].get("second")
        expert = weights.under("encoder.first" if second else "encoder")
        self._frozen = expert.stored("embeddings.frozen", first["vocab_size"], first["frozen_size"])
        self._trained = expert.stored("embeddings.trained.weight", first["vocab_size"], first["trained_size"])
        self._first = BiLstm(expert, _input_size(first), first["hidden_size"])
        self._second = self._bridge = None
        if second:
            self._second = BiLstm(weights.under("encoder.second"), _input_size(second), second["hidden_size"])
            if _input_size(second) != self._first.size:
                self._bridge = _linear(weights.under("encoder.bridge"), self._first.size, _input_size(second))
        size = (self._second or self._first).size
        self._heads = {name: _linear(weights.under(name), size, outputs) for name, outputs in layout.heads.items()}
        self.transitions = _crf_transitions(config, weights, layout)

    def word_states(self, batch: Batch) -> np.ndarray:
        is_read = batch.attention_mask > 0
        distinct, inputs = np.unique(batch.input_ids[is_read], return_inverse=True)
        vectors = np.concatenate([self._frozen[distinct], self._trained[distinct]], 1, dtype=np.float32)
        stops = is_read.sum(1).cumsum()
        runs = stops - is_read.sum(1), stops
        states = self._first(vectors, inputs, runs, runs)
        if self._second is not None:
            states = self._second(self._bridge(states) if self._bridge else states, np.arange(len(states)), runs, runs)
        return states[(batch.word_positions + runs[0][:, None])[batch.word_positions != NO_WORD]]

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return self._heads[head](states)


def _input_size(config: Mapping[str, Any]) -> int:
    return int(config["frozen_size"] + config["trained_size"])


def _linear(weights: Weights, inputs: int, outputs: int) -> Callable[[np.ndarray], np.ndarray]:
    weight, bias = weights.get("weight", outputs, inputs), weights.get("bias", outputs)
    return lambda vectors: vectors @ weight.T + bias


def _crf_transitions(config: Mapping[str, Any], weights: Weights, layout: HeadLayout) -> np.ndarray | None:
    return weights.get("crf.transitions", len(layout.tags), len(layout.tags)) if config["crf"] else None
