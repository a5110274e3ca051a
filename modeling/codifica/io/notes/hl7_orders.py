"""What an HL7 result message (ORU) says: for each order, its patient, its status and the sections of its report."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain

from codifica.core.errors import CodificaError
from codifica.core.task import NO_LOCAL_RULES
from codifica.io.identifiers import clean_id
from codifica.io.notes.hl7_messages import Segment, component_of
from codifica.text.lines import Lexicon
from codifica.text.words import wording

PRELIMINARY, FINAL, CORRECTED, CANCELLED = "preliminary", "final", "corrected", "cancelled"
#: The result statuses of OBR-25 and OBX-11 that are not final.
_STATUSES = dict.fromkeys("PARISO", PRELIMINARY) | dict.fromkeys("CM", CORRECTED) | {"X": CANCELLED}
_WITHDRAWN = ("D", "W", "X")
_CANCELLING_CONTROLS = ("CA", "OC", "CR")
#: The types of a hospital's own number, best first. HC is HL7's health card, but some use it for "historia clínica".
_RECORD_NUMBER_TYPES = ("MR", "NHC", "PI", "HC")
_SEXES = {"M": "male", "H": "male", "V": "male", "F": "female"}
_CODED_TYPES = ("CE", "CWE", "CNE", "CF")
#: Spanish headings for the LOINC codes of a pathology report, and for the standard's own suffixes and the like.
_HEADINGS = {
    code: heading
    for heading, codes in {
        "MUESTRA": "22633-2",
        "DATOS CLÍNICOS": "22636-5",
        "MACROSCOPIA": "22634-0 GDT",
        "MICROSCOPIA": "22635-7 MDT",
        "DIAGNÓSTICO": "22637-3 34574-4 IMP DIAG",
        "COMENTARIO": "22638-1",
        "ADENDA": "22639-9 35265-8 ADT",
        "INFORME": "11526-1 33746-9 60567-5 60568-3",
    }.items()
    for code in codes.split()
}
#: The sections that hold no diagnosis of their own.
_SUPPORTING = ("clinical_data", "history", "family_history", "macroscopy", "microscopy", "immunohistochemistry")
_SUPPORTING_SECTIONS = {*_SUPPORTING, "comment", "addendum"}
#: A morphology in SNOMED or ICD-O, or a site or tumour in ICD-O or ICD-10.
_TUMOUR_CODE = re.compile(r"M-?\d{4}/?\d|[89]\d{3}/\d|[CD]\d\d\.\d\d?")
#: The same without their punctuation, which only the name of the coding system tells from a local code.
_BARE_TUMOUR_CODE = re.compile(r"[89]\d{4}|[CD]\d{2,4}")
_TUMOUR_CODE_SYSTEM = re.compile(r"(?i)ICD|CIE|I10|SNM|SNOMED")
#: A code or a coding system's name, where the words for a specimen are expected.
_NOT_WORDS = re.compile(r"(?=\S*\d)\S+|TISS?|SCT|SNM|LN|L|")
_lexicon = lru_cache(Lexicon)


@dataclass(frozen=True)
class Observation:
    """One result (OBX) or comment (NTE)."""

    heading: str
    text: str
    #: The kind of section as in `text/layout.toml`, or else the heading. A correction replaces a section by this name.
    section: str
    #: `text`, `code` for a tumour's code with its description as the text, `attachment`, or `withdrawn`.
    form: str = "text"
    codes: tuple[str, ...] = ()
    #: The result's place in its message (OBX-1), and among those of its section (OBX-4).
    set_id: str = ""
    sub_id: str = ""

    @property
    def is_diagnosis(self) -> bool:
        return self.section == "diagnosis"

    @property
    def may_diagnose(self) -> bool:
        return self.section not in _SUPPORTING_SECTIONS


@dataclass
class Order:
    """An order (ORC, OBR) with its results. A report has one, or several that share its number."""

    number: str
    status: str
    #: The code of what was ordered (OBR-4).
    service: str
    specimen: str
    clinical_data: str
    #: When the result was issued (OBR-22), or else sent, and when it was sent (MSH-7). Both are digits that sort.
    time: tuple[str, str]
    patient: dict[str, str]
    dates: dict[str, str]
    observations: list[Observation] = field(default_factory=list)


def read_orders(segments: list[Segment], place: str) -> list[Order]:
    """Return the orders of a result message, each with the patient whose PID comes before it."""
    orders = [_order(segments[0], patient, group) for patient, group in _groups(segments, place)]
    if not orders:
        raise CodificaError(f"{place}: the HL7 result has no order (OBR); it may be cut short")
    return orders


def _groups(segments: list[Segment], place: str) -> list[tuple[Segment | None, list[Segment]]]:
    """Return each order's PID and its own segments."""
    groups: list[tuple[Segment | None, list[Segment]]] = []
    patient = None
    current: list[Segment] = []
    has_request = False
    for segment in segments:
        if segment.name == "PID":
            patient, current, has_request = segment, [], False
        elif segment.name in ("ORC", "OBR"):
            if has_request:
                current = []
            if not any(earlier.name in ("ORC", "OBR") for earlier in current):
                groups.append((patient, current))
            elif segment.name == "ORC":
                groups.append((patient, current := []))
            current.append(segment)
            has_request = segment.name == "OBR"
        elif segment.name in ("OBX", "SPM") or (segment.name == "NTE" and current):
            # A note that comes before any order is about the patient, and no part of a report.
            current.append(segment)
    grouped = {id(segment) for _, group in groups for segment in group}
    if any(segment.name == "OBX" and id(segment) not in grouped for segment in segments):
        raise CodificaError(f"{place}: the HL7 message has a result (OBX) that belongs to no order (OBR)")
    return groups


def _order(header: Segment, patient: Segment | None, segments: list[Segment]) -> Order:
    first = {segment.name: segment for segment in reversed(segments)}

    def value(*fields: str) -> str:
        """Return the first of some fields, such as "OBR-3", that is filled."""
        values = (first[name[:3]].value(int(name[4:])) for name in fields if name[:3] in first)
        return next(filter(None, values), "")

    observations = list(_observations(segments))
    sent = header.value(7)
    issued = value("OBR-22") or sent
    dates = {"sampling_date": value("SPM-17", "OBR-7"), "reception_date": value("SPM-18", "OBR-14")}
    request = first.get("OBR")
    return Order(
        number=next(filter(clean_id, map(value, ("OBR-3", "ORC-3", "OBR-2", "SPM-2", "ORC-2"))), ""),
        status=_status(value("ORC-1").upper(), value("OBR-25").upper(), segments, observations),
        service=value("OBR-4"),
        specimen=_specimen(segments),
        clinical_data="\n".join(request.lines(13)).strip() if request else "",
        time=(_sortable(issued), _sortable(sent)),
        patient=_patient(patient) if patient else {},
        dates={name: _day(time) for name, time in (dates | {"signing_date": issued}).items() if time},
        observations=observations,
    )


def _status(control: str, status: str, segments: list[Segment], observations: list[Observation]) -> str:
    """Return an order's status, from its control code (ORC-1), its own status (OBR-25) and its results' (OBX-11)."""
    results = {segment.value(11).upper() for segment in segments if segment.name == "OBX"}
    # A correction that only deletes a comment leaves the diagnosis standing.
    deletes_detail = status == "C" and not any(observation.may_diagnose for observation in observations)
    withdraws_all = bool(results) and results <= {*_WITHDRAWN} and not deletes_detail
    if control in _CANCELLING_CONTROLS or status == "X" or withdraws_all:
        return CANCELLED
    if "C" in results:
        return CORRECTED
    if status:
        return _STATUSES.get(status, FINAL)
    return PRELIMINARY if results & {"P", "R", "I", "S"} else FINAL


def _patient(segment: Segment) -> dict[str, str]:
    identifiers = [repetition for repetition in segment.repetitions(3) if clean_id(component_of(repetition, 1))]
    # Some senders put the identifier's type where its authority belongs.
    by_type = {
        component_of(identifier, position).upper(): identifier
        for position in (4, 5)
        for identifier in reversed(identifiers)
    }
    preferred = [by_type[kind] for kind in _RECORD_NUMBER_TYPES if kind in by_type] + identifiers
    surname, second_surname = segment.value(5), segment.value(6)
    if " " in surname and surname.endswith(f" {second_surname}"):
        second_surname = ""
    names = f"{surname} {second_surname}".strip(), f"{segment.value(5, 2)} {segment.value(5, 3)}".strip()
    columns = {
        "patient": component_of(preferred[0], 1) if preferred else segment.value(2),
        "patient_name": ", ".join(filter(None, names)),
        "birth_date": _day(segment.value(7)),
        "sex": _SEXES.get(segment.value(8).upper(), ""),
    }
    return {name: cell for name, cell in columns.items() if cell}


def _day(time: str) -> str:
    """Return a time stamp's day in ISO 8601, or the stamp itself if it gives no day."""
    if not (day := re.match(r"\d{4}-?\d\d-?\d\d", time)):
        return time
    try:
        return datetime.date.fromisoformat(day[0]).isoformat()
    except ValueError:
        return time


def _sortable(time: str) -> str:
    return re.sub(r"\D", "", re.sub(r"[-+]\d{4}$", "", time))[:14].ljust(14, "0")


def _specimen(segments: list[Segment]) -> str:
    """Return the words for each specimen's type, site and side (SPM-4, 8 and 9), or else those of OBR-15."""
    specimens = []
    for segment in segments:
        if segment.name == "SPM":
            coded = chain.from_iterable(segment.repetitions(number) for number in (4, 8, 9))
            specimens.append([_words([component[0] for component in value if component]) for value in coded])
    if not any(map(any, specimens)):
        sources = (source for segment in segments if segment.name == "OBR" for source in segment.repetitions(15))
        specimens = [list(map(_words, source)) for source in sources]
    names = (", ".join(dict.fromkeys(filter(None, words))) for words in specimens)
    return "; ".join(dict.fromkeys(filter(None, names)))


def _words(coded: list[str]) -> str:
    """Return a coded value's original text, its description, or its code if that is a word."""
    return next((text for text in (*coded[8:9], *coded[1:2], *coded[:1]) if not _NOT_WORDS.fullmatch(text)), "")


def _observations(segments: list[Segment]) -> Iterator[Observation]:
    result = None
    for segment in segments:
        if segment.name == "OBX":
            yield (result := _observation(segment))
        elif segment.name == "NTE" and not (result and result.form == "withdrawn"):
            yield Observation("COMENTARIO", "\n".join(segment.lines(3)), "comment")


def _observation(segment: Segment) -> Observation:
    value_type, status = segment.value(2).upper(), segment.value(11).upper()
    identifier: list[list[str]] = next(iter(segment.repetitions(3)), [[]])
    heading, section = _heading(tuple(identifier[0]), component_of(identifier, 2))
    observation = Observation(heading, "", section, set_id=segment.value(1), sub_id=segment.value(4))
    if status in _WITHDRAWN:
        return replace(observation, form="withdrawn")
    if value_type in ("ED", "RP"):
        data = "".join(component_of(value, 5) for value in segment.repetitions(5))
        return replace(observation, form="attachment", text=f"{segment.value(5, 4).lower()}:{data}")
    if value_type in _CODED_TYPES:
        values = [["&".join(component) for component in value] for value in segment.repetitions(5)]
        codes = tuple(code for value in values for code in _tumour_codes(value))
        text = "\n".join(filter(None, map(_description, values)))
    else:
        text = "\n".join(segment.lines(5))
        if value_type == "SN":
            text = "".join(part for value in segment.repetitions(5) for component in value for part in component)
        codes = (text.strip(),) if _TUMOUR_CODE.fullmatch(text.strip()) else ()
    if codes:
        return replace(observation, form="code", text=text, codes=codes, section=f"codes of {heading}")
    if text and (units := segment.value(6)):
        text = f"{text} {units}"
    # Some senders give an addendum the code of the diagnosis or of the whole report.
    if _section(re.split(r"[:.\n]", text.lstrip()[:80])[0]) == "addendum":
        section = "addendum"
    return replace(observation, text=text, section=section)


def _description(coded: list[str]) -> str:
    return next(filter(None, (*coded[8:9], *coded[1:2], *coded[4:5], *coded[:1])), "")


def _tumour_codes(coded: list[str]) -> Iterator[str]:
    """Yield a coded value's code and its alternate code, where they are a tumour's morphology or site."""
    for code, _, system in ((*coded[start : start + 3], "", "", "")[:3] for start in (0, 3)):
        code = code.upper()
        if _TUMOUR_CODE.fullmatch(code) or (_BARE_TUMOUR_CODE.fullmatch(code) and _TUMOUR_CODE_SYSTEM.search(system)):
            yield code


@lru_cache(maxsize=256)
def _heading(codes: tuple[str, ...], name: str) -> tuple[str, str]:
    """Return the heading and the section of a result, from the code and the text of its identifier (OBX-3)."""
    standard = next((_HEADINGS[code.upper()] for code in reversed(codes) if code.upper() in _HEADINGS), "")
    name = name or next((code for code in codes if not re.search(r"\d", code)), "")
    heading = (name if _section(name) or not standard else standard).upper().rstrip(": ")
    if section := _section(heading):
        return heading, section
    is_whole_report = wording(heading).partition(" ")[0] in ("", "informe", "texto", "report", "text")
    return heading, "diagnosis" if is_whole_report else heading


def _section(heading: str) -> str | None:
    section = _lexicon(NO_LOCAL_RULES).heading(wording(heading).split())
    # The report that a correction carries whole may be headed so, and is no addendum to the earlier one.
    if section == "addendum" and re.search("corregido|rectificado", wording(heading)):
        return "diagnosis"
    return None if section == "other" else section
