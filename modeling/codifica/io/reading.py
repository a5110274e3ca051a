"""How notes are to be read, and where refusals go."""

import logging
from dataclasses import dataclass

from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 2_000_000


@dataclass
class Reading:
    text_column: str | None = None
    id_column: str | None = None
    max_characters: int = MAX_CHARACTERS
    refused: int = 0

    def refuse(self, error: CodificaError) -> None:
        self.refused += 1
        logger.error("%s", error)

    def too_long(self, place: object) -> CodificaError:
        return CodificaError(f"{place}: longer than {self.max_characters:,} characters; raise --max-characters")

    def checked(self, text: str, place: object) -> str:
        if len(text) > self.max_characters:
            raise self.too_long(place)
        return text
