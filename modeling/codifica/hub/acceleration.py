"""Faster inference from a pretrained encoder on a CPU: int8 through ONNX Runtime, and a scout.

OpenVINO is faster only with static quantisation, which needs notes to calibrate on, and it installs telemetry.
"""

import logging
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim
from transformers.modeling_outputs import BaseModelOutput

from codifica.core.errors import CodificaError, require
from codifica.core.storage import home_folder
from codifica.hub.loading import as_model
from codifica.models.base import Annotator, BaseTagger, CodificaModel, hosted
from codifica.models.tensors import evaluating, module_digest, pick, quietly
from codifica.pipeline.identity import digest_of
from codifica.text.windows import NO_WORD, cut_windows, pad
from codifica.text.words import Words

logger = logging.getLogger(__name__)

Model = TypeVar("Model")
#: The first ONNX opset in which attention is one operator.
_OPSET = 23
#: Raise this when the conversion changes, so that encoders which were converted before are not used.
_CONVERSION_VERSION = 2
_ONNX_FILE = "encoder.onnx"
#: The largest `state_error` that is accepted.
_LARGEST_ERROR = 0.35
_SAMPLE_NOTE = (
    "Varón de 58 años, albañil jubilado y exfumador, que consulta por tos y pérdida de peso de tres meses. La TC "
    "muestra una masa de 4 cm en el lóbulo superior derecho. La biopsia es de adenocarcinoma poco diferenciado, con "
    "metástasis óseas (cT2aN2M1b). Su hija, que trabaja como enfermera, tuvo un linfoma de Hodgkin. No refiere fiebre."
)


def accelerate(model: Model, *, int8: bool = False, scout: Any = None) -> Model:
    """Speed up a model's pretrained encoders in place, and return it. Neither change is saved with the model.

    A `scout` is a small model of the same task. It picks the passages that the large encoders read.
    """
    if not int8 and scout is None:
        return model
    if not isinstance(whole := hosted(model), CodificaModel):
        raise CodificaError("accelerate changes a model in place, so load it with codifica.load, not as remote code")
    if int8:
        check_int8_device(whole.device.type)
    taggers = [part for part in whole.modules() if isinstance(part, BaseTagger) and not part.is_compact]
    if not taggers:
        raise CodificaError(f"{whole.config.name} has no pretrained encoder, so int8 and a scout would gain nothing")
    scout = None if scout is None else as_model(scout)
    for tagger in taggers:
        if scout is not None:
            if not isinstance(scout, Annotator) or not scout.task.matches(tagger.task):
                raise CodificaError(f"{scout.config.name} cannot scout for {tagger.config.name}: it does another task")
            # Plain assignment would make the scout a submodule, and so a part of the checkpoint.
            object.__setattr__(tagger, "scout", scout)
        if int8:
            tagger.int8_encoder = int8_encoder(tagger)
    return model


def check_int8_device(device: str) -> None:
    if device not in ("auto", "cpu"):
        raise CodificaError(f"int8 runs on the CPU alone, not on {device}; use the CPU, or leave out int8")


class Int8Encoder:
    """An encoder with quantised matrix products on ONNX Runtime, which `forward` calls as it would torch's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])

    def __call__(self, input_ids: Tensor, attention_mask: Tensor, **unused: Any) -> BaseModelOutput:
        check_int8_device(input_ids.device.type)
        # One window a thread: a batch shares one rounding scale, so a note's result would depend on the others.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            states = list(pool.map(self._encode_window, input_ids.numpy(), attention_mask.numpy()))
        return BaseModelOutput(last_hidden_state=torch.from_numpy(pad(states, 0)))

    def _encode_window(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        length = mask.cumsum().argmax() + 1
        return self._session.run(None, {"input_ids": ids[None, :length], "attention_mask": mask[None, :length]})[0][0]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Int8Encoder, (self._path,)


def int8_encoder(tagger: BaseTagger) -> Int8Encoder:
    """Return the int8 form of a tagger's encoder, unless that strays too far from it on a sample note."""
    if tagger.subclass_name:
        raise CodificaError(f"int8 replaces the encoder, which a {tagger.subclass_name} may use in its own way")
    converted = Int8Encoder(_int8_file(tagger.encoder))
    if (error := state_error(tagger, converted)) > _LARGEST_ERROR:
        raise CodificaError(
            f"{tagger.config.name}: int8 changes its encoder's states by {error:.0%}, and more than "
            f"{_LARGEST_ERROR:.0%} gives wrong answers; leave out int8"
        )
    return converted


def state_error(tagger: BaseTagger, converted: Int8Encoder) -> float:
    """Return the error of the int8 states of a sample note, as a share of how much its words' states differ."""
    splitter, config = tagger.splitter, tagger.config
    subwords = splitter.split(Words.from_text(_SAMPLE_NOTE).forms)
    batch = cut_windows(subwords, config.window, config.context, splitter.opening, splitter.closing).batch()
    ids, mask, positions = map(torch.from_numpy, batch)
    with evaluating(tagger.network):
        outputs = tagger.encoder(input_ids=ids, attention_mask=mask), converted(ids, mask)
    exact, rounded = (pick(output[0], positions.clamp(min=0))[positions != NO_WORD].float() for output in outputs)
    return float((rounded - exact).norm() / (exact - exact.mean(0)).norm())


class _LinearByToken(nn.Linear):
    """A linear layer that scales each token's input to the same range, and its output back.

    ONNX Runtime rounds a whole window's inputs on one scale. In encoders such as LaBSE, those of [CLS] and [SEP] are
    up to a thousand times the others', which would all be rounded to zero.
    """

    def forward(self, input: Tensor) -> Tensor:
        scale = input.abs().amax(-1, keepdim=True).clamp(min=1e-6)
        output = nn.functional.linear(input / scale, self.weight) * scale
        return output if self.bias is None else output + self.bias


class _ExportedEncoder(nn.Module):
    """A copy of an encoder with `_LinearByToken` layers and a plain tensor as its output. It shares the weights."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        shared = {id(tensor): tensor for tensor in (*encoder.parameters(), *encoder.buffers())}
        self.encoder = deepcopy(encoder, memo=shared)
        for module in self.encoder.modules():
            if type(module) is nn.Linear:
                module.__class__ = _LinearByToken

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def _int8_file(encoder: nn.Module) -> Path:
    """Return the path of an encoder's int8 form, which is converted once and kept under a digest of its weights."""
    require("onnxruntime", "onnx")
    folder = home_folder() / "int8" / digest_of([_CONVERSION_VERSION, _OPSET, str(encoder), module_digest(encoder)])
    if not folder.is_dir():
        logger.info("converting the encoder to int8, once")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            _convert(encoder, Path(temporary, "plain.onnx"), Path(temporary, "done", _ONNX_FILE))
            # Another worker may have been first.
            with suppress(OSError):
                Path(temporary, "done").rename(folder)
    return folder / _ONNX_FILE


def _convert(encoder: nn.Module, plain: Path, path: Path) -> None:
    """Export an encoder to `plain`, and quantise that to `path`. Weights go in side files, as ONNX stops at 2 GiB."""
    path.parent.mkdir()
    require("onnxscript", "onnx")
    onnx, quantization = require("onnx", "onnx"), require("onnxruntime.quantization", "onnx")
    # The example has padding, so that no shortcut for a full mask is traced.
    example = torch.ones(2, 8, dtype=torch.long), torch.ones(2, 8, dtype=torch.long).tril(6)
    shapes = {name: {0: Dim.DYNAMIC, 1: Dim.DYNAMIC} for name in ("input_ids", "attention_mask")}
    logging.disable(logging.WARNING)
    try:
        with quietly(), warnings.catch_warnings(action="ignore"):
            exported = torch.onnx.export(
                _ExportedEncoder(encoder).eval(), example, dynamic_shapes=shapes, opset_version=_OPSET, verbose=False
            )
            assert exported is not None
            exported.save(plain, external_data=True)
            # The exporter's own shape notes contradict the quantiser's.
            graph = onnx.load(plain, load_external_data=False)
            del exported, graph.graph.value_info[:]
            onnx.save(graph, plain)
            quantization.quantize_dynamic(
                plain, path, ["MatMul"], per_channel=True, reduce_range=True, use_external_data_format=True
            )
    finally:
        logging.disable(logging.NOTSET)
