"""The bundled models' linker: linear classifiers over hashed character and word n-grams."""

import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .base import CodificaModel
from .code_axes import CodeAxes
from .configuration import NgramLinkerConfig
from .ranking import Ranking
from .words import wording

_BATCH_SIZE = 256


class NgramLinker(CodificaModel):
    """One low-rank classifier for each part of the code. Features are hashed, so no wording is stored.

    A class's vector is the sum of those of its ancestors in the code tree, so rare codes learn from their kin.
    """

    config_class = NgramLinkerConfig

    def __init__(self, config: NgramLinkerConfig) -> None:
        super().__init__(config)
        scheme = self.task.scheme
        self.axes = CodeAxes(self.task.codes, lambda code: scheme.parts(code).values())
        nodes: dict[tuple[int, str], int] = {}
        lineages = [
            np.array([nodes.setdefault((axis, n), len(nodes)) for n in (scheme.path(value) if axis == 0 else [value])])
            for axis, values in enumerate(self.axes.values)
            for value in values
        ]
        self.nodes = list(nodes)
        self._lineages = np.concatenate(lineages)
        self._lineage_starts = np.cumsum([0, *map(len, lineages[:-1])])
        self.feature_vectors = nn.Parameter(torch.empty(config.buckets, config.hidden_size))
        self.node_vectors = nn.Parameter(torch.empty(len(nodes), config.hidden_size))
        self.bias = nn.Parameter(torch.empty(len(lineages)))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        nn.init.normal_(self.feature_vectors, std=0.01)
        nn.init.normal_(self.node_vectors, std=0.05)
        nn.init.zeros_(self.bias)

    def features(self, term: str) -> np.ndarray:
        plain = wording(term)
        padded, words = f" {plain} ", plain.split()
        names = [padded[start : start + n] for n in (3, 4, 5) for start in range(len(padded) - n + 1)]
        names += [f"w{word}" for word in words]
        names += [f"b{first} {second}" for first, second in pairwise(["^", *words, "$"])]
        # The whole wording twice, so that one hash collision cannot cost a known wording its code.
        names += [f"={plain}", f"=={plain}"]
        return np.fromiter(map(zlib.crc32, map(str.encode, names)), np.int64, len(names)) % self.config.buckets

    @staticmethod
    def stack(features: Sequence[np.ndarray]) -> dict[str, Tensor]:
        return {"features": torch.from_numpy(np.concatenate(features)), "counts": torch.tensor([*map(len, features)])}

    def forward(
        self, features: Tensor, counts: Tensor, labels: Tensor | None = None, weights: Tensor | None = None
    ) -> dict[str, Tensor]:
        strengths = F.dropout(counts.rsqrt().repeat_interleave(counts), self.config.dropout, self.training)
        starts = counts.cumsum(0) - counts
        terms = F.embedding_bag(features, self.feature_vectors, starts, mode="sum", per_sample_weights=strengths)
        lineages = torch.as_tensor(self._lineages, device=self.device)
        lineage_starts = torch.as_tensor(self._lineage_starts, device=self.device)
        logits = F.linear(terms, F.embedding_bag(lineages, self.node_vectors, lineage_starts, mode="sum"), self.bias)
        if labels is None:
            return {"logits": logits}
        axes = zip(logits.split(self.axes.sizes, 1), labels.unbind(1), strict=True)
        losses = torch.stack([F.cross_entropy(axis, target, reduction="none") for axis, target in axes]).sum(0)
        return {"loss": (losses if weights is None else losses * weights).mean(), "logits": logits}

    def rank_terms(self, queries: Sequence[tuple[str, str | None]], top_k: int) -> list[Ranking]:
        rankings = []
        for start in range(0, len(queries), _BATCH_SIZE):
            inputs = self.stack([self.features(term) for term, _ in queries[start : start + _BATCH_SIZE]])
            logits = self(**{name: value.to(self.device) for name, value in inputs.items()})["logits"]
            rankings += self.axes.best_valid([a.float().softmax(1) for a in logits.split(self.axes.sizes, 1)], top_k)
        return rankings
