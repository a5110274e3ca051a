"""Small operations on tensors and modules that several models share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from codifica.core.errors import CodificaError, warn_once
from codifica.pipeline.identity import weights_digest


def pick(states: Tensor, positions: Tensor) -> Tensor:
    """Return `states[row, positions[row]]` for each row. Plain indexing does the same several times slower."""
    offsets = torch.arange(states.shape[0], device=states.device)[:, None] * states.shape[1]
    return F.embedding(positions + offsets, states.flatten(0, 1))


def summed_cross_entropy(heads: nn.ModuleList, states: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy, summed over the heads and the words. `targets` has a column for each head."""
    pairs = zip(heads, targets.unbind(1), strict=True)
    return torch.stack([F.cross_entropy(head(states).float(), column, reduction="sum") for head, column in pairs]).sum()


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Return a tensor as an array, with floats in single precision. Memory is shared where no conversion is needed."""
    return (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy()


def numpy_weights(module: nn.Module, prefixes: tuple[str, ...] = ("",)) -> dict[str, np.ndarray]:
    return {name: to_numpy(tensor) for name, tensor in module.state_dict().items() if name.startswith(prefixes)}


def module_digest(module: nn.Module) -> str:
    return weights_digest(to_numpy(tensor) for _, tensor in sorted(module.state_dict().items()))


def smallest_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights in half precision where that loses nothing, and as copies: parts may share a tensor."""
    smallest = {}
    for name, tensor in weights.items():
        fits_half = tensor.dtype == torch.float32 and torch.equal(tensor.half(), tensor)
        smallest[name] = tensor.half() if fits_half else tensor.clone()
    return smallest


def gpu_half_type() -> torch.dtype:
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Run a module with no dropout and no gradients, and then put it back in the mode that it had."""
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(was_training)


# Copied from modeling_cantemist.py.
class CarriedLoss(torch.autograd.Function):
    """An identity on the logits. Whatever loss is made from them, its backward pass also minimises `loss`."""

    @staticmethod
    def forward(context: Any, logits: Tensor, loss: Tensor) -> Tensor:
        device = logits.device.type
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.float16:
            raise CodificaError(
                "fp16 would scale the BIO loss and not the other heads'; use bf16, or the model's own loss"
            )
        return logits.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, torch.ones((), device=gradient.device)


# Copied from modeling_cantemist.py.
def watch_heads(model: nn.Module) -> None:
    """Warn of the heads that no backward pass has reached, once one has reached the others."""
    heads = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
    heads = {name: tensor for name, tensor in heads.items() if not name.startswith(("encoder.", "linker."))}
    for tensor in heads.values():
        if not hasattr(tensor, "has_learned"):
            tensor.register_post_accumulate_grad_hook(lambda learner: setattr(learner, "has_learned", True))
    idle = [name for name, tensor in heads.items() if not vars(tensor).setdefault("has_learned", False)]
    if 0 < len(idle) < len(heads):
        names = ", ".join(dict.fromkeys(name.partition(".")[0] for name in idle))
        warn_once(f"these layers are not learning, because the loss does not depend on them: {names}")


# Copied from modeling_cantemist.py.
def fill_unsaved(model: nn.Module, missing: Iterable[str]) -> None:
    """Give the tensors that a checkpoint lacks their values from `__init__`. transformers leaves them arbitrary."""
    buffers = {name for name, _ in model.named_buffers() if not name.startswith("encoder.")}
    if names := {*missing, *(buffers - model.state_dict().keys())}:
        fresh = type(model)(model.config)
        for name in names:
            attrgetter(name)(model).data.copy_(attrgetter(name)(fresh))
