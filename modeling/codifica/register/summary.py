"""What the register keeps of a report: its patient, its version and its tumours, without its text."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from codifica.core.record import Document
from codifica.io import details
from codifica.io.exports.canreg import patient_details
from codifica.register.versions import states_harmless_diagnosis
from codifica.registry.confidence import EMPTY_TEXT
from codifica.registry.samples import describe_sample
from codifica.registry.second_opinion import READING_DOUBTS, recorded_tumours
from codifica.registry.stage import sex_in
from codifica.text.labels import fields_named, heading_words


class Person(NamedTuple):
    """What reports say of their patient, which tells two people with one id apart, and one with two ids."""

    sex: str | None
    birth_date: str | None
    name: str

    @property
    def name_words(self) -> set[str]:
        """The words of the name, without initials and particles."""
        return {word for word in heading_words(self.name) if len(word) > 2} - {"del", "las", "los", "dos"}

    def may_be(self, other: "Person") -> bool:
        ours, theirs = self.name_words, other.name_words
        has_other_name = bool(ours and theirs) and ours.isdisjoint(theirs)
        return not has_other_name and all(a == b for a, b in zip(self[:2], other[:2], strict=True) if a and b)

    def looks_like(self, other: "Person") -> bool:
        """Return whether both have one birth date, and one name but for a missing or misspelt word."""
        shared = self.name_words & other.name_words
        differs = min(len(self.name_words - shared), len(other.name_words - shared))
        return bool(self.birth_date) and self[1] == other[1] and len(shared) > 1 and differs < 2 and self.may_be(other)

    def completed_by(self, other: "Person") -> "Person":
        return Person(self.sex or other.sex, self.birth_date or other.birth_date, self.name or other.name)


class Summary(NamedTuple):
    """A report, in JSON's types."""

    id: str
    #: The file and line, for messages, or else the id.
    place: str
    #: The patient's id as it is written.
    patient: str | None
    number: str | None
    date: str | None
    person: Sequence[Any]
    age: int | None
    #: The patient's names and address, for CanReg5.
    details: Mapping[str, str]
    #: Each recorded tumour's place in the record, its fields, and what `describe_sample` says of it.
    tumours: Sequence[Sequence[Any]]
    #: Why the report was hard to read.
    doubts: Sequence[str]
    is_empty: bool
    is_flagged: bool
    #: The state of the note's review, the coder and the time, if a coder has worked on it.
    review: Sequence[str]
    #: The fields of its `Version`.
    version: Mapping[str, Any]


def summarise(report: Document, patient: str | None, date: str | None, place: str) -> Summary:
    status, recorded = details.report_status(report), recorded_tumours(report)
    dates = details.ReportColumns().dates(report)
    sample_dates = [dates[name] for name in dates if fields_named(name).keys() & {"sampling_date", "reception_date"}]
    is_touched = report.review in ("started", "done")
    version = {
        "is_sample_date": date in sample_dates,
        "issued": max([*dates.values(), date or ""]),
        "serial": details.report_version(report),
        "status": status,
        "digest": _digest(report),
        "is_whole": bool(report.tumours) or states_harmless_diagnosis(report.text),
        "tumours": [(tumour.topography[:3], tumour.morphology[:4]) for tumour in report.tumours or ()],
        "is_reportable": bool(recorded),
        "review": f"{report.review == 'done':d}{report.reviewed_at or ''}" if is_touched else "",
    }
    positions = {id(tumour): position for position, tumour in enumerate(report.tumours or ())}
    doubts = "" if report.review == "done" else str(report.columns.get(READING_DOUBTS) or "")
    return Summary(
        id=report.id,
        place=place,
        patient=patient,
        number=details.report_number(report, status, patient),
        date=date,
        person=Person(sex_in(report.columns), details.birth_date(report, date), details.patient_name(report)),
        age=details.stated_age(report),
        details=patient_details(report) if recorded else {},
        tumours=[(positions[id(tumour)], tumour.to_dict(), describe_sample(report, tumour)) for tumour in recorded],
        doubts=[doubt for doubt in doubts.split("; ") if doubt],
        is_empty=EMPTY_TEXT in report.reasons and not report.tumours,
        is_flagged=bool(report.needs_review),
        review=[str(report.review), report.reviewer or "", report.reviewed_at or ""] if is_touched else [],
        version=version,
    )


def _digest(report: Document) -> str:
    """Return a hash of the text without its spacing and its patient's id, which a laboratory may correct."""
    text = report.text
    for span in report.evidence:
        if span.field == "patient":
            text = text[: span.start] + text[span.end :]
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:24]
