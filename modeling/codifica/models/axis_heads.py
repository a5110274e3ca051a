"""A `Tagger`'s code heads as in the CANTEMIST paper: one linear classifier for each piece of the code."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from codifica.pipeline.tags import IGNORED, OUTSIDE
from codifica.runtime.code_axes import AxisDecoder


class AxisHeads(nn.Module):
    """For ICD-O-3: the first three digits, the fourth, and behaviour with grade and /H. Class 0 of each is O."""

    def __init__(self, decoder: AxisDecoder, hidden_size: int) -> None:
        super().__init__()
        self.axes = decoder.axes
        self.classifiers = nn.ModuleList(nn.Linear(hidden_size, size) for size in decoder.heads.values())

    def forward(self, states: Tensor) -> tuple[Tensor, ...]:
        return tuple(classifier(states) for classifier in self.classifiers)

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the cross-entropy, summed over the heads and the words."""
        losses = [
            F.cross_entropy(logits.float(), target, ignore_index=IGNORED, reduction="sum")
            for logits, target in zip(self(states), targets.unbind(1), strict=True)
        ]
        return torch.stack(losses).sum()

    @staticmethod
    def veto(code_logits: Sequence[Tensor]) -> Tensor:
        """Return the least probability of O for each word. It is over a half if any head says O."""
        best = [logits.float().softmax(-1).max(-1) for logits in code_logits]
        return torch.stack([(head.indices == OUTSIDE) * head.values.clamp(min=0.51) for head in best]).amax(0)
