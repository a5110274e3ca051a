"""Small helpers for torch and transformers: tensors, weights, devices and precision."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.utils import logging as transformers_logging

from codifica.core.errors import CodificaError
from codifica.pipeline.identity import weights_digest


def pick(states: Tensor, positions: Tensor) -> Tensor:
    """Return `states[row, positions[row]]` for each row. Plain indexing does the same several times slower."""
    offsets = torch.arange(states.shape[0], device=states.device)[:, None] * states.shape[1]
    return F.embedding(positions + offsets, states.flatten(0, 1))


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


@contextmanager
def quietly() -> Iterator[None]:
    """Hide transformers' progress bars and load reports."""
    had_bars, verbosity = transformers_logging.is_progress_bar_enabled(), transformers_logging.get_verbosity()
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_bars:
            transformers_logging.enable_progress_bar()


def fast_half_precision(device: torch.device) -> torch.dtype | None:
    """Return the half-precision type that the device computes faster than fp32, if there is one."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    has_bf16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return torch.bfloat16 if device.type == "cpu" and has_bf16 else None


def choose_device(name: str = "auto") -> torch.device:
    """Return the named device or, for `auto`, the machine's accelerator if it has one."""
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CodificaError(f"this machine has no device {name!r}") from error


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name, threads = torch.cpu.get_capabilities().get("cpu_name") or platform.machine(), torch.get_num_threads()
    return f"{name}, {threads} thread{'s' if threads > 1 else ''}"


def limit_torch_threads(count: int) -> None:
    torch.set_num_threads(count)
