"""The span reranker's arrays, as a part of a checkpoint. `runtime/reranker.py` reads them."""

from collections.abc import Mapping

import torch
from torch import nn


class RerankerWeights(nn.Module):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__()
        keys, trees, depth = sizes["keys"], sizes["trees"], sizes["depth"]
        self.register_buffer("keys", torch.zeros(keys, dtype=torch.int64))
        self.register_buffer("counts", torch.zeros(keys, 3))
        self.register_buffer("columns", torch.zeros(trees, depth, dtype=torch.int64))
        self.register_buffer("thresholds", torch.zeros(trees, depth))
        self.register_buffer("leaves", torch.zeros(trees, 2**depth))
