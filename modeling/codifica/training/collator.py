"""Windows into a batch, with the loss masked everywhere but on each window's own words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from codifica.models.axis_heads import IGNORED
from codifica.text.windows import Batch


class WindowCollator:
    """Collates the items of a `WindowDataset`."""

    def __call__(self, items: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        windows, targets = zip(*(item["labels"] for item in items), strict=True)
        batch = {name: torch.from_numpy(array) for name, array in Batch.of(windows)._asdict().items()}
        for name, example in {name: values for its in targets for name, values in its.items()}.items():
            masked = np.full((*batch["word_positions"].shape, *example.shape[1:]), IGNORED, example.dtype)
            for row, window, its_targets in zip(masked, windows, targets, strict=True):
                row[window.own_slice] = its_targets.get(name, IGNORED)
            batch[name] = torch.from_numpy(masked)
        return batch
