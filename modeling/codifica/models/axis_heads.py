"""The CANTEMIST paper's code heads: one linear classifier for each piece of the code."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from codifica.pipeline.tags import OUTSIDE
from codifica.runtime.code_axes import AxisDecoder

IGNORED = -100


class AxisHeads(nn.Module):
    """For ICD-O-3: the first three digits, the fourth, and behaviour with grade and /H. Class 0 of each is O."""

    def __init__(self, decoder: AxisDecoder, hidden_size: int) -> None:
        super().__init__()
        self.axes = decoder.axes
        self.classifiers = nn.ModuleList(nn.Linear(hidden_size, size) for size in decoder.heads.values())
        #: The target of a word outside every mention.
        self.outside = [OUTSIDE] * len(self.classifiers)

    def encode(self, code: str) -> list[int] | None:
        pieces = self.axes.encode(code)
        return pieces and [1 + piece for piece in pieces]

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Summed over the heads and the words."""
        losses = [
            F.cross_entropy(classifier(states).float(), target, ignore_index=IGNORED, reduction="sum")
            for classifier, target in zip(self.classifiers, targets.unbind(1), strict=True)
        ]
        return torch.stack(losses).sum()

    def veto(self, states: Tensor, tags: Tensor) -> Tensor:
        """The decoder's veto on tensors, for `forward`."""
        outside = tags[..., OUTSIDE]
        for classifier in self.classifiers:
            best = classifier(states).float().softmax(-1).max(-1)
            outside = torch.where(best.indices == OUTSIDE, outside.maximum(best.values.clamp(min=0.51)), outside)
        inside = tags[..., 1:] * ((1 - outside) / tags[..., 1:].sum(-1).clamp(min=1e-12))[..., None]
        return torch.cat([outside[..., None], inside], -1)
