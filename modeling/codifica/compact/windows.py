"""Scoring the words of whole texts with a network that reads windows, on NumPy or on torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass
from itertools import accumulate, chain
from typing import Any, Protocol

import numpy as np

from codifica.compact.arrays import Weights, ranges, softmax
from codifica.compact.first_pass import SentenceGate, gate_shapes
from codifica.compact.heads import AxisDecoder, CodeTree, crf_marginals
from codifica.compact.reranker import SpanReranker
from codifica.core.task import Task
from codifica.pipeline.analysis import WordScores, WordTagger
from codifica.pipeline.tags import TagSet, candidates, layer_tags
from codifica.text.subwords import SubwordSplitter
from codifica.text.windows import Batch, Windows, cut_passages, cut_sentences
from codifica.text.words import Words

#: The subwords in a batch of a network that gains nothing from larger batches.
_CPU_BATCH_POSITIONS = 1024
#: How many words have their codes ranked at once.
_RANKED_WORDS = 256
#: A text with more words that may be in mentions skips the reranker, whose features would fill the memory.
_MOST_RERANKED_WORDS = 30_000


class HeadLayout:
    """The heads that a tagger's config asks for, and how each is read."""

    def __init__(self, task: Task, config: Mapping[str, Any]) -> None:
        self.tags, self.layers = TagSet(task.labels, config["tags"]), layer_tags(task)
        self.codes: AxisDecoder | CodeTree | None = None
        if config["code_heads"] == "axes":
            self.codes = AxisDecoder(task, config["valid_codes_only"])
        elif config["code_heads"] == "tree":
            self.codes = CodeTree(task)
        layer_heads = {f"layer_heads.{number}": len(tags) for number, tags in enumerate(self.layers.values())}
        #: Each head's number of outputs, by its name in the checkpoint.
        self.heads = {"tag_head": len(self.tags)} | layer_heads | (self.codes.heads if self.codes else {})
        #: Each head's place among the outputs of all the heads, side by side.
        ends = dict(zip(self.heads, accumulate(self.heads.values()), strict=True))
        self.columns = {name: slice(ends[name] - size, ends[name]) for name, size in self.heads.items()}


class Network(Protocol):
    """An encoder with its heads, which reads a batch of windows."""

    #: False where large batches and padding gain nothing, as for a transformer on a CPU.
    fills_batches: bool

    @property
    def transitions(self) -> np.ndarray | None:
        """Return the log-weights of a CRF that the logits must still go through."""

    def word_states(self, batch: Batch) -> Any:
        """Return the features of each word of each window in turn, in the network's own kind of array."""

    def logits(self, head: str, states: Any) -> np.ndarray: ...


@dataclass
class WindowTagger:
    """A tagger that cuts texts into windows for a network, and reads each word at its first subword."""

    config: Mapping[str, Any]
    layout: HeadLayout
    splitter: SubwordSplitter
    network: Network
    #: The checkpoint's arrays, from which any gate and reranker are read.
    weights: InitVar[Weights]
    #: A faster model. Only the passages in which it sees a possible mention are read.
    scout: WordTagger | None = None

    def __post_init__(self, weights: Weights) -> None:
        sizes = self.config.get("reranker")
        self.reranker = SpanReranker(sizes, weights.under("reranker")) if sizes else None
        self.gate = None
        if self.config.get("gate"):
            self.gate = SentenceGate(**weights.under("gate").get_all(gate_shapes(self.config["encoder"])))

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        layout, firsts = self.layout, np.cumsum([0, *map(len, texts)]).tolist()
        # The words of all the texts are scored as those of one.
        layers = {name: tags.all_outside(firsts[-1]) for name, tags in layout.layers.items()}
        joined, is_forced = WordScores(layout.tags.all_outside(firsts[-1]), layers), np.zeros(firsts[-1], bool)
        if self.config.get("whole_labels") and isinstance(layout.codes, AxisDecoder) and self.config["linker"] is None:
            joined.outside_weights = np.ones(firsts[-1], np.float32)
        for first, spans in zip(firsts, coded, strict=False):
            for span in spans:
                is_forced[first + span.start : first + span.stop] = True
        if firsts[-1]:
            for windows in self._batches(self._windows(texts, firsts, is_forced)):
                self._score_batch(windows, joined, is_forced, top_k)
        results = joined.split(firsts)
        if self.reranker is not None:
            usual = [n for n, scores in enumerate(results) if candidates(scores.tags).sum() <= _MOST_RERANKED_WORDS]
            self.reranker.rerank([texts[n] for n in usual], [results[n] for n in usual], layout.tags)
        return results

    def _windows(self, texts: Sequence[Words], firsts: Sequence[int], is_forced: np.ndarray) -> Windows:
        """Return the windows that must be read. None reaches from one text into another."""
        sizes = self.config["window"], self.config["context"], self.splitter.opening, self.splitter.closing
        subwords = self.splitter.split([*chain.from_iterable(words.forms for words in texts)])
        filled = {first: words for first, words in zip(firsts, texts, strict=False) if words.forms}
        starts = list(filled)
        if self.scout is not None:
            tags = np.concatenate([scores.tags for scores in self.scout.score_words(texts, [[]] * len(texts), 1)])
            windows = cut_passages(subwords, np.flatnonzero(candidates(tags) | is_forced).tolist(), *sizes, starts)
        elif self.config.get("sentences"):
            # A text whose spans are given is read whole.
            counts = [len(words.sentence_starts) for words in filled.values()]
            is_whole = np.logical_or.reduceat(is_forced, starts).repeat(counts)
            starts = [first + start for first, words in filled.items() for start in words.sentence_starts]
            is_read = is_whole | self.gate.is_open(subwords, starts) if self.gate else None
            windows = cut_sentences(subwords, starts, *sizes, is_read)
        else:
            windows = cut_sentences(subwords, starts, *sizes)
        return windows.left_padded(self.config["context"]) if self.config.get("padded") else windows

    def _batches(self, windows: Windows) -> Iterator[Windows]:
        """Yield the windows in batches of similar lengths, longest first."""
        order = np.argsort(-windows.lengths, kind="stable")
        lengths = windows.lengths[order]
        while len(order):
            size = self.config["batch_size"]
            if not self.network.fills_batches:
                size = min(size, -(-_CPU_BATCH_POSITIONS // lengths[0]), (lengths[:size] >= 0.9 * lengths[0]).sum())
            yield windows.only(order[:size])
            order, lengths = order[size:], lengths[size:]

    def _score_batch(self, windows: Windows, scores: WordScores, is_forced: np.ndarray, top_k: int) -> None:
        """Write into `scores` what the network makes of the windows' own words. The words of their context get none."""
        network, codes = self.network, self.layout.codes
        seen_starts, own_starts, own_stops, seen_stops = windows.words.T
        shifts = (seen_stops - seen_starts).cumsum() - seen_stops
        words, rows = ranges(own_starts, own_stops), ranges(own_starts + shifts, own_stops + shifts)
        states = network.word_states(windows.batch())
        tags = softmax(network.logits("tag_head", states))
        if network.transitions is not None:
            tags = crf_marginals(tags, network.transitions, self.layout.tags, seen_stops - seen_starts)
        # Only the CANTEMIST paper's code heads have a say in the spans.
        if isinstance(codes, AxisDecoder):
            tags = codes.veto(self._code_logits(states), tags)
        scores.tags[words] = tags[rows]
        for number, layer in enumerate(scores.layers.values()):
            layer[words] = softmax(network.logits(f"layer_heads.{number}", states))[rows]
        if scores.outside_weights is not None:
            scores.outside_weights[words] = np.prod([softmax(h).max(-1) for h in self._code_logits(states[rows])], 0)
        # A linker takes the place of the code heads.
        if codes is not None and self.config["linker"] is None:
            wanted = np.flatnonzero(candidates(scores.tags[words]) | is_forced[words])
            for start in range(0, len(wanted), _RANKED_WORDS):
                group = wanted[start : start + _RANKED_WORDS]
                rankings = codes.rank(self._code_logits(states[rows[group]]), top_k)
                scores.codes.update(zip(words[group].tolist(), rankings, strict=True))

    def _code_logits(self, states: Any) -> Iterator[np.ndarray]:
        return (self.network.logits(head, states) for head in self.layout.heads if head.startswith("code_heads"))
