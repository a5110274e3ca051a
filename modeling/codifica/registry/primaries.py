"""A patient's primaries: which of the tumours in their reports are one, and the row that those reports give it.

The IARC rules of 2004 say which tumours are one primary. The reports of its first four months are its diagnosis.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from codifica.core.record import Tumour
from codifica.core.resources import read_resource
from codifica.registry.codes import (
    group_breadth,
    is_among,
    is_listed,
    is_malignant,
    is_systemic,
    may_be_same_type,
    site_group,
)
from codifica.registry.confidence import SITE_NOT_KNOWN
from codifica.registry.icd10 import icd10_code
from codifica.registry.samples import CYTOLOGY, HISTOLOGY_OF_METASTASIS, HISTOLOGY_OF_PRIMARY, UNKNOWN_BASIS

DIAGNOSIS_MONTHS = 4
#: A reason for review that no longer holds once the registry's own case of the primary is known.
MAY_BE_INCIDENT = "it is left out of incidence, but this may be its first diagnosis"
_BASES_WORST_FIRST = (UNKNOWN_BASIS, CYTOLOGY, HISTOLOGY_OF_METASTASIS, HISTOLOGY_OF_PRIMARY)
#: This sorts after every date.
_NO_DATE = "~"


class ReportedTumour(NamedTuple):
    """A reportable tumour in one report."""

    report: str
    #: The report's date in ISO form, or None if it could not be read.
    date: str | None
    tumour: Tumour
    #: Reasons for review that concern the whole report, such as a doubt about whose it is.
    doubts: tuple[str, ...] = ()
    #: What `describe_sample` returns for the tumour.
    sample: Mapping[str, Any] = MappingProxyType({})

    @property
    def known_from(self) -> str | None:
        """Return "metastasis", "recurrence" or "history", unless the report may be a primary's first diagnosis."""
        if self.tumour.metastatic:
            return "metastasis"
        year = self.sample.get("earlier_year")
        is_past = year and self.date and self.date > diagnosis_end(f"{year}-12-31")
        return self.sample.get("known_from") or ("history" if is_past else None)


class Primary(NamedTuple):
    """One primary tumour of a patient, with what the exports need besides its row."""

    row: dict[str, Any]
    #: The primary's number among the patient's, from 1, and how many primaries the patient has.
    number: int
    total: int
    #: What the reports say of the patient, by CanReg5's names.
    details: dict[str, str]


def group_tumours(reported: Iterable[ReportedTumour]) -> list[list[ReportedTumour]]:
    """Return the tumours of each of a patient's primaries, all in order of time. The input's order plays no part."""
    groups: list[list[ReportedTumour]] = []
    # The morphologies of each group, which has few of them however many reports it has.
    types: list[set[str]] = []
    # The best known tumours come first, so that a vague one finds its primary whenever it was reported.
    for entry in sorted(reported, key=_best_known_first):
        if matching := [number for number, group in enumerate(groups) if _may_join(group[0], entry)]:
            best = max(matching, key=lambda n: _primary_fit(groups[n][0], types[n], entry))
            groups[best].append(entry)
            types[best].add(entry.tumour.morphology)
        else:
            groups.append([entry])
            types.append({entry.tumour.morphology})
    primaries = [part for group in groups for part in _split_at_invasion(sorted(group, key=_earliest_first))]
    return sorted(primaries, key=lambda group: _earliest_first(group[0]))


def diagnosis_end(date: str | None) -> str:
    """Return the last day of a diagnosis that begins on a date. It is only compared, so it may be 30 February."""
    if date is None:
        return _NO_DATE
    year, month = divmod(int(date[:4]) * 12 + int(date[5:7]) - 1 + DIAGNOSIS_MONTHS, 12)
    return f"{year:04}-{month + 1:02}{date[7:]}"


def _has_no_site(tumour: Tumour) -> bool:
    return is_listed(tumour.topography, "ill_defined")


def _is_invasive(entry: ReportedTumour) -> bool:
    return entry.tumour.morphology[5] >= "3"


def _has_spread(entry: ReportedTumour) -> bool:
    return entry.known_from in ("recurrence", "metastasis")


def _earliest_first(entry: ReportedTumour) -> tuple[str, ...]:
    """Order by time. Report ids may repeat, so all that a row takes from a tumour breaks the ties."""
    tumour = entry.tumour
    rest = repr((tumour, entry.doubts, sorted(entry.sample.items())))
    return entry.date or _NO_DATE, entry.report, tumour.morphology, tumour.topography, rest


def _best_known_first(entry: ReportedTumour) -> tuple[Any, ...]:
    tumour = entry.tumour
    return _has_no_site(tumour), _has_spread(entry), group_breadth(tumour.morphology), _earliest_first(entry)


def _is_same_primary(first: Tumour, second: Tumour) -> bool:
    """Apply the IARC rules: one primary for each site group (3) and morphology group (4.2), whatever the time (1)."""
    if not may_be_same_type(first.morphology, second.morphology):
        return False
    if is_systemic(first.morphology) and is_systemic(second.morphology):
        return True
    return site_group(first.topography) == site_group(second.topography) or _has_no_site(first) or _has_no_site(second)


def _may_join(primary: ReportedTumour, entry: ReportedTumour) -> bool:
    """Return whether a tumour may be of a primary. A recurrence or a metastasis beside it is (IARC rule 2)."""
    if _is_same_primary(primary.tumour, entry.tumour):
        return True
    if not (_has_spread(entry) and may_be_same_type(primary.tumour.morphology, entry.tumour.morphology)):
        return False
    sites = primary.tumour.topography, entry.tumour.topography
    regions = read_resource("registry/primaries.toml")["neighbours"]
    is_beside = any(all(is_among(site, region) for site in sites) for region in regions)
    return is_beside and (primary.date or "") <= diagnosis_end(entry.date)


def _primary_fit(primary: ReportedTumour, morphologies: set[str], vague: ReportedTumour) -> tuple[bool, ...]:
    """Rank a primary that a tumour of unknown site or unspecific morphology may belong to."""
    site = primary.tumour.topography
    is_same_site = site_group(site) == site_group(vague.tumour.topography)
    is_invasive = any(morphology[5] == "3" for morphology in morphologies)
    is_known_by_then = (primary.date or "") <= diagnosis_end(vague.date)
    return is_same_site, is_invasive, is_known_by_then, vague.tumour.morphology in morphologies, site[:3] != "C44"


def _split_at_invasion(group: list[ReportedTumour]) -> list[list[ReportedTumour]]:
    """Part an invasive tumour from a precursor whose diagnosis had ended before it was found."""
    invasion = next((entry.date for entry in group if _is_invasive(entry)), None)
    if invasion is None or invasion <= diagnosis_end(group[0].date):
        return [group]
    precursors = sum((entry.date or _NO_DATE) < invasion for entry in group)
    return [group[:precursors], group[precursors:]]


def primary_row(
    patient: str | None, group: Sequence[ReportedTumour], other_groups: Sequence[Sequence[ReportedTumour]]
) -> dict[str, Any]:
    """Return the row of any tumours that are one primary. `other_groups` are the patient's other primaries."""
    group = sorted(group, key=_earliest_first)
    diagnosis = _diagnosis(group)
    sources = _field_sources(diagnosis, group)
    fields = {name: getattr(entry.tumour, name) for name, entry in sources.items()}
    fact_sources = _fact_sources(_best_samples(diagnosis))
    facts = {name: entry.tumour.facts[name] for name, entry in fact_sources.items()}
    primary = replace(sources["morphology"].tumour, **fields, facts=facts)
    if _spans_site_group(diagnosis) and not is_systemic(primary.morphology):
        primary.topography = site_group(sources["topography"].tumour.topography)
    sources = {name: entry for name, entry in sources.items() if fields[name] is not None}
    others = [other[0] for other in other_groups]
    known_from = _known_from(diagnosis, others)

    # The row is only as sure as the least sure report that it takes a field from.
    deciding = [entry.tumour for name, entry in sources.items() if fields[name]]
    primary.score = min((tumour.score for tumour in deciding if tumour.score is not None), default=None)
    reasons = [reason for tumour in deciding for reason in tumour.reasons]
    reasons += _merging_doubts(group, diagnosis, others)
    reasons += [MAY_BE_INCIDENT] if known_from in ("metastasis", "history") else []
    reasons += [doubt for entry in group for doubt in entry.doubts]
    primary.reasons = [reason for reason in dict.fromkeys(reasons) if reason != SITE_NOT_KNOWN or _has_no_site(primary)]
    primary.needs_review = bool(primary.reasons)

    # The primary's own tissue is its best proof, even if treatment came first and put the operation off.
    best_proof = max([*diagnosis, *(entry for entry in group if not _has_spread(entry))], key=_basis_rank)
    sources = {"date": group[0], **sources, "basis": best_proof, **fact_sources}
    evidence = []
    for name, entry in sources.items():
        evidence += [{"report": entry.report, **span.to_dict()} for span in entry.tumour.evidence if span.field == name]
    return {
        "patient": patient,
        "date": group[0].date,
        **primary.to_dict(),
        "evidence": evidence,
        "omop": f"{primary.morphology}-{primary.topography}",
        "icd10": icd10_code(primary.topography, primary.morphology),
        "basis": best_proof.sample.get("basis", UNKNOWN_BASIS),
        "incident": known_from is None,
        "known_from": known_from,
        "reports": list(dict.fromkeys(entry.report for entry in group)),
        "sources": {name: entry.report for name, entry in sources.items()},
    }


def _diagnosis(group: Sequence[ReportedTumour]) -> list[ReportedTumour]:
    """Return the reports that diagnose a primary, from all of its reports in order of time."""
    end = diagnosis_end(group[0].date)
    diagnosis = [entry for entry in group if (entry.date or _NO_DATE) <= end]
    # An invasive tumour is never hidden behind its precursor, though it has no date or a coder merged the two.
    invasive = [entry for entry in group if _is_invasive(entry)]
    if invasive and not any(map(_is_invasive, diagnosis)):
        return diagnosis + _diagnosis(invasive)
    return diagnosis


def _basis_rank(entry: ReportedTumour) -> int:
    return _BASES_WORST_FIRST.index(entry.sample.get("basis", UNKNOWN_BASIS))


def _sample_rank(entry: ReportedTumour) -> tuple[Any, ...]:
    """Rank highest the primary's own tissue, then a resection, and then a biopsy over a cytology."""
    return not _has_spread(entry), not entry.tumour.metastatic, bool(entry.sample.get("resection")), _basis_rank(entry)


def _best_first(entries: Iterable[ReportedTumour]) -> list[ReportedTumour]:
    """Sort by behaviour, by sample and by the number of facts. Those that are equal stay in order of time."""
    return sorted(
        entries,
        key=lambda entry: (entry.tumour.morphology[5], _sample_rank(entry), len(entry.tumour.facts)),
        reverse=True,
    )


def _best_samples(diagnosis: Sequence[ReportedTumour]) -> list[ReportedTumour]:
    """Return the samples that may give the grade, the stage and the facts, the best first.

    Those of an in-situ component, of the other side or of a metastasis describe another lesion than the best one.
    """
    ranked = _best_first(diagnosis)
    best = ranked[0]
    return [
        entry
        for entry in ranked
        if _is_invasive(entry) == _is_invasive(best) and _has_spread(entry) == _has_spread(best)
        if not _are_on_opposite_sides(entry.tumour, best.tumour)
    ]


def _are_on_opposite_sides(first: Tumour, second: Tumour) -> bool:
    return {first.laterality, second.laterality} == {"left", "right"}


def _field_sources(diagnosis: Sequence[ReportedTumour], group: Sequence[ReportedTumour]) -> dict[str, ReportedTumour]:
    """Return the report that gives each field of a primary."""
    samples = _best_samples(diagnosis)
    same_side = [entry for entry in diagnosis if not _are_on_opposite_sides(entry.tumour, samples[0].tumour)]
    best_typed = max(same_side, key=_morphology_rank)
    # An unspecific type gives way to the specific one that it was merged with, whenever that came (IARC rule 4.2).
    breadth = group_breadth(best_typed.tumour.morphology)
    narrower = (
        entry
        for entry in group
        if group_breadth(entry.tumour.morphology) < breadth
        if entry.tumour.morphology[5] == best_typed.tumour.morphology[5] and not _has_spread(entry)
    )
    # Likewise, a site that the diagnosis did not find may be found later.
    sited = [entry for entry in same_side if not _has_no_site(entry.tumour)]
    sited = sited or [entry for entry in group if not _has_no_site(entry.tumour)][:1] or same_side
    organ = min(sited, key=lambda entry: (_has_spread(entry), not _is_invasive(entry))).tumour.topography[:3]
    in_organ = _best_first(entry for entry in sited if entry.tumour.topography[:3] == organ)
    graded = [entry for entry in samples if entry.tumour.grade] or samples
    return {
        "morphology": next(narrower, best_typed),
        "topography": next((entry for entry in in_organ if entry.tumour.topography[4] != "9"), in_organ[0]),
        "grade": max(graded, key=lambda entry: (_sample_rank(entry), entry.tumour.grade or "")),
        "laterality": next((entry for entry in in_organ if entry.tumour.laterality), in_organ[0]),
        "tnm": max(samples, key=_stage_rank),
        "metastatic": min(diagnosis, key=lambda entry: bool(entry.tumour.metastatic)),
    }


def _morphology_rank(entry: ReportedTumour) -> tuple[Any, ...]:
    """Rank highest the invasive morphology, then the specific one, the best sample's, and the highest code."""
    morphology = entry.tumour.morphology
    is_specific = not is_listed(morphology, "unspecific")
    breadth = group_breadth(morphology)
    return morphology[5], -breadth, not _has_spread(entry), is_specific, _sample_rank(entry), morphology


def _stage_rank(entry: ReportedTumour) -> tuple[Any, ...]:
    """Rank highest a stage from before any treatment, then a pathological one, a resection's, and the highest T."""
    prefix, _, categories = (entry.tumour.tnm or "").partition("T")
    # A pathologist's stage with no prefix is pathological.
    kind = "r" not in prefix, "y" not in prefix, "c" not in prefix
    return bool(entry.tumour.tnm), kind, _sample_rank(entry), re.findall(r"\d", categories)


def _fact_sources(samples: Sequence[ReportedTumour]) -> dict[str, ReportedTumour]:
    """Return the best sample that states each fact. The two counts of nodes mean something only together."""
    sources: dict[str, ReportedTumour] = {}
    for entry in samples:
        has_nodes = any(name.startswith("nodes_") for name in sources)
        for name in entry.tumour.facts:
            if not (has_nodes and name.startswith("nodes_")):
                sources.setdefault(name, entry)
    return sources


def _spans_site_group(diagnosis: Sequence[ReportedTumour]) -> bool:
    """Return whether a primary was first found in two organs of one IARC site group, and so takes the group's code."""
    first = diagnosis[0]
    together = [entry for entry in diagnosis if (entry.date or entry.report) == (first.date or first.report)]
    sites = {entry.tumour.topography for entry in together if not (_has_no_site(entry.tumour) or _has_spread(entry))}
    return len({site[:3] for site in sites}) > 1 and len(set(map(site_group, sites))) == 1


def _known_from(diagnosis: Sequence[ReportedTumour], others: Sequence[ReportedTumour]) -> str | None:
    """Return how a prevalent primary came to be known, or None for an incident one."""
    first = diagnosis[0]
    presented_as = [entry.known_from for entry in diagnosis]
    if None in presented_as and "history" not in presented_as:
        return None
    # What is called the recurrence of an in-situ tumour is the first diagnosis of the invasive one.
    has_precursor = _is_invasive(first) and any(
        not _is_invasive(other) and _is_same_primary(other.tumour, first.tumour)
        for other in others
        if (other.date or _NO_DATE) < (first.date or "")
    )
    if has_precursor and set(presented_as) != {"metastasis"}:
        return None
    return first.known_from or "history"


def _merging_doubts(
    group: Sequence[ReportedTumour], diagnosis: Sequence[ReportedTumour], others: Sequence[ReportedTumour]
) -> list[str]:
    """Return the reasons why a coder should check that these tumours are one primary, and a new one (IARC rule 2)."""
    tumours, first = [entry.tumour for entry in group], group[0].tumour
    sided = [tumour for tumour in tumours if tumour.laterality and not tumour.metastatic]
    sides = {(tumour.topography[:3], tumour.laterality) for tumour in sided}
    has_two_sides = len(sides) > len({organ for organ, _ in sides}) and not is_systemic(first.morphology)
    sites = {site_group(tumour.topography) for tumour in tumours if not _has_no_site(tumour)}
    has_two_sites = len(sites) > 1 and any(map(_has_spread, group)) and not is_systemic(first.morphology)
    cancers = [other.tumour for other in others if is_malignant(other.tumour.morphology)]
    is_alike = first.morphology in (cancer.morphology for cancer in cancers)
    is_alike = is_alike and is_listed(first.topography, "common_metastatic")
    is_only_metastatic = all(tumour.metastatic for tumour in tumours)
    may_be_old = group[0].known_from == "recurrence" and not all(entry.known_from for entry in diagnosis)
    doubts = {
        "a report has no readable date": any(entry.date is None for entry in group),
        "a report with no primary site was counted with it": len(set(map(_has_no_site, tumours))) > 1,
        "tumours on both sides were counted as one": has_two_sides,
        "a recurrence or metastasis that names another site was counted with it": has_two_sites,
        "it may be a metastasis of another of the patient's primaries": is_alike or (cancers and is_only_metastatic),
        "it is counted as incident, but its first report calls it a recurrence": may_be_old,
    }
    return [reason for reason, holds in doubts.items() if holds]
