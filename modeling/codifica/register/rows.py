"""A patient's primaries as rows: from their reports, the registry's known cases, and a coder's decisions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from codifica.core.record import Tumour
from codifica.io.identifiers import id_key
from codifica.register.summary import Person, Summary
from codifica.registry.checks import failed_row_checks
from codifica.registry.codes import UNKNOWN_SITE, site_group
from codifica.registry.icd10 import icd10_code
from codifica.registry.primaries import MAY_BE_INCIDENT, ReportedTumour, diagnosis_end, group_tumours, primary_row
from codifica.registry.values import fact_types

#: The fields that a coder confirms, and may edit besides the facts.
CODED_FIELDS = ("date", "topography", "morphology", "grade", "laterality", "tnm", "basis", "incident")
PERSON_FIELDS = ("sex", "birth_date")
#: The key of a report's patient, where it has no id, is this and the report's key. No id begins so.
UNIDENTIFIED = " "
_NO_PATIENT = "the report has no patient id"
_TWO_PEOPLE = "the patient's id has two sexes, birth dates or names"
_LOOKALIKE = "another patient looks like the same person"
_MAY_BE_KNOWN = "it is unclear whether this is one of the registry's known cases"
CHANGED = "it has changed since a coder decided on it"
_UNCONFIRMED = "a coder has changed it and not confirmed it"
#: An id that this many people share is a placeholder, and each further report of it stands alone.
_MOST_PEOPLE = 20


class Report(NamedTuple):
    """A report that counts, with the date and the doubts that its other versions give it."""

    key: int
    summary: Summary
    date: str | None
    doubts: Sequence[str]


class Member(NamedTuple):
    """One tumour of a report, as part of a primary."""

    report: Report
    position: int
    reported: ReportedTumour

    @property
    def mark(self) -> "Mark":
        return mark_of(self.report, self.position, self.reported.tumour.topography, self.reported.tumour.morphology)


class Mark(NamedTuple):
    """What a tumour is recognised by, once its report has been corrected or amended. It is a row of `members`."""

    report: int
    position: int
    #: The report's number, or else its key.
    number: str
    organ: str
    histology: str


def mark_of(report: Report, position: int, topography: str, morphology: str) -> Mark:
    return Mark(report.key, position, report.summary.number or str(report.key), site_group(topography), morphology[:4])


@dataclass
class Case:
    """The tumours that are one primary, in order of time, and the registry's known cases that are the same."""

    person: Person
    members: list[Member] = field(default_factory=list)
    known: list[Mapping[str, Any]] = field(default_factory=list)
    #: The primary to which a coder has pinned its tumours.
    pinned_to: str | None = None
    #: Whether a coder has said which known case it is, or that it is none.
    is_linked: bool = False

    @property
    def reported(self) -> list[ReportedTumour]:
        return [member.reported for member in self.members]


class Patient:
    """One patient's reports and known cases, divided among the people whom they describe."""

    def __init__(self, key: str, reports: Sequence[Report], known: Sequence[Mapping[str, Any]]) -> None:
        self.known = known
        self.people: list[Person] = []
        self._reports = [(self._person_number(Person(*report.summary.person)), report) for report in reports]
        self._known_people = [self._person_number(known_person(case)) for case in known]
        # An id is shown as it was written, unless it was written in several ways.
        spellings = {report.summary.patient for report in reports if report.summary.tumours}
        own = [spelling for spelling in spellings if id_key(spelling) == key]
        self.shown_id = own[0] if len(own) == 1 else None if key.startswith(UNIDENTIFIED) else key

    def _person_number(self, person: Person) -> int:
        for number, earlier in enumerate(self.people[:_MOST_PEOPLE]):
            if earlier.may_be(person):
                self.people[number] = earlier.completed_by(person)
                return number
        self.people.append(person)
        return len(self.people) - 1

    def cases(self, pins: Mapping[tuple[int, int], str]) -> list[Case]:
        """Return the primaries that some report has, earliest first. `pins` holds a coder's merges and splits."""
        sources: dict[int, Member | Mapping[str, Any]] = {}
        by_person: dict[int, list[ReportedTumour]] = defaultdict(list)
        for number, report in self._reports:
            for position, tumour, sample in report.summary.tumours:
                doubts = (*report.summary.doubts, *report.doubts)
                # By key, since reports may share an id. The id comes first, so that it settles any tie.
                name = f"{report.summary.id}\0{report.key}"
                by_person[number].append(ReportedTumour(name, report.date, Tumour.from_dict(tumour), doubts, sample))
                sources[id(by_person[number][-1])] = Member(report, position, by_person[number][-1])
        for number, known in zip(self._known_people, self.known, strict=True):
            tumour = Tumour(known["morphology"], known["topography"], laterality=known["laterality"])
            by_person[number].append(ReportedTumour("", known["date"], tumour))
            sources[id(by_person[number][-1])] = known
        cases: dict[object, Case] = {}
        for number, reported in by_person.items():
            for group in group_tumours(reported):
                entries = [sources[id(entry)] for entry in group]
                pinned = [pins.get((e.report.key, e.position)) if isinstance(e, Member) else None for e in entries]
                # A tumour that came after the coder's decision goes with the first that it would have joined.
                usual = next(filter(None, pinned), None)
                for entry, pin in zip(entries, pinned, strict=True):
                    case = cases.setdefault(
                        pin or usual or id(group[0]), Case(self.people[number], pinned_to=pin or usual)
                    )
                    if isinstance(entry, Member):
                        case.members.append(entry)
                    else:
                        case.known.append(entry)
        for case in cases.values():
            case.members.sort(key=_earliest_first)
        return sorted(
            (case for case in cases.values() if case.members), key=lambda case: _earliest_first(case.members[0])
        )

    def link(self, case: Case, decision: Mapping[str, Any]) -> None:
        """Give a primary the known case that a coder has chosen for it, if they have."""
        if "link" in decision:
            case.known = [known for known in self.known if known["id"] == decision["link"]["known_case"]]
            case.is_linked = True

    def model_rows(self, cases: Sequence[Case], has_lookalike: bool) -> list[dict[str, Any]]:
        """Return the primaries' rows before any decision on them. Reports are named by their ids and keys."""
        groups: dict[int, list[list[ReportedTumour]]] = defaultdict(list)
        for case in cases:
            groups[id(case.person)].append(case.reported)
        others = (
            [group for group in groups[id(case.person)] if group[0] is not case.members[0].reported] for case in cases
        )
        return [
            self._model_row(case, other_groups, has_lookalike) for case, other_groups in zip(cases, others, strict=True)
        ]

    def _model_row(self, case: Case, others: Sequence[list[ReportedTumour]], has_lookalike: bool) -> dict[str, Any]:
        row = primary_row(self.shown_id, case.reported, others)
        ages = (member.report.summary.age for member in case.members if member.report.date == row["date"])
        row |= {"sex": case.person.sex, "birth_date": case.person.birth_date}
        row |= {"age": next((age for age in ages if age is not None), None), "case": "new", "known_case": None}
        is_in_doubt = not case.is_linked and self._may_be_known(row, case)
        if case.known and not is_in_doubt:
            row = _as_known(row, case.known[0])
        elif case.known and _is_same_diagnosis(row, case.known[0]) and not _is_other_side(row, case.known[0]):
            # A doubt keeps what its reports say. Once confirmed, this one brings the known case up to date.
            row["known_case"] = case.known[0]["id"]
        doubts = {
            _NO_PATIENT: self.shown_id is None,
            _TWO_PEOPLE: len(self.people) > 1,
            _LOOKALIKE: has_lookalike,
            _MAY_BE_KNOWN: is_in_doubt,
        }
        reasons = [*row.get("reasons", ()), *(reason for reason, holds in doubts.items() if holds)]
        return row | {"reasons": reasons} | ({"case": "doubt"} if is_in_doubt else {})

    def _may_be_known(self, row: Mapping[str, Any], case: Case) -> bool:
        """Return whether a coder should say if a primary is new, or more on a case that the registry has."""
        if not case.known:
            has_same_site = any(
                site_group(known["topography"]) == site_group(row["topography"]) for known in self.known
            )
            return bool(self.known) and (has_same_site or not row["incident"] or len(self.people) > 1)
        known = case.known[0]
        is_earlier = bool(known["date"] and row["date"]) and known["date"] > diagnosis_end(row["date"])
        # A resection may show more than the biopsy from which the registry coded the case.
        is_recoded = (row["topography"][:3], row["morphology"]) != (known["topography"][:3], known["morphology"])
        is_recoded = is_recoded and _is_same_diagnosis(row, known)
        has_no_site = UNKNOWN_SITE in (row["topography"], known["topography"])
        return len(case.known) > 1 or _is_other_side(row, known) or is_earlier or is_recoded or has_no_site


def _is_other_side(row: Mapping[str, Any], known: Mapping[str, Any]) -> bool:
    return {known["laterality"], row.get("laterality")} == {"left", "right"}


def _is_same_diagnosis(row: Mapping[str, Any], known: Mapping[str, Any]) -> bool:
    """Return whether a primary's reports are of the known case's first four months, or earlier."""
    return bool(known["date"] and row["date"]) and row["date"] <= diagnosis_end(known["date"])


def known_person(case: Mapping[str, Any]) -> Person:
    return Person(case["sex"], case["birth_date"], case["name"])


def _earliest_first(member: Member) -> tuple[Any, ...]:
    report = member.report
    return report.date or "~", report.summary.id, report.summary.version["tumours"], member.position, report.key


def _as_known(row: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row with the registry's own date and codes. Reports that came after its diagnosis add no field."""
    stated = {name: known[name] for name in ("date", "topography", "morphology", "laterality") if known[name]}
    is_later = not _is_same_diagnosis(row, known)
    later = ("grade", "tnm", *row.get("facts", ())) if is_later else ()
    kept = _without_sources(row, [*stated, *later]) | stated | {"case": "known", "known_case": known["id"]}
    kept["reasons"] = [reason for reason in row.get("reasons", ()) if reason != MAY_BE_INCIDENT]
    if is_later:
        kept = {name: value for name, value in kept.items() if name not in ("grade", "tnm", "facts")}
        kept |= {"incident": False, "age": None}
    return kept | ({} if known["morphology"] == row["morphology"] else {"description": None})


def _without_sources(row: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Return a row in which no report is named as the source of some fields."""
    sources = {name: report for name, report in row["sources"].items() if name not in names}
    return {**row, "sources": sources, "evidence": [span for span in row["evidence"] if span["field"] not in names]}


def field_value(row: Mapping[str, Any], name: str) -> Any:
    return row.get("facts", {}).get(name) if name in fact_types() else row.get(name)


def coded_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: row.get(name) for name in CODED_FIELDS}


def decided_row(model_row: Mapping[str, Any], case: Case, decision: Mapping[str, Any]) -> dict[str, Any]:
    """Return a primary's final row: with a coder's edits, what follows from its codes, and its state of review."""
    edits = {name: value for name, (value, _) in decision.get("edits", {}).items()}
    row = _without_sources(model_row, list(edits)) | {name: edits[name] for name in edits if name not in fact_types()}
    facts = row.get("facts", {}) | {name: edits[name] for name in edits if name in fact_types()}
    row["facts"] = {name: value for name, value in facts.items() if value is not None}
    if row["morphology"] != model_row["morphology"]:
        row["description"] = None
    row |= {
        "icd10": icd10_code(row["topography"], row["morphology"]),
        "omop": f"{row['morphology']}-{row['topography']}",
    }
    if row["birth_date"] and row["date"]:
        row["age"] = (int(row["date"].replace("-", "")) - int(row["birth_date"].replace("-", ""))) // 10_000
    if edits:
        # The checks that the model's fields failed are made again, on the coder's.
        mended = failed_row_checks(model_row)
        row["reasons"] = [reason for reason in row["reasons"] if reason not in mended]
    reviews = [member.report.summary.review for member in case.members]
    are_notes_done = all(review and review[0] == "done" for review in reviews)
    # A coder who finished a note has seen the checks that its tumour fails.
    reasons = list(dict.fromkeys([*row["reasons"], *([] if are_notes_done and not edits else failed_row_checks(row))]))
    reasons = [reason for reason in reasons if reason != MAY_BE_INCIDENT or "incident" not in edits]
    row["age"] = row["age"] if row["age"] is None or row["age"] >= 0 else None
    review, reviewer, reviewed_at = None, None, None
    if confirmed := decision.get("confirmed"):
        if confirmed["fields"] == coded_fields(row) and set(reasons) <= set(confirmed["reasons"]):
            review, reasons = "corrected" if edits or decision.get("is_pinned") else "confirmed", []
            reviewer, reviewed_at = confirmed["who"], confirmed["at"]
            row["case"] = "known" if row["known_case"] else "new"
        else:
            reasons.append(CHANGED)
    elif decision.get("reopened"):
        reasons.append(decision["reopened"])
    elif edits or decision.keys() & {"is_pinned", "link"}:
        reasons.append(_UNCONFIRMED)
    elif are_notes_done and not reasons:
        is_corrected = any(member.reported.tumour.review in ("corrected", "added") for member in case.members)
        review = "corrected" if is_corrected else "confirmed"
        _, reviewer, reviewed_at = max(reviews, key=lambda review: review[2])
    row |= {"needs_review": bool(reasons), "reasons": reasons}
    row |= {"review": review, "reviewer": reviewer or None, "reviewed_at": reviewed_at or None}
    # As in a record, a tumour's field that is not stated is left out.
    optional = ("description", "grade", "laterality", "tnm", "facts", "reasons")
    return {name: value for name, value in row.items() if value or name not in optional}
