"""Parts of a tagger that only NumPy reads. As buffers, their arrays go into the checkpoint's one weight file."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from codifica.runtime.convolution import convolution_shapes
from codifica.runtime.gate import WORD_BUCKETS
from codifica.runtime.known_wordings import WordingCounts


class RerankerArrays(nn.Module):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__()
        keys, trees, depth = sizes["keys"], sizes["trees"], sizes["depth"]
        self.register_buffer("keys", torch.zeros(keys, dtype=torch.int64))
        self.register_buffer("counts", torch.zeros(keys, 3))
        self.register_buffer("columns", torch.zeros(trees, depth, dtype=torch.int64))
        self.register_buffer("thresholds", torch.zeros(trees, depth))
        self.register_buffer("leaves", torch.zeros(trees, 2**depth))
        if (wordings := sizes.get("wordings")) is not None:
            self.register_buffer("wordings", torch.zeros(wordings, dtype=torch.int64))
            self.register_buffer("wording_counts", torch.zeros(wordings, len(WordingCounts._fields)))


class GateArrays(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.register_buffer("subword_scores", torch.zeros(vocabulary_size))
        self.register_buffer("word_scores", torch.zeros(WORD_BUCKETS))


class ConvolutionArrays(nn.Module):
    def __init__(self, encoder: Mapping[str, Any], size: int, outputs: int) -> None:
        super().__init__()
        for name, shape in convolution_shapes(encoder, size, outputs).items():
            self.register_buffer(name, torch.zeros(shape))
