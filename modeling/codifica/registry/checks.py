"""Edit checks: combinations of fields that are impossible, or rare enough to be read again.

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
#: A lone M is left out, since it is "mujer" in one hospital and "masculino" in the next.
SEXES = dict.fromkeys(("h", "v", "hombre", "varon", "masculino", "masc", "male", "home", "1"), "male")
SEXES |= dict.fromkeys(("f", "d", "mujer", "femenino", "fem", "female", "dona", "2"), "female")


def sex_in(columns: Mapping[str, Any]) -> str | None:
    """Return `male` or `female`, if one of a row's columns gives the patient's sex."""
    heading = next(filter(_is_sex_heading, columns), None)
    return None if heading is None else SEXES.get(wording(str(columns[heading])).rstrip(" ."))


@memoized
def _is_sex_heading(heading: str) -> bool:
    return not set(wording(heading).split()).isdisjoint(SEX_COLUMNS)


@cache
def is_unusual_at(morphology: str, site: str) -> bool:
    """Return whether a morphology seldom or never arises at a topography, as a carcinoma does not in a bone."""
    checks = rules()["checks"]
    if is_among(morphology, checks["common_carcinomas"]) and is_among(site, checks["without_epithelium"]):
        return True
    return not all(is_among(site, sites) for sites in _permitted_sites(morphology))


@cache
def _permitted_sites(morphology: str) -> list[str]:
    return [sites for types, sites in rules()["checks"]["only_at"].items() if is_among(morphology, types)]


def failed_checks(morphology: str, site: str, tnm: str | None, sex: str | None) -> list[str]:
    """Return the message of each edit check that a tumour fails."""
    checks, opposite = rules()["checks"], {"male": "female", "female": "male"}.get(sex or "")
    wrong_stages = checks["stages_against"].get(morphology[5])
    failures = {
        "the morphology is unusual at this site": is_malignant(morphology) and is_unusual_at(morphology, site),
        "this site has no in-situ tumours": morphology[5] == "2" and is_among(site, checks["never_in_situ"]),
        "the behaviour does not fit the stage": wrong_stages and re.search(wrong_stages, tnm or ""),
        "the site does not fit the patient's sex": opposite and is_among(site, checks[f"{opposite}_sites"]),
        "the morphology does not fit the patient's sex": opposite and is_among(morphology, checks[f"{opposite}_types"]),
    }
    return [reason for reason, fails in failures.items() if fails]
