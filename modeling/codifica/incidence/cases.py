"""Which of a register's primaries count as incident cases, and what the report keeps of each."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from codifica.core.resources import read_resource
from codifica.registry.codes import is_among, is_listed

SEXES = ("male", "female")
UNKNOWN = "unknown"
AGE_GROUPS = (*(f"{age}–{age + 4}" for age in range(0, 85, 5)), "85+")
NON_MELANOMA_SKIN = "C44"
#: The two totals of malignant tumours, and the total of all cases, which the quality indicators are shares of.
MALIGNANT, MALIGNANT_BUT_SKIN, ALL_CASES = "malignant", "malignant_but_skin", "all_cases"
_UNKNOWN_SITES = "C26 C39 C48 C76 C80"
_UNSPECIFIC_MORPHOLOGIES = "8000-8005 9590 9800"
_BASES = {7: "basis_primary", 6: "basis_metastasis", 5: "basis_cytology"}
_GAPS = ("unknown_site", "unspecific_morphology", "unknown_age", "unknown_sex", "unreviewed", "flagged_unreviewed")
INDICATORS = (*_GAPS, *_BASES.values(), "basis_unknown")


class Case(NamedTuple):
    """An incident primary, without anything that names its patient."""

    group: str
    sex: str
    age_group: str
    year: int
    #: The quality indicators that count it.
    indicators: tuple[str, ...]


def groups(behaviour: str) -> dict[str, list[str]]:
    """Return the Spanish and English names of each `malignant`, `in_situ` or `benign` group, by its codes."""
    return read_resource("incidence/groups.toml")[behaviour]


def incident_cases(rows: Iterable[Mapping[str, Any]], years: Collection[int]) -> tuple[Counter[Case], Counter[str]]:
    """Count the cases of some years, or of all if none is given, and the primaries left out for each reason."""
    cases: Counter[Case] = Counter()
    left_out = Counter(not_incident=0, no_date=0)
    for row in rows:
        # The date of a primary that is not incident is only that of its first report, so it belongs to no year.
        if not row["incident"]:
            left_out["not_incident"] += 1
        elif not row["date"]:
            left_out["no_date"] += 1
        elif (case := _case(row)).year in years or not years:
            cases[case] += 1
    return cases, left_out


def _case(row: Mapping[str, Any]) -> Case:
    age, sex, site, morphology = row.get("age"), row.get("sex"), row["topography"], row["morphology"]
    applies = {
        "unknown_site": is_among(site, _UNKNOWN_SITES),
        "unspecific_morphology": is_among(morphology, _UNSPECIFIC_MORPHOLOGIES),
        "unknown_age": age is None,
        "unknown_sex": sex not in SEXES,
        "unreviewed": not row.get("review"),
        "flagged_unreviewed": row.get("needs_review") and not row.get("review"),
        _BASES.get(row["basis"], "basis_unknown"): True,
    }
    return Case(
        _group(row["icd10"] or "", site, morphology[5]),
        sex if sex in SEXES else UNKNOWN,
        UNKNOWN if age is None else AGE_GROUPS[min(age, 85) // 5],
        int(row["date"][:4]),
        tuple(filter(applies.get, applies)),
    )


@cache
def _group(icd10: str, site: str, behaviour: str) -> str:
    if behaviour in "01":
        return "nervous_system" if is_listed(site, "nervous_system") else "other_benign"
    *specific, other = groups("in_situ" if behaviour == "2" else "malignant")
    return next((codes for codes in specific if is_among(icd10, codes)), other)
