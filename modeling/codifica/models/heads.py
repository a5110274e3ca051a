"""The layers that a `Tagger` puts over its encoder: a CRF, code heads, and arrays that only NumPy reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from codifica.compact.first_pass import WORD_BUCKETS, convolution_shapes
from codifica.compact.heads import FORBIDDEN, AxisDecoder, CodeTree
from codifica.compact.reranker import WordingCounts
from codifica.pipeline.tags import IGNORED, OUTSIDE, TagSet

# MERGED A linear-chain CRF over the tags of a window's words.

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


# MERGED A `Tagger`'s code heads as in the CANTEMIST paper: one linear classifier for each piece of the code.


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


# MERGED A `Tagger`'s code heads as in the MEDDOPROF paper: one classifier for each non-terminal node of the code tree.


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


# MERGED Parts of a tagger that only NumPy reads. As buffers, their arrays go into the checkpoint's one weight file.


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
