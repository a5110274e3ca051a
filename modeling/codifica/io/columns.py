"""Finding a table's header, choosing the columns that hold the text and the id, and making a note of each row."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice, pairwise, product, repeat
from typing import Any, NamedTuple, Self

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Evidence, record_fields
from codifica.io.conventions import AS_READ, Conventions
from codifica.io.identifiers import NO_VALUE, id_key
from codifica.io.reading import NO_NOTES, RESULT_COLUMNS, Reading
from codifica.text.labels import fields_named, heading_words, headings_by_field

#: Each row's line number and its cells. The cells are None where the row could not be split.
Grid = Iterable[tuple[int, list[str] | None]]
#: A row's cells by column name, or the reason why the row cannot be read.
Row = dict[str, Any] | str
_Rows = Sequence[Mapping[str, Any]]
#: How many rows are looked at to find the header and to choose the columns.
TOP_ROWS = 30

_PLAIN_TEXT_WORDS = {"text", "texto"}
#: Words that name a whole note, or a section of a report.
_TEXT_WORDS = _PLAIN_TEXT_WORDS | {"nota", "notas", "note", "notes", "informe", "report", "contenido", "content"}
_TEXT_WORDS |= {"body", "diagnostico", "diagnosticos", "diagnosis", "dx", "descripcion", "observaciones", "evolucion"}
_TEXT_WORDS |= {"comentario", "comentarios", "comment", "comments", "conclusion", "conclusiones", "adenda", "adendas"}
_TEXT_WORDS |= {"addendum", "hallazgo", "hallazgos", "inmunohistoquimica", "ihq", "diag", "diagnostic", "dictamen"}
_TEXT_WORDS |= {"resultado", "resultados", "resultat", "clinicos", "cliniques", "antecedentes", "juicio", "conclusio"}
_TEXT_WORDS |= {"descripcio", "observacions", "comentari", "comentaris", "macroscopico", "microscopico", "txt"}
_TEXT_WORDS |= {"macro", "macroscopia", "macroscopica", "micro", "microscopia", "microscopica"}
_ID_WORDS = {"id", "identificador", "identifier", "nhc", "filename"}
#: Words that rule out a column of text, as in "fecha informe".
_NOT_TEXT_WORDS = _ID_WORDS | {"fecha", "date", "tipo", "type", "num", "numero", "cod", "codigo", "code"}
_USUAL_WORDS = _TEXT_WORDS | _NOT_TEXT_WORDS | {"caso", "paciente", "servicio", "edad", "sexo"}
# These also rule out a text, but are too common in notes to mark a header.
_NOT_TEXT_WORDS |= {"n", "no", "sin", "nro", "f", "fec", "data", "estado", "estat", "version", "linea", "codi"}
_IDENTITY_FIELDS = ("patient", "patient_name", "birth_date", "sampling_date", "reception_date", "date", "signing_date")
_MOST_HEADING_WORDS = 8
_RESULT_FIELDS = ("error", *(field.name for field in record_fields(Document) if field.name not in ("id", "text")))
#: A database cuts a long text into parts of at least this many characters, even in the middle of a word.
_SHORTEST_CUT = 250


class Unread(str):
    """An empty cell that stands for one whose value the file does not give."""

    cause: str

    @classmethod
    def because(cls, cause: str) -> Self:
        cell = cls()
        cell.cause = cause
        return cell


_MISSING = Unread.because("is missing: the row has fewer cells than the header")


def is_filled(cell: str) -> bool:
    return bool(cell.strip()) or isinstance(cell, Unread)


def count_empty_columns(rows: Iterable[Sequence[str]]) -> int:
    """Count the empty columns to the left of a table, which need not begin in its sheet's first column."""
    return min(([is_filled(cell) for cell in cells].index(True) for cells in rows), default=0)


def could_be_heading(cell: str) -> bool:
    """Return whether a cell is short and is no sentence."""
    count = len(cell[:200].replace("_", " ").split())
    return len(cell) < 200 and count <= _MOST_HEADING_WORDS and not (count > 3 and cell.rstrip().endswith("."))


def is_text_heading(name: str, text_columns: Sequence[str] = ()) -> bool:
    """Return whether a heading is one of `text_columns` or, if none is given, is a usual name for a text."""
    words = heading_words(name)
    if text_columns:
        return words in map(heading_words, text_columns)
    is_short = sum(not word.isdigit() for word in words) <= 3 and not re.search(r": +\w", name)
    return is_short and not _TEXT_WORDS.isdisjoint(words) and _NOT_TEXT_WORDS.isdisjoint(words)


def may_be_id(name: str) -> bool:
    """Return whether a column of this name may be taken for the id."""
    return not _ID_WORDS.isdisjoint(heading_words(name))


def count_usual_headings(cells: Sequence[str], reading: Reading) -> int:
    """Count the cells that hold only the usual words of headings, or a name that the user gave."""
    given = [heading_words(name) for name in (*reading.text_columns, reading.id_column or "")]
    headings = [heading_words(cell) for cell in cells if could_be_heading(cell)]
    return sum(words in given or _USUAL_WORDS.issuperset(words) for words in headings if words)


def is_surely_header(cells: Sequence[str], reading: Reading) -> bool:
    """Return whether a row cannot be a patient's data. Only such a row may be quoted in a message."""
    labels = sum(bool(fields_named(cell)) and not re.search(r"\d", cell) for cell in cells)
    return all(map(could_be_heading, cells)) and (count_usual_headings(cells, reading) > 0 or labels > 2)


def id_shape(cell: str) -> str:
    """Return a cell with each number as 9, which makes the ids of one column alike."""
    return re.sub(r"\d+", "9", cell.strip())


def _width(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def find_header(rows: Sequence[Sequence[str]], reading: Reading) -> int:
    """Return the index of the first row that names a text column, or else of the first that is as wide as most."""
    widths = [_width(cells) for cells in rows]
    usual_width = max(widths, key=lambda width: (widths.count(width) if width > 1 else 0, width))
    least_width = max(usual_width - 1, 2)
    for index, (cells, below) in enumerate(zip(rows, [*rows[1:], []], strict=True)):
        if not (
            any(is_text_heading(cell, reading.text_columns) for cell in cells) and all(map(could_be_heading, cells))
        ):
            continue
        headings = count_usual_headings(cells, reading)
        is_lone_column = usual_width == 1 or (len(cells) == 1 and 2 * widths.count(usual_width) <= len(rows))
        # A title may name a text too, but is narrower than its table.
        is_title = widths[index] < least_width and headings <= 1 and not is_lone_column
        groups_headings = _width(below) >= widths[index] and count_usual_headings(below, reading) > headings
        if not (is_title or groups_headings or _has_data_above(rows, index, reading)):
            return index
    return next(index for index, width in enumerate(widths) if width >= min(usual_width, least_width))


def _has_data_above(rows: Sequence[Sequence[str]], index: int, reading: Reading) -> bool:
    """Return whether an earlier row is as wide as this one, and is no mere label such as "Hospital: Norte"."""
    for above, following in pairwise(rows[: index + 1]):
        heads_ids = is_surely_header(above, reading) and bool(following) and "9" in id_shape(following[0])
        is_label = all(map(could_be_heading, above)) and is_surely_header(rows[index], reading) and not heads_ids
        if _width(above) >= _width(rows[index]) and not is_label:
            return True
    return False


def named_rows(grid: Grid, reading: Reading, place: object) -> tuple[list[str], Iterator[tuple[int, Row]]]:
    """Return a grid's column names, and the rows below its header with their line numbers."""
    filled = ((line, cells) for line, cells in grid if cells is None or any(map(is_filled, cells)))
    top = list(islice(filled, TOP_ROWS))
    if not top:
        return [], iter(())
    index = find_header([cells or [] for _, cells in top], reading)
    header, below = top[index][1] or [], [cells or [""] for _, cells in top[index + 1 :]]
    # R gives its row numbers no heading.
    is_numbered = all(len(cells) == len(header) + 1 and cells[0] == str(n) for n, cells in enumerate(below, 1))
    if len(below) > 1 and is_numbered and not any(cell.startswith(" ") for cells in below for cell in cells):
        header = ["", *header]
    if above := [line for line, cells in top[:index] if not (cells and cells[0].startswith("sep="))]:
        lines = f"line {above[0]}" if len(above) == 1 else f"lines {above[0]} to {above[-1]}"
        reading.remark(place, f"{lines}, above the header, passed over", logging.INFO)
    return column_names(header), _rows_by_name(chain(top[index + 1 :], filled), header)


def column_names(header: Sequence[str]) -> list[str]:
    names: list[str] = []
    for number, heading in enumerate(header, 1):
        name = heading.strip() or f"column {number}"
        while name in names:
            name = f"{name} {number}"
        names.append(name)
    return names


def _rows_by_name(rows: Grid, header: Sequence[str]) -> Iterator[tuple[int, Row]]:
    names, headings = column_names(header), set(header) - {""}
    for line, cells in rows:
        if cells is None:
            yield line, "a quotation mark is not closed or not doubled inside a cell, or the cell is too long"
        elif cells == header or len(headings.intersection(cells)) > max(1, len(cells) // 2):
            # An export that was joined from several repeats its header, and not always in the same order.
            header, names = cells, column_names(cells)
        elif _width(cells[len(names) :]):
            remedy = "a text with separators needs quotation marks"
            yield line, f"the row has more cells than the header's {len(names)}; {remedy}"
        else:
            padded = zip(names, header, chain(cells, repeat(_MISSING)), strict=False)
            yield line, {name: cell for name, heading, cell in padded if heading.strip() or cell}


class Columns(NamedTuple):
    """The names of the columns that hold a table's text and its id."""

    texts: list[str]
    id: str | None
    #: Most ids are one word, so a sentence in an id's place is the rest of a broken row.
    has_short_ids: bool
    #: The columns that say what was sampled, which are read as one more section.
    specimens: list[str]
    #: The columns that say whose a row is, and of which day.
    identity: list[str]

    def row_id(self, row: Mapping[str, Any]) -> str:
        return _as_text(row.get(self.id or "")).strip()

    def row_identity(self, row: Mapping[str, Any]) -> tuple[str | None, ...]:
        """Return what two rows of one report have in common, besides its id. An empty cell is None."""
        cells = (_as_text(row.get(name)) for name in self.identity)
        return tuple(id_key(cell.split(":")[0][:10] if ":" in cell else cell) for cell in cells)

    def check(self, row: Mapping[str, Any], reading: Reading, place: object) -> None:
        """Refuse a row whose text or id cannot be read, and warn of any other cell that cannot."""
        if all(name not in row for name in self.texts):
            raise CodificaError(f"{place}: the row has no {self.texts[0]!r}")
        for name in self.texts:
            cell = row.get(name)
            if isinstance(cell, list | dict):
                raise CodificaError(f"{place}: {name!r} is not text")
            if isinstance(cell, Unread) and (cell is not _MISSING or name == self.texts[0]):
                raise CodificaError(f"{place}: the text's cell {cell.cause}")
        if self.has_short_ids and len(self.row_id(row).split()) > 3:
            remedy = "a text with a line break needs quotation marks"
            raise CodificaError(f"{place}: the id's cell holds a sentence; {remedy}")
        for cause in {cell.cause for cell in row.values() if isinstance(cell, Unread)}:
            reading.remark(place, f"a cell {cause}")

    def note(
        self, rows: _Rows, fallback_id: str, conventions: Conventions, reading: Reading, place: object
    ) -> Document:
        """Return the note in one row, or in the several rows that a report was cut into."""
        row = rows[0]
        # A record may be annotated again. Its old result is no column, and its text is what gold offsets count.
        is_record = "mentions" in row
        specimen = ", ".join(
            dict.fromkeys(filter(None, (_text_cell(row.get(name)).strip() for name in self.specimens)))
        )
        sections = {"muestra": reading.repaired(specimen, place)} if specimen and not is_record else {}
        for heading, names in groupby(self.texts, _stem):
            text = _join_parts([_text_cell(cells.get(name)) for cells, name in product(rows, names)])
            if text.strip():
                sections[heading] = sections.get(heading, "") + (text if is_record else reading.repaired(text, place))
        # Under its heading, each part is read as that section of a report.
        has_headings = len(sections) > 1 or (
            len(set(map(_stem, self.texts))) > 1 and not _PLAIN_TEXT_WORDS & {*sections}
        )
        text = "\n\n".join(
            f"{heading.upper()}:\n{text}" if has_headings else text for heading, text in sections.items()
        )
        # A specimen alone is no report.
        if list(sections) == ["muestra"] and specimen:
            text = ""
        if len(self.texts) == 1 and not text:
            text = _join_parts([_as_text(cells.get(self.texts[0])) for cells in rows])
        note = Document(self.row_id(row) or fallback_id, text)
        reading.check_text(note.text, place)
        for name, cell in row.items():
            # The patient's number stays a column even where it serves as the id.
            is_id = name == self.id and name not in self.identity
            if name not in self.texts and not is_id and not (is_record and name in _RESULT_FIELDS):
                note.columns[name] = "" if isinstance(cell, Unread) else cell
        if is_record:
            note.columns |= record_columns(row)
            note.evidence = list(map(Evidence.from_dict, row.get("evidence") or ()))
        note.columns = note.columns | conventions.companions(note.columns)
        return reading.finish(note, row, place)


def choose_columns(names: Sequence[str], sample: _Rows, reading: Reading, place: object, is_grid: bool) -> Columns:
    """Choose the columns from their names and the first rows, and tell the user of any text that is left unread.

    If `is_grid`, the names are only a row that looked like the header, and may turn out to be a patient's data.
    """
    is_sure = not is_grid or is_surely_header(names, reading)
    if not is_sure and _looks_like_data(names, sample[0] if sample else {}):
        raise CodificaError(f"{place}: the table has no header; add a first row that names the columns")

    def listed(columns: Sequence[str]) -> str:
        return ", ".join(repr(name) if is_sure else f"number {names.index(name) + 1}" for name in columns)

    def only(candidates: Sequence[str], flag: str, given: str | None = None) -> str:
        if len(candidates) == 1:
            return candidates[0]
        cause = f"no column {given!r} for {flag}" if given else f"say which column to read with {flag}"
        hint = f"the columns are {listed(names)}" if is_sure else "if the table has no header, add one"
        raise CodificaError(f"{place}: {cause}; {hint}")

    prose = [name for name in names if _holds_prose(name, sample)]
    texts = [only(matching_columns(names, given), "--text-column", given) for given in reading.text_columns]
    texts = list(dict.fromkeys(texts)) or _guess_text_columns(names, sample, bool(prose), is_grid)
    if not texts:
        if len(prose) > 1 and RESULT_COLUMNS.issubset(names):
            raise CodificaError(f"{place}: {NO_NOTES}")
        # A lone column is the text, unless it is what remains of an export that lost the text.
        is_lone = len(names) == 1 and _NOT_TEXT_WORDS.isdisjoint(heading_words(names[0]))
        texts = [only(names if is_lone else prose, "--text-column")]
    is_whole = reading.text_columns or _is_one_text(names, is_grid)
    specimens = [name for name in headings_by_field(tuple(names)).get("specimen", ()) if _holds_specimen(name, sample)]
    specimens = sorted(set(specimens) - set(texts), key=names.index)
    ids = (
        matching_columns(names, reading.id_column)
        if reading.id_column
        else _guess_id_columns(names, texts, sample, reading)
    )
    id_column = only(ids, "--id-column", reading.id_column) if ids or reading.id_column else None

    if not is_sure:
        reading.remark(place, "its first row was taken for the header; if that is a note, add a row of headings")
    read = texts if is_whole else [*specimens, *texts]
    others = [name for name in names if name not in (*read, id_column, *_RESULT_FIELDS)]
    worded = [name for name in others if name in prose or _holds_text(name, sample) or _nests_prose(name, sample)]
    if unread := [name for name in others if name in specimens or (name in worded and not fields_named(name))]:
        remedy = "give --text-column once for each column to read"
        reading.remark(place, f"reading column {listed(read)} and not {listed(unread)}; {remedy}")
    elif not reading.text_columns and (len(read) > 1 or not _PLAIN_TEXT_WORDS.issuperset(heading_words(texts[0]))):
        reading.remark(place, f"reading column {listed(read)}", logging.INFO)
    short_ids = sum(" " not in _as_text(row.get(id_column or "")).strip() for row in sample)
    by_field = headings_by_field(tuple(names))
    identity = [name for field in _IDENTITY_FIELDS for name in by_field.get(field, ())]
    identity += [
        name
        for given in (reading.patient_column, reading.date_column)
        if given
        for name in matching_columns(names, given)
    ]
    identity += [name for name in names if heading_words(name) in (["ano"], ["anio"], ["any"], ["year"])]
    identity = [name for name in identity if name not in (*texts, "id")]
    return Columns(texts, id_column, 2 * short_ids > len(sample), [] if is_whole else specimens, identity)


def _looks_like_data(names: Sequence[str], row_below: Mapping[str, Any]) -> bool:
    has_id = any("9" in id_shape(name) and id_shape(name) == id_shape(_as_text(row_below.get(name))) for name in names)
    return has_id or names[0].isdigit() or not all(map(could_be_heading, names))


def _is_one_text(names: Sequence[str], is_grid: bool) -> bool:
    """Return whether a table is a dataset or a file of records, where `text` is the whole note."""
    return "text" in names and not is_grid


def _guess_text_columns(names: Sequence[str], sample: _Rows, has_prose: bool, is_grid: bool) -> list[str]:
    """Return every column that is named like a report or one of its sections."""
    named = [name for name in names if is_text_heading(name)]
    plain = [name for name in named if _stem(name) in _PLAIN_TEXT_WORDS]
    if _is_one_text(names, is_grid):
        return plain
    # A column that is empty at the top may be filled further down.
    empty = [name for name in named if not any(_text_cell(row.get(name)).strip() for row in sample)]
    if worded := plain + [name for name in named if _holds_text(name, sample)]:
        return [name for name in named if name in worded or name in empty]
    return [] if has_prose else empty or named


def _guess_id_columns(names: Sequence[str], texts: Sequence[str], sample: _Rows, reading: Reading) -> list[str]:
    """Return the columns that may be the id. The report's own comes before the patient's."""
    kept = [heading_words(name) for name in (reading.patient_column, reading.date_column) if name and name != "id"]
    free = [name for name in names if name not in texts and heading_words(name) not in kept]
    ids = [name for name in free if heading_words(name) == ["id"]] or [name for name in free if may_be_id(name)]
    of_patient = [name for name in ids if "patient" in fields_named(name)]
    others = [name for name in ids if name not in of_patient]
    others = [name for name in others if _TEXT_WORDS.intersection(heading_words(name))] or others
    numbers = [
        name
        for name in headings_by_field(tuple(free)).get("report_number", ())
        if any(is_report_number(_as_text(row.get(name))) for row in sample)
    ]
    if len(others) == 1 or (others and not numbers and not reading.needs_patients):
        return others
    return numbers[:1] or ([] if reading.needs_patients else of_patient)


def is_report_number(cell: str) -> bool:
    """Return whether a cell could be a report's number, and is not the text or the specimen of that report."""
    return len(cell) < 30 and any(map(str.isdigit, cell)) and not re.search(r"[^\W\d]{5} ", cell)


def has_words(cell: str) -> bool:
    return bool(re.search(r"[^\W\d_]{3}", cell))


def _holds_specimen(name: str, sample: _Rows) -> bool:
    """Return whether a column that is named like the specimen has words in it, and not the specimen's number."""
    cells = [cell for row in sample if (cell := _text_cell(row.get(name)))]
    return any(has_words(cell) and not is_report_number(cell) for cell in cells)


def _holds_text(name: str, sample: _Rows) -> bool:
    """Return whether a column is named like a text and has words, and not just codes or nothing."""
    return is_text_heading(name) and any(has_words(_text_cell(row.get(name))) for row in sample)


def _holds_prose(name: str, sample: _Rows) -> bool:
    """Return whether a column's filled cells have more than four words on average."""
    counts = [len(row[name][:999].split()) for row in sample if isinstance(row.get(name), str)]
    return sum(counts) > 4 * sum(map(bool, counts))


def _nests_prose(name: str, sample: _Rows) -> bool:
    """Return whether a column has lists or objects with a string of four words or more inside."""
    nested = [row[name] for row in sample if isinstance(row.get(name), list | dict)]
    return any(re.search(r"'(?:[^' ]+ ){3}", repr(cell)) for cell in nested)


def matching_columns(names: Sequence[str], given: str) -> list[str]:
    """Return the name that is exactly `given`, or else those that differ only in capitals, accents and signs."""
    return [given] if given in names else [name for name in names if heading_words(name) == heading_words(given)]


def _stem(name: str) -> str:
    """Return a heading without its numbers, which is what `texto` and `texto_2` share."""
    return " ".join(word for word in heading_words(name) if not word.isdigit())


def _join_parts(parts: Sequence[str]) -> str:
    """Join the parts of one text with line breaks, except where a database cut the text."""
    pieces = [parts[0]]
    for part in filter(None, parts[1:]):
        is_cut = len(pieces[-1]) >= _SHORTEST_CUT and not (pieces[-1][-1] in ".:;" and part[0].isupper())
        pieces += [part] if is_cut or not pieces[-1] else ["\n", part]
    return "".join(pieces)


def record_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `columns` of a record, which are JSON in the Parquet records of a Ray run."""
    cell = row.get("columns")
    with suppress(ValueError):
        cell = json.loads(cell) if isinstance(cell, str) else cell
    return cell if isinstance(cell, dict) else {}


def read_cell(note: Document, column: str | None) -> str | None:
    """Return the text in a note's id or column, whatever its heading's capitals and accents, or else None."""
    row = {"id": note.id} | note.columns
    names = matching_columns(list(row), column) if column else []
    return _as_text(row.get(names[0] + AS_READ, row[names[0]])).strip() if names else None


def _text_cell(value: object) -> str:
    """Return a cell of text, which is empty where the database wrote NULL."""
    text = _as_text(value)
    return "" if len(text) < 20 and NO_VALUE.fullmatch(text) else text


def _as_text(value: object) -> str:
    # pandas stores whole numbers as floats once a column has a gap.
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
