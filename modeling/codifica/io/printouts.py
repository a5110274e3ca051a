"""Dividing a printed file into its reports, and giving each the fields of its own header.

A report ends where a header names another patient or another report. In doubt, lines stay with the report above: a
letterhead that is left behind does no harm, whereas a diagnosis that moves down becomes another patient's.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Evidence
from codifica.io.dates import read_date
from codifica.io.headers import HeaderField, line_fields
from codifica.io.identifiers import id_key
from codifica.text.labels import heading_words

#: The dates that may stand for a report, the best first.
REPORT_DATES = ("sampling_date", "reception_date", "date", "signing_date", "request_date")
#: The words with which a report says that it replaces an earlier version.
AMENDMENT = re.compile(
    r"(?i)\b(?:rectifica\w*|deja sin efecto|corregi(?:d[oa]|t)"
    r"|enm[ie]+nda(?:do)?|esmena|se corrige|diagn[oó]stico correcto|anula (?:el|al) (?:diagn|dictamen|anterior)\w*"
    r"|(?:informe|diagn[oó]stico|resultado|versi[oó]n) (?:modificad|revisad|sustitutiv|actualizad)[oa]"
    r"|correcci[oó]n? (?:del? |al )?(?:l'|la )?(?:informe|diagn|result|error)\w*|correcci[oó]n?(?= ?[:.\n(-])"
    r"|(?:sustituye|reemplaza|substitueix|anula) (?:a|al|el|la|l|y)|nueva versi[oó]n|fe de erratas|amended)\b"
)
_IDENTIFIERS = ("patient", "patient_name", "report_number")
#: How many other lines may lie between the fields of one header, and how many of a report's last lines are its foot.
_LONGEST_GAP, _FOOT_LINES = 3, 6
_LINE = re.compile(r"[^\r\n\f\x1c-\x1e]+")
_OPENING = r"(?i)[\W\d_]*(?:(?:descripci[oó]n?|examen|estudio|juicio|impresi[oó]n|datos|dades|informaci[oó]n?) )?"
_DIAGNOSIS = re.compile(_OPENING + r"(?:d ?i ?a ?g ?n(?!\w+ (?:cl[ií]n|pre|de sosp))|conclusi|dx\b|resultado)")
_SECTION = re.compile(_OPENING + r"(?:diagn|conclusi|dx\b|resultado|m[ai]cro|anteceden|cl[ií]nic[oa]?s|comentari)")
_RULE = re.compile(r"\s*+[\W_]{5,}$")
_LETTERHEAD = re.compile(
    r"(?i)hospital|servi?[ce]i|cl[ií]nica\b|laborator|patolog|patol[oó]g|informe|salu[dt]\b|sanitari|universitari"
    r"|c/|av(da|\.)|solicitante"
    r"|\btel[eé.f]|p[aá]g(ina|\.)|datos de|dades de|identificaci|m[eé]dico|metge|centr[eo]\b|episodi|\bcama\b"
)
#: No line with one of these words is ever taken for the next report's letterhead.
_FINDING = re.compile(
    r"(?i)omas?\b|carcin|c[aá]ncer|malign|tumora?l?\b|neopl[aà]s|met[aá]st|leuc[eè]m|displas|p?T[1-4]"
)
_PLAIN_DIAGNOSIS = re.compile(r"(?i)\W*diagn[oóò]stico?s?\b(?! (?:cl[ií]n|pre|de |molec|inmuno|intraop))")
_INSTITUTION = re.compile(r"(?i)\W*(?:hospital|laboratori|complejo hosp|sanatorio)")
_SIGNATURE = re.compile(r"(?i)\W*(?:fdo|firmado|signat|validad[oa] por|atentamente|dra?\.)")
#: The words with which a report goes on after a signature or a letterhead.
_CONTINUATION = re.compile(
    r"(?i)add?end|complementari|adicional|amplia|definitiv|\bfinal\b|continu|rectific|correc|corregi|intraoperat|p[aá]g\w*\W+[2-9]"
)
_FIRST_PAGE = re.compile(r"(?i)\b(?:p[aáà]g(?:ina|\.)?|hoja|full):? ?1 ?(?:de|/) ?\d")


class PrintedReport(NamedTuple):
    """A report's offsets in its file's text, and the best value of each field that its header states."""

    start: int
    end: int
    fields: dict[str, HeaderField]


class _Line(NamedTuple):
    start: int
    text: str
    fields: list[HeaderField]


@dataclass
class _Header:
    """Some lines of fields that lie together, or all such lines of one report."""

    lines: list[int] = field(default_factory=list)
    fields: list[HeaderField] = field(default_factory=list)

    def named(self, *names: str) -> list[HeaderField]:
        return [field for field in self.fields if field.name in names]

    def agrees(self, other: "_Header", name: str) -> bool | None:
        """Return whether both give one id for a field, or None if they give none of the same kind."""
        ours, theirs = (
            {(f.rank, key) for f in header.named(name) if (key := id_key(f.value))} for header in (self, other)
        )
        if {key for _, key in ours} & {key for _, key in theirs}:
            # Two patients share no id, but an id of a better kind may still tell that they are two.
            best = min({rank for rank, _ in ours} & {rank for rank, _ in theirs}, default=None)
            return best is None or any(rank == best for rank, _ in ours & theirs)
        # A report's number is the same under any of its better labels.
        kinds = [{max(rank, 1) if name == "report_number" else rank for rank, _ in ids} for ids in (ours, theirs)]
        return False if kinds[0] & kinds[1] else None

    def has_another_name(self, other: "_Header") -> bool:
        """Return whether the patients' names differ. A running header may shorten a name, or cut it to initials."""
        ours, theirs = (
            {word for f in header.named("patient_name") for word in heading_words(f.value) if len(word) > 3}
            for header in (self, other)
        )
        return not (ours <= theirs or theirs <= ours)


class _Printout:
    """A file's filled lines, with the places of its headers, sections and pages."""

    def __init__(self, text: str, page_starts: Iterable[int]) -> None:
        filled = (line for line in _LINE.finditer(text) if line[0].lstrip("\ufeff").strip())
        spans = [(line.start(), line.start() + len(line[0].rstrip())) for line in filled]
        pairs = zip(spans, line_fields(text, spans), strict=True)
        self.lines = [_Line(start, text[start:end], fields) for (start, end), fields in pairs]
        self._starts = [start for start, _ in spans]
        form_feeds = (match.start() for match in re.finditer("[\f\x1c-\x1e]", text))
        self.page_tops = {self.line_at(start) for start in (*page_starts, *form_feeds)}
        self._sections = [n for n, line in enumerate(self.lines) if _SECTION.match(line.text)]
        diagnoses = [n for n, line in enumerate(self.lines) if _DIAGNOSIS.match(line.text)]
        # Where no heading announces a diagnosis, any line of text may be one.
        self._diagnoses = diagnoses or [n for n, line in enumerate(self.lines) if _is_content(line)]
        self.headers = [header for header in self._group_fields() if header.named(*_IDENTIFIERS)]

    def line_at(self, offset: int) -> int:
        return bisect_left(self._starts, offset)

    def has_diagnosis(self, first: int, stop: int) -> bool:
        return bisect_left(self._diagnoses, first) < bisect_left(self._diagnoses, stop)

    def has_section(self, first: int, stop: int) -> bool:
        return bisect_left(self._sections, first) < bisect_left(self._sections, stop)

    def _group_fields(self) -> Iterator[_Header]:
        header, ids = _Header(), dict[tuple[str, str], str]()
        # Whether no rule and no page break has come since the last diagnosis, so that fields are that report's foot.
        is_foot = False
        for number, line in enumerate(self.lines):
            if is_foot and (_RULE.match(line.text) or number in self.page_tops):
                yield header
                header, ids, is_foot = _Header(), {}, False
            is_foot = is_foot or self.has_diagnosis(number, number + 1)
            if not line.fields:
                continue
            line_ids = {(f.name, f.label): f.value for f in line.fields if f.name in _IDENTIFIERS}
            last = header.lines[-1] if header.lines else number
            is_apart = number - last > _LONGEST_GAP + 1 or self.has_section(last + 1, number + 1)
            is_apart = is_apart or not self.page_tops.isdisjoint(range(last + 1, number + 1))
            if is_apart or not ids.keys().isdisjoint(line_ids):
                yield header
                header, ids = _Header(), {}
            header.lines.append(number)
            header.fields += line.fields
            ids |= line_ids
        yield header

    def without_lines_above(self, header: _Header, top: int) -> _Header:
        lines = [number for number in header.lines if number >= top]
        return _Header(lines, [field for number in lines for field in self.lines[number].fields])

    def first_identifier(self, header: _Header) -> int:
        return next(n for n in header.lines if any(f.name in _IDENTIFIERS for f in self.lines[n].fields))

    def top_of(self, header: _Header, floor: int, letterhead: set[str]) -> int:
        """Return the line at which a header's report begins, which is no earlier than `floor`."""
        top = reached = self.first_identifier(header)
        while reached > floor and reached not in self.page_tops:
            line = self.lines[reached - 1]
            is_known = _line_shape(line) in letterhead or _RULE.match(line.text)
            is_plain = line.fields or _LETTERHEAD.search(line.text) or AMENDMENT.search(line.text)
            if not (is_known or is_plain) or _FINDING.search(line.text) or _SECTION.match(line.text):
                return top
            reached -= 1
            # A date or a code may be the foot of the report above, unless the file's reports open with one.
            if top == reached + 1 and (is_known or not line.fields):
                top = reached
        return reached if reached in self.page_tops else top


def _is_content(line: _Line) -> bool:
    is_furniture = line.fields or _RULE.match(line.text) or _LETTERHEAD.search(line.text)
    return bool(_FINDING.search(line.text)) or (not is_furniture and line.text.endswith("."))


def _line_shape(line: _Line) -> str:
    """Return what a line of the letterhead has in common with its like in the next report."""
    return " ".join(field.label for field in line.fields) or re.sub(r"[\d\s]+", "", line.text)


def find_reports(text: str, page_starts: Sequence[int] = (), gaps: Iterable[int] = ()) -> list[PrintedReport]:
    """Return the reports of a text, which together cover it. No report goes on across one of the `gaps`."""
    printout = _Printout(text, page_starts)
    headers, count = printout.headers, len(printout.lines)
    if not headers:
        return [PrintedReport(0, len(text), {})]
    breaks = {printout.line_at(gap) for gap in gaps}
    # Some laboratories identify each report at its foot.
    is_at_foot = printout.has_section(0, headers[0].lines[0]) and not printout.has_section(headers[-1].lines[0], count)
    if not is_at_foot:
        breaks |= _unheaded_first_pages(printout) | set(_unheaded_reports(printout))
    reports = list(_divide(printout, sorted(breaks - {0, count}), is_at_foot))
    starts = [0, *(printout.lines[top].start for top, _ in reports[1:]), len(text)]
    stops = [*(top for top, _ in reports[1:]), count]
    return [
        PrintedReport(start, end, _best_fields(printout, range(top, stop), header))
        for (start, end), (top, header), stop in zip(pairwise(starts), reports, stops, strict=True)
    ]


def _unheaded_first_pages(printout: _Printout) -> set[int]:
    """Return the tops of the pages that are numbered 1 and have no header that can be read."""
    tops = sorted(printout.page_tops | {0, len(printout.lines)})
    headed = {bisect_right(tops, header.lines[0]) - 1 for header in printout.headers}
    return {
        top
        for page, (top, stop) in enumerate(pairwise(tops))
        if page not in headed and any(_FIRST_PAGE.search(line.text) for line in printout.lines[top:stop])
    }


def _unheaded_reports(printout: _Printout) -> Iterator[int]:
    """Yield where a report with no readable header begins: between two diagnoses, at a letterhead or a signature."""
    headed = sorted(number for header in printout.headers for number in header.lines)
    diagnoses = [number for number, line in enumerate(printout.lines) if _PLAIN_DIAGNOSIS.match(line.text)]
    for first, second in pairwise(diagnoses):
        between = {number: printout.lines[number].text for number in range(first + 1, second)}
        is_headed = bisect_left(headed, first) < bisect_right(headed, second)
        if is_headed or any(map(_CONTINUATION.search, [*between.values(), printout.lines[second].text])):
            continue
        letterheads = [number for number, text in between.items() if _INSTITUTION.match(text)]
        signatures = [number + 1 for number, text in between.items() if _SIGNATURE.match(text)]
        yield from letterheads[:1] or signatures[-1:]


def _divide(printout: _Printout, breaks: list[int], is_at_foot: bool) -> Iterator[tuple[int, _Header]]:
    """Yield each report's first line, with the lines of all its headers."""
    headers, top, current = printout.headers, 0, _Header()
    letterhead = set(map(_line_shape, printout.lines[: printout.first_identifier(headers[0])][-12:]))
    breaks = breaks[::-1]
    for header, next_header in zip(headers, _next_alike(headers, len(printout.lines)), strict=True):
        while breaks and breaks[-1] <= header.lines[0]:
            yield top, current
            top, current = breaks.pop(), _Header()
        floor = current.lines[-1] + 1 if current.lines else top
        if is_at_foot:
            ends = (
                n
                for n in range(floor, header.lines[0])
                if n in printout.page_tops or _RULE.match(printout.lines[n].text)
            )
            cut = next((n for n in ends if not printout.has_section(floor, n)), floor)
        else:
            cut = printout.top_of(header, floor, letterhead)
        is_diagnosed = printout.has_diagnosis(top, cut)
        leads_to_diagnosis = is_at_foot or printout.has_diagnosis(header.lines[0], next_header)
        if current.fields:
            opening = "\n".join(line.text for line in printout.lines[cut : header.lines[-1] + 3])
            is_new = _opens_report(header, current, is_diagnosed and leads_to_diagnosis, opening)
        else:
            # What lies above the first header is a cover, an index or a report without one.
            is_cover = not printout.page_tops.isdisjoint(range(top + 1, header.lines[0] + 1))
            has_findings = is_diagnosed or any(_FINDING.search(line.text) for line in printout.lines[top:cut])
            is_new = not is_at_foot and (is_cover or (has_findings and leads_to_diagnosis and len(headers) > 1))
        if is_new and cut > top:
            yield top, current
            top, current, header = cut, _Header(), printout.without_lines_above(header, cut)
        if not current.fields or not _names_another(header, current):
            current.lines += header.lines
            # A running header says the same on every page.
            seen = {(field.name, field.label) for field in current.fields}
            current.fields += [field for field in header.fields if (field.name, field.label) not in seen]
    for stop in reversed(breaks):
        yield top, current
        top, current = stop, _Header()
    yield top, current


def _next_alike(headers: Sequence[_Header], end: int) -> list[int]:
    """Return the line of the header that follows each. A report's number passes over a foot that names its patient."""
    lines, next_any, next_number = [], end, end
    for header in reversed(headers):
        has_number = header.named("report_number")
        lines.append(next_number if has_number else next_any)
        next_any = header.lines[0]
        next_number = next_any if has_number else next_number
    return lines[::-1]


def _names_another(header: _Header, current: _Header) -> bool:
    """Return whether a header names another patient or report. Inside a report, that is an earlier one being cited."""
    same_patient, same_number = header.agrees(current, "patient"), header.agrees(current, "report_number")
    return False in (same_patient, same_number) or (not same_number and header.has_another_name(current))


def _opens_report(header: _Header, current: _Header, is_between_diagnoses: bool, opening: str) -> bool:
    """Return whether a header begins a report after the `current` one. `opening` is its text, with its letterhead."""
    identifiers = header.named(*_IDENTIFIERS)
    if not any(field.stands_alone for field in identifiers) and len(header.fields) < 3:
        return False
    labels = {(field.name, field.label) for field in current.fields}
    if _names_another(header, current):
        # A lone number or name may be an earlier biopsy's or a doctor's, unless it has the label that the header had.
        names_patient = any(field.name == "patient" or field[:2] == ("patient_name", 0) for field in identifiers)
        is_full = names_patient or len({field.name for field in identifiers}) > 1
        return is_full or (is_between_diagnoses and any((field.name, field.label) in labels for field in identifiers))
    if not is_between_diagnoses:
        return False
    if not (
        header.agrees(current, "patient") or header.agrees(current, "report_number") or current.named("patient_name")
    ):
        return bool(header.named("patient"))
    # The same patient may have another report, or another version of this one.
    dates = {(field.label, field.value) for field in current.named(*REPORT_DATES)}
    has_new_date = any(
        (f.name, f.label) in labels and (f.label, f.value) not in dates for f in header.named(*REPORT_DATES)
    )
    return has_new_date or bool(AMENDMENT.search(opening))


def _best_fields(printout: _Printout, lines: range, header: _Header) -> dict[str, HeaderField]:
    """Return each field's first value under its best label. A text that no header identifies has no fields."""
    in_header = {number for number in header.lines if number in lines}
    candidates = [found for number in sorted(in_header) for found in printout.lines[number].fields]
    for number in lines if candidates else ():
        is_above_text = not printout.has_section(lines.start, number + 1)
        for found in () if number in in_header else printout.lines[number].fields:
            is_sure = found.stands_alone and (found.rank == 0 or not found.name.endswith("date"))
            if found.name in ("date", "signing_date") and number >= lines.stop - _FOOT_LINES:
                candidates.append(found._replace(name="signing_date"))
            # In the body, a bare "Fecha" or an age may belong to an earlier operation or to a relative.
            elif found.name not in _IDENTIFIERS and (is_above_text or (is_sure and found.name not in ("date", "age"))):
                candidates.append(found)
    best: dict[str, HeaderField] = {}
    for found in sorted(candidates, key=lambda found: (_is_placeholder(found), found.rank)):
        earlier = best.setdefault(found.name, found)
        # Given names and surnames may have a label each, and so may a site's code and a morphology's.
        is_part = found.name == "laboratory_codes" or (found.name == "patient_name" and earlier.rank > 0)
        if is_part and found.value not in earlier.value:
            best[found.name] = earlier._replace(value=_joined_values(earlier, found))
    return {name: found for name, found in best.items() if found.value}


def _joined_values(first: HeaderField, second: HeaderField) -> str:
    """Return two parts of one field as one value. A name becomes "Surnames, Given names"."""
    are_surnames = [bool(re.search("ape|cognom|surname", part.label)) for part in (first, second)]
    if first.name != "patient_name" or are_surnames[0] == are_surnames[1] or "," in first.value:
        return f"{first.value} {second.value}"
    return f"{first.value}, {second.value}" if are_surnames[0] else f"{second.value}, {first.value}"


def _is_placeholder(found: HeaderField) -> bool:
    if found.name.endswith("date"):
        with suppress(CodificaError):
            return not read_date(found.value)
        return True
    return found.name in ("patient", "report_number") and not id_key(found.value)


def add_header(note: Document, report: PrintedReport) -> None:
    """Give a note its header's fields as columns, with their evidence. Dates are ISO, and the best is also `date`."""
    fields = dict(report.fields)
    dates = sorted((fields[name] for name in REPORT_DATES if name in fields), key=_is_placeholder)
    for name, found in (fields | ({"date": dates[0]} if dates else {})).items():
        # The century of a birth in "25" depends on the report's date.
        is_date = name.endswith("date") and not _is_placeholder(found)
        is_date &= name != "birth_date" or bool(re.search(r"\d{4}", found.value))
        # A table's own column wins.
        if name not in note.columns:
            note.columns[name] = read_date(found.value).isoformat() if is_date else found.value
            note.evidence.append(Evidence(name, found.start - report.start, found.end - report.start))
