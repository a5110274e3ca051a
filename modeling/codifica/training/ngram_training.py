"""Training the n-gram linker on the gold mentions and the terminology."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from codifica.models.configuration import NgramLinkerConfig
from codifica.models.linkers.ngram import NgramLinker
from codifica.runtime.ngram_linker import ngram_features
from codifica.text.words import wording
from codifica.training import recipe
from codifica.training.data import TrainingData
from codifica.training.fitting import fit
from codifica.training.warm_start import inherit_linker

_MENTION_REPEATS = 3

_Example = tuple[np.ndarray, list[int] | None, float]


def train_ngram_linker(
    settings: recipe.NgramLinker, data: TrainingData, folder: Path, name: str, seed: int
) -> NgramLinker:
    sizes = settings.model_dump(include={"buckets", "hidden_size", "dropout"})
    base = data.base.linker if data.base and data.base.task.scheme is data.task.scheme else None
    if isinstance(base, NgramLinker):
        sizes |= {"buckets": base.config.buckets, "hidden_size": base.config.hidden_size}
    linker = NgramLinker(NgramLinkerConfig(name=name, task=data.task.to_dict(), **sizes))
    if isinstance(base, NgramLinker):
        inherit_linker(linker, base)

    def example(term: str, code: str, weight: float) -> _Example:
        return ngram_features(term, linker.config.buckets), linker.axes.encode(code), weight

    counts = Counter((wording(text), code) for text, code in data.coded_mentions())
    # The root keeps the commonest wordings from drowning the rare ones.
    examples = [example(*pair, count**0.5) for pair, count in counts.items()] * _MENTION_REPEATS
    synonyms = data.synonyms()
    if isinstance(base, NgramLinker):
        # The base has learned the terminology. Learning it again would outweigh the mentions that the base knew.
        known = set(base.task.codes)
        synonyms = [(term, code) for term, code in synonyms if code not in known]
    examples += [example(*pair, settings.terminology_weight) for pair in synonyms]
    if not examples:
        return linker
    fit(linker, settings.training, folder, seed, train_dataset=examples, data_collator=_collate)
    return linker


def _collate(examples: Sequence[_Example]) -> dict[str, torch.Tensor]:
    features, labels, weights = zip(*examples, strict=True)
    return {**NgramLinker.stack(features), "labels": torch.tensor(labels), "weights": torch.tensor(weights)}
