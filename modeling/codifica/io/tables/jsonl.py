"""JSON Lines, which hold records or any table with an object on each line, and tables in plain JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from types import GenericAlias
from typing import Any, TextIO, get_args, get_origin

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Evidence, Mention, ScoredCode, Tumour, is_record_part, record_fields
from codifica.io.annotations.brat import check_span, distinct_codes, text_at, unique_name
from codifica.io.columns import Row, is_text_heading
from codifica.io.files import numbered_lines, open_text, suffix_of, text_lines
from codifica.io.reading import Reading, gathering, json_safe
from codifica.io.unfinished import check_finished

#: JSON may spell one character in six, as in "\u00f1".
_JSON_GROWTH = 6
_BLOCK = 1 << 16
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_TOO_LONG = "too long; raise --max-characters"
#: The name of each part of the record in the OpenAPI description.
_NAMES = {Document: "Record", Mention: "Span", ScoredCode: "Code", Tumour: "Tumour", Evidence: "Evidence"}


def json_rows(path: Path, reading: Reading) -> Iterator[tuple[int, Row]]:
    """Yield the objects on the file's lines, in its list, or inside its one object, with their line or item numbers."""
    check_finished(path)
    limit = _JSON_GROWTH * reading.max_characters + 10_000
    lines = ((n, line) for n, line in enumerate(text_lines(path, limit, reading.encoding), 1) if line.strip())
    top = list(islice(lines, 3))
    first = top[0][1].strip() if top else ""
    is_one_value = first in ("[", "{") or not any(isinstance(_parse(line), dict) for _, line in top)
    is_list = first.startswith("[") and is_one_value
    # An object that is alone may only wrap the list of notes.
    is_object = first.startswith("{") and suffix_of(path) == ".json" and (is_one_value or len(top) == 1)
    if is_list or is_object:
        with open_text(path, reading.encoding) as stream:
            yield from enumerate(_list_rows(stream, limit) if is_list else _object_rows(stream, limit), 1)
    else:
        yield from ((n, _as_row(_parse(line)) if len(line) < limit else _TOO_LONG) for n, line in chain(top, lines))


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _as_row(value: Any) -> Row:
    try:
        return json_safe(value) if isinstance(value, dict) else "not a JSON object; each note must be one"
    except RecursionError:
        return "nested too deeply"


def _list_rows(stream: TextIO, limit: int) -> Iterator[Row]:
    """Yield the items of a JSON list, holding no more than about `limit` characters at once."""
    buffer, position = stream.read(_BLOCK).lstrip()[1:], 0
    while True:
        position = _BETWEEN_ITEMS.match(buffer, position).end()  # type: ignore[union-attr]
        if buffer.startswith("]", position):
            if (buffer[position + 1 :] + stream.read(limit)).strip():
                yield "there is more after the end of the list, which was not read"
            return
        try:
            value, position = json.JSONDecoder().raw_decode(buffer, position)
        except (ValueError, RecursionError):
            buffer, position = buffer[position:], 0
            if len(buffer) > limit or not (more := stream.read(max(len(buffer), _BLOCK))):
                yield "the JSON is damaged, cut short or too long from this item on, and the rest was not read"
                return
            buffer += more
        else:
            yield _as_row({"text": value} if isinstance(value, str) else value)


def _object_rows(stream: TextIO, limit: int) -> Iterable[Row]:
    """Return the rows of a JSON object that is one note, a table by column or by id, or a wrapper of lists."""
    content = stream.read(4 * limit)
    if len(content) == 4 * limit:
        return [f"{_TOO_LONG}, or save it as a list or as JSON Lines"]
    whole = _parse(content)
    if not whole or "mentions" in whole or any(is_text_heading(key) and isinstance(whole[key], str) for key in whole):
        return [_as_row(whole)]
    first = next(iter(whole.values()))
    if not all(isinstance(value, dict) and value.keys() == first.keys() for value in whole.values()):
        lists = [value for value in whole.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        return map(_as_row, chain.from_iterable(lists) if lists else [whole])
    if all(map(str.isdigit, first)):
        # pandas writes a table by column, and then by row number.
        return (_as_row({name: column[number] for name, column in whole.items()}) for number in first)
    return (_as_row({"id": key} | row) for key, row in whole.items())


def read_records(path: Path) -> list[Document]:
    """Read a file of records, or raise one error that names every bad line. A repeated id becomes `id~2`."""
    check_finished(path)
    documents = []
    taken: dict[str, int] = {}
    with gathering() as faults:
        for place, line in numbered_lines(path):
            with faults.noting():
                check_record(line, place)
                record = json.loads(line)
                document = Document.from_dict(record)
                for span in (*document.mentions, *document.entities):
                    with faults.noting():
                        actual = text_at(document.text, span.offsets) if document.text else span.text
                        check_span(document.text or None, span.offsets, span.text or actual, place)
                        span.text = actual
                if "codes" not in record:
                    document.codes = distinct_codes(document.mentions)
                document.id = unique_name(document.id, taken)
                documents.append(document)
    return documents


def record_line(document: Document) -> str:
    line = json.dumps(document.to_dict(), ensure_ascii=False)
    # JSON allows these raw, but many readers take them for line breaks.
    for character in "\x85\u2028\u2029":
        line = line.replace(character, f"\\u{ord(character):04x}")
    return line + "\n"


@cache
def record_model(part: Any = Document) -> Any:
    """Return the pydantic model of the record or of a part, which checks files and describes the service's answers."""
    # Imported here, so that a run which only writes records does not wait for pydantic.
    from pydantic import ConfigDict, Field, create_model

    fields: dict[str, Any] = {}
    for field in record_fields(part):
        kind, limits = _accepted_type(field.type), Field(ge=0) if field.name == "start" else ...
        fields[field.name] = (kind, limits) if field.required else (kind | None, field.default)
    return create_model(_NAMES[part], __config__=ConfigDict(strict=True), **fields)


def _accepted_type(kind: Any) -> Any:
    """Return the type of the values that `from_dict` takes for a field of this type."""
    if is_record_part(kind):
        return record_model(kind) | str if kind is ScoredCode else record_model(kind)
    if get_origin(kind) is list:
        return GenericAlias(list, _accepted_type(get_args(kind)[0]))
    if get_origin(kind) is dict and get_args(kind)[1] is not Any:
        return GenericAlias(dict, (str, get_args(kind)[1] | None))
    return kind


def check_record(line: str, place: str) -> None:
    """Refuse a line of JSON that is not a record, naming its first bad field."""
    from pydantic import ValidationError

    try:
        record_model().model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first["loc"] else "not a JSON object"
        raise CodificaError(f"{place}: {cause}") from None
