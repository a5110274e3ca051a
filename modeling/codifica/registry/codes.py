"""The registry's word lists and code ranges, and the groups of sites and morphologies that tell one primary from another."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from typing import Any

from codifica.core.resources import read_resource
from codifica.text.phrases import word_classes

# MERGED Sets of sites and morphologies, and the groups that tell one primary from another.

UNKNOWN_SITE = "C80.9"
SITE = re.compile(r"C\d\d\.\d")


def rules() -> Mapping[str, Any]:
    return read_resource("registry/rules.toml")


@cache
def is_among(code: str, listed: str) -> bool:
    """`listed` has codes and ranges, as in "C40-C42 C63.2" or "8010 8140-8149"."""
    starts, reaches = _code_ranges(listed)
    return code < reaches[bisect_right(starts, code)]


@cache
def _code_ranges(listed: str) -> tuple[list[str], list[str]]:
    """The first codes in order. For each number of those, a string that sorts after all the codes of their ranges."""
    ranges = sorted(item.partition("-") for item in listed.split())
    return [low for low, _, _ in ranges], [*accumulate((f"{high or low}~" for low, _, high in ranges), max, initial="")]


def first_key(code: str, lists: Mapping[str, str]) -> str | None:
    return next((key for key, listed in lists.items() if is_among(code, listed)), None)


def is_malignant(morphology: str) -> bool:
    """In situ counts."""
    return morphology[5] not in "01"


def is_reportable(morphology: str, site: str) -> bool:
    return is_malignant(morphology) or is_among(site, rules()["nervous_system"])


@cache
def site_group(site: str) -> str:
    return first_key(site, rules()["site_groups"]) or site[:3]


@cache
def morphology_group(morphology: str) -> str:
    return first_key(morphology, rules()["morphology_groups"]) or "other"


def is_systemic(morphology: str) -> bool:
    """A person has at most one of each such group, wherever it is found."""
    return morphology >= "9590" or morphology_group(morphology) == "kaposi"


@cache
def group_breadth(morphology: str) -> int:
    """0 for a specific group, 1 for one that others narrow, and 2 for a cancer of no stated type."""
    group = morphology_group(morphology)
    return 2 if group == "cancer" else int(group in rules()["narrowed_by"])


@cache
def may_be_same_type(first: str, second: str) -> bool:
    narrow, broad = map(morphology_group, sorted((first, second), key=group_breadth))
    return broad in (narrow, "cancer") or narrow in rules()["narrowed_by"].get(broad, ())


# MERGED The word lists of `cues.toml`, ready for look-up.


@cache
def cue_words() -> Mapping[str, frozenset[str]]:
    return word_classes(read_resource("registry/cues.toml")["words"])
