"""Scoring the words of whole texts with a network that reads windows, on NumPy or on torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from codifica.core.task import Task
from codifica.pipeline.protocols import WordScores, WordTagger
from codifica.pipeline.tags import TagSet, candidates, layer_tags
from codifica.runtime.code_axes import AxisDecoder
from codifica.runtime.code_tree import CodeTree
from codifica.runtime.crf import crf_marginals
from codifica.runtime.gate import SentenceGate
from codifica.runtime.numeric import softmax
from codifica.runtime.packing import ranges
from codifica.runtime.reranker import SpanReranker
from codifica.runtime.weights import Weights
from codifica.text.subwords import SubwordSplitter
from codifica.text.windows import Batch, Window, cut_passages, cut_sentences, cut_windows, left_padded
from codifica.text.words import Words

_CPU_BATCH_POSITIONS = 1024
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
        #: The number of outputs of each, by its name in the checkpoint.
        self.heads = {"tag_head": len(self.tags)}
        self.heads |= {f"layer_heads.{number}": len(tags) for number, tags in enumerate(self.layers.values())}
        self.heads |= self.codes.heads if self.codes else {}


class Network(Protocol):
    #: False where large batches and padding gain nothing, as for a transformer on a CPU.
    fills_batches: bool

    @property
    def transitions(self) -> np.ndarray | None:
        """The log-weights of a CRF that the logits must still go through."""

    def word_states(self, batch: Batch) -> Any:
        """The features of each word of each window in turn, in the network's own kind of array."""

    def logits(self, head: str, states: Any) -> np.ndarray: ...


@dataclass
class WindowTagger:
    """A word is read at its first subword."""

    config: Mapping[str, Any]
    layout: HeadLayout
    splitter: SubwordSplitter
    network: Network
    #: A faster model. Only the passages in which it sees a possible mention are read.
    scout: WordTagger | None = None
    gate: SentenceGate | None = None
    reranker: SpanReranker | None = None

    @classmethod
    def of(
        cls,
        config: Mapping[str, Any],
        layout: HeadLayout,
        splitter: SubwordSplitter,
        network: Network,
        weights: Weights,
        scout: WordTagger | None = None,
    ) -> "WindowTagger":
        """With the gate and the reranker that the checkpoint has."""
        gate = SentenceGate.of(config["encoder"]["vocab_size"], weights.under("gate")) if config.get("gate") else None
        reranker = SpanReranker.of(sizes, weights.under("reranker")) if (sizes := config.get("reranker")) else None
        return cls(config, layout, splitter, network, scout, gate, reranker)

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        layout, firsts = self.layout, np.cumsum([0, *map(len, texts)]).tolist()
        # The words of all the texts are scored as those of one.
        joined = WordScores(
            layout.tags.all_outside(firsts[-1]), {n: tags.all_outside(firsts[-1]) for n, tags in layout.layers.items()}
        )
        if self.config.get("whole_labels") and isinstance(layout.codes, AxisDecoder) and self.config["linker"] is None:
            joined.outside_weights = np.ones(firsts[-1], np.float32)
        forced = [[word for span in spans for word in span] for spans in coded]
        is_forced = np.zeros(firsts[-1], bool)
        is_forced[[first + word for first, its in zip(firsts, forced, strict=False) for word in its]] = True
        work = sorted(self._windows(texts, firsts, forced), key=lambda item: -len(item[1].input_ids))
        for items in self._batches(work):
            self._score_batch(items, joined, is_forced, top_k)
        results = joined.split(firsts)
        if self.reranker is not None:
            usual = [n for n, scores in enumerate(results) if candidates(scores.tags).sum() <= _MOST_RERANKED_WORDS]
            reranked = self.reranker([texts[n] for n in usual], [results[n] for n in usual], layout.tags)
            for number, spans in zip(usual, reranked, strict=True):
                results[number].spans = spans
        return results

    def _score_batch(
        self,
        items: Sequence[tuple[int, Window]],
        scores: WordScores,
        is_forced: np.ndarray,
        top_k: int,
    ) -> None:
        """Each window comes with the number of its text's first word."""
        layout = self.layout
        bounds = np.array([(first, w.seen.start, w.seen.stop, w.own.start, w.own.stop) for first, w in items]).T
        seen_starts, seen_stops, own_starts, own_stops = bounds[1:] + bounds[0]
        own = ranges(own_starts, own_stops)
        shifts = (seen_stops - seen_starts).cumsum() - seen_stops
        rows = ranges(own_starts + shifts, own_stops + shifts)
        states = self.network.word_states(Batch.of([window for _, window in items]))
        scores.tags[own] = self._tag_probabilities(states, seen_stops - seen_starts)[rows]
        for number, layer in enumerate(scores.layers.values()):
            layer[own] = softmax(self.network.logits(f"layer_heads.{number}", states))[rows]
        if scores.outside_weights is not None:
            scores.outside_weights[own] = np.prod([softmax(its).max(-1) for its in self._code_logits(states[rows])], 0)
        # A linker takes the place of the code heads.
        if layout.codes is not None and self.config["linker"] is None:
            wanted = np.flatnonzero(candidates(scores.tags[own]) | is_forced[own])
            for start in range(0, len(wanted), _RANKED_WORDS):
                its = wanted[start : start + _RANKED_WORDS]
                rankings = layout.codes.rank(self._code_logits(states[rows[its]]), top_k)
                scores.codes.update(zip(own[its].tolist(), rankings, strict=True))

    def _code_logits(self, states: Any) -> Iterator[np.ndarray]:
        return (self.network.logits(head, states) for head in self.layout.heads if head.startswith("code_heads"))

    def _tag_probabilities(self, states: Any, lengths: np.ndarray) -> np.ndarray:
        tags = softmax(self.network.logits("tag_head", states))
        if self.network.transitions is not None:
            tags = crf_marginals(tags, self.network.transitions, self.layout.tags, lengths)
        return tags if self.layout.codes is None else self.layout.codes.veto(self._code_logits(states), tags)

    def _windows(
        self, texts: Sequence[Words], firsts: Sequence[int], forced: Sequence[list[int]]
    ) -> Iterator[tuple[int, Window]]:
        """Each with the number of its text's first word."""
        sizes = self.config["window"], self.config["context"], self.splitter.opening, self.splitter.closing
        scouted = None if self.scout is None else self.scout.score_words(texts, [[]] * len(texts), 1)
        for index, words in enumerate(texts):
            subwords = self.splitter.split(words.forms)
            if scouted is not None:
                likely = np.flatnonzero(candidates(scouted[index].tags)).tolist()
                windows = cut_passages(subwords, sorted({*likely, *forced[index]}), *sizes)
            elif self.config.get("sentences"):
                gate = self.gate if words.forms and not forced[index] else None
                is_read = gate.is_open(subwords, words.sentence_starts) if gate else None
                windows = cut_sentences(subwords, words.sentence_starts, *sizes, is_read)
            else:
                windows = cut_windows(subwords, *sizes)
            if self.config.get("padded"):
                windows = left_padded(windows, self.config["context"], self.splitter.opening)
            yield from ((firsts[index], window) for window in windows)

    def _batches(self, work: Sequence[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
        """Of windows that come longest first."""
        batch: list[tuple[int, Window]] = []
        for item in work:
            longest = len((batch[0] if batch else item)[1].input_ids)
            is_wasteful = len(batch) * longest >= _CPU_BATCH_POSITIONS or len(item[1].input_ids) < 0.9 * longest
            if len(batch) == self.config["batch_size"] or (is_wasteful and not self.network.fills_batches):
                yield batch
                batch = []
            batch.append(item)
        if batch:
            yield batch
