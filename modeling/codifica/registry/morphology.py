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


def site_of_origin(morphology: str, site: str) -> str:
    if is_among(morphology, tables()["marrow"]):
        return "C42.1"
    origins = tables()["origins"]
    return next((o["site"] for o in origins if is_among(morphology, o["types"]) and is_among(site, o["stated"])), site)


def narrowed(morphology: str, site: str, description: str) -> str:
    """By the site, and by the words that describe the tumour."""
    for types, sites, words, result in tables()["narrowing"]["rules"]:
        fits = is_among(morphology, types) and (not sites or is_among(site, sites))
        # A benign tumour is only ever made malignant.
        if fits and (is_malignant(morphology) or result.endswith("/3")) and re.search(words, description):
            histology, _, behaviour = result.partition("/")
            morphology = f"{histology or morphology[:4]}/{behaviour or morphology[5]}"
    return morphology
