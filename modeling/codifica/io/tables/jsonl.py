"""JSON Lines: records, or any table with an object on each line. A table may also be a list in JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from codifica.core.record import Document
from codifica.io.annotations.brat import UniqueNames, codes_of
from codifica.io.annotations.brat_lines import checked_text
from codifica.io.columns import Row, names_text
from codifica.io.files import BOM, numbered_lines, opened, suffix_of, text_lines, text_stream
from codifica.io.reading import Reading, gathering, json_safe

#: JSON may spell a character in six.
_JSON_GROWTH = 6
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_TOO_LONG = "too long; raise --max-characters"


def json_rows(path: Path, reading: Reading) -> Iterator[tuple[int, Row]]:
    """The objects on its lines, in its list, or in the lists of its one object. An item's place is its number."""
    limit = _JSON_GROWTH * reading.max_characters + 10_000
    lines = ((n, line) for n, line in enumerate(text_lines(path, limit, reading.encoding), 1) if line.strip())
    top = list(islice(lines, 3))
    are_objects = [isinstance(_parsed(line), dict) for _, line in top]
    opening = top[0][1].lstrip()[0] if top else ""
    # An object that is alone may only wrap the list of notes.
    is_whole = suffix_of(path) == ".json" and (len(top) == 1 or not any(are_objects) or top[0][1].strip() == "{")
    if (opening == "[" and (is_whole or top[0][1].strip() == "[" or not any(are_objects))) or (
        opening == "{" and is_whole
    ):
        with opened(path) as stream:
            text = text_stream(stream, path, reading.encoding)
            yield from enumerate((_items if opening == "[" else _wrapped)(text, limit), 1)
    else:
        yield from ((n, _row(_parsed(line)) if len(line) < limit else _TOO_LONG) for n, line in chain(top, lines))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _row(value: Any) -> Row:
    try:
        return json_safe(value) if isinstance(value, dict) else "not a JSON object; each note must be one"
    except RecursionError:
        return "nested too deeply"


def _items(text: TextIO, limit: int) -> Iterator[Row]:
    """Of a list, which is never held whole."""
    buffer, position = text.read(1 << 16).lstrip(f"{BOM} \t\r\n")[1:], 0
    while True:
        position = _BETWEEN_ITEMS.match(buffer, position).end()  # type: ignore[union-attr]
        if buffer.startswith("]", position):
            if (buffer[position + 1 :] + text.read(limit)).strip():
                yield "there is more after the end of the list, which was not read"
            return
        try:
            value, position = json.JSONDecoder().raw_decode(buffer, position)
        except (ValueError, RecursionError):
            buffer, position = buffer[position:], 0
            if len(buffer) > limit or not (more := text.read(max(len(buffer), 1 << 16))):
                yield "the JSON is damaged, cut short or too long from this item on, and the rest was not read"
                return
            buffer += more
        else:
            yield _row({"text": value} if isinstance(value, str) else value)


def _wrapped(text: TextIO, limit: int) -> Iterator[Row]:
    if len(content := text.read(4 * limit).removeprefix(BOM)) >= 4 * limit - 1:
        yield f"{_TOO_LONG}, or save it as a list or as JSON Lines"
        return
    whole = _parsed(content)
    fields = whole if isinstance(whole, dict) else {}
    is_note = "mentions" in fields or any(names_text(k, Reading()) and isinstance(v, str) for k, v in fields.items())
    lists = [its for its in fields.values() if isinstance(its, list) and its and isinstance(its[0], dict)]
    if is_note or not fields:
        rows = [whole]
    elif all(isinstance(its, dict) and its.keys() == next(iter(fields.values())).keys() for its in fields.values()):
        # By column and then by row, as pandas writes it, or by id.
        inner = next(iter(fields.values()))
        by_column = [{name: cells[key] for name, cells in fields.items()} for key in inner]
        rows = by_column if all(map(str.isdigit, inner)) else [{"id": key} | row for key, row in fields.items()]
    else:
        rows = [*chain.from_iterable(lists)] or [whole]
    yield from map(_row, rows)


def read_records(path: Path) -> list[Document]:
    """A table's rows may share an id. The second is read as `id~2`, and so on. The error names every bad line."""
    documents, names = [], UniqueNames()
    with gathering() as faults:
        for place, line in numbered_lines(path):
            with faults.noting():
                documents.append(document := _read_record(line, place))
                document.id = names.take(document.id)
    return documents


def _read_record(line: str, place: str) -> Document:
    # Here, so that a run which only writes records does not wait for pydantic.
    from codifica.io.json_schema import check_record

    check_record(line, place)
    record = json.loads(line)
    document = Document.from_dict(record)
    with gathering() as faults:
        for mention in (*document.mentions, *document.entities):
            with faults.noting():
                quoted = mention.text or " ".join(document.text[start:end] for start, end in mention.offsets)
                mention.text = checked_text(document.text or None, mention.offsets, quoted, place)
    if "codes" not in record:
        document.codes = codes_of(document.mentions)
    return document


def record_line(document: Document) -> str:
    line = json.dumps(document.to_dict(), ensure_ascii=False)
    # JSON allows these raw, but many readers take them for line breaks.
    for character in "\x85\u2028\u2029":
        line = line.replace(character, f"\\u{ord(character):04x}")
    return line + "\n"


def write_records(documents: Iterable[Document], stream: TextIO) -> None:
    stream.writelines(map(record_line, documents))
