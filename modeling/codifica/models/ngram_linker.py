"""The bundled models' linker: classifiers over hashed character and word n-grams."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from codifica.compact.arrays import Weights
from codifica.compact.linker import CONTEXT_STRENGTH, LAYER_SCALE, CodeClasses, NgramScorer
from codifica.models.base import CodificaModel
from codifica.models.configuration import NgramLinkerConfig
from codifica.models.tensors import numpy_weights
from codifica.pipeline.analysis import Query, Ranking
from codifica.text.windows import pad

_LAYER_DROPOUT = 0.1


class NgramLinker(CodificaModel):
    """A linker with one low-rank classifier for each part of the code. Features are hashed, so no wording is stored.

    A class's vector is the sum of those of its ancestors in the code tree, so rare codes learn from related ones.
    """

    config_class = NgramLinkerConfig
    term_hashes: Tensor
    term_codes: Tensor

    def __init__(self, config: NgramLinkerConfig) -> None:
        super().__init__(config)
        self.classes = CodeClasses(self.task)
        self.axes, self.nodes = self.classes.axes, self.classes.nodes
        self.feature_vectors = nn.Parameter(torch.empty(config.buckets, config.hidden_size))
        self.node_vectors = nn.Parameter(torch.empty(len(self.nodes), config.hidden_size))
        self.bias = nn.Parameter(torch.empty(sum(self.axes.sizes)))
        if config.layer_size:
            self.layer_in = nn.Parameter(torch.empty(config.hidden_size, config.layer_size))
            self.layer_bias = nn.Parameter(torch.empty(config.layer_size))
            self.layer_out = nn.Parameter(torch.empty(config.layer_size, config.hidden_size))
        self.reads_context = config.context_words > 0
        if config.known_terms:
            self.register_buffer("term_hashes", torch.zeros(config.known_terms, dtype=torch.int64))
            self.register_buffer("term_codes", torch.zeros(config.known_terms, dtype=torch.int32))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        nn.init.normal_(self.feature_vectors, std=0.01)
        nn.init.normal_(self.node_vectors, std=0.05)
        nn.init.zeros_(self.bias)
        if self.config.layer_size:
            nn.init.normal_(self.layer_in, std=LAYER_SCALE * (3 * self.config.hidden_size) ** -0.5)
            nn.init.zeros_(self.layer_bias)
            nn.init.normal_(self.layer_out, std=LAYER_SCALE * (3 * self.config.layer_size) ** -0.5)

    @staticmethod
    def stack(features: Sequence[np.ndarray]) -> dict[str, Tensor]:
        """Pad the examples' features into one row each, so that `DataParallel` can split the batch."""
        return {"features": torch.from_numpy(pad(features, 0)), "counts": torch.tensor([*map(len, features)])}

    def forward(
        self,
        features: Tensor,
        counts: Tensor,
        labels: Tensor | None = None,
        weights: Tensor | None = None,
        context_features: Tensor | None = None,
        context_counts: Tensor | None = None,
    ) -> dict[str, Tensor]:
        strengths = counts.rsqrt().repeat_interleave(counts).to(self.feature_vectors.dtype)
        terms = self._sum_vectors(features, counts, F.dropout(strengths, self.config.dropout, self.training))
        if context_features is not None and context_counts is not None:
            terms = terms + CONTEXT_STRENGTH * self._sum_vectors(context_features, context_counts)
        if self.config.layer_size:
            hidden = F.dropout(F.relu(terms @ self.layer_in + self.layer_bias), _LAYER_DROPOUT, self.training)
            terms = terms + hidden @ self.layer_out / LAYER_SCALE**2
        lineages = torch.as_tensor(self.classes.lineages, device=counts.device)
        lineage_starts = torch.as_tensor(self.classes.lineage_starts, device=counts.device)
        logits = F.linear(terms, F.embedding_bag(lineages, self.node_vectors, lineage_starts, mode="sum"), self.bias)
        if labels is None:
            return {"logits": logits}
        axes = zip(logits.split(self.axes.sizes, 1), labels.unbind(1), strict=True)
        losses = torch.stack([F.cross_entropy(axis, target, reduction="none") for axis, target in axes]).sum(0)
        return {"loss": (losses if weights is None else losses * weights).mean(), "logits": logits}

    def _sum_vectors(self, features: Tensor, counts: Tensor, strengths: Tensor | None = None) -> Tensor:
        """Sum the vectors of the first `counts` features of each row, the rest of which is padding."""
        unpadded = features[torch.arange(features.shape[1], device=features.device) < counts[:, None]]
        starts = counts.cumsum(0) - counts
        return F.embedding_bag(unpadded, self.feature_vectors, starts, mode="sum", per_sample_weights=strengths)

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        return NgramScorer(vars(self.config), Weights(numpy_weights(self)), self.classes).rank_codes(queries, top_k)
