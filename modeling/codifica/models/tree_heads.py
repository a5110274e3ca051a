"""The MEDDOPROF paper's code heads: one classifier for each non-terminal node of the code tree."""

import torch
from torch import Tensor, nn

from codifica.models.axis_heads import IGNORED
from codifica.runtime.code_tree import CodeTree


class TreeHeads(nn.Module):
    """All the classifiers are one matrix product and one segmented softmax.

    NER alone decides the spans, so only words inside a mention have a target.
    """

    outside = (IGNORED,)

    def __init__(self, tree: CodeTree, hidden_size: int) -> None:
        super().__init__()
        self.tree = tree
        self._index = {code: index for index, code in enumerate(tree.codes)}
        self.choices = nn.Linear(hidden_size, len(self.tree.owner))

    def encode(self, code: str) -> list[int] | None:
        return [self._index[code]] if code in self._index else None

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

    def veto(self, states: Tensor, tags: Tensor) -> Tensor:
        return tags
