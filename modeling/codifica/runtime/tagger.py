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
from codifica.runtime.reranker import SpanReranker
from codifica.runtime.weights import Weights
from codifica.text.subwords import SubwordSplitter
from codifica.text.windows import NO_WORD, Batch, Window, cut_passages, cut_sentences, cut_windows, left_padded
from codifica.text.words import Words

_CPU_BATCH_POSITIONS = 1024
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
    #: A CRF's log-weights, if there is one.
    transitions: np.ndarray | None
    #: False where large batches and padding gain nothing, as for a transformer on a CPU.
    fills_batches: bool

    def word_states(self, batch: Batch) -> Any:
        """Windows by words by features, in the network's own kind of array. The windows come longest first."""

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
        layout = self.layout
        results = [
            WordScores(layout.tags.all_outside(len(w)), {n: t.all_outside(len(w)) for n, t in layout.layers.items()})
            for w in texts
        ]
        if self.config.get("whole_labels") and isinstance(layout.codes, AxisDecoder) and self.config["linker"] is None:
            for scores in results:
                scores.outside_weights = np.ones(len(scores.tags), np.float32)
        forced = [[word for span in spans for word in span] for spans in coded]
        work = sorted(self._windows(texts, forced), key=lambda item: -len(item[1].input_ids))
        for items in self._batches(work):
            self._score_batch(items, results, forced, top_k)
        if self.reranker is not None:
            usual = [n for n, scores in enumerate(results) if candidates(scores.tags).sum() <= _MOST_RERANKED_WORDS]
            reranked = self.reranker([texts[n] for n in usual], [results[n].tags for n in usual], layout.tags)
            for number, spans in zip(usual, reranked, strict=True):
                results[number].spans = spans
        return results

    def _score_batch(
        self,
        items: Sequence[tuple[int, Window]],
        results: Sequence[WordScores],
        forced: Sequence[list[int]],
        top_k: int,
    ) -> None:
        layout = self.layout
        batch = Batch.of([window for _, window in items])
        states = self.network.word_states(batch)
        tags = self._tag_probabilities(states, batch.word_positions != NO_WORD)
        layers = [softmax(self.network.logits(f"layer_heads.{n}", states)) for n in range(len(layout.layers))]
        for row, (index, window) in enumerate(items):
            scores, own = results[index], slice(window.own.start, window.own.stop)
            scores.tags[own] = tags[row, window.own_slice]
            for target, layer in zip(scores.layers.values(), layers, strict=True):
                target[own] = layer[row, window.own_slice]
            if scores.outside_weights is not None:
                heads = self._code_logits(states[row, window.own_slice])
                scores.outside_weights[own] = np.prod([softmax(head).max(-1) for head in heads], 0)
            # A linker takes the place of the code heads.
            if layout.codes is not None and self.config["linker"] is None:
                wanted = np.flatnonzero(candidates(scores.tags[own]) | np.isin(window.own, forced[index]))
                if wanted.size:
                    rankings = layout.codes.rank(self._code_logits(states[row, window.own_slice][wanted]), top_k)
                    scores.codes.update(zip((wanted + own.start).tolist(), rankings, strict=True))

    def _code_logits(self, states: Any) -> Iterator[np.ndarray]:
        return (self.network.logits(head, states) for head in self.layout.heads if head.startswith("code_heads"))

    def _tag_probabilities(self, states: Any, is_word: np.ndarray) -> np.ndarray:
        tags = softmax(self.network.logits("tag_head", states))
        if self.network.transitions is not None:
            tags = crf_marginals(tags, self.network.transitions, self.layout.tags, is_word)
        return tags if self.layout.codes is None else self.layout.codes.veto(self._code_logits(states), tags)

    def _windows(self, texts: Sequence[Words], forced: Sequence[list[int]]) -> Iterator[tuple[int, Window]]:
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
            yield from ((index, window) for window in windows)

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
