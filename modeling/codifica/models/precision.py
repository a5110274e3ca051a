"""Half precision on a GPU."""

from contextlib import AbstractContextManager, nullcontext

import torch


def gpu_half_type() -> torch.dtype:
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def half_on_gpu(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast("cuda", gpu_half_type()) if device.type == "cuda" else nullcontext()
