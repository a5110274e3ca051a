"""How notes are to be read, and where refusals go."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 2_000_000


@dataclass
class Reading:
    text_column: str | None = None
    id_column: str | None = None
    max_characters: int = MAX_CHARACTERS
    refused: int = 0

    @property
    def kept_columns(self) -> tuple[str, ...]:
        """Those that are never guessed to be the id."""
        return ()

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        """The last step in reading a table's row, for a subclass that wants more of it."""
        return note

    def refuse(self, error: CodificaError) -> None:
        self.refused += 1
        logger.error("%s", error)

    def too_long(self, place: object) -> CodificaError:
        return CodificaError(f"{place}: longer than {self.max_characters:,} characters; raise --max-characters")

    def checked(self, text: str, place: object) -> str:
        if len(text) > self.max_characters:
            raise self.too_long(place)
        return text
