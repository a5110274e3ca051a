"""Checking the ids of the gold and the predictions: those that only one side has, and those that repeat.

A message names a place and never an id, which may be a patient's.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)

_Value = TypeVar("_Value")


class ById(dict[str, _Value]):
    """What a file says of each id, with the place where the id first comes."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, str] = {}


class RowWarnings:
    """The warnings about one file's rows. Each is logged once, with its first place and the number of rows."""

    def __init__(self) -> None:
        self._places: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def add(self, place: str, message: str, earlier_place: str = "") -> None:
        """Note a warning, in which `{}` stands for the place of an earlier row."""
        self._places[message].append((place, earlier_place))

    def log(self) -> None:
        for message, places in self._places.items():
            place, earlier_place = places[0]
            count = f" ({len(places):,} such rows in all)" if len(places) > 1 else ""
            logger.warning(f"{place}: {message.format(earlier_place)}{count}")


def check_overlap(
    gold: Mapping[str, str], predicted: Mapping[str, str], sources: tuple[Path, Path], units: str, consequence: str
) -> None:
    """Warn of the ids that one side lacks, and refuse sides that share none. Each side maps its ids to their places."""
    missing = [place for name, place in gold.items() if name not in predicted]
    unknown = [place for name, place in predicted.items() if name not in gold]
    if len(missing) == len(gold):
        raise CodificaError(f"{sources[0]} and {sources[1]} have no id in common")
    if missing:
        lack = f"lacks {len(missing):,} of the {len(gold):,} {units} of the gold"
        logger.warning(f"{sources[1]}: {lack}, {consequence}; the first is at {missing[0]}")
    if unknown:
        lack = f"lacks {len(unknown):,} of the {len(predicted):,} predicted {units}"
        logger.warning(f"{sources[0]}: {lack}, which are not scored; the first is at {unknown[0]}")
