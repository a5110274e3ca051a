"""JSON Lines: one record a document."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from codifica.formats.brat import checked_text, codes_of, unique
from codifica.formats.text import numbered_lines
from codifica.model.document import Document
from codifica.model.errors import CodificaError


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class Code(_Shape):
    code: str
    score: float | None = None
    description: str | None = None
    isco_group: str | None = None
    affirmed: bool | None = None
    suggested: bool | None = None


class Span(_Shape):
    start: int = Field(ge=0)
    end: int
    label: str
    text: str = ""
    code: str | None = None
    score: float | None = None
    attributes: dict[str, str | bool | None] | None = None
    fragments: list[tuple[int, int]] | None = None
    description: str | None = None
    isco_group: str | None = None
    alternatives: list[Code] | None = None
    needs_review: bool | None = None
    review: str | None = None


class Record(_Shape):
    id: str
    model: str | None = None
    text: str = ""
    mentions: list[Span]
    codes: list[Code | str] = []
    entities: list[Span] = []
    rejected: list[Span] = []
    columns: dict[str, Any] = {}


def read_records(path: Path) -> list[Document]:
    """A table's rows may share an id. The second is read as `id~2`, and so on."""
    documents: dict[str, Document] = {}
    for place, line in numbered_lines(path):
        try:
            Record.model_validate_json(line)
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "not a JSON object"
            raise CodificaError(f"{place}: {cause}") from None
        record = json.loads(line)
        document = Document.from_dict(record)
        document.id = unique(document.id, documents)
        for mention in (*document.mentions, *document.entities):
            quoted = mention.text or " ".join(document.text[start:end] for start, end in mention.offsets)
            mention.text = checked_text(document.text or None, mention.offsets, quoted, place)
        if "codes" not in record:
            document.codes = codes_of(document.mentions)
        documents[document.id] = document
    return list(documents.values())


def record_line(document: Document) -> str:
    line = json.dumps(document.to_dict(), ensure_ascii=False)
    # JSON allows these raw, but many readers take them for line breaks.
    for character in "\x85\u2028\u2029":
        line = line.replace(character, f"\\u{ord(character):04x}")
    return line + "\n"


def write_records(documents: Iterable[Document], stream: TextIO) -> None:
    stream.writelines(map(record_line, documents))
