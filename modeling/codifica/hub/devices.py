"""Choosing torch's device and precision, and keeping transformers quiet."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from transformers.utils import logging as transformers_logging

from codifica.core.errors import CodificaError
from codifica.models.tensors import gpu_half_type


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
        return gpu_half_type()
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
