"""Which column holds the text, and which the id."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document, record_fields
from codifica.io.reading import Reading
from codifica.text.words import fold

_PLAIN_TEXT_NAMES = ("text", "texto")
_TEXT_WORDS = {*_PLAIN_TEXT_NAMES, "nota", "notas", "note", "notes", "informe", "report", "contenido", "content"}
_TEXT_WORDS |= {"diagnostico", "descripcion", "observaciones", "evolucion", "comentario", "comentarios", "body"}
_ID_WORDS = {"id", "identificador", "identifier", "nhc", "filename"}
_OTHER_WORDS = _ID_WORDS | {"fecha", "date", "tipo", "type", "num", "numero", "n", "no", "cod", "codigo", "code"}
_RESULT_FIELDS = ("error", *(field.name for field in record_fields(Document) if field.name not in ("id", "text")))
_LONGEST_HEADING = 8


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def is_heading(cell: str) -> bool:
    count = len(_words(cell))
    return count <= _LONGEST_HEADING and not (count > 3 and cell.rstrip().endswith("."))


def names_text(name: str, reading: Reading) -> bool:
    words = _words(name)
    if reading.text_column is not None:
        return words == _words(reading.text_column)
    return len(words) <= 3 and bool(_TEXT_WORDS & set(words)) and not _OTHER_WORDS & set(words)


class Columns(NamedTuple):
    text: str
    id: str | None

    @classmethod
    def choose(
        cls, names: Sequence[str], sample: Sequence[Mapping[str, Any]], reading: Reading, place: object
    ) -> "Columns":
        is_named = any(names_text(name, reading) for name in names)
        if not is_named and (not all(map(is_heading, names)) or names[0].isdigit()):
            raise CodificaError(f"{place}: the table has no header; add a first row that names the columns")

        def the_one(candidates: Sequence[str], flag: str, given: str | None) -> str:
            if given in names or len(candidates) == 1:
                return given if given is not None and given in names else candidates[0]
            cause = f"no column {given!r} for {flag}" if given else f"say which column to read with {flag}"
            raise CodificaError(f"{place}: {cause}; the columns are {', '.join(map(repr, names))}")

        texts = [name for name in names if names_text(name, reading)]
        if reading.text_column is None:
            plain = [name for name in texts if fold(name) in _PLAIN_TEXT_NAMES]
            texts = plain or list(_prose_columns(texts, names, sample))
        text = the_one(texts, "--text-column", reading.text_column)
        kept = [_words(name) for name in reading.kept_columns if name != "id"]
        others = [name for name in names if name != text and _words(name) not in kept]
        if reading.id_column is not None:
            ids = [name for name in names if _words(name) == _words(reading.id_column)]
        else:
            ids = [name for name in others if _words(name) == ["id"]] or [
                n for n in others if _ID_WORDS & set(_words(n))
            ]
            # A note's id is the note's rather than the patient's.
            ids = [name for name in ids if _TEXT_WORDS & set(_words(name))] or ids
        return cls(text, the_one(ids, "--id-column", reading.id_column) if ids or reading.id_column else None)

    def note(self, row: Mapping[str, Any], fallback_id: str, reading: Reading, place: object) -> Document:
        if self.text not in row:
            raise CodificaError(f"{place}: the row has no {self.text!r}")
        if isinstance(text := row[self.text], list | dict):
            raise CodificaError(f"{place}: {self.text!r} is not text")
        name = _as_text(row.get(self.id or "")).strip() or fallback_id
        # A record may be annotated again, and its old result is no column.
        stale = _RESULT_FIELDS if "mentions" in row else ()
        others = {key: value for key, value in row.items() if key not in (self.text, self.id, *stale)}
        others |= _carried(row.get("columns")) if stale else {}
        return reading.finish(Document(name, reading.checked(_as_text(text), place), columns=others), row, place)


def find_cell(row: Mapping[str, Any], column: str) -> Any:
    """Whatever the capitals and accents of its heading. A whole number loses the ".0" that pandas gave it."""
    name = column if column in row else next((name for name in row if _words(name) == _words(column)), column)
    return _as_text(row[name])


def may_be_id(name: str) -> bool:
    """Whether a column of this name may have been taken for the id."""
    return bool(_ID_WORDS & set(_words(name)))


def _carried(columns: object) -> dict[str, Any]:
    """A record's. In the Parquet records of a Ray run, they are JSON."""
    with suppress(ValueError):
        columns = json.loads(columns) if isinstance(columns, str) else columns
    return columns if isinstance(columns, dict) else {}


def _as_text(value: object) -> str:
    # pandas stores whole numbers as floats once a column has a gap.
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _prose_columns(named: Sequence[str], names: Sequence[str], sample: Sequence[Mapping[str, Any]]) -> Sequence[str]:
    """The columns with several words to a cell, among those named like a text if any of them has."""
    words = {name: [len(row[name].split()) for row in sample if isinstance(row.get(name), str)] for name in names}
    prose = [name for name, counts in words.items() if sum(counts) > 4 * sum(map(bool, counts))]
    if prose or named:
        return [name for name in named if name in prose] or [*named, *prose]
    # A lone column is the text, unless it is what remains of an export that lost the text.
    return names if len(names) == 1 and not _OTHER_WORDS & set(_words(names[0])) else []
