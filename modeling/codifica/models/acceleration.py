"""Faster inference from a pretrained encoder on a CPU: int8 through ONNX Runtime, and a scout."""

import logging
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from codifica.core.errors import CodificaError
from codifica.core.extras import require
from codifica.io.storage import home_folder
from codifica.models.loading import ModelSource, as_model
from codifica.models.modeling import CodificaModel, Tagger
from codifica.models.quiet import quietly
from codifica.models.tensors import module_digest
from codifica.pipeline.identity import digest_of
from codifica.runtime.int8 import INPUTS, Int8Encoder, check_int8_device

logger = logging.getLogger(__name__)

# The first in which attention is one operator.
_OPSET = 23
_FILE = "encoder.onnx"


Model = TypeVar("Model", bound=CodificaModel)


def accelerate(model: Model, *, int8: bool = False, scout: ModelSource | CodificaModel | None = None) -> Model:
    """Speed up a model's pretrained encoders in place, and return it. Neither change is saved with the model.

    A `scout` is a small model of the same task. It picks the passages that the large encoders read.
    """
    if not int8 and scout is None:
        return model
    if not isinstance(model, CodificaModel):
        raise CodificaError("accelerate changes a model in place, so load it with codifica.load, not as remote code")
    if int8:
        check_int8_device(model.device.type)
    taggers = [m for m in model.modules() if isinstance(m, Tagger) and not m.is_compact]
    if not taggers:
        raise CodificaError(f"{model.config.name} has no pretrained encoder, so int8 and a scout would gain nothing")
    scouting = None if scout is None else as_model(scout)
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
    folder = home_folder() / "int8" / digest_of([_OPSET, str(encoder), module_digest(encoder)])
    if not folder.is_dir():
        logger.info("converting the encoder to int8, once")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            _convert(encoder, Path(temporary, "plain.onnx"), Path(temporary, "done", _FILE))
            # Another worker may have been first.
            with suppress(OSError):
                Path(temporary, "done").rename(folder)
    return folder / _FILE


def _convert(encoder: torch.nn.Module, plain: Path, path: Path) -> None:
    """Weights go in files of their own, because an ONNX file cannot pass 2 GiB."""
    path.parent.mkdir()
    require("onnxscript", "onnx")
    quantization = require("onnxruntime.quantization", "onnx")
    # With padding, so that no shortcut for a full mask is traced.
    example = torch.ones(2, 8, dtype=torch.long), torch.ones(2, 8, dtype=torch.long).tril(6)
    shapes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in INPUTS}
    logging.disable(logging.WARNING)
    try:
        with quietly(), warnings.catch_warnings(action="ignore"):
            exported = torch.onnx.export(
                _LastStates(encoder).eval(), example, dynamic_shapes=shapes, opset_version=_OPSET, verbose=False
            )
            assert exported is not None
            exported.save(plain, external_data=True)
            # The exporter's own shape notes contradict the quantiser's.
            graph = (onnx := require("onnx", "onnx")).load(plain, load_external_data=False)
            del exported, graph.graph.value_info[:]
            onnx.save(graph, plain)
            quantization.quantize_dynamic(
                plain, path, ["MatMul"], per_channel=True, reduce_range=True, use_external_data_format=True
            )
    finally:
        logging.disable(logging.NOTSET)
