"""Documents as training windows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from codifica.model.document import as_document
from codifica.model.subwords import Subwords
from codifica.model.tagger import Tagger
from codifica.model.windows import Window, cut_windows
from codifica.model.words import Words, fold
from codifica.training.data import Rows
from codifica.training.recipe import Sampling
from codifica.training.targets import encode_targets


@dataclass
class _Text:
    subwords: Subwords
    targets: dict[str, np.ndarray]
    #: Each word's number in the dataset's own word list.
    words: np.ndarray


class WindowDataset(Dataset[dict[str, Any]]):
    """The windows of some documents or dataset rows, with the targets of each window's own words.

    With a `sampling`, each epoch has every window with a mention and a fresh share of the rest.
    """

    def __init__(self, model: Tagger, rows: Rows, sampling: Sampling | None = None, seed: int = 0) -> None:
        self._model, self._sampling, self._seed = model, sampling or Sampling(), seed
        #: How many gold mentions the targets cannot represent, by cause.
        self.unrepresentable: Counter[str] = Counter()
        self._texts = []
        numbers: dict[str, int] = {}
        for document in map(as_document, rows):
            words = Words.of(document.text)
            targets = encode_targets(model, document, words, self.unrepresentable)
            numbered = np.array([numbers.setdefault(fold(word), len(numbers)) for word in words.forms], np.int32)
            self._texts.append(_Text(model.splitter.split(words.forms), targets, numbered))
        everything = np.concatenate([text.words for text in self._texts])
        inside = np.concatenate([text.targets["labels"] > 0 for text in self._texts])
        self._mention_rates = np.bincount(everything, inside) / (np.bincount(everything) + 1)
        self._windows: list[tuple[_Text, Window]] = []
        self.draw(0)

    def draw(self, epoch: int) -> None:
        """Choose an epoch's windows. Their number never changes, since the `Trainer` counts its steps once."""
        random = np.random.default_rng([self._seed, epoch])
        config, splitter = self._model.config, self._model.splitter
        full, empty = [], []
        for text in self._texts:
            shift = int(random.integers(config.window)) if self._sampling.shift else 0
            edges = splitter.opening, splitter.closing
            for window in cut_windows(text.subwords, config.window, config.context, *edges, shift):
                has_mention = text.targets["labels"][window.own.start : window.own.stop].any()
                (full if has_mention else empty).append((text, window))
        rates = np.array([self._mention_rates[text.words[w.own.start : w.own.stop]].max() for text, w in empty])
        order = np.argsort(random.exponential(size=len(empty)) / (rates + 0.05) ** self._sampling.focus)
        ranked = full + [empty[index] for index in order]
        size = len(self._windows) or len(full) + round(len(empty) * self._sampling.empty_share)
        self._windows = [ranked[index % len(ranked)] for index in range(size)]

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        text, window = self._windows[index]
        own = slice(window.own.start, window.own.stop)
        # One key, because the Trainer drops those that are not arguments of `forward`.
        return {"labels": (window, {name: values[own] for name, values in text.targets.items()})}
