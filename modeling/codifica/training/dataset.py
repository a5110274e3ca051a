"""Documents as training windows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset

from codifica.core.record import Document, as_document
from codifica.models.tagger import Tagger
from codifica.pipeline.tags import OUTSIDE
from codifica.text.segmentation import segment
from codifica.text.subwords import Subwords
from codifica.text.windows import Window, cut_windows
from codifica.text.words import Words, fold
from codifica.training.data import Rows
from codifica.training.recipe import Sampling
from codifica.training.targets import encode_targets

#: A window in which the teacher gives a word this probability of being in a mention is sampled as one with a mention.
_TEACHER_THRESHOLD = 0.1


@dataclass
class _Text:
    subwords: Subwords
    targets: dict[str, np.ndarray]
    #: Whether each word is in a mention.
    inside: np.ndarray
    #: Each word's number in the dataset's own word list.
    words: np.ndarray


class WindowDataset(Dataset[dict[str, Any]]):
    """The windows of some documents or dataset rows, with the targets of each window's own words."""

    def __init__(self, model: Tagger, rows: Rows) -> None:
        self._fill(model, ((as_document(row), None) for row in rows), Sampling(), 0, None)

    def _fill(
        self,
        model: Tagger,
        documents: Iterable[tuple[Document, np.ndarray | None]],
        sampling: Sampling,
        seed: int,
        limit: int | None,
    ) -> None:
        self._model, self._sampling, self._seed, self._limit = model, sampling, seed, limit
        #: How many gold mentions the targets cannot represent, by cause.
        self.unrepresentable: Counter[str] = Counter()
        self._texts = []
        numbers: dict[str, int] = {}
        for document, soft_tags in documents:
            words = segment(Words.of(document.text), model.rules).words
            targets = encode_targets(model, document, words, self.unrepresentable)
            inside = targets["labels"] != OUTSIDE
            if soft_tags is not None:
                targets["soft_tags"], inside = soft_tags, soft_tags[:, OUTSIDE] < 1 - _TEACHER_THRESHOLD
            numbered = np.array([numbers.setdefault(fold(word), len(numbers)) for word in words.forms], np.int32)
            self._texts.append(_Text(model.splitter.split(words.forms), targets, inside, numbered))
        everything = np.concatenate([text.words for text in self._texts])
        mentioned = np.bincount(everything, np.concatenate([text.inside for text in self._texts]))
        self._mention_rates = mentioned / (np.bincount(everything) + 1)
        self._windows: list[tuple[_Text, Window]] = []
        self._draw(0)

    def _draw(self, epoch: int) -> None:
        """Choose an epoch's windows. Their number never changes, since the `Trainer` counts its steps once."""
        random = np.random.default_rng([self._seed, epoch])
        config, splitter = self._model.config, self._model.splitter
        full: list[tuple[_Text, Window]] = []
        empty: list[tuple[_Text, Window]] = []
        for text in self._texts:
            shift = int(random.integers(config.window)) if self._sampling.shift else 0
            edges = splitter.opening, splitter.closing
            for window in cut_windows(text.subwords, config.window, config.context, *edges, shift):
                (full if text.inside[window.own.start : window.own.stop].any() else empty).append((text, window))
        rates = np.array([self._mention_rates[text.words[w.own.start : w.own.stop]].max() for text, w in empty])
        order = np.argsort(random.exponential(size=len(empty)) / (rates + 0.05) ** self._sampling.focus)
        chosen = full + [empty[index] for index in order]
        wanted = len(full) + round(len(empty) * self._sampling.empty_share)
        if self._limit is not None:
            chosen, wanted = [chosen[index] for index in random.permutation(wanted)], min(wanted, self._limit)
        self._windows = [chosen[index % len(chosen)] for index in range(len(self._windows) or wanted)]

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        text, window = self._windows[index]
        own = slice(window.own.start, window.own.stop)
        # One key, because the Trainer drops those that are not arguments of `forward`.
        return {"labels": (window, {name: values[own] for name, values in text.targets.items()})}


class SampledWindows(WindowDataset):
    """Each epoch has every window with a mention and a fresh share of the rest, or a fresh `limit` of all those."""

    def __init__(
        self,
        model: Tagger,
        documents: Iterable[tuple[Document, np.ndarray | None]],
        sampling: Sampling,
        seed: int,
        limit: int | None = None,
    ) -> None:
        """A document may come with a teacher's tag probabilities."""
        self._fill(model, documents, sampling, seed, limit)


class Mixture(ConcatDataset[dict[str, Any]]):
    datasets: list[Any]

    def draw(self, epoch: int) -> None:
        for dataset in self.datasets:
            dataset._draw(epoch)
