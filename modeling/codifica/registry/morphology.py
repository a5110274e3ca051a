"""A mention's code as a registry records it."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from codifica.core.resources import read_resource
from codifica.registry.codes import is_among
from codifica.registry.terms import bundled_terms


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


@cache
def in_current_edition(code: str) -> str:
    """Return the ICD-O-3.2 morphology of a model's code, which may be of an earlier edition."""
    morphology, listed = recorded(code), bundled_terms().codes
    if moved := tables()["moved"].get(morphology) or tables()["moved"].get(morphology[:4]):
        return str(moved)
    if morphology in listed or (
        morphology[5] == "2" and f"{morphology[:4]}/3" in listed and may_be_in_situ(morphology)
    ):
        return morphology
    # The same histology with the nearest behaviour, or else the least specific of its family.
    histologies = (morphology[:4], f"{morphology[:3]}0", "8000")
    behaviours = {"0": "013", "1": "130"}.get(morphology[5], "310")
    return next(code for histology in histologies for its in behaviours if (code := f"{histology}/{its}") in listed)


def may_be_in_situ(morphology: str) -> bool:
    return is_among(morphology, "8000-8579 8720-8790")


def with_stated_behaviour(morphology: str, stems: Collection[str]) -> str:
    """Apply rule F of ICD-O: the behaviour that the report states overrides the listed one."""
    histology, behaviour = morphology[:4], morphology[5]
    if may_be_in_situ(morphology) and behaviour in "23":
        if "microinvasor" in stems or ("invasor" in stems and histology != "8077"):
            return as_invasive(morphology, "microinvasor" in stems)
        if "situ" in stems or "no invasor" in stems:
            return f"{histology}/2"
    if behaviour in "01" and "malign" in stems and "potencial" not in stems:
        return f"{histology}/3"
    return f"{histology}/0" if "benign" in stems and behaviour != "2" and not may_be_in_situ(morphology) else morphology


def as_invasive(morphology: str, is_microinvasive: bool) -> str:
    """Any invasion makes a tumour /3. The names of squamous lesions in situ have no such code of their own."""
    if is_among(morphology, "8077 8080-8081") or (morphology[:4] == "8070" and is_microinvasive):
        return "8076/3" if is_microinvasive else "8070/3"
    return f"{morphology[:4]}/3"
