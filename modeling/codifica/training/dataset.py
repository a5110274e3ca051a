"""What a `Trainer` needs to train a tagger: documents as windows, a collator, and the score of a checkpoint."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, Dataset

from codifica.compact.arrays import softmax
from codifica.compact.heads import with_outside
from codifica.core.record import Document, as_document
from codifica.io.reading import labelled
from codifica.models.base import BaseTagger, hosted
from codifica.pipeline.tags import IGNORED, MENTION_LAYERS, OUTSIDE
from codifica.scoring.ner_f1.span_f1 import count_matches
from codifica.text.segmentation import segment
from codifica.text.subwords import Subwords
from codifica.text.windows import NO_WORD, Window, cut_sentences, cut_windows
from codifica.text.words import Words, fold
from codifica.training.data import Rows
from codifica.training.recipe import Sampling
from codifica.training.targets import encode_targets

# MERGED Documents as training windows.

logger = logging.getLogger(__name__)

#: A window in which the teacher gives a word this probability of being in a mention is sampled as one with a mention.
_TEACHER_THRESHOLD = 0.1
#: Of the sentences, so that the model also copes with text that nothing has segmented.
_JOINED_SHARE = 0.1


@dataclass
class _Text:
    subwords: Subwords
    sentence_starts: Sequence[int]
    targets: dict[str, np.ndarray]
    #: Whether each word is in a mention.
    inside: np.ndarray
    #: Each word's number in the dataset's own word list.
    words: np.ndarray


class WindowDataset(Dataset[dict[str, Any]]):
    """The windows of some documents or dataset rows. An item has a tensor for each argument of the model's `forward`.

    `input_ids` and `attention_mask` have a value for each subword. `word_positions` and the targets have one for each
    word, and the targets of the context's words are -100.
    """

    def __init__(self, model: Any, rows: Rows) -> None:
        documents = labelled(map(as_document, rows), "the rows")
        self._fill(model, ((document, None) for document in documents), Sampling(), 0, None)
        if self.unrepresentable:
            logger.warning(self.losses(sum(len(document.mentions) for document in documents)))
        added = self._model.splitter.tokenizer.get_added_tokens_decoder().values()
        if unused := [token.content for token in added if not token.special and len(Words.of(token.content)) > 1]:
            cause = "since letters, digits and signs are split into words first"
            logger.warning(f"these added tokens are never read, {cause}: {', '.join(unused[:10])}")

    def losses(self, total: int) -> str:
        """Say how many of the `total` gold mentions the targets cannot represent, and why."""
        causes = "".join(f"; {count} with {cause}" for cause, count in self.unrepresentable.most_common())
        return f"{self.unrepresentable.total()} of {total} gold mentions cannot be represented exactly{causes}"

    def _fill(
        self,
        model: BaseTagger,
        documents: Iterable[tuple[Document, np.ndarray | None]],
        sampling: Sampling,
        seed: int,
        limit: int | None,
    ) -> None:
        model = hosted(model)
        self._model, self._sampling, self._seed, self._limit = model, sampling, seed, limit
        #: How many gold mentions the targets cannot represent, by cause.
        self.unrepresentable: Counter[str] = Counter()
        self._texts = []
        numbers: dict[str, int] = {}
        for document, soft_tags in documents:
            words = segment(Words.of(document.text), model.rules).words
            targets = encode_targets(model, document, words, self.unrepresentable)
            further = [number for number, name in enumerate(model.layers) if name in MENTION_LAYERS]
            inside = targets["labels"] != OUTSIDE
            inside |= targets["layer_targets"][:, further].any(1) if further else False
            if soft_tags is not None:
                targets["soft_tags"], inside = soft_tags, soft_tags[:, OUTSIDE] < 1 - _TEACHER_THRESHOLD
            numbered = np.array([numbers.setdefault(fold(word), len(numbers)) for word in words.forms], np.int32)
            self._texts.append(
                _Text(model.splitter.split(words.forms), words.sentence_starts, targets, inside, numbered)
            )
        everything = np.concatenate([text.words for text in self._texts])
        mentioned = np.bincount(everything, np.concatenate([text.inside for text in self._texts]))
        self._mention_rates = mentioned / (np.bincount(everything) + 1)
        self._windows: list[tuple[_Text, Window]] = []
        self._draw(0)

    def _draw(self, epoch: int) -> None:
        """Choose an epoch's windows. Their number never changes, since the `Trainer` counts its steps once."""
        random = np.random.default_rng([self._seed, epoch])
        full: list[tuple[_Text, Window]] = []
        empty: list[tuple[_Text, Window]] = []
        for text in self._texts:
            for window in self._cut(text, random):
                (full if text.inside[window.own.start : window.own.stop].any() else empty).append((text, window))
        rates = np.array([self._mention_rates[text.words[w.own.start : w.own.stop]].max() for text, w in empty])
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

    def _lengths(self) -> Iterator[int]:
        return (len(window.word_positions) for _, window in self._windows)

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        text, window = self._windows[index]
        ids = window.input_ids.astype(np.int64)
        item = {"input_ids": ids.clip(min=0), "attention_mask": (ids >= 0).astype(np.int64)}
        item["word_positions"] = window.word_positions.copy()
        for name, values in text.targets.items():
            item[name] = np.full((len(window.seen), *values.shape[1:]), IGNORED, values.dtype)
            item[name][window.own_slice] = values[window.own.start : window.own.stop]
        return {name: torch.from_numpy(array) for name, array in item.items()}


class SampledWindows(WindowDataset):
    """Each epoch has every window with a mention and a fresh share of the rest, or a fresh `limit` of all those."""

    def __init__(
        self,
        model: BaseTagger,
        documents: Iterable[tuple[Document, np.ndarray | None]],
        sampling: Sampling,
        seed: int,
        limit: int | None = None,
    ) -> None:
        """A document may come with a teacher's tag probabilities."""
        self._fill(model, documents, sampling, seed, limit)


class Mixture(ConcatDataset[dict[str, Any]]):
    """With a `batch_size`, it shuffles itself, so that the windows of a batch have about one length."""

    datasets: list[Any]

    def __init__(self, datasets: Sequence[WindowDataset], batch_size: int | None = None, seed: int = 0) -> None:
        super().__init__(datasets)
        self.is_shuffled = batch_size is not None
        self._batch_size, self._seed, self._order = batch_size, seed, np.arange(len(self))

    def draw(self, epoch: int) -> None:
        for dataset in self.datasets:
            dataset._draw(epoch)
        if self._batch_size is not None:
            random = np.random.default_rng([self._seed, epoch])
            lengths = np.array([length for dataset in self.datasets for length in dataset._lengths()])
            order = np.argsort(lengths * random.uniform(0.8, 1.2, len(lengths)))
            whole = len(order) - len(order) % self._batch_size
            self._order = np.append(random.permutation(order[:whole].reshape(-1, self._batch_size)), order[whole:])

    def __getitem__(self, index: int) -> dict[str, Any]:
        return super().__getitem__(int(self._order[index]))


# MERGED Padding windows into a batch.

#: Padding is masked, so any id serves. Every other tensor is a target, and has no loss there.
_PADDING = {"input_ids": 0, "attention_mask": 0, "word_positions": NO_WORD}


class WindowCollator:
    """Pads the items of a `WindowDataset`. A target that only some items have is ignored in the others."""

    def __call__(self, items: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
        batch: dict[str, Tensor] = {}
        for name, example in {name: tensor for item in items for name, tensor in item.items()}.items():
            rows = [item[name] if name in item else _ignored(item, example) for item in items]
            batch[name] = pad_sequence([*map(torch.as_tensor, rows)], True, _PADDING.get(name, IGNORED))
        return batch


def _ignored(item: Mapping[str, Tensor], example: Tensor) -> Tensor:
    return example.new_full((len(item["labels"]), *example.shape[1:]), IGNORED)


# MERGED The score that picks a tagger's best checkpoint.


class SpanF1:
    """A `compute_metrics` for the `Trainer`: exact-span precision, recall and F1.

    The windows are joined again first, so a mention across an edge counts once, whole.
    """

    def __init__(self, model: Any) -> None:
        self._tags, self._constrained = hosted(model).tag_set, model.config.constrained
        for name in ("score_words", "decode"):
            module = getattr(getattr(model, name, None), "__module__", "codifica").rpartition(".")[2]
            if hosted(model) is not model and module not in ("modeling_cantemist", "modeling_meddoprof"):
                logger.warning(f"SpanF1 scores what `forward` gives, and does not see this model's own `{name}`")

    def __call__(self, evaluation: Any) -> dict[str, float]:
        labels = evaluation.label_ids[0] if isinstance(evaluation.label_ids, tuple) else evaluation.label_ids
        outputs = evaluation.predictions if isinstance(evaluation.predictions, tuple) else (evaluation.predictions,)
        own = labels != IGNORED
        tags = softmax(outputs[0][own])
        # The output's `veto` follows its logits, where the model has one.
        if len(outputs) > 1 and np.shape(outputs[1]) == labels.shape:
            tags = with_outside(tags, np.maximum(tags[:, OUTSIDE], outputs[1][own]))
        predicted = self._tags.decode(tags, self._constrained)
        found, gold = ([(span.words, span.label) for span in self._tags.spans(its)] for its in (predicted, labels[own]))
        return count_matches(found, gold).scores()
