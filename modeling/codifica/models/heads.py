"""The layers that a `Tagger` puts over its encoder: a CRF, code heads, and arrays that only NumPy reads.

The arrays are buffers of modules, so that they go into the checkpoint's one weight file.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from codifica.compact.first_pass import WORD_BUCKETS, convolution_shapes
from codifica.compact.heads import FORBIDDEN, AxisDecoder, CodeTree
from codifica.compact.reranker import WordingCounts
from codifica.models.tensors import summed_cross_entropy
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


class RerankerArrays(nn.Module):
    """The span reranker's boosted trees, and its counts of how spans were annotated."""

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
    """The scores with which the gate rules sentences out."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.register_buffer("subword_scores", torch.zeros(vocabulary_size))
        self.register_buffer("word_scores", torch.zeros(WORD_BUCKETS))


class ConvolutionArrays(nn.Module):
    """The weights of the convolutional first pass."""

    def __init__(self, encoder: Mapping[str, Any], size: int, outputs: int) -> None:
        super().__init__()
        for name, shape in convolution_shapes(encoder, size, outputs).items():
            self.register_buffer(name, torch.zeros(shape))
