"""An encoder with quantised matrix products, on ONNX Runtime.

OpenVINO is faster only with static quantisation, which needs notes to calibrate on, and it installs telemetry.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from codifica.core.errors import CodificaError
from codifica.core.extras import require
from codifica.text.windows import pad

INPUTS = ("input_ids", "attention_mask")


def check_int8_device(device: str) -> None:
    if device not in ("auto", "cpu"):
        raise CodificaError(f"int8 runs on the CPU alone, not on {device}; use the CPU, or leave out int8")


class Int8Encoder:
    def __init__(self, path: Path) -> None:
        self._path = path
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def __call__(self, input_ids: np.ndarray, attention_mask: np.ndarray, threads: int) -> np.ndarray:
        # One window a thread: a batch shares one rounding scale, so a note's result would depend on the others.
        lengths = attention_mask.cumsum(1).argmax(1) + 1
        windows = [(ids[:n], mask[:n]) for ids, mask, n in zip(input_ids, attention_mask, lengths, strict=True)]
        with ThreadPoolExecutor(threads) as pool:
            return pad(list(pool.map(self._encode, windows)), 0)

    def _encode(self, window: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        return self._session.run(None, {name: row[None] for name, row in zip(INPUTS, window, strict=True)})[0][0]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Int8Encoder, (self._path,)
