"""JSON Lines: one record a document."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from codifica.formats.brat import checked_text, codes_of
from codifica.formats.text import numbered_lines
from codifica.model.document import Document
from codifica.model.errors import CodificaError


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class _Code(_Shape):
    code: str
    score: float | None = None


class _Mention(_Shape):
    start: int = Field(ge=0)
    end: int
    label: str
    text: str = ""
    code: str | None = None
    score: float | None = None
    attributes: dict[str, str | bool | None] | None = None
    fragments: list[tuple[int, int]] | None = None


class _Record(_Shape):
    id: str
    text: str = ""
    mentions: list[_Mention]
    codes: list[_Code | str] = []
    entities: list[_Mention] = []


def read_records(path: Path) -> list[Document]:
    documents: dict[str, Document] = {}
    for place, line in numbered_lines(path):
        try:
            _Record.model_validate_json(line)
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "not a JSON object"
            raise CodificaError(f"{place}: {cause}") from None
        record = json.loads(line)
        document = Document.from_dict(record)
        if document.id in documents:
            raise CodificaError(f"{place}: the id {document.id!r} is used twice")
        for mention in (*document.mentions, *document.entities):
            quoted = mention.text or " ".join(document.text[start:end] for start, end in mention.offsets)
            mention.text = checked_text(document.text or None, mention.offsets, quoted, place)
        if "codes" not in record:
            document.codes = codes_of(document.mentions)
        documents[document.id] = document
    return list(documents.values())


def write_records(documents: Iterable[Document], stream: TextIO) -> None:
    for document in documents:
        line = json.dumps(document.to_dict(), ensure_ascii=False)
        # JSON allows these raw, but many readers take them for line breaks.
        for character in "\x85\u2028\u2029":
            line = line.replace(character, f"\\u{ord(character):04x}")
        stream.write(line + "\n")
