"""What the readers of workbooks share: a cell as its sheet shows it, and the limits on what a small file expands to."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from codifica.io.columns import Unread
from codifica.io.layout import ExpansionError, close_gaps, struck_out

UNCALCULATED = Unread.because("is a formula with no stored value; open the workbook and save it again")
FAILED = Unread.because("holds a formula's error")
HIDDEN_SHEET = "a hidden sheet was passed over"
UNREAD_OBJECTS = "its comments, text boxes and pictures were not read"

#: For each measure of a workbook, the most that is always accepted, and the most for each byte of a larger file.
_LIMITS = {"cells": (30_000_000, 1), "filled cells": (1_000_000, 10), "characters": (100_000_000, 100)}


class Struck(str):
    """What is left of a cell without its struck-out text."""


#: What a cell's stored value does not tell: a text to show in its place, or how many digits it is padded to.
Detail = str | int
#: A sheet's details by row, counted from 1, and then by column, counted from 0.
SheetDetails = dict[int, dict[int, Detail]]


def without_struck_runs(runs: Sequence[tuple[str, bool]]) -> str:
    """Return a cell's text, given each of its runs and whether that is struck out."""
    if not any(words and is_struck for words, is_struck in runs):
        return "".join(words for words, _ in runs)
    return Struck(close_gaps("".join(struck_out(words) if is_struck else words for words, is_struck in runs)))


def as_shown(value: Any, detail: Detail = 0) -> str:
    """Return a cell as the spreadsheet shows it, so that 42 in the format 00000 keeps its zeros."""
    if isinstance(detail, str):
        return detail
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value)).zfill(detail)
    return str(value)


def padded_digits(number_format: str) -> int:
    """Return the length of a format that is all zeros, or else 0. Excel allows a format 255 characters."""
    return 0 if number_format.strip("0") else min(len(number_format), 255)


@dataclass
class Extent:
    """A count of what a workbook takes in memory, where each repeated cell and each use of a shared text is a copy."""

    file_bytes: int
    #: All the cells up to each sheet's furthest filled one.
    cells: int = 0
    filled_cells: int = 0
    characters: int = 0

    def add(self, cells: int = 0, filled_cells: int = 0, characters: int = 0) -> None:
        """Count more of the workbook, and raise an `ExpansionError` once it is past a limit."""
        self.cells += cells
        self.filled_cells += filled_cells
        self.characters += characters
        counts = self.cells, self.filled_cells, self.characters
        for count, (measure, (usual, per_byte)) in zip(counts, _LIMITS.items(), strict=True):
            if count > (limit := max(usual, per_byte * self.file_bytes)):
                raise ExpansionError(f"its sheets expand to more than {limit:,} {measure}; save the table as CSV")
