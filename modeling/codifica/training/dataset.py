"""What a `Trainer` needs to train a tagger: windows with a target for each word, a collator, and a checkpoint's F1."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, Dataset

from codifica.compact.arrays import softmax
from codifica.compact.heads import with_outside
from codifica.core.record import Document, Mention, as_document
from codifica.core.task import SEVERAL_CODES
from codifica.io.reading import finished_notes
from codifica.models.base import BaseTagger, hosted
from codifica.pipeline.spans import LONGEST_GAP, MOST_FRAGMENTS
from codifica.pipeline.tags import FIRST_FRAGMENT, IGNORED, LATER_FRAGMENT, NESTED_MENTION, OUTSIDE, Span
from codifica.scoring.ner_f1.span_f1 import count_matches
from codifica.text.segmentation import segment
from codifica.text.subwords import Subwords
from codifica.text.windows import NO_WORD, Window, cut_sentences, cut_windows
from codifica.text.words import Words, fold
from codifica.training.data import Rows
from codifica.training.recipe import Sampling

logger = logging.getLogger(__name__)

#: The name here of the layer of tags that every tagger has.
_OUTER_LAYER = ""
#: A window in which the teacher gives a word this probability of being in a mention is sampled as one with a mention.
_TEACHER_THRESHOLD = 0.1
#: This share of the sentences is joined to the one before, so that the model also copes with unsegmented text.
_JOINED_SHARE = 0.1
#: Padding is masked, so any id serves. Every other tensor is a target, and has no loss there.
_PADDING = {"input_ids": 0, "attention_mask": 0, "word_positions": NO_WORD}


def segmented_words(text: str) -> Words:
    """Return the words as a tagger reads them: in sentences, each with a full stop."""
    return segment(Words.from_text(text)).words


def span_of(mention: Mention, words: Words) -> Span:
    """Return the words that a mention touches. The span is empty if it touches none."""
    fragments = (words.touching(*piece) for piece in sorted(mention.offsets))
    return Span.from_fragments(filter(None, fragments), mention.label)


class _TagLayers:
    """The spans that each layer of tags holds. No two spans of one layer overlap."""

    def __init__(self, names: Iterable[str], length: int) -> None:
        self.spans: dict[str, set[Span]] = {name: set() for name in (_OUTER_LAYER, *names)}
        self.taken = {name: np.zeros(length, bool) for name in self.spans}

    def place(self, span: Span) -> str | None:
        """Put a mention's span in a layer with room for it, or return why none has. Longer spans must come first."""
        if not span.gaps:
            is_added = self._add((_OUTER_LAYER, span)) or self._add((NESTED_MENTION, span))
            return None if is_added else "a longer mention over it"
        if FIRST_FRAGMENT not in self.spans:
            return "a gap in the span"
        if len(span.fragments) > MOST_FRAGMENTS or max(map(len, span.gaps)) > LONGEST_GAP:
            return f"over {MOST_FRAGMENTS} fragments, or a gap of over {LONGEST_GAP} words"
        first, *later = (Span(fragment, span.label) for fragment in span.fragments)
        is_added = self._add((FIRST_FRAGMENT, first), *((LATER_FRAGMENT, fragment) for fragment in later))
        return None if is_added else "a fragment that overlaps another's"

    def _add(self, *placed: tuple[str, Span]) -> bool:
        """Add every span to its layer, or none of them if one does not fit. Mentions may share a fragment."""
        new = [(name, span) for name, span in placed if span not in self.spans.get(name, ())]
        if any(name not in self.spans or self.taken[name][span.words].any() for name, span in new):
            return False
        for name, span in new:
            self.spans[name].add(span)
            self.taken[name][span.words] = True
        return True


def _encode_targets(model: BaseTagger, document: Document, words: Words, lost: Counter[str]) -> tuple[Any, np.ndarray]:
    """Return each word's targets, and whether it is in a mention. Count in `lost` what they cannot represent."""
    kept: dict[Span, Mention] = {}
    layers = _TagLayers(model.layers, len(words))
    pairs = [(span_of(mention, words), mention) for mention in document.mentions]
    pairs.sort(key=lambda pair: len(pair[0].own_words) if pair[0].gaps else pair[1].end - pair[1].start, reverse=True)
    for span, mention in pairs:
        if mention.label not in model.task.labels:
            lost["a label that is not the task's"] += 1
        elif not span.words:
            lost["no word in the span"] += 1
        elif span in kept:
            if SEVERAL_CODES not in model.task.overlaps:
                lost["a second code"] += 1
        elif cause := layers.place(span):
            lost[cause] += 1
        else:
            kept[span] = mention
            if words.offsets(span.words) != (mention.start, mention.end):
                # The mention is still learned, as the nearest thing that can be said.
                lost["an edge that is not a word's"] += 1

    targets = {"labels": model.tag_set.encode(layers.spans[_OUTER_LAYER], len(words))}
    columns = []
    for name, tags in model.layers.items():
        # A layer that holds no overlapping mentions is named after an attribute or an entity type.
        values = [Span(piece, str(m.attributes.get(name))) for span, m in kept.items() for piece in span.fragments]
        entities = [Span(words.touching(e.start, e.end), e.label) for e in document.entities if e.label == name]
        spans = layers.spans[name] or values + entities
        columns.append(tags.encode([span for span in spans if span.words and span.label in tags.labels], len(words)))
    if columns:
        targets["layer_targets"] = np.stack(columns, 1)
    if (codes := model.layout.codes) is not None:
        targets["code_targets"] = np.tile(codes.outside, (len(words), 1))
        for span, mention in kept.items():
            encoded = codes.encode(mention.code) if mention.code and model.task.scheme.fits(mention.code) else None
            targets["code_targets"][span.own_words] = encoded or IGNORED
            if mention.code and not encoded:
                lost["a code outside the scheme"] += 1
    return targets, np.any([*layers.taken.values()], 0)


class _Text(NamedTuple):
    subwords: Subwords
    sentence_starts: Sequence[int]
    targets: dict[str, np.ndarray]
    #: Whether each word is in a mention.
    inside: np.ndarray
    #: How much each word looks like part of a mention, from 0 to 1.
    likeness: np.ndarray


class SampledWindows(Dataset[dict[str, Any]]):
    """Windows that are drawn anew each epoch: all with a mention and a share of the rest, or at most `limit` of those.

    Each document is paired with a teacher's tag probabilities, or with None.
    """

    def __init__(
        self,
        model: BaseTagger,
        documents: Iterable[tuple[Document, np.ndarray | None]],
        sampling: Sampling,
        seed: int,
        limit: int | None = None,
    ) -> None:
        model = hosted(model)
        self._model, self._sampling, self._seed, self._limit = model, sampling, seed, limit
        #: How many gold mentions the targets cannot represent, by cause.
        self.unrepresentable: Counter[str] = Counter()
        self._texts, self._mention_count = [], 0
        vocabulary: dict[str, int] = {}
        word_ids = []
        for document, soft_tags in documents:
            self._mention_count += len(document.mentions)
            words = segment(Words.from_text(document.text), model.rules).words
            targets, inside = _encode_targets(model, document, words, self.unrepresentable)
            if soft_tags is not None:
                targets["soft_tags"], inside = soft_tags, soft_tags[:, OUTSIDE] < 1 - _TEACHER_THRESHOLD
            word_ids.append(np.array([vocabulary.setdefault(fold(w), len(vocabulary)) for w in words.forms], np.int32))
            subwords = model.splitter.split(words.forms)
            self._texts.append(_Text(subwords, words.sentence_starts, targets, inside, np.zeros(len(words))))
        all_ids = np.concatenate(word_ids)
        mentioned = np.bincount(all_ids, np.concatenate([text.inside for text in self._texts]))
        rates = mentioned / (np.bincount(all_ids) + 1)
        for text, ids in zip(self._texts, word_ids, strict=True):
            text.likeness[:] = rates[ids]
        self._windows: list[tuple[_Text, Window]] = []
        self._draw(0)

    def describe_unrepresentable(self) -> str:
        causes = "".join(f"; {count} with {cause}" for cause, count in self.unrepresentable.most_common())
        share = f"{self.unrepresentable.total()} of {self._mention_count}"
        return f"{share} gold mentions cannot be represented exactly{causes}"

    def focus_on(self, in_mention: Iterable[np.ndarray]) -> None:
        """Judge the empty windows by a model's probability that each word of each document is in a mention."""
        for text, probabilities in zip(self._texts, in_mention, strict=True):
            text.likeness[:] = np.sqrt(probabilities)

    def _draw(self, epoch: int) -> None:
        """Choose an epoch's windows. Their number never changes, since the `Trainer` counts its steps once."""
        random = np.random.default_rng([self._seed, epoch])
        full: list[tuple[_Text, Window]] = []
        empty: list[tuple[_Text, Window]] = []
        for text in self._texts:
            for window in self._cut(text, random):
                (full if text.inside[window.own.start : window.own.stop].any() else empty).append((text, window))
        # Sorting by exponential draws over weights samples without replacement, in proportion to the weights.
        rates = np.array([text.likeness[w.own.start : w.own.stop].max() for text, w in empty])
        order = np.argsort(random.exponential(size=len(empty)) / (rates + 0.05) ** self._sampling.focus)
        chosen = full + [empty[index] for index in order]
        wanted = len(full) + round(len(empty) * self._sampling.empty_share)
        if self._limit is not None:
            chosen, wanted = [chosen[index] for index in random.permutation(wanted)], min(wanted, self._limit)
        self._windows = [chosen[index % len(chosen)] for index in range(len(self._windows) or wanted)]

    def _cut(self, text: _Text, random: np.random.Generator) -> list[Window]:
        config, splitter = self._model.config, self._model.splitter
        sizes = config.window, config.context, splitter.opening, splitter.closing
        if config.sentences:
            first, *others = text.sentence_starts or [0]
            is_joined = random.random(len(others)) < (_JOINED_SHARE if self._sampling.shift else 0)
            windows = cut_sentences(text.subwords, [first, *compress(others, ~is_joined)], *sizes)
        else:
            shift = int(random.integers(config.window)) if self._sampling.shift else 0
            windows = cut_windows(text.subwords, *sizes, shift)
        return list(windows.left_padded(config.context) if config.padded else windows)

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        text, window = self._windows[index]
        ids = window.input_ids.astype(np.int64)
        item = {"input_ids": ids.clip(min=0), "attention_mask": (ids >= 0).astype(np.int64)}
        item["word_positions"] = window.word_positions.copy()
        for name, values in text.targets.items():
            item[name] = np.full((len(window.seen), *values.shape[1:]), IGNORED, values.dtype)
            item[name][window.predicted_slice] = values[window.own.start : window.own.stop]
        return {name: torch.from_numpy(array) for name, array in item.items()}


class WindowDataset(SampledWindows):
    """All windows of some documents or dataset rows. An item has a tensor for each argument of the model's `forward`.

    `input_ids` and `attention_mask` have a value for each subword. `word_positions` and the targets have one for each
    word, and the targets of the context's words are -100.
    """

    def __init__(self, model: Any, rows: Rows) -> None:
        documents = finished_notes(map(as_document, rows), "the rows")
        super().__init__(model, [(document, None) for document in documents], Sampling(), 0)
        if self.unrepresentable:
            logger.warning(self.describe_unrepresentable())
        added = self._model.splitter.tokenizer.get_added_tokens_decoder().values()
        unused = [token.content for token in added if not token.special and len(Words.from_text(token.content)) > 1]
        if unused:
            cause = "since letters, digits and signs are split into words first"
            logger.warning(f"these added tokens are never read, {cause}: {', '.join(unused[:10])}")


class Mixture(ConcatDataset[dict[str, Any]]):
    """Several sets of windows as one. Given a `batch_size`, it shuffles itself into batches of about one length."""

    datasets: list[Any]

    def __init__(self, datasets: Sequence[SampledWindows], batch_size: int | None = None, seed: int = 0) -> None:
        super().__init__(datasets)
        self.batch_size, self._seed, self._order = batch_size, seed, np.arange(len(self))

    def draw(self, epoch: int) -> None:
        """Choose and order the windows of an epoch."""
        for dataset in self.datasets:
            dataset._draw(epoch)
        if self.batch_size is not None:
            random = np.random.default_rng([self._seed, epoch])
            lengths = np.array([len(window.word_positions) for part in self.datasets for _, window in part._windows])
            order = np.argsort(lengths * random.uniform(0.8, 1.2, len(lengths)))
            whole = len(order) - len(order) % self.batch_size
            self._order = np.append(random.permutation(order[:whole].reshape(-1, self.batch_size)), order[whole:])

    def __getitem__(self, index: int) -> dict[str, Any]:
        return super().__getitem__(int(self._order[index]))


class WindowCollator:
    """Pads the items of a `WindowDataset` into a batch. A target that only some items have is ignored in the others."""

    def __call__(self, items: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
        batch = {}
        for name, example in {name: tensor for item in items for name, tensor in item.items()}.items():
            rows = [torch.as_tensor(item[name]) if name in item else _no_targets(item, example) for item in items]
            batch[name] = pad_sequence(rows, batch_first=True, padding_value=_PADDING.get(name, IGNORED))
        return batch


def _no_targets(item: Mapping[str, Tensor], example: Tensor) -> Tensor:
    return example.new_full((len(item["labels"]), *example.shape[1:]), IGNORED)


class SpanF1:
    """A `compute_metrics` for the `Trainer`: exact-span precision, recall and F1.

    The windows are joined again first, so a mention across an edge counts once, whole.
    """

    def __init__(self, model: Any) -> None:
        self._tags, self._constrained = hosted(model).tag_set, model.config.constrained

    def __call__(self, evaluation: Any) -> dict[str, float]:
        labels = evaluation.label_ids[0] if isinstance(evaluation.label_ids, tuple) else evaluation.label_ids
        outputs = evaluation.predictions if isinstance(evaluation.predictions, tuple) else (evaluation.predictions,)
        is_scored = labels != IGNORED
        probabilities = softmax(outputs[0][is_scored])
        # The output's `veto` follows its logits, where the model has one.
        if len(outputs) > 1 and np.shape(outputs[1]) == labels.shape:
            probabilities = with_outside(probabilities, np.maximum(probabilities[:, OUTSIDE], outputs[1][is_scored]))
        decoded = self._tags.decode(probabilities, self._constrained)
        predicted = [(span.words, span.label) for span in self._tags.spans(decoded)]
        gold = [(span.words, span.label) for span in self._tags.spans(labels[is_scored])]
        return count_matches(predicted, gold).scores()
