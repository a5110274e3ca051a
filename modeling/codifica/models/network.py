"""A tagger's torch modules behind the runtime's `Network` protocol."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from codifica.models.precision import half_on_gpu
from codifica.models.tensors import pick, to_numpy
from codifica.runtime.int8 import check_int8_device
from codifica.text.windows import NO_WORD, Batch


class TorchNetwork:
    def __init__(self, tagger: Any) -> None:
        self._tagger, self._device = tagger, tagger.device
        if tagger.fast_encoder is not None:
            check_int8_device(self._device.type)
        self.transitions = None if tagger.crf is None else to_numpy(tagger.crf.transitions)
        # The int8 encoder drops the padding itself, and shares a batch's windows among its threads.
        self.fills_batches = self._device.type != "cpu" or tagger.fast_encoder is not None

    def word_states(self, batch: Batch) -> Tensor:
        input_ids, attention_mask, word_positions = (torch.from_numpy(array).to(self._device) for array in batch)
        if self._tagger.fast_encoder is not None:
            int8_states = self._tagger.fast_encoder(batch.input_ids, batch.attention_mask, torch.get_num_threads())
            states = torch.from_numpy(int8_states)
        else:
            # Only a large encoder gains from half precision. It and cuDNN's TF32 make scores depend on the batch.
            with torch.backends.cudnn.flags(enabled=False) if self._tagger.is_compact else half_on_gpu(self._device):
                states = self._tagger.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return pick(states, word_positions.clamp(min=0))[word_positions != NO_WORD].to(self._tagger.dtype)

    def logits(self, head: str, states: Tensor) -> np.ndarray:
        return to_numpy(self._tagger.get_submodule(head)(states))
