"""A linear-chain CRF over the tags of a window's words."""

import torch
from torch import Tensor, nn

from codifica.pipeline.tags import TagSet
from codifica.runtime.crf import FORBIDDEN

_FITTING_ROUNDS = 4


class Crf(nn.Module):
    """Any tag may open or close a sequence, because a window's edge can fall inside a mention.

    Sums run over rescaled probabilities rather than logarithms: a step is then one matrix product.
    """

    def __init__(self, tags: TagSet) -> None:
        super().__init__()
        self._forbidden = ~tags.allowed
        self.transitions = nn.Parameter(torch.zeros(len(tags), len(tags)))

    def _log_transitions(self) -> Tensor:
        forbidden = torch.as_tensor(self._forbidden, device=self.transitions.device)
        return self.transitions.float().masked_fill(forbidden, FORBIDDEN)

    def loss(self, log_emissions: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """The summed cross-entropy of the runs of words that `mask` picks, one run a row.

        `targets` holds each word's tag probabilities. Where they are certain, this is the negative log-likelihood.
        """
        transitions = self._log_transitions()
        joined = mask[:, 1:] & mask[:, :-1]
        steps = self._expected_steps(targets[:, :-1][joined], targets[:, 1:][joined])
        gold = (log_emissions * targets)[mask].sum() + (transitions * steps).sum()
        _, totals = _sweep_tensors(log_emissions.exp(), transitions.exp(), joined)
        return torch.stack(totals, 1)[..., 0][mask].log().sum() - gold

    def _expected_steps(self, before: Tensor, after: Tensor) -> Tensor:
        """How often each allowed step is taken, fitted to the tag probabilities on its two sides."""
        allowed = torch.as_tensor(~self._forbidden, device=before.device).float()
        left = before
        for _ in range(_FITTING_ROUNDS):
            right = after / (left @ allowed).clamp(min=1e-6)
            left = before / (right @ allowed.T).clamp(min=1e-6)
        return allowed * (left.T @ right)

    def marginals(self, log_emissions: Tensor, mask: Tensor) -> Tensor:
        """Each word's tag probabilities, given all the words that `mask` picks in its row."""
        emissions, transitions = log_emissions.exp(), self._log_transitions().exp()
        joined = mask[:, 1:] & mask[:, :-1]
        before, _ = _sweep_tensors(emissions, transitions, joined)
        after, _ = _sweep_tensors(emissions.flip(1), transitions.T, joined.flip(1))
        joint = torch.stack(before, 1) * emissions * torch.stack(after[::-1], 1)
        return joint / joint.sum(-1, keepdim=True)


def _sweep_tensors(emissions: Tensor, transitions: Tensor, joined: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """For each position, the weight that reaches each tag from the left, and the total that it is rescaled by."""
    incoming, totals = [torch.ones_like(emissions[:, 0])], []
    steps = joined[..., None].unbind(1)
    for position, emission in enumerate(emissions.unbind(1)):
        weights = incoming[-1] * emission
        totals.append(weights.sum(-1, keepdim=True))
        if position < len(steps):
            incoming.append(torch.where(steps[position], (weights / totals[-1]) @ transitions, 1.0))
    return incoming, totals
