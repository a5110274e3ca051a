"""Edit checks: combinations that are impossible, or rare enough to be read again.

The review page runs them with no server, so review/templates/checks.js has them too. A test compares the two.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from codifica.core.memo import memoized
from codifica.registry.codes import is_among, is_malignant, rules
from codifica.text.words import wording

SITE_NOT_KNOWN = "the primary site is not known"
SEX_COLUMNS = ("sexo", "sex", "genero", "gender", "sexe")
#: A lone M is "mujer" in one hospital and "masculino" in the next.
SEXES = dict.fromkeys(("h", "v", "hombre", "varon", "masculino", "masc", "male", "home", "1"), "male") | dict.fromkeys(
    ("f", "d", "mujer", "femenino", "fem", "female", "dona", "2"), "female"
)


def sex_in(columns: Mapping[str, Any]) -> str | None:
    """`male` or `female`, if a column says so."""
    name = next(filter(_names_sex, columns), None)
    return None if name is None else SEXES.get(wording(str(columns[name])).rstrip(" ."))


@memoized
def _names_sex(heading: str) -> bool:
    return not set(wording(heading).split()).isdisjoint(SEX_COLUMNS)


@cache
def is_unusual_at(morphology: str, site: str) -> bool:
    checks = rules()["checks"]
    if is_among(morphology, checks["common_carcinomas"]) and is_among(site, checks["without_epithelium"]):
        return True
    return not all(is_among(site, sites) for sites in _only_at(morphology))


@cache
def _only_at(morphology: str) -> list[str]:
    return [sites for types, sites in rules()["checks"]["only_at"].items() if is_among(morphology, types)]


def failed_checks(morphology: str, site: str, tnm: str | None, sex: str | None) -> list[str]:
    checks, other = rules()["checks"], {"male": "female", "female": "male"}.get(sex or "")
    against = checks["stages_against"].get(morphology[5])
    failures = {
        "the morphology is unusual at this site": is_malignant(morphology) and is_unusual_at(morphology, site),
        "this site has no in-situ tumours": morphology[5] == "2" and is_among(site, checks["never_in_situ"]),
        "the behaviour does not fit the stage": against and re.search(against, tnm or ""),
        "the site does not fit the patient's sex": other and is_among(site, checks[f"{other}_sites"]),
        "the morphology does not fit the patient's sex": other and is_among(morphology, checks[f"{other}_types"]),
    }
    return [reason for reason, fails in failures.items() if fails]
