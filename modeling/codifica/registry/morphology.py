"""A mention's code as a registry records it."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from codifica.core.resources import read_resource
from codifica.registry.codes import is_among, is_malignant


def tables() -> Mapping[str, Any]:
    return read_resource("registry/morphology.toml")


def recorded(code: str) -> str:
    """Without the grade. A metastasis has the behaviour of its primary."""
    return code[:5] + ("3" if code[5] in "69" else code[5])


@cache
def usual_sites(morphology: str) -> list[str]:
    """The site that the type implies comes first."""
    return next((sites.split() for types, sites in tables()["sites"].items() if is_among(morphology, types)), [])


@cache
def site_of_origin(morphology: str, site: str) -> str:
    if is_among(morphology, tables()["marrow"]):
        return "C42.1"
    return next((its["site"] for its in _origins(morphology) if is_among(site, its["stated"])), site)


@cache
def _origins(morphology: str) -> list[dict[str, str]]:
    return [its for its in tables()["origins"] if is_among(morphology, its["types"])]


def narrowed(morphology: str, site: str, description: str, first_rule: int = 0) -> str:
    """By the site, and by the words that describe the tumour. Each rule takes the result of those before it."""
    for number, sites, words, result in _narrowings(morphology):
        if number >= first_rule and (not sites or is_among(site, sites)) and words.search(description):
            return narrowed(result, site, description, number + 1)
    return morphology


@cache
def _narrowings(morphology: str) -> list[tuple[int, str, re.Pattern[str], str]]:
    """The number, the sites, the words and the result of each rule for this type."""
    found = []
    for number, (types, sites, words, result) in enumerate(tables()["narrowing"]["rules"]):
        # A benign tumour is only ever made malignant.
        if is_among(morphology, types) and (is_malignant(morphology) or result.endswith("/3")):
            histology, _, behaviour = result.partition("/")
            code = f"{histology or morphology[:4]}/{behaviour or morphology[5]}"
            found.append((number, sites, re.compile(words), code))
    return found
