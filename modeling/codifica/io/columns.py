"""Finding a table's header, and which of its columns hold the text and the id."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice, product
from typing import Any, NamedTuple, Self

from codifica.core.errors import CodificaError
from codifica.core.record import Document, record_fields
from codifica.io.reading import NO_NOTES, RESULT_COLUMNS, Reading
from codifica.text.words import fold

# MERGED What the heading of a table's column says of it.

PLAIN_TEXT_WORDS = {"text", "texto"}
#: A whole note, or a section of a report.
TEXT_WORDS = PLAIN_TEXT_WORDS | {"nota", "notas", "note", "notes", "informe", "report", "contenido", "content", "body"}
TEXT_WORDS |= {"diagnostico", "diagnosticos", "diagnosis", "dx", "descripcion", "observaciones", "evolucion"}
TEXT_WORDS |= {
    "comentario",
    "comentarios",
    "comment",
    "comments",
    "conclusion",
    "conclusiones",
    "hallazgo",
    "hallazgos",
}
TEXT_WORDS |= {"macro", "macroscopia", "macroscopica", "micro", "microscopia", "microscopica", "adenda", "addendum"}
TEXT_WORDS |= {"inmunohistoquimica", "ihq", "adendas"}
ID_WORDS = {"id", "identificador", "identifier", "nhc", "filename"}
OTHER_WORDS = ID_WORDS | {"fecha", "date", "tipo", "type", "num", "numero", "n", "no", "cod", "codigo", "code", "sin"}
_KNOWN_WORDS = TEXT_WORDS | (OTHER_WORDS - {"sin", "no", "n"}) | {"caso", "paciente", "servicio", "edad", "sexo"}
_LONGEST_HEADING = 8


def heading_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200])))


def is_heading(cell: str) -> bool:
    count = len(cell[:200].replace("_", " ").split())
    return len(cell) < 200 and count <= _LONGEST_HEADING and not (count > 3 and cell.rstrip().endswith("."))


def names_text(name: str, reading: Reading) -> bool:
    words = heading_words(name)
    if reading.text_columns:
        return words in map(heading_words, reading.text_columns)
    letters = [word for word in words if not word.isdigit()]
    is_short = len(letters) <= 3 and not re.search(r": +\w", name)
    return is_short and not TEXT_WORDS.isdisjoint(words) and OTHER_WORDS.isdisjoint(words)


def is_surely_header(cells: Sequence[str], reading: Reading) -> bool:
    """Whether some cell is a usual heading and nothing more. Only such a row may be quoted in a message."""
    given = [heading_words(name) for name in (*reading.text_columns, *filter(None, [reading.id_column]))]
    words = [heading_words(cell) for cell in cells]
    return all(map(is_heading, cells)) and any(its and (its in given or _KNOWN_WORDS.issuperset(its)) for its in words)


def digits_masked(cell: str) -> str:
    """What the ids of one column have in common."""
    return re.sub(r"\d+", "9", cell.strip())


# MERGED What CSV and workbooks share: rows of cells, with a header somewhere near the top.

#: Rows after their line numbers. None is a row that could not be split.
Grid = Iterable[tuple[int, list[str] | None]]
#: A row by column name, or the reason why there is none.
Row = dict[str, Any] | str

TOP_ROWS = 30


class Unread(str):
    """An empty cell that stands for one whose value the file does not give."""

    cause: str

    @classmethod
    def because(cls, cause: str) -> Self:
        cell = cls()
        cell.cause = cause
        return cell


MISSING = Unread.because("is missing: the row has fewer cells than the header")


def _width(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def header_place(rows: Sequence[Sequence[str]], reading: Reading) -> int:
    """The first row that names a text column or else is as wide as most. No row of data can be above it."""
    widths = [*map(_width, rows)]
    usual = max(Counter(widths).most_common(), key=lambda item: (item[1] * (item[0] > 1), item[0]))[0]
    for place, cells in enumerate(rows):
        is_named = any(names_text(cell, reading) for cell in cells) and all(map(is_heading, cells))
        # A title may name a text too, but is narrower than its table.
        is_wide = widths[place] >= max(usual - 1, 2) or (len(cells) == 1 and 2 * widths.count(usual) <= len(rows))
        is_wide |= (known := usual_headings(cells, reading)) > 1
        # A row may also group the headings below it.
        below = rows[place + 1] if place + 1 < len(rows) else ()
        is_over_header = _width(below) >= widths[place] and usual_headings(below, reading) > known
        if is_named and (is_wide or usual == 1) and not is_over_header:
            above = [its for its, width in zip(rows[:place], widths, strict=False) if width >= widths[place]]
            # Such as "Hospital: Norte" above a table of two columns.
            are_labels = all(is_heading(cell) for its in above for cell in its) and is_surely_header(cells, reading)
            if not above or (
                are_labels and not any(is_surely_header(its, reading) and _is_over_ids(its, rows) for its in above)
            ):
                return place
    return next(place for place, width in enumerate(widths) if width >= min(usual, max(usual - 1, 2)))


def usual_headings(cells: Sequence[str], reading: Reading) -> int:
    return sum(is_surely_header([cell], reading) for cell in cells)


def _is_over_ids(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    below = rows[rows.index(cells) + 1]
    return bool(below) and "9" in digits_masked(below[0])


def named_rows(grid: Grid, reading: Reading, place: object) -> tuple[list[str], Iterator[tuple[int, Row]]]:
    """The column names, and the rows below them."""
    filled = (
        (line, cells)
        for line, cells in grid
        if cells is None or any(cell.strip() or isinstance(cell, Unread) for cell in cells)
    )
    top = list(islice(filled, TOP_ROWS))
    if not top:
        return [], iter(())
    first = header_place([cells or [] for _, cells in top], reading)
    header, below = top[first][1] or [], [cells or [""] for _, cells in top[first + 1 :]]
    # R gives its row numbers no heading.
    is_numbered = all(len(cells) == len(header) + 1 and cells[0] == str(n) for n, cells in enumerate(below, 1))
    if len(below) > 1 and is_numbered and not any(cell.startswith(" ") for cells in below for cell in cells):
        header = ["", *header]
    if above := [line for line, cells in top[:first] if not (cells and cells[0].startswith("sep="))]:
        lines = f"line {above[0]}" if len(above) == 1 else f"lines {above[0]} to {above[-1]}"
        reading.remark(place, f"{lines}, above the header, passed over", logging.INFO)
    names: dict[str, str] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        while name in names:
            name = f"{name} {number}"
        names[name] = cell

    def named(cells: list[str] | None) -> Row:
        if cells is None:
            return "a quotation mark is not closed or not doubled inside a cell, or the cell is too long"
        if _width(cells[len(names) :]):
            return (
                f"the row has more cells than the header's {len(names)}; a text with separators needs quotation marks"
            )
        padded = zip(names.items(), chain(cells, [MISSING] * len(names)), strict=False)
        return {name: cell for (name, heading), cell in padded if heading.strip() or cell}

    rows = chain(top[first + 1 :], filled)
    # An export that was joined from several repeats its header.
    return [*names], ((line, named(cells)) for line, cells in rows if cells != header)


# MERGED Which columns hold the text, and which the id.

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
