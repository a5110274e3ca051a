"""The fields that a report's header states, such as "NHC: 402117", line by line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from codifica.io.dates import DATE_IN_TEXT
from codifica.text.labels import fields_with_letters, label_letters

#: A longer line is prose, of which only an opening field is read.
_LONGEST_LINE, _MOST_LABEL_WORDS = 300, 6
#: What ends a cell: a colon or a row of dots, which makes it a label, or else a gap.
_CELL_END = re.compile(
    r"(?P<colon>[ \t]*(?:(?<!\d):|:(?!\d\d\b)|=|\.{3}|…)[\s.:=…_|]*)"
    r"|\s*(?:\t|\s\s|[|;│║\[\]]|\s[-–—·•/*]\s|\((?=[^()]*\d))[\s|]*"
)
_WORD = re.compile(r"\S+")
_DIGIT = re.compile(r"\d")
_NOT_A_NUMBER = (
    rf"(?!{DATE_IN_TEXT}|[\d,.x ]+(?:años?|anys|a|meses|semanas|días|[cm]m|gr?|ml|cc|fragmentos|cilindros)\b)"
)
#: An id may open with letters, and go on in groups of digits. A report's may have the letters in its middle too.
_ID = rf"{_NOT_A_NUMBER}(?:(?-i:[A-Z]{{1,5}}) )?[^\s\d,()]*\d[\w./+-]*(?:,\d\w*(?:\+\d+)?)?(?: \d+(?![\w/.:-]| años))*"
_NUMBER = rf"(?=\D{{0,6}}\d[^\d]{{0,4}}\d)(?:\d\d(?:\d\d)? (?=(?-i:[A-Z]{{1,2}} ?\d)))?{_ID}"
_NAME = r"[^\W\d_][^\d:()]*[^\W\d_]\.?"
_SEX = r"hombre|var[oó]n|mujer|masc\w*|fem\w*|home|dona|male|[hvmfd]"
#: What each field's value looks like. The group `value` is kept, or else the whole match.
_VALUES = {
    "patient": rf"(?:#|n[º°o.]+ ?)?(?P<value>{_ID})",
    "patient_name": rf"(?:\d+[ ,-]+)?(?!d[er]a?\b|con\b|que\b|años\b|(?:{_SEX})\b(?:,| de|$))(?P<value>{_NAME})",
    "report_number": rf"(?:#|n[º°o.]+ ?)?(?P<value>{_NUMBER})",
    "sex": rf"(?:\d+ ?\w*[ ,/]+)?(?P<value>{_SEX})\b",
    "age": r"(?:[^\W\d]+[ ,/]+)?(?P<value>\d{1,3})\b(?![/.-]\d| ?(?:mes|d[ií]a|sem))",
    "specimen": r"(?:\w{1,2}[.)-]+ ?)?[^\W\d]{3}.*",
    "laboratory_codes": r".*?\b(?:M[- ]?\d{4}|[89]\d{3}/\d|[CD]\d\d).*",
    "status": r"anulad\w+|cancelad\w+|rectifica\w+|corregid\w+|modificad\w+|provisional|preliminar",
    "version": r"\d\d?\b(?![/.-]\d)",
}
_VALUE_PATTERNS = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _VALUES.items()}
_DATE_VALUE = re.compile(rf"(?:[^\W\d]+,? )??(?P<value>{DATE_IN_TEXT})", re.IGNORECASE)
#: A letter's dateline, as in "Soria, a 5 de marzo de 2024", and a signature with its date.
_PLACE, _SIGNATURE = r"[^\W\d][^\d:,]{2,30}, (?:a )?", r".*\b(?:validad|firmad|emitid|validat|signat|fdo)\D+"
_DATELINE = re.compile(rf"(?:{_PLACE}|{_SIGNATURE})({DATE_IN_TEXT})[^a-z]*h?\.?", re.IGNORECASE)


class HeaderField(NamedTuple):
    """A field's value, with its offsets in the text."""

    name: str
    #: The rank and the letters of its label, as `fields_with_letters` has them.
    rank: int
    label: str
    #: Empty for a patient's id that is labelled and not filled in.
    value: str
    start: int
    end: int
    #: Whether its label begins a cell, and so is not the middle of a sentence.
    stands_alone: bool


class _Cell(NamedTuple):
    """A label or a value, with its offsets in the text."""

    start: int
    end: int
    #: The fields that the cell is a label of, by rank.
    fields: Mapping[str, int] = {}
    label: str = ""
    has_colon: bool = False
    stands_alone: bool = True


def line_fields(text: str, lines: Sequence[tuple[int, int]]) -> Iterator[list[HeaderField]]:
    """Yield the fields of each line, given the lines' offsets. A value is beside its label, or in the line below."""
    rows = [_cells(text, start, end) for start, end in lines]
    for number, cells in enumerate(rows):
        fields = [field for place in range(len(cells)) for field in _field_beside(text, cells, place)]
        # Without a colon, a word beside a label may be one more label.
        has_values = any(field.value for field in fields) and any(cell.has_colon for cell in cells)
        if any(cell.fields for cell in cells) and not has_values and not _DIGIT.search(text, *lines[number]):
            below = [n for n in range(number + 1, min(number + 5, len(rows))) if rows[n]]
            under = [_fields_below(text, cells, lines[number], rows[n], lines[n]) for n in below[:2]]
            if under and under[0]:
                # Several rows of ids are a list of patients, such as an index.
                is_list = any(field.name in ("patient", "report_number") for row in under[1:] for field in row)
                fields = [] if is_list and len(cells) > 1 else under[0]
        if not any(field.name.endswith("date") for field in fields) and cells and len(cells) < 5:
            fields += _dateline(text, *lines[number])
        yield fields


def _dateline(text: str, start: int, end: int) -> list[HeaderField]:
    match = end - start < 120 and _DATELINE.fullmatch(text[start:end].rstrip())
    return (
        [HeaderField("signing_date", 9, "", match[1], start + match.start(1), start + match.end(1), True)]
        if match
        else []
    )


def _cells(text: str, start: int, end: int) -> list[_Cell]:
    """Cut a line into its labels and values."""
    if end - start > _LONGEST_LINE:
        if ":" not in text[start : start + 40]:
            return []
        end = max(text.rfind(" ", start, start + _LONGEST_LINE), start)
    cells: list[_Cell] = []
    for gap in (*_CELL_END.finditer(text, start, end), None):
        words = list(_WORD.finditer(text, start, gap.start() if gap else end))
        if any(map(str.isalnum, "".join(word[0] for word in words))):
            found = _split_at_labels(words, bool(gap and gap["colon"]), cells)
            # A remark in brackets may cite a relative's number.
            is_remark = text[start - 1 : start] == "(" and not any(cell.fields and cell.has_colon for cell in cells)
            cells += [cell._replace(stands_alone=False) for cell in found] if is_remark else found
        start = gap.end() if gap else end
    return cells


def _split_at_labels(words: Sequence[re.Match[str]], has_colon: bool, earlier: Sequence[_Cell]) -> list[_Cell]:
    """Split a run of words where only spaces part its fields, as in "Ana Ruiz NHC 402117 Sexo"."""
    letters = [label_letters(word[0]) for word in words]
    has_digit = [bool(_DIGIT.search(word[0])) and not word[0].endswith(("º", "-10", "O-3", "O3")) for word in words]
    # A label ends with the run, or before a number or the letters that open one.
    stops = [n for n in range(1, len(words)) if not has_digit[n - 1] and any(has_digit[n : n + 2])]
    cells: list[_Cell] = []
    done = 0
    for stop in (*stops, len(words)):
        ends_run = stop == len(words)
        for first in range(max(done, stop - _MOST_LABEL_WORDS), stop):
            if not letters[first] or any(has_digit[first:stop]):
                continue
            if not (fields := fields_with_letters(label := "".join(letters[first:stop]))):
                continue
            stands_alone, is_marked = not any(letters[:first]) and not any(has_digit[:first]), ends_run and has_colon
            follows_field = any(cell.fields or (is_marked and cell.has_colon) for cell in (*earlier, *cells))
            is_unmistakable = 0 in (fields.get("patient"), fields.get("report_number"))
            if stands_alone or ((follows_field or is_unmistakable) and (is_marked or not ends_run)):
                if first > done and not stands_alone:
                    cells.append(_Cell(words[done].start(), words[first - 1].end()))
                # "Fecha de" and "Validado el" end in a word that has no letters of its own.
                while stop < len(words) - 1 and not letters[stop] and not has_digit[stop]:
                    stop += 1
                cells.append(_Cell(words[first].start(), words[stop - 1].end(), fields, label, is_marked, stands_alone))
                done = stop
                break
    if done < len(words):
        cells.append(_Cell(words[done].start(), words[-1].end(), has_colon=has_colon))
    return cells


def _field_beside(text: str, cells: Sequence[_Cell], place: int) -> list[HeaderField]:
    label, value = cells[place], cells[place + 1] if place + 1 < len(cells) else None
    fields = []
    if value and label.fields and not (value.fields and value.has_colon):
        # A list of codes has gaps and colons of its own.
        end = cells[-1].end if "laboratory_codes" in label.fields else value.end
        if value.has_colon and end == value.end:
            # The last word is the label of some other field.
            end = max(text.rfind(" ", value.start, value.end), value.start)
        fields = _read_value(text, label, value.start, end)
        # "Paciente: Ana Ruiz (402117)" has both.
        if fields and "patient" in label.fields and text[end : end + 2].strip()[:1] == "(" and place + 2 < len(cells):
            fields += _read_value(text, label, cells[place + 2].start, cells[place + 2].end)
    is_unfilled_id = label.fields.get("patient") == 0 and label.has_colon and not fields
    # "Historia clínica" may also head the history itself.
    if is_unfilled_id and (not value or value.fields or text.count(" ", value.start, value.end) < 2):
        return [HeaderField("patient", 0, label.label, "", label.end, label.end, label.stands_alone)]
    return fields


def _fields_below(
    text: str, labels: Sequence[_Cell], line: tuple[int, int], values: Sequence[_Cell], line_below: tuple[int, int]
) -> list[HeaderField]:
    """Return the fields whose labels are in one line, and whose values stand under them in another."""
    # In a table with each label beside its value, the next row has labels of its own.
    has_own_labels = any(_field_beside(text, values, n) for n in range(len(values)))
    if any(cell.has_colon for cell in values) or (
        has_own_labels and 2 * sum(bool(c.fields) for c in labels) <= len(labels) + 1
    ):
        return []

    def column(cell: _Cell, start: int) -> int:
        separators = text.count("\t", start, cell.start) + text.count("|", start, cell.start)
        return 100 * separators if re.search(r"[\t|]", text[slice(*line)]) else cell.start - start

    fields = []
    for place, label in enumerate(labels):
        if len(labels) == len(values):
            value = values[place]
        else:
            value = min(values, key=lambda cell: abs(column(cell, line_below[0]) - column(label, line[0])))
            if abs(column(value, line_below[0]) - column(label, line[0])) > 6:
                continue
        fields += _read_value(text, label, value.start, value.end)
    # A lone word such as "Paciente" is as often the title of a box.
    return [field for field in fields if len(labels) > 1 or field.name != "patient_name" or len(field.value) < 60]


def _read_value(text: str, label: _Cell, start: int, end: int) -> list[HeaderField]:
    """Return a field for each of the label's meanings that the value fits."""
    fields = []
    for name, rank in label.fields.items():
        if match := _VALUE_PATTERNS.get(name, _DATE_VALUE).match(text, start, end):
            first, last = match.span("value" if "value" in match.re.groupindex else 0)
            value = text[first:last].rstrip(".,;-/ ")
            # Without a colon, "Nº 12" is a street's number, and "Biopsia 12" a specimen's.
            is_too_short = name in ("patient", "report_number") and len(value) < 4 and (rank or not label.has_colon)
            # A name is never in lower case, as the rest of a sentence is.
            if not is_too_short and not (name == "patient_name" and not all(map(_may_be_name, value.split()))):
                fields.append(
                    HeaderField(name, rank, label.label, value, first, first + len(value), label.stands_alone)
                )
    return fields


def _may_be_name(word: str) -> bool:
    return not word[0].islower() or len(word) <= 3
