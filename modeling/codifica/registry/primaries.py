"""A patient's primaries, from the tumours of all their reports, by the IARC rules of 2004."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from codifica.core.record import Tumour
from codifica.registry.checks import SITE_NOT_KNOWN
from codifica.registry.codes import (
    group_breadth,
    is_among,
    is_malignant,
    is_systemic,
    may_be_same_type,
    rules,
    site_group,
)
from codifica.registry.morphology import tables


class Sighting(NamedTuple):
    """A reportable tumour in one report."""

    report: str
    #: ISO, or None if the report's could not be read.
    date: str | None
    tumour: Tumour


def find_primaries(patient: str, sightings: Iterable[Sighting]) -> list[dict[str, Any]]:
    """As rows, earliest first. The order of the sightings plays no part."""
    groups: list[list[Sighting]] = []
    # The best known come first, so that a vague one finds its primary whenever it was reported.
    for sighting in sorted(sightings, key=lambda its: (_vagueness(its.tumour), _in_time(its))):
        kin = [group for group in groups if is_same_primary(group[0].tumour, sighting.tumour)]
        if kin:
            max(kin, key=lambda group: _fit(group, sighting)).append(sighting)
        else:
            groups.append([sighting])
    groups = sorted((sorted(group, key=_in_time) for group in groups), key=lambda group: _in_time(group[0]))
    return [_row(patient, group, [other for other in groups if other is not group]) for group in groups]


def is_same_primary(first: Tumour, second: Tumour) -> bool:
    """Time plays no part, and nor does the side."""
    if not may_be_same_type(first.morphology, second.morphology):
        return False
    if is_systemic(first.morphology) and is_systemic(second.morphology):
        return True
    return site_group(first.topography) == site_group(second.topography) or any(map(_has_no_site, (first, second)))


def _has_no_site(tumour: Tumour) -> bool:
    return is_among(tumour.topography, rules()["ill_defined"])


def _vagueness(tumour: Tumour) -> tuple[bool, int]:
    return _has_no_site(tumour), group_breadth(tumour.morphology)


def _in_time(sighting: Sighting) -> tuple[str, ...]:
    return sighting.date or "~", sighting.report, sighting.tumour.morphology, sighting.tumour.topography


def _fit(group: Sequence[Sighting], sighting: Sighting) -> tuple[bool, ...]:
    """Of the primaries that a vague sighting may belong to."""
    tumours, vague = [its.tumour for its in group], sighting.tumour
    return (
        site_group(tumours[0].topography) == site_group(vague.topography),
        any(its.morphology[5] == "3" for its in tumours),
        any(its.morphology == vague.morphology for its in tumours),
        tumours[0].topography[:3] != "C44",
    )


def _row(patient: str, group: Sequence[Sighting], others: Sequence[Sequence[Sighting]]) -> dict[str, Any]:
    """`group` is in order of time."""
    typed = max(group, key=lambda its: _type_rank(its.tumour))
    located = sorted(group, key=lambda its: (_has_no_site(its.tumour), bool(its.tumour.metastatic)))
    organ = [its for its in located if its.tumour.topography[:3] == located[0].tumour.topography[:3]]
    sources = {
        "morphology": typed,
        "topography": next((its for its in organ if its.tumour.topography[4] != "9"), organ[0]),
        "grade": max(located, key=lambda its: (not its.tumour.metastatic, its.tumour.grade or "")),
        "laterality": next((its for its in organ if its.tumour.laterality), organ[0]),
        "tnm": next((its for its in located if its.tumour.tnm), typed),
        "metastatic": min(group, key=lambda its: bool(its.tumour.metastatic)),
    }
    tumour = replace(typed.tumour, **{name: getattr(its.tumour, name) for name, its in sources.items()})
    # A resection, which states the most, beats a biopsy, and the primary's own tissue beats a metastasis.
    by_facts = sorted(group, key=lambda its: (bool(its.tumour.metastatic), -len(its.tumour.facts)))
    by_facts = [its for its in by_facts if bool(its.tumour.metastatic) == bool(by_facts[0].tumour.metastatic)]
    fact_sources = {name: its for its in reversed(by_facts) for name in its.tumour.facts}
    tumour.facts = {name: its.tumour.facts[name] for name, its in fact_sources.items()}
    together = {
        its.tumour.topography[:3] for its in group if its.date == group[0].date and not _has_no_site(its.tumour)
    }
    if len(together) > 1 and not is_systemic(tumour.morphology):
        tumour.topography = site_group(tumour.topography)
    # The row is only as sure as the least sure report that it takes a field from.
    deciding = [its.tumour for name, its in sources.items() if getattr(its.tumour, name)]
    tumour.score = min((its.score for its in deciding if its.score is not None), default=None)
    tumour.reasons = list(dict.fromkeys([*(r for its in deciding for r in its.reasons), *_doubts(group, others)]))
    if not _has_no_site(tumour):
        tumour.reasons = [reason for reason in tumour.reasons if reason != SITE_NOT_KNOWN]
    tumour.needs_review = bool(tumour.reasons)
    evidence = [
        {"report": its.report, **span.to_dict()}
        for name, its in (sources | fact_sources).items()
        for span in its.tumour.evidence
        if span.field == name
    ]
    return {
        "patient": patient,
        "date": group[0].date,
        **tumour.to_dict(),
        "evidence": evidence,
        "omop": f"{tumour.morphology}-{tumour.topography}",
        "reports": list(dict.fromkeys(its.report for its in group)),
    }


def _type_rank(tumour: Tumour) -> tuple[Any, ...]:
    """Any invasion makes it malignant. Then the specific type wins, the primary's own, and the highest code."""
    morphology = tumour.morphology
    is_specific = not is_among(morphology, tables()["unspecific"])
    return morphology[5], -group_breadth(morphology), not tumour.metastatic, is_specific, morphology


def _may_come_from(tumours: Sequence[Tumour], primary: Tumour) -> bool:
    first = tumours[0]
    is_alike = first.morphology == primary.morphology and is_among(first.topography, rules()["common_metastatic"])
    return is_alike or all(its.metastatic for its in tumours)


def _doubts(group: Sequence[Sighting], others: Sequence[Sequence[Sighting]]) -> list[str]:
    tumours = [its.tumour for its in group]
    sides = {(its.topography[:3], its.laterality) for its in tumours if its.laterality and not its.metastatic}
    rivals = [other[0].tumour for other in others if is_malignant(other[0].tumour.morphology)]
    doubts = {
        "a report has no readable date": any(its.date is None for its in group),
        "a report with no primary site was counted with it": len({*map(_has_no_site, tumours)}) > 1,
        "tumours on both sides were counted as one": len(sides) > len(dict(sides))
        and not is_systemic(tumours[0].morphology),
        "it may be a metastasis of another of the patient's primaries": any(
            _may_come_from(tumours, its) for its in rivals
        ),
    }
    return [reason for reason, holds in doubts.items() if holds]
