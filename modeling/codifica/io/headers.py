"""The fields that a report's header states, such as "NHC: 402117", line by line."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from codifica.io.dates import DATE_IN_TEXT
from codifica.text.labels import fields_named, fields_with_letters, label_letters

#: A longer line is prose, of which only an opening field is read.
_LONGEST_LINE, _MOST_LABEL_WORDS = 300, 6
#: What ends a cell: a colon or a row of dots, which makes it a label, or else a gap.
_CELL_END = re.compile(
    r"(?P<colon>[ \t]*(?:(?<!\d):|:(?!\d\d\b)|=|\.{3}|…)[\s.:=…_|]*)"
    r"|\s*(?:\t|\s\s|[|;│║\[\]]|\s[-–—·•/*]\s|\((?=[^()]*\d))[\s|]*"
)
_SEPARATOR = re.compile(r"[\t|]")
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
    "cancelled": r"s[ií]\b",
    "version": r"\d\d?\b(?![/.-]\d)",
}
_VALUE_PATTERNS = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _VALUES.items()}
_DATE_VALUE = re.compile(rf"(?:[^\W\d]+,? )??(?P<value>{DATE_IN_TEXT})", re.IGNORECASE)
#: A letter's dateline, as in "Soria, a 5 de marzo de 2024", and a signature with its date.
_PLACE, _SIGNATURE = r"[^\W\d][^\d:,]{2,30}, (?:a )?", r".*\b(?:validad|firmad|emitid|validat|signat|fdo)\D+"
_DATELINE = re.compile(rf"(?:{_PLACE}|{_SIGNATURE})({DATE_IN_TEXT})[^a-z]*h?\.?", re.IGNORECASE)

#: The title of a box, or the start of a list, about a doctor or a relative.
_ANOTHER_PERSON = re.compile(
    r"(?i)(?:dat[oe]s del? )?(?:m[eé]dic[oa]|metge|pat[oó]log[oa]|profesional|facultativo)(?: [^\W\d]+)?:?"
    r"|(?!paciente).{0,40}\b(?:madre|padre|hij[oa]|herman[oa]|familiar(?:es)?|donante|tutor)\b[^:]{0,40}:"
)
_SIGNER = re.compile(r"(?i)^(?:dra?|fdo)\b[^:]*$|^fdo|\b(?:ltda|s\.a|s\.l|s\.a\.s|spa)\.?$")
_PRINTING = re.compile(r"(?i)\b(?:p[aá]g|formato|formulario|versi[oó]n|edici[oó]n|listado|impres)")
_TITLED_DATES = {"birth_date", "sampling_date", "reception_date"}
#: From this rank on, a patient's id is an identity card's number, which anyone has.
_CARD_RANK = 3
#: How many lines one entry of a list may take.
_LONGEST_ENTRY = 6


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


def line_fields(text: str, lines: Sequence[tuple[int, int]]) -> list[list[HeaderField]]:
    """Return the fields of each line, given the lines' offsets. A value is beside its label, or in the line below."""
    rows = [_cells(text, start, end) for start, end in lines]
    found = [[field for place in range(len(cells)) for field in _field_beside(text, cells, place)] for cells in rows]
    for number, cells in enumerate(rows):
        # Without a colon, a word beside a label may be one more label.
        has_values = any(field.value for field in found[number]) and any(cell.has_colon for cell in cells)
        if any(cell.fields for cell in cells) and not has_values and not _DIGIT.search(text, *lines[number]):
            _read_table(text, lines, rows, found, number)
        if not any(field.name.endswith("date") for field in found[number]) and 0 < len(cells) < 5:
            found[number] += _dateline(text, *lines[number])
    return _in_context([text[start:end] for start, end in lines], found)


def _read_table(
    text: str, lines: Sequence[tuple[int, int]], rows: Sequence[list[_Cell]], found: list[list[HeaderField]], top: int
) -> None:
    """Put into `found` the values that stand under the row of labels at line `top`."""
    entries: dict[int, list[HeaderField]] = {}
    last = top
    for number in (number for number in range(top + 1, len(rows)) if rows[number]):
        fields = _fields_below(text, rows[top], lines[top], rows[number], lines[number])
        has_id = len(rows[top]) > 1 and any(field.name in ("patient", "report_number") for field in fields)
        if fields and (has_id or not entries):
            entries[last := number] = fields
        elif not entries or number - last > _LONGEST_ENTRY or len(entries) == 1:
            break
    if len(entries) == 1:
        found[top] = entries[last]
    elif entries:
        # Several rows of ids list several patients. That is only an index, unless it has their diagnoses too.
        found[top] = []
        for number in entries if re.search("(?i)diagn", text[slice(*lines[top])]) else ():
            found[number] = entries[number]


def _in_context(lines: Sequence[str], found: list[list[HeaderField]]) -> list[list[HeaderField]]:
    """Take out the fields that the line above, or the rest of their line, shows to be of something else."""
    is_anothers = False
    for number in (number for number, fields in enumerate(found) if fields):
        above = lines[number - 1].strip() if number else ""
        names = {(field.name, field.rank) for field in found[number]}
        is_anothers = bool(_ANOTHER_PERSON.fullmatch(above)) or (is_anothers and bool(found[number - 1]))
        is_anothers &= ("patient_name", 0) not in names and all(name.startswith("patient") for name, _ in names)
        # A doctor signs with a licence or an identity card, and a company has a tax number.
        is_signers = _SIGNER.search(above) and all(name == "patient" and rank >= _CARD_RANK for name, rank in names)
        # The date of a form's edition, or of a listing.
        is_printers = names <= {("date", 0), ("version", 0)} and _PRINTING.search(lines[number])
        if is_anothers or is_signers or is_printers:
            found[number] = [field._replace(name="") for field in found[number]]
        elif ("date", 0) in names and (titled := fields_named(f"fecha {above[:40]}").keys() & _TITLED_DATES):
            # Under the title "Nacimiento", a bare "Fecha" is the date of birth.
            found[number] = [f._replace(name=min(titled)) if f.name == "date" else f for f in found[number]]
    return [[field for field in fields if field.name] for fields in found]


def _dateline(text: str, start: int, end: int) -> list[HeaderField]:
    if end - start < 120 and (match := _DATELINE.fullmatch(text, start, end)):
        return [HeaderField("signing_date", 9, "", match[1], *match.span(1), True)]
    return []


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
            # In "H.C. Nº 500101", the word before the number is the label's and not the id's.
            if not ends_run and not has_digit[stop] and letters[stop] and fields_with_letters(label + letters[stop]):
                break
            stands_alone, is_marked = not any(letters[:first]) and not any(has_digit[:first]), ends_run and has_colon
            follows_field = any(cell.fields or (is_marked and cell.has_colon) for cell in (*earlier, *cells))
            # In the middle of a line, an identity card may be the signer's.
            follows_field &= (
                is_marked or fields.get("patient", 0) < _CARD_RANK or any("patient" in cell.fields for cell in earlier)
            )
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
    if has_own_labels and 2 * sum(bool(cell.fields) for cell in labels) <= len(labels) + 1:
        return []
    if values[0].has_colon:
        return []
    # A diagnosis in a list has colons of its own.
    values = [cell for before, cell in zip((None, *values), values, strict=False) if not (before and before.has_colon)]

    if len(labels) == len(values):
        return _paired_fields(text, zip(labels, values, strict=True))
    separators, separators_below = (len(_SEPARATOR.findall(text, *span)) for span in (line, line_below))
    if separators > separators_below:
        return _fields_despite_gaps(text, labels, values)

    def column(cell: _Cell, start: int) -> int:
        return 100 * len(_SEPARATOR.findall(text, start, cell.start)) if separators else cell.start - start

    pairs = ((label, value) for label in labels for value in values)
    return _paired_fields(text, ((a, b) for a, b in pairs if abs(column(a, line[0]) - column(b, line_below[0])) <= 6))


def _paired_fields(text: str, pairs: Iterable[tuple[_Cell, _Cell]]) -> list[HeaderField]:
    return [field for label, value in pairs for field in _read_value(text, label, value.start, value.end)]


def _fields_despite_gaps(text: str, labels: Sequence[_Cell], values: Sequence[_Cell]) -> list[HeaderField]:
    """Return the fields that are the same whichever of a row's cells are the empty ones. A PDF does not say which."""
    if not 0 < len(labels) - len(values) <= 3 or len(labels) > 12:
        return []
    readings = []
    for filled in combinations(labels, len(values)):
        pairs = [(label, value) for label, value in zip(filled, values, strict=True) if label.fields]
        if all(_read_value(text, label, value.start, value.end) for label, value in pairs):
            readings.append(_paired_fields(text, pairs))
    return [field for first in readings[:1] for field in first if all(field in other for other in readings)]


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
