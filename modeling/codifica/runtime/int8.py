"""An encoder with quantised matrix products, on ONNX Runtime."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from codifica.core.extras import require
from codifica.text.windows import pad

INPUTS = ("input_ids", "attention_mask")


class Int8Encoder:
    def __init__(self, path: Path) -> None:
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def __call__(self, input_ids: np.ndarray, attention_mask: np.ndarray, threads: int) -> np.ndarray:
        # One window a thread: a batch shares one rounding scale, so a note's result would depend on the others.
        windows = [ids[mask > 0] for ids, mask in zip(input_ids, attention_mask, strict=True)]
        with ThreadPoolExecutor(threads) as pool:
            return pad(list(pool.map(self._encode, windows)), 0)

    def _encode(self, ids: np.ndarray) -> np.ndarray:
        return self._session.run(None, dict(zip(INPUTS, (ids[None], np.ones_like(ids)[None]), strict=True)))[0][0]
