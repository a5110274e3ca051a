"""Padding windows into a batch."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from codifica.pipeline.tags import IGNORED
from codifica.text.windows import NO_WORD

#: Padding is masked, so any id serves. Every other tensor is a target, and has no loss there.
_PADDING = {"input_ids": 0, "attention_mask": 0, "word_positions": NO_WORD}


class WindowCollator:
    """Pads the items of a `WindowDataset`. A target that only some items have is ignored in the others."""

    def __call__(self, items: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
        batch: dict[str, Tensor] = {}
        for name, example in {name: tensor for item in items for name, tensor in item.items()}.items():
            rows = [item[name] if name in item else _ignored(item, example) for item in items]
            batch[name] = pad_sequence([*map(torch.as_tensor, rows)], True, _PADDING.get(name, IGNORED))
        return batch


def _ignored(item: Mapping[str, Tensor], example: Tensor) -> Tensor:
    return example.new_full((len(item["labels"]), *example.shape[1:]), IGNORED)
