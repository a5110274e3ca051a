"""Faster answers from a pretrained encoder on a CPU: int8 through ONNX Runtime, and a scout."""

import hashlib
import logging
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from codifica.extras import require
from codifica.loading import ModelSource, load, quietly
from codifica.messages import say
from codifica.model.errors import CodificaError
from codifica.model.modeling import CodificaModel, Tagger
from codifica.storage import home_folder, replacing

_INPUTS = ("input_ids", "attention_mask")
# The first in which attention is one operator.
_OPSET = 23


def accelerate(model: Any, *, int8: bool = False, scout: ModelSource | CodificaModel | None = None) -> Any:
    """Speed up a model's pretrained encoders in place, and return it. Neither change is saved with the model.

    A `scout` is a small model of the same task. It picks the passages that the large encoders read.
    """
    if not int8 and scout is None:
        return model
    taggers = [m for m in model.modules() if isinstance(m, Tagger) and not m.is_compact]
    if not taggers:
        raise CodificaError(f"{model.config.name} has no pretrained encoder, so int8 and a scout would gain nothing")
    scouting = None if scout is None else scout if isinstance(scout, CodificaModel) else load(scout)
    for tagger in taggers:
        if scouting is not None:
            tagger.set_scout(scouting)
        if int8:
            tagger.fast_encoder = Int8Encoder(tagger.encoder)
    return model


class _LastStates(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class Int8Encoder:
    """An encoder whose matrix products are quantised. It is converted once, and kept by the digest of its weights."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        digest = hashlib.sha256(f"{_OPSET}{encoder}".encode())
        for weight in encoder.state_dict().values():
            digest.update(weight.float().cpu().contiguous().numpy())
        path = home_folder() / "int8" / f"{digest.hexdigest()}.onnx"
        if not path.is_file():
            say("converting the encoder to int8, once")
            _convert(encoder, path)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def __call__(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        # One window a thread: a batch shares one rounding scale, so a note's answer would depend on the others.
        windows = [ids[mask.bool()] for ids, mask in zip(input_ids, attention_mask, strict=True)]
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            return pad_sequence(list(threads.map(self._encode, windows)), batch_first=True)

    def _encode(self, ids: Tensor) -> Tensor:
        inputs = dict(zip(_INPUTS, (ids[None].numpy(), torch.ones_like(ids)[None].numpy()), strict=True))
        return torch.from_numpy(self._session.run(None, inputs)[0][0])


def _convert(encoder: torch.nn.Module, path: Path) -> None:
    require("onnxscript", "onnx")
    quantization = require("onnxruntime.quantization", "onnx")
    # With padding, so that no shortcut for a full mask is traced.
    example = torch.ones(2, 8, dtype=torch.long), torch.ones(2, 8, dtype=torch.long).tril(6)
    shapes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in _INPUTS}
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder, quietly(), warnings.catch_warnings(action="ignore"):
            exported = torch.onnx.export(
                _LastStates(encoder).eval(), example, dynamic_shapes=shapes, opset_version=_OPSET, verbose=False
            )
            assert exported is not None
            # The exporter's own shape notes contradict the quantiser's.
            proto = exported.model_proto
            del proto.graph.value_info[:]
            require("onnx", "onnx").save(proto, plain := Path(folder, "encoder.onnx"))
            with replacing(path) as partial:
                quantization.quantize_dynamic(
                    plain, partial, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
                )
    finally:
        logging.disable(logging.NOTSET)
