"""A patient's primaries, from the tumours of all their reports, by the IARC rules of 2004."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from codifica.core.record import Tumour
from codifica.registry.codes import group_breadth, is_listed, is_malignant, is_systemic, may_be_same_type, site_group
from codifica.registry.confidence import SITE_NOT_KNOWN


class ReportedTumour(NamedTuple):
    """A reportable tumour in one report."""

    report: str
    #: The report's date in ISO form, or None if it could not be read.
    date: str | None
    tumour: Tumour
    #: Reasons for review that concern the whole report, such as a doubt about whose it is.
    doubts: tuple[str, ...] = ()


def find_primaries(patient: str | None, reported: Iterable[ReportedTumour]) -> list[dict[str, Any]]:
    """Return a row for each of a patient's primaries, earliest first. The order of the reports plays no part."""
    groups: list[list[ReportedTumour]] = []
    # The morphologies of each group, which has few of them however many reports it has.
    types: list[set[str]] = []
    # The best known tumours come first, so that a vague one finds its primary whenever it was reported.
    for entry in sorted(reported, key=_best_known_first):
        if matching := [n for n, group in enumerate(groups) if _is_same_primary(group[0].tumour, entry.tumour)]:
            best = max(matching, key=lambda n: _primary_fit(groups[n][0].tumour.topography, types[n], entry.tumour))
            groups[best].append(entry)
            types[best].add(entry.tumour.morphology)
        else:
            groups.append([entry])
            types.append({entry.tumour.morphology})
    groups = [sorted(group, key=_earliest_first) for group in groups]
    rows = []
    for group in sorted(groups, key=lambda group: _earliest_first(group[0])):
        rows.append(_primary_row(patient, group, [other[0].tumour for other in groups if other is not group]))
    return rows


def _is_same_primary(first: Tumour, second: Tumour) -> bool:
    """Apply the IARC rules: one primary for each site group (3) and morphology group (4.2), whatever the time (1)."""
    if not may_be_same_type(first.morphology, second.morphology):
        return False
    if is_systemic(first.morphology) and is_systemic(second.morphology):
        return True
    return site_group(first.topography) == site_group(second.topography) or _has_no_site(first) or _has_no_site(second)


def _has_no_site(tumour: Tumour) -> bool:
    return is_listed(tumour.topography, "ill_defined")


def _earliest_first(entry: ReportedTumour) -> tuple[str, ...]:
    return entry.date or "~", entry.report, entry.tumour.morphology, entry.tumour.topography


def _best_known_first(entry: ReportedTumour) -> tuple[Any, ...]:
    return _has_no_site(entry.tumour), group_breadth(entry.tumour.morphology), _earliest_first(entry)


def _primary_fit(site: str, morphologies: set[str], vague: Tumour) -> tuple[bool, ...]:
    """Rank a primary that a tumour of unknown site or unspecific morphology may belong to."""
    is_same_site = site_group(site) == site_group(vague.topography)
    is_invasive = any(morphology[5] == "3" for morphology in morphologies)
    return is_same_site, is_invasive, vague.morphology in morphologies, site[:3] != "C44"


def _morphology_rank(entry: ReportedTumour) -> tuple[Any, ...]:
    """Rank highest the invasive morphology, then the specific one, the primary's own tissue's, and the highest code."""
    morphology = entry.tumour.morphology
    is_specific = not is_listed(morphology, "unspecific")
    return morphology[5], -group_breadth(morphology), not entry.tumour.metastatic, is_specific, morphology


def _field_sources(group: Sequence[ReportedTumour]) -> dict[str, ReportedTumour]:
    """Return the report that gives each field of a primary, from its reports in order of time."""
    best_typed = max(group, key=_morphology_rank)
    by_site = sorted(group, key=lambda entry: (_has_no_site(entry.tumour), bool(entry.tumour.metastatic)))
    in_organ = [entry for entry in by_site if entry.tumour.topography[:3] == by_site[0].tumour.topography[:3]]
    return {
        "morphology": best_typed,
        "topography": next((entry for entry in in_organ if entry.tumour.topography[4] != "9"), in_organ[0]),
        "grade": max(by_site, key=lambda entry: (not entry.tumour.metastatic, entry.tumour.grade or "")),
        "laterality": next((entry for entry in in_organ if entry.tumour.laterality), in_organ[0]),
        "tnm": next((entry for entry in by_site if entry.tumour.tnm), best_typed),
        "metastatic": min(group, key=lambda entry: bool(entry.tumour.metastatic)),
    }


def _primary_row(
    patient: str | None, group: Sequence[ReportedTumour], other_primaries: Sequence[Tumour]
) -> dict[str, Any]:
    """Merge the tumours of one primary, which are in order of time, into its row."""
    sources, first_date = _field_sources(group), group[0].date
    fields = {name: getattr(entry.tumour, name) for name, entry in sources.items()}
    # The primary's own tissue beats a metastasis, and a resection, which states the most facts, beats a biopsy.
    with_facts = [entry for entry in group if not entry.tumour.metastatic] or group
    with_facts = sorted(with_facts, key=lambda entry: -len(entry.tumour.facts))
    fact_sources = {name: entry for entry in reversed(with_facts) for name in entry.tumour.facts}
    facts = {name: entry.tumour.facts[name] for name, entry in fact_sources.items()}
    primary = replace(sources["morphology"].tumour, **fields, facts=facts)
    # Tumours that are diagnosed together in two organs of one IARC site group take the group's code.
    together = [entry.tumour for entry in group if entry.date == first_date and not _has_no_site(entry.tumour)]
    if len({tumour.topography[:3] for tumour in together}) > 1 and not is_systemic(primary.morphology):
        primary.topography = site_group(primary.topography)
    # The row is only as sure as the least sure report that it takes a field from.
    deciding = [entry.tumour for name, entry in sources.items() if fields[name]]
    primary.score = min((tumour.score for tumour in deciding if tumour.score is not None), default=None)
    reasons = [reason for tumour in deciding for reason in tumour.reasons] + _merging_doubts(group, other_primaries)
    reasons += [doubt for entry in group for doubt in entry.doubts]
    primary.reasons = [reason for reason in dict.fromkeys(reasons) if reason != SITE_NOT_KNOWN or _has_no_site(primary)]
    primary.needs_review = bool(primary.reasons)
    evidence = []
    for name, entry in (sources | fact_sources).items():
        evidence += [{"report": entry.report, **span.to_dict()} for span in entry.tumour.evidence if span.field == name]
    return {
        "patient": patient,
        "date": first_date,
        **primary.to_dict(),
        "evidence": evidence,
        "omop": f"{primary.morphology}-{primary.topography}",
        "reports": list(dict.fromkeys(entry.report for entry in group)),
    }


def _merging_doubts(group: Sequence[ReportedTumour], other_primaries: Sequence[Tumour]) -> list[str]:
    """Return the reasons why a coder should check that these tumours are one primary, and a new one (IARC rule 2)."""
    tumours, first = [entry.tumour for entry in group], group[0].tumour
    sided = [tumour for tumour in tumours if tumour.laterality and not tumour.metastatic]
    sides = {(tumour.topography[:3], tumour.laterality) for tumour in sided}
    has_two_sides = len(sides) > len({organ for organ, _ in sides})
    cancers = [other.morphology for other in other_primaries if is_malignant(other.morphology)]
    is_alike = first.morphology in cancers and is_listed(first.topography, "common_metastatic")
    is_only_metastatic = all(tumour.metastatic for tumour in tumours)
    doubts = {
        "a report has no readable date": any(entry.date is None for entry in group),
        "a report with no primary site was counted with it": len(set(map(_has_no_site, tumours))) > 1,
        "tumours on both sides were counted as one": has_two_sides and not is_systemic(first.morphology),
        "it may be a metastasis of another of the patient's primaries": is_alike or (cancers and is_only_metastatic),
    }
    return [reason for reason, holds in doubts.items() if holds]
