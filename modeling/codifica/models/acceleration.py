"""Faster inference from a pretrained encoder on a CPU: int8 through ONNX Runtime, and a scout."""

import logging
import tempfile
import warnings
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from codifica.core.errors import CodificaError
from codifica.core.extras import require
from codifica.io.storage import home_folder, replacing
from codifica.models.loading import ModelSource, load_checkpoint, quietly
from codifica.models.modeling import CodificaModel, Tagger
from codifica.models.tensors import module_digest
from codifica.pipeline.identity import digest_of
from codifica.runtime.int8 import INPUTS, Int8Encoder

logger = logging.getLogger(__name__)

# The first in which attention is one operator.
_OPSET = 23


Model = TypeVar("Model", bound=CodificaModel)


def accelerate(model: Model, *, int8: bool = False, scout: ModelSource | CodificaModel | None = None) -> Model:
    """Speed up a model's pretrained encoders in place, and return it. Neither change is saved with the model.

    A `scout` is a small model of the same task. It picks the passages that the large encoders read.
    """
    if not int8 and scout is None:
        return model
    taggers = [m for m in model.modules() if isinstance(m, Tagger) and not m.is_compact]
    if not taggers:
        raise CodificaError(f"{model.config.name} has no pretrained encoder, so int8 and a scout would gain nothing")
    scouting = None if scout is None else scout if isinstance(scout, CodificaModel) else load_checkpoint(scout)
    for tagger in taggers:
        if scouting is not None:
            tagger.set_scout(scouting)
        if int8:
            tagger.fast_encoder = Int8Encoder(_converted(tagger.encoder))
    return model


class _LastStates(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def _converted(encoder: torch.nn.Module) -> Path:
    """The encoder's int8 form. It is converted once, and kept by the digest of its weights."""
    require("onnxruntime", "onnx")
    path = home_folder() / "int8" / f"{digest_of([_OPSET, str(encoder), module_digest(encoder)])}.onnx"
    if not path.is_file():
        logger.info("converting the encoder to int8, once")
        _convert(encoder, path)
    return path


def _convert(encoder: torch.nn.Module, path: Path) -> None:
    require("onnxscript", "onnx")
    quantization = require("onnxruntime.quantization", "onnx")
    # With padding, so that no shortcut for a full mask is traced.
    example = torch.ones(2, 8, dtype=torch.long), torch.ones(2, 8, dtype=torch.long).tril(6)
    shapes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in INPUTS}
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
