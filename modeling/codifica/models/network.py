"""A torch model's `forward` behind the runtime's `Network` protocol."""

from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from codifica.models.base_tagger import BaseTagger
from codifica.models.precision import half_on_gpu
from codifica.models.tensors import to_numpy
from codifica.text.windows import NO_WORD, Batch


class ForwardNetwork:
    """A word's state is the logits of all the heads, side by side."""

    #: `forward` has already applied any CRF.
    transitions = None

    def __init__(self, tagger: BaseTagger) -> None:
        self.model, self._is_compact = tagger.network, tagger.is_compact
        if tagger.int8_encoder is not None:
            # A shallow copy shares every layer but the one that is replaced.
            self.model = copy(self.model)
            self.model._modules = self.model._modules | {"encoder": tagger.int8_encoder}
        # The int8 encoder drops the padding itself, and shares a batch's windows among its threads.
        self.fills_batches = tagger.device.type != "cpu" or tagger.int8_encoder is not None
        self._device, heads = tagger.device, tagger.layout.heads
        stops = np.cumsum([*heads.values()]).tolist()
        self._columns = {
            name: slice(stop - size, stop) for (name, size), stop in zip(heads.items(), stops, strict=True)
        }

    def output(self, batch: Batch) -> Any:
        inputs = {name: torch.from_numpy(array).to(self._device) for name, array in batch._asdict().items()}
        # Only a large encoder gains from half precision. It and cuDNN's TF32 make scores depend on the batch.
        with torch.backends.cudnn.flags(enabled=False) if self._is_compact else half_on_gpu(self._device):
            return self.model(**inputs)

    def word_states(self, batch: Batch) -> np.ndarray:
        output, is_word = self.output(batch), torch.from_numpy(batch.word_positions != NO_WORD)
        heads: list[Tensor] = [output.logits, *(output.layer_logits or ()), *(output.code_logits or ())]
        return to_numpy(torch.cat([logits[is_word].float() for logits in heads], -1))

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[:, self._columns[head]]
