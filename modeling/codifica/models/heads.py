"""The layers that a `Tagger` puts over its encoder: a CRF, code heads, and arrays that only NumPy reads."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from codifica.compact.heads import FORBIDDEN, AxisDecoder, CodeTree
from codifica.pipeline.tags import IGNORED, OUTSIDE, TagSet

_FITTING_ROUNDS = 4


class Crf(nn.Module):
    """A linear-chain CRF. Any tag may open or close a sequence, because a window's edge can fall inside a mention.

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
        """Return the summed cross-entropy of the runs of words that `mask` picks, one run a row.

        `targets` holds each word's tag probabilities. Where they are certain, this is the negative log-likelihood.
        """
        transitions = self._log_transitions()
        joined = mask[:, 1:] & mask[:, :-1]
        steps = self._expected_steps(targets[:, :-1][joined], targets[:, 1:][joined])
        gold = (log_emissions * targets)[mask].sum() + (transitions * steps).sum()
        _, totals = _crf_sweep(log_emissions.exp(), transitions.exp(), joined)
        return torch.stack(totals, 1)[..., 0][mask].log().sum() - gold

    def _expected_steps(self, before: Tensor, after: Tensor) -> Tensor:
        """Return how often each allowed step is taken, by proportional fitting to the tags on its two sides."""
        allowed = torch.as_tensor(~self._forbidden, device=before.device).float()
        left = before
        for _ in range(_FITTING_ROUNDS):
            right = after / (left @ allowed).clamp(min=1e-6)
            left = before / (right @ allowed.T).clamp(min=1e-6)
        return allowed * (left.T @ right)

    def marginals(self, log_emissions: Tensor, mask: Tensor) -> Tensor:
        """Return each word's tag probabilities, given all the words that `mask` picks in its row."""
        emissions, transitions = log_emissions.exp(), self._log_transitions().exp()
        joined = mask[:, 1:] & mask[:, :-1]
        before, _ = _crf_sweep(emissions, transitions, joined)
        after, _ = _crf_sweep(emissions.flip(1), transitions.T, joined.flip(1))
        joint = torch.stack(before, 1) * emissions * torch.stack(after[::-1], 1)
        return joint / joint.sum(-1, keepdim=True)


def _crf_sweep(emissions: Tensor, transitions: Tensor, joined: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Run the forward algorithm. Return for each word the weights that reach its tags, and their rescaling total."""
    incoming, totals = [torch.ones_like(emissions[:, 0])], []
    steps = joined[..., None].unbind(1)
    for position, emission in enumerate(emissions.unbind(1)):
        weights = incoming[-1] * emission
        totals.append(weights.sum(-1, keepdim=True))
        if position < len(steps):
            incoming.append(torch.where(steps[position], (weights / totals[-1]) @ transitions, 1.0))
    return incoming, totals


def summed_cross_entropy(heads: nn.ModuleList, states: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy, summed over the heads and the words. `targets` has a column for each head."""
    pairs = zip(heads, targets.unbind(1), strict=True)
    return torch.stack([F.cross_entropy(head(states).float(), column, reduction="sum") for head, column in pairs]).sum()


class AxisHeads(nn.Module):
    """The CANTEMIST paper's code heads: a linear classifier for each piece of the code, whose class 0 is O.

    The pieces of an ICD-O-3 code are its first three digits, the fourth, and behaviour with grade and /H.
    """

    def __init__(self, decoder: AxisDecoder, hidden_size: int) -> None:
        super().__init__()
        self.axes = decoder.axes
        self.classifiers = nn.ModuleList(nn.Linear(hidden_size, size) for size in decoder.heads.values())

    def forward(self, states: Tensor) -> tuple[Tensor, ...]:
        return tuple(classifier(states) for classifier in self.classifiers)

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        return summed_cross_entropy(self.classifiers, states, targets)

    @staticmethod
    def veto(code_logits: Sequence[Tensor]) -> Tensor:
        """Return the least probability of O for each word. It is over a half if any head says O."""
        best = [logits.float().softmax(-1).max(-1) for logits in code_logits]
        return torch.stack([(head.indices == OUTSIDE) * head.values.clamp(min=0.51) for head in best]).amax(0)


class TreeHeads(nn.Module):
    """The MEDDOPROF paper's code heads: a classifier for each inner node of the code tree, all in one linear layer."""

    def __init__(self, tree: CodeTree, hidden_size: int) -> None:
        super().__init__()
        self.tree = tree
        self.choices = nn.Linear(hidden_size, len(self.tree.owner))

    def forward(self, states: Tensor) -> tuple[Tensor, ...]:
        return (self.choices(states),)

    def log_probabilities(self, states: Tensor) -> Tensor:
        """Take a softmax over the choices of each classifier."""
        logits = self.choices(states).float()
        owner = torch.as_tensor(self.tree.owner, device=logits.device).expand_as(logits)
        zeros = logits.new_zeros(len(logits), self.tree.classifier_count)
        logits = logits - zeros.scatter_reduce(1, owner, logits.detach(), "amax", include_self=False).gather(1, owner)
        return logits - zeros.scatter_add(1, owner, logits.exp()).log().gather(1, owner)

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the cross-entropy, summed over the nodes and the words. Only a mention's words have a target."""
        coded = targets[:, 0] != IGNORED
        choices = torch.as_tensor(self.tree.targets(targets[coded, 0].cpu().numpy()), device=states.device)
        return -self.log_probabilities(states[coded]).gather(1, choices).sum()


class Arrays(nn.Module):
    """The arrays of a gate, a convolution or a reranker, as buffers, so that they go into the one weight file."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(array).detach().clone().contiguous())

    @classmethod
    def zeros(cls, shapes: Mapping[str, tuple[int, ...]], integers: Container[str] = ()) -> "Arrays":
        """Return arrays for a checkpoint to fill. They hold floats, unless their names are among `integers`."""
        dtypes = {name: torch.int64 if name in integers else None for name in shapes}
        return cls({name: torch.zeros(shape, dtype=dtypes[name]) for name, shape in shapes.items()})
