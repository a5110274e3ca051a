"""A `Tagger`'s code heads as in the MEDDOPROF paper: one classifier for each non-terminal node of the code tree."""

import torch
from torch import Tensor, nn

from codifica.pipeline.tags import IGNORED
from codifica.runtime.code_tree import CodeTree


class TreeHeads(nn.Module):
    """All the classifiers are one matrix product and one segmented softmax.

    NER alone decides the spans, so only words inside a mention have a target.
    """

    def __init__(self, tree: CodeTree, hidden_size: int) -> None:
        super().__init__()
        self.tree = tree
        self.choices = nn.Linear(hidden_size, len(self.tree.owner))

    def forward(self, states: Tensor) -> tuple[Tensor, ...]:
        return (self.choices(states),)

    def log_probabilities(self, states: Tensor) -> Tensor:
        logits = self.choices(states).float()
        owner = torch.as_tensor(self.tree.owner, device=logits.device).expand_as(logits)
        zeros = logits.new_zeros(len(logits), self.tree.classifier_count)
        logits = logits - zeros.scatter_reduce(1, owner, logits.detach(), "amax", include_self=False).gather(1, owner)
        return logits - zeros.scatter_add(1, owner, logits.exp()).log().gather(1, owner)

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Summed over the nodes and the words."""
        coded = targets[:, 0] != IGNORED
        choices = torch.as_tensor(self.tree.targets(targets[coded, 0].cpu().numpy()), device=states.device)
        return -self.log_probabilities(states[coded]).gather(1, choices).sum()
