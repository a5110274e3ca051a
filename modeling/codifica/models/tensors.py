"""Small tensor operations that several models share."""

import numpy as np
import torch
from torch import Tensor, nn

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
