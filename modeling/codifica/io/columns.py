"""Which columns hold the text, and which the id."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby, product
from typing import Any, NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document, record_fields
from codifica.io.grids import MISSING, Unread
from codifica.io.headings import (
    ID_WORDS,
    OTHER_WORDS,
    PLAIN_TEXT_WORDS,
    TEXT_WORDS,
    digits_masked,
    heading_words,
    is_heading,
    is_surely_header,
    names_text,
)
from codifica.io.reading import NO_NOTES, RESULT_COLUMNS, Reading

_RESULT_FIELDS = ("error", *(field.name for field in record_fields(Document) if field.name not in ("id", "text")))
#: A database cuts a long text into parts of this size or more, wherever that falls.
_SHORTEST_CUT = 250
_NESTED_PROSE = re.compile(r"'(?:[^' ]+ ){3}")
Sample = Sequence[Mapping[str, Any]]


class Columns(NamedTuple):
    texts: list[str]
    id: str | None
    #: Whether most ids are one word, so that a sentence in their place is the rest of a broken row.
    has_short_ids: bool

    @classmethod
    def choose(
        cls, names: Sequence[str], sample: Sample, reading: Reading, place: object, is_guessed: bool
    ) -> "Columns":
        """`is_guessed` where the names are a grid's first row, which may turn out to be a patient's."""
        is_sure = not is_guessed or is_surely_header(names, reading)
        if not is_sure and _is_data(names, sample):
            raise CodificaError(f"{place}: the table has no header; add a first row that names the columns")

        def listed(columns: Sequence[str]) -> str:
            return ", ".join(repr(name) if is_sure else f"number {names.index(name) + 1}" for name in columns)

        def the_one(candidates: Sequence[str], flag: str, given: str | None) -> str:
            if given in names or len(candidates) == 1:
                return given if given is not None and given in names else candidates[0]
            cause = f"no column {given!r} for {flag}" if given else f"say which column to read with {flag}"
            known = f"the columns are {listed(names)}" if is_sure else "if the table has no header, add one"
            raise CodificaError(f"{place}: {cause}; {known}")

        prose = _prose_columns(names, sample)
        texts = [the_one(_named(names, given), "--text-column", given) for given in reading.text_columns]
        texts = [*dict.fromkeys(texts)] or _text_columns(names, sample, reading)
        # A lone column is the text, unless it is what remains of an export that lost the text.
        lone = names if len(names) == 1 and OTHER_WORDS.isdisjoint(heading_words(names[0])) else []
        if not texts and len(prose) > 1 and RESULT_COLUMNS.issubset(names):
            raise CodificaError(f"{place}: {NO_NOTES}")
        texts = texts or [the_one(prose or lone, "--text-column", None)]
        ids = _named(names, reading.id_column) if reading.id_column else _id_columns(names, texts, reading)
        id = the_one(ids, "--id-column", reading.id_column) if ids or reading.id_column else None

        others = [name for name in names if name not in (*texts, id, *_RESULT_FIELDS)]
        worded = _worded(others, sample, Reading())
        nested = [
            n
            for n in others
            if any(_NESTED_PROSE.search(repr(row[n])) for row in sample if isinstance(row.get(n), list | dict))
        ]
        if not is_sure:
            reading.remark(place, "its first row was taken for the header; if that is a note, add a row of headings")
        if unread := [name for name in others if name in (*prose, *worded, *nested)]:
            remedy = "give --text-column once for each column to read"
            reading.remark(place, f"reading column {listed(texts)} and not {listed(unread)}; {remedy}")
        elif not reading.text_columns and (len(texts) > 1 or not PLAIN_TEXT_WORDS.issuperset(heading_words(texts[0]))):
            reading.remark(place, f"reading column {listed(texts)}", logging.INFO)
        return cls(texts, id, 2 * sum(" " not in _as_text(row.get(id or "")).strip() for row in sample) > len(sample))

    def id_of(self, row: Mapping[str, Any]) -> str:
        return _as_text(row.get(self.id or "")).strip()

    def check(self, row: Mapping[str, Any], reading: Reading, place: object) -> None:
        if all(name not in row for name in self.texts):
            raise CodificaError(f"{place}: the row has no {self.texts[0]!r}")
        for name in self.texts:
            if isinstance(cell := row.get(name), list | dict):
                raise CodificaError(f"{place}: {name!r} is not text")
            if isinstance(cell, Unread) and (cell is not MISSING or name == self.texts[0]):
                raise CodificaError(f"{place}: the text's cell {cell.cause}")
        if self.has_short_ids and len(self.id_of(row).split()) > 3:
            raise CodificaError(
                f"{place}: the id's cell holds a sentence; a text with a line break needs quotation marks"
            )
        for cause in {cell.cause for cell in row.values() if isinstance(cell, Unread)}:
            reading.remark(place, f"a cell {cause}")

    def note(self, rows: Sample, fallback_id: str, reading: Reading, place: object) -> Document:
        """Of one row, or of the rows that a report was cut into."""
        row = rows[0]
        # A record may be annotated again. Its old result is no column, and its text is what gold offsets count.
        stale = _RESULT_FIELDS if "mentions" in row else ()
        sections = []
        for heading, names in groupby(self.texts, _stem):
            cells = [_as_text(its.get(name)) for its, name in product(rows, names)]
            if (text := _joined(cells)).strip() or len(self.texts) == 1:
                sections.append((heading, text if stale else reading.plain(text, place)))
        if len({*map(_stem, self.texts)}) > 1:
            # Under its heading, each part is read as that section of a report.
            text = "\n\n".join(f"{heading.upper()}:\n{text}" for heading, text in sections)
        else:
            text = "".join(text for _, text in sections)
        others = {
            key: str(v) if isinstance(v, Unread) else v
            for key, v in row.items()
            if key not in (*self.texts, self.id, *stale)
        }
        others |= _carried(row.get("columns")) if stale else {}
        return reading.finish(
            Document(self.id_of(row) or fallback_id, reading.checked(text, place), columns=others), row, place
        )


def _is_data(names: Sequence[str], sample: Sample) -> bool:
    below = sample[0] if sample else {}
    is_like_below = any(
        "9" in (its := digits_masked(n)) and its == digits_masked(_as_text(below.get(n))) for n in names
    )
    return is_like_below or names[0].isdigit() or not all(map(is_heading, names))


def _named(names: Sequence[str], given: str) -> list[str]:
    return [name for name in names if heading_words(name) == heading_words(given)]


def _stem(name: str) -> str:
    """What `texto` and `texto_2` share."""
    return " ".join(word for word in heading_words(name) if not word.isdigit())


def _worded(names: Sequence[str], sample: Sample, reading: Reading) -> list[str]:
    """The columns that are named like a text and have words, where others have codes or nothing."""
    named = (name for name in names if names_text(name, reading))
    return [name for name in named if any(re.search(r"[^\W\d_]{3}", _as_text(row.get(name))) for row in sample)]


def _text_columns(names: Sequence[str], sample: Sample, reading: Reading) -> list[str]:
    """A column named just `texto` and its continuations, or else every section of a report."""
    named = [name for name in names if names_text(name, reading)]
    if plain := [name for name in named if _stem(name) in PLAIN_TEXT_WORDS]:
        return plain
    worded = _worded(names, sample, reading)
    # One that is empty at the top may be filled further down.
    kept = [name for name in named if name in worded or not any(_as_text(row.get(name)).strip() for row in sample)]
    return kept if worded else [] if _prose_columns(names, sample) else kept or named


def _id_columns(names: Sequence[str], texts: Sequence[str], reading: Reading) -> list[str]:
    kept = [heading_words(name) for name in reading.kept_columns if name != "id"]
    others = {name: words for name in names if name not in texts and (words := heading_words(name)) not in kept}
    ids = [name for name, its in others.items() if its == ["id"]] or [*filter(may_be_id, others)]
    # A note's id is the note's rather than the patient's.
    return [name for name in ids if TEXT_WORDS.intersection(others[name])] or ids


def _prose_columns(names: Sequence[str], sample: Sample) -> list[str]:
    """Those with several words to a cell."""
    words = {n: [len(row[n][:999].split()) for row in sample if isinstance(row.get(n), str)] for n in names}
    return [name for name, counts in words.items() if sum(counts) > 4 * sum(map(bool, counts))]


def _joined(parts: Sequence[str]) -> str:
    pieces = [parts[0]]
    for part in filter(None, parts[1:]):
        is_cut = len(pieces[-1]) >= _SHORTEST_CUT and not (pieces[-1][-1] in ".:;" and part[0].isupper())
        pieces += [part] if is_cut or not pieces[-1] else ["\n", part]
    return "".join(pieces)


def find_cell(row: Mapping[str, Any], column: str) -> Any:
    """Whatever the capitals and accents of its heading. A whole number loses the ".0" that pandas gave it."""
    return _as_text(row[column if column in row else next(iter(_named([*row], column)), column)])


def may_be_id(name: str) -> bool:
    """Whether a column of this name may have been taken for the id."""
    return not ID_WORDS.isdisjoint(heading_words(name))


def _carried(columns: object) -> dict[str, Any]:
    """A record's. In the Parquet records of a Ray run, they are JSON."""
    with suppress(ValueError):
        columns = json.loads(columns) if isinstance(columns, str) else columns
    return columns if isinstance(columns, dict) else {}


def _as_text(value: object) -> str:
    # pandas stores whole numbers as floats once a column has a gap.
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
