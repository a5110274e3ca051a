"""Small tensor operations that several models share."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from codifica.core.errors import CodificaError, warn_once
from codifica.pipeline.identity import weights_digest


def pick(states: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """`states[row, positions[row]]` for each row. Plain indexing does the same several times slower."""
    offsets = torch.arange(states.shape[0], device=states.device)[:, None] * states.shape[1]
    return torch.nn.functional.embedding(positions + offsets, states.flatten(0, 1))


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Floats are in single precision. It shares the memory of a tensor that is already so, on the CPU."""
    return (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy()


def numpy_weights(module: nn.Module, prefixes: tuple[str, ...] = ("",)) -> dict[str, np.ndarray]:
    return {name: to_numpy(tensor) for name, tensor in module.state_dict().items() if name.startswith(prefixes)}


def module_digest(module: nn.Module) -> str:
    return weights_digest(to_numpy(tensor) for _, tensor in sorted(module.state_dict().items()))


def smallest_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return each in half precision where that loses nothing, and as a copy: an ensemble may hold one model twice."""
    return {name: tensor.half() if _is_half(tensor) else tensor.clone() for name, tensor in weights.items()}


def _is_half(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and torch.equal(tensor.half(), tensor)


# Copied from modeling_cantemist.py.
class CarriedLoss(torch.autograd.Function):
    """Returns the logits unchanged. Whatever loss is made from them, its backward pass also minimises `loss`."""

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
    for tensor in (tensor for tensor in heads.values() if not hasattr(tensor, "has_learned")):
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


# MERGED Half precision on a GPU.


def gpu_half_type() -> torch.dtype:
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def half_on_gpu(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast("cuda", gpu_half_type()) if device.type == "cuda" else nullcontext()
