"""The edit checks: combinations of a tumour's fields that are impossible, or rare enough to be read again.

The review page runs `failed_checks` with no server, so review/templates/checks.js has it too. A test compares the two.
"""

import datetime
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from codifica.core.resources import read_resource
from codifica.registry.codes import UNKNOWN_SITE, is_among, is_malignant, is_reportable, rules
from codifica.registry.site_names import known_sites

_UNKNOWN_MORPHOLOGY = "8000/3"
#: IARC's bases of diagnosis from a death certificate to a laboratory test. From 5 to 8 they are microscopic.
_BASES_WITHOUT_MICROSCOPY = range(5)


@cache
def check_tables() -> Mapping[str, Any]:
    """Return the tables of `checks.toml`, and the sites at which a tumour has a side."""
    paired_sites = read_resource("registry/fields.toml")["fields"]["laterality"]["sites"]
    return read_resource("registry/checks.toml") | {"paired_sites": paired_sites}


@cache
def is_unusual_at(morphology: str, site: str) -> bool:
    """Return whether a morphology seldom or never arises at a topography, as a carcinoma does not in a bone."""
    only_at, never_at, also_at = ([is_among(site, sites) for sites in table] for table in _family_sites(morphology))
    return (not all(only_at) or any(never_at)) and not any(also_at)


@cache
def _family_sites(morphology: str) -> list[list[str]]:
    """Return the sites of the families that have a morphology: in `only_at`, in `never_at` and in `also_at`."""
    tables = (check_tables()[name].values() for name in ("only_at", "never_at", "also_at"))
    return [[family["sites"] for family in table if is_among(morphology, family["types"])] for table in tables]


def _is_unusual_age(morphology: str, site: str, age: int) -> bool:
    return is_malignant(morphology) and any(
        is_among(morphology, usual["types"]) and is_among(site, usual["sites"])
        for usual in check_tables()["usual_ages"].values()
        if not usual.get("youngest", age) <= age <= usual.get("oldest", age)
    )


def failed_checks(
    morphology: str,
    site: str,
    tnm: str | None = None,
    sex: str | None = None,
    age: int | None = None,
    grade: str | None = None,
    laterality: str | None = None,
) -> list[str]:
    """Return the message of each edit check that a tumour with well-formed codes fails."""
    tables, behaviour = check_tables(), morphology[5]
    other_sex = {"male": "female", "female": "male"}.get(sex or "")
    wrong_stages = tables["stages_against"].get(behaviour)
    wrong_types = [types for grades, types in tables["grades_against"].items() if grade and is_among(grade, grades)]
    failures = {
        # The families are those of the tumours that a registry records, and say nothing of a haemangioma of the skin.
        "the morphology is unusual at this site": is_reportable(morphology, site) and is_unusual_at(morphology, site),
        "this site has no in-situ tumours": behaviour == "2" and is_among(site, tables["never_in_situ"]),
        "the behaviour does not fit the stage": wrong_stages and re.search(wrong_stages, tnm or ""),
        "the site does not fit the patient's sex": other_sex and is_among(site, tables[f"{other_sex}_sites"]),
        "the morphology does not fit the patient's sex": (
            other_sex and is_among(morphology, tables[f"{other_sex}_types"])
        ),
        "the age is unusual for this tumour": age is not None and _is_unusual_age(morphology, site, age),
        # Grade 9 is the code for none.
        "only an invasive tumour has a grade": grade and grade != "9" and behaviour in "012",
        "the grade does not fit the morphology": any(is_among(morphology, types) for types in wrong_types),
        "this site has no left or right side": laterality and not is_among(site, tables["paired_sites"]),
    }
    return [reason for reason, fails in failures.items() if fails]


@cache
def _known_histologies() -> frozenset[str]:
    """Return the histologies of ICD-O-3.2, and those that it has merged. By rule F, each may have any behaviour."""
    return frozenset(code[:4] for code in (*read_resource("registry/terms.toml")["terms"], *rules()["moved"]))


def failed_row_checks(row: Mapping[str, Any]) -> list[str]:
    """Return the message of each edit check that a primary's row fails. A field that it lacks fails none."""
    morphology, site = row.get("morphology") or _UNKNOWN_MORPHOLOGY, row.get("topography") or UNKNOWN_SITE
    date, birth_date, age = row.get("date"), row.get("birth_date"), row.get("age")
    is_known_morphology = re.fullmatch(r"\d{4}/\d", morphology) and morphology[:4] in _known_histologies()
    is_before_birth = (date and birth_date and date < birth_date) or (age or 0) < 0
    needs_microscopy = is_known_morphology and not is_among(morphology, check_tables()["without_microscopy"])
    failures = {
        "the morphology is not a code of ICD-O-3": not is_known_morphology,
        "the site is not a code of ICD-O-3": site not in known_sites(),
        "a registry records only the behaviours 0 to 3": is_known_morphology and morphology[5] > "3",
        "this morphology needs a microscopic diagnosis": (
            needs_microscopy and row.get("basis") in _BASES_WITHOUT_MICROSCOPY
        ),
        "the date is before the patient's birth": is_before_birth,
        "the date is in the future": date and date > datetime.date.today().isoformat(),
        "the age is too great to be right": (age or 0) > check_tables()["oldest_age"],
    }
    reasons = [reason for reason, fails in failures.items() if fails]
    # An unknown code or an impossible age would only fail more checks for the same cause.
    if is_known_morphology and row.get("topography") in known_sites():
        fields = {name: row.get(name) for name in ("tnm", "sex", "grade", "laterality")}
        reasons += failed_checks(morphology, site, age=None if is_before_birth else age, **fields)
    return reasons
