"""Sliding windows of subwords, with context on each side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from .subwords import Subwords

NO_WORD = -1


@dataclass
class Window:
    input_ids: np.ndarray
    #: Where in `input_ids` each word begins, the context's words included.
    word_positions: np.ndarray
    #: The text's words that `word_positions` stands for.
    seen: range
    #: The text's words that this window answers for: those that begin inside it.
    own: range

    @property
    def own_slice(self) -> slice:
        """The window's own words, as a slice of `word_positions`."""
        return slice(self.own.start - self.seen.start, self.own.stop - self.seen.start)


def cut_windows(
    subwords: Subwords, size: int, context: int, opening: Sequence[int], closing: Sequence[int], shift: int = 0
) -> list[Window]:
    """Windows that own every word exactly once. `shift` moves their edges back by so many subwords."""
    windows = []
    for start in range(-shift, len(subwords.ids), size):
        low, high = max(start - context, 0), start + size + context
        seen_start, own_start, own_stop, seen_stop = subwords.firsts.searchsorted([low, start, start + size, high])
        if own_start < own_stop:
            input_ids = np.concatenate([opening, subwords.ids[low:high], closing]).astype(np.int64)
            positions = subwords.firsts[seen_start:seen_stop] - low + len(opening)
            windows.append(Window(input_ids, positions, range(seen_start, seen_stop), range(own_start, own_stop)))
    return windows


def pad(rows: Sequence[np.ndarray], value: int) -> torch.Tensor:
    padded = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), value, rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded)


def stack_windows(windows: Sequence[Window]) -> dict[str, torch.Tensor]:
    """A tagger's inputs for a batch of windows."""
    input_ids = pad([window.input_ids for window in windows], -1)
    return {
        # Padding is masked, so any id serves.
        "input_ids": input_ids.clamp(min=0),
        "attention_mask": (input_ids >= 0).long(),
        "word_positions": pad([window.word_positions for window in windows], NO_WORD),
    }


def pick(states: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """`states[row, positions[row]]` for each row. Plain indexing does the same several times slower."""
    offsets = torch.arange(states.shape[0], device=states.device)[:, None] * states.shape[1]
    return torch.nn.functional.embedding(positions + offsets, states.flatten(0, 1))
