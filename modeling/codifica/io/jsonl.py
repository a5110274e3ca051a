"""JSON Lines: records, or any table with an object on each line."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from codifica.core.record import Document
from codifica.io.brat import checked_text, codes_of, unique
from codifica.io.grids import Row
from codifica.io.text import numbered_lines, text_lines
from codifica.io.values import json_safe

#: JSON may spell a character in six.
_JSON_GROWTH = 6


def json_rows(path: Path, max_characters: int) -> Iterator[tuple[int, Row]]:
    limit = _JSON_GROWTH * max_characters + 10_000
    for number, line in enumerate(text_lines(path, limit), 1):
        if line.strip():
            yield number, _json_row(line) if len(line) < limit else "the line is too long; raise --max-characters"


def _json_row(line: str) -> Row:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    return json_safe(row) if isinstance(row, dict) else "not a JSON object; JSON Lines has one on each line"


def read_records(path: Path) -> list[Document]:
    """A table's rows may share an id. The second is read as `id~2`, and so on."""
    # Here, so that a run which only writes records does not wait for pydantic.
    from codifica.io.json_schema import check_record

    documents: dict[str, Document] = {}
    for place, line in numbered_lines(path):
        check_record(line, place)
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
