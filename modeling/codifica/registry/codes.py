"""ICD-O-3 codes, and the IARC groups of topographies and morphologies that tell one primary from another.

A site is a topography code such as `C50.4`, whose first three characters are the organ. A morphology such as `8500/3`
has four digits of histology and, at index 5, the behaviour: 0 benign, 1 uncertain, 2 in situ or 3 malignant.
"""

import re
from bisect import bisect_right
from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from typing import Any

from codifica.core.resources import read_resource
from codifica.text.phrases import word_classes

UNKNOWN_SITE = "C80.9"
SITE = re.compile(r"C\d\d\.\d")
#: A morphology that sorts before this is a neoplasm NOS (8000-8005), which has no histological type.
FIRST_HISTOLOGY = "8006"
UROTHELIAL = "8120-8131"


@cache
def cue_words() -> Mapping[str, frozenset[str]]:
    return word_classes(read_resource("registry/cues.toml")["words"])


@cache
def rules() -> Mapping[str, Any]:
    """Return the code lists and tables of the IARC rules and of the coding of morphologies."""
    return read_resource("registry/rules.toml") | read_resource("registry/morphology.toml")


@cache
def is_among(code: str, ranges: str) -> bool:
    """Return whether a code is in a list of codes and ranges, such as "C40-C42 C63.2" or "8010 8140-8149"."""
    starts, limits = _code_ranges(ranges)
    return code < limits[bisect_right(starts, code)]


@cache
def _code_ranges(ranges: str) -> tuple[list[str], list[str]]:
    """Return the ranges' first codes in order and, at index n, a string that sorts after all of the first n ranges."""
    bounds = sorted(item.partition("-") for item in ranges.split())
    limits = accumulate((f"{high or low}~" for low, _, high in bounds), max, initial="")
    return [low for low, _, _ in bounds], list(limits)


@cache
def is_listed(code: str, list_name: str) -> bool:
    """Return whether a code is in one of the named lists of `rules.toml` or `morphology.toml`."""
    return is_among(code, rules()[list_name])


def is_malignant(morphology: str) -> bool:
    """Return whether the behaviour is in situ or malignant."""
    return morphology[5] not in "01"


def is_reportable(morphology: str, site: str) -> bool:
    """Return whether a registry records a tumour: any cancer, and any neoplasm of the central nervous system."""
    return is_malignant(morphology) or is_listed(site, "nervous_system")


@cache
def site_group(site: str) -> str:
    """Return a site's organ, or the code of the organs that count as one with it (IARC rule 3)."""
    return next((group for group, sites in rules()["site_groups"].items() if is_among(site, sites)), site[:3])


@cache
def morphology_group(morphology: str) -> str:
    """Return the name of a morphology's IARC group. Two groups in one organ are two primaries (rule 4.2)."""
    groups = rules()["morphology_groups"]
    return next((group for group, types in groups.items() if is_among(morphology, types)), "other")


def is_systemic(morphology: str) -> bool:
    """Return whether a tumour is haematological or Kaposi sarcoma, and so counts once a person (IARC rule 4.1)."""
    return morphology >= "9590" or morphology_group(morphology) == "kaposi"


@cache
def group_breadth(morphology: str) -> int:
    """Return 0 for a specific IARC group, 1 for one such as carcinoma NOS, and 2 for a cancer of no stated type."""
    group = morphology_group(morphology)
    return 2 if group == "cancer" else int(group in rules()["narrowed_by"])


@cache
def may_be_same_type(first: str, second: str) -> bool:
    """Return whether two morphologies are in one IARC group, or one's group is an unspecific form of the other's."""
    narrow, broad = map(morphology_group, sorted((first, second), key=group_breadth))
    return broad in (narrow, "cancer") or narrow in rules()["narrowed_by"].get(broad, ())
