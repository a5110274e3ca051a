"""A tagger that scores whole texts with a network that reads windows, and a compact model's pipeline around it.

The network may be on NumPy or on torch. The pipeline needs no torch, only a checkpoint's files or a model's arrays.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from codifica.compact.arrays import Weights, ranges, softmax
from codifica.compact.checkpoint import ARCHIVE_FILE, TAGGER, WEIGHT_FILE, fetch_file
from codifica.compact.first_pass import SentenceGate, gate_shapes
from codifica.compact.heads import AxisDecoder, HeadLayout, crf_marginals
from codifica.compact.linker import CodeClasses, NgramScorer
from codifica.compact.network import compact_network, is_compact
from codifica.compact.reranker import SpanReranker
from codifica.core.errors import CodificaError
from codifica.core.task import LocalRules, Task
from codifica.pipeline.analysis import Linker, LinkerVote, TaggerVote, WordScores, WordTagger
from codifica.pipeline.identity import Identity, Part, identify, weights_digest
from codifica.pipeline.pipeline import Pipeline, build_stages
from codifica.pipeline.tags import TagSet, candidates
from codifica.registry.archive_stage import archive_stages
from codifica.registry.stage import registry_stages
from codifica.text.subwords import TOKENIZER_FILE, SubwordSplitter, read_tokenizer
from codifica.text.windows import Batch, Windows, cut_passages, cut_sentences
from codifica.text.words import Words

#: The subwords in a batch of a network that gains nothing from larger batches.
_CPU_BATCH_POSITIONS = 1024
#: How many words have their codes ranked at once.
_RANKED_WORDS = 256
#: A text with more words that may be in mentions skips the reranker, whose features would fill the memory.
_MOST_RERANKED_WORDS = 30_000
_ENSEMBLE, _NGRAM_LINKER = "codifica-ensemble", "codifica-ngram-linker"


class Network(Protocol):
    """An encoder with its heads, which reads a batch of windows."""

    #: False where large batches and padding gain nothing, as for a transformer on a CPU.
    fills_batches: bool
    #: The log-weights of a CRF that the logits must still go through, or None.
    transitions: Any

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


def runs_on_numpy(config: Mapping[str, Any]) -> bool:
    """Return whether a checkpoint has only compact taggers and n-gram linkers, and no subclass or bfloat16."""
    is_subclass = (config.get("architectures") or ["Tagger"])[0] not in ("Tagger", "Ensemble", "NgramLinker")
    if config.get("dtype") == "bfloat16" or is_subclass:
        return False
    kind, linker = config.get("model_type"), config.get("linker")
    if kind == TAGGER:
        return is_compact(config.get("encoder") or {}) and (not linker or linker.get("model_type") == _NGRAM_LINKER)
    if kind == _ENSEMBLE:
        return not linker and all(map(runs_on_numpy, config.get("members") or [{}]))
    return kind == _NGRAM_LINKER


def load_compact_pipeline(source: str, config: Mapping[str, Any], rules: LocalRules) -> Pipeline | None:
    """Return the pipeline of a checkpoint that `runs_on_numpy`, or None if its weights are not in a single file."""

    def fetch(name: str) -> Path:
        if not (path := fetch_file(source, name)):
            raise CodificaError(f"{source}: the checkpoint lacks {name}")
        return path

    def tokenizer(prefix: str) -> Tokenizer:
        return read_tokenizer(fetch(prefix + TOKENIZER_FILE))

    try:
        path = fetch_file(source, WEIGHT_FILE)
        archive = load_file(fetch(ARCHIVE_FILE)) if config.get("archive") else {}
        return compact_pipeline(config, Weights(load_file(path), source), tokenizer, rules, archive) if path else None
    except SafetensorError as error:
        raise CodificaError(f"{source}: the weight file is damaged or cut short ({error})") from error
    except KeyError as error:
        raise CodificaError(f"{source}: the config lacks {error}") from None


def compact_pipeline(
    config: Mapping[str, Any],
    weights: Weights,
    tokenizers: Callable[[str], Tokenizer],
    rules: LocalRules,
    archive: Mapping[str, np.ndarray],
    identity: Identity | None = None,
) -> Pipeline:
    """Return the pipeline of a model that `runs_on_numpy`. `tokenizers` gives a tagger's by its weights' prefix."""
    parts: list[Part] = []
    whole_task, arrays = Task.from_dict(config["task"]), weights.arrays

    def assemble(model: Mapping[str, Any], weights: Weights) -> tuple[Any, Linker | None]:
        """Return the tagger and the linker for a model's config, and add it and the models that it holds to `parts`."""
        task = whole_task if model["task"] == config["task"] else Task.from_dict(model["task"])
        if model["model_type"] == TAGGER:
            splitter, layout = SubwordSplitter(tokenizers(weights.prefix), model["folded"]), HeadLayout(task, model)
            parts.append(Part(TAGGER, model, [splitter.digest]))
            tagger = WindowTagger(model, layout, splitter, compact_network(model, weights, layout), weights)
            linker = assemble(model["linker"], weights.under("linker"))[1] if model["linker"] else None
            return tagger, linker
        parts.append(Part(model["model_type"], model))
        if model["model_type"] == _NGRAM_LINKER:
            return None, NgramScorer(model, weights, CodeClasses(task))
        members = [assemble(member, weights.under(f"members.{n}")) for n, member in enumerate(model["members"])]
        tags = [TagSet(task.labels, member["tags"]) for member in model["members"]]
        taggers = [(tagger, tag_set) for (tagger, _), tag_set in zip(members, tags, strict=True)]
        return TaggerVote(task, TagSet(task.labels, model["tags"]), taggers), LinkerVote([m[1] for m in members])

    tagger, linker = assemble(config, weights)
    identity = identity or identify(config["name"], weights_digest(arrays[n] for n in sorted(arrays)), parts, rules)
    stages = build_stages(whole_task, config, tagger, linker, rules)
    if tagger:
        stages |= registry_stages(whole_task, rules) | archive_stages(config.get("archive"), archive, rules)
    return Pipeline(whole_task, identity, stages)
