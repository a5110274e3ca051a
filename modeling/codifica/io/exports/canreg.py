"""Primaries in the layout that CanReg5 imports, with the variables of its training system."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Tumour
from codifica.io.dates import read_date
from codifica.registry.codes import cue_words
from codifica.registry.stage import sex_in
from codifica.text.words import wording

_PATIENT_VARIABLES = ("RegNo", "FamN", "FirstN", "Sex", "Age", "BirthD", "Addr")
VARIABLES = (*_PATIENT_VARIABLES, "InciD", "Top", "Mor", "Beh", "Bas", "MPSeq", "MPTot")
#: The headings of the input columns that each variable is copied from.
_HEADINGS = {
    "FamN": "famn|apellidos?|surname",
    "FirstN": "firstn|nombres?",
    "Age": "age|edad",
    "BirthD": ".*(nac|birth).*",
    "Addr": "addr|municipio|direccion",
}


def patient_details(document: Document, tumour: Tumour) -> dict[str, str]:
    """Return what a report says of the patient and of the basis of diagnosis, by CanReg5's variables."""
    details = {}
    for column, name in product(document.columns, _HEADINGS):
        if document.columns[column] and re.fullmatch(_HEADINGS[name], wording(column)):
            details[name] = str(document.columns[column])
    if sex := sex_in(document.columns):
        details["Sex"] = "1" if sex == "male" else "2"
    return details | {"Bas": _basis(document.text, tumour)}


def _basis(text: str, tumour: Tumour) -> str:
    """Return IARC's basis of diagnosis: 5 for cytology, 6 for histology of a metastasis, 7 for that of a primary."""
    # A case report describes no one sample, so its basis is left to the registry.
    if tumour.metastatic is None:
        return ""
    words = set(wording(text).split())
    if words & cue_words()["cytology"] and not words & cue_words()["tissue"]:
        return "5"
    return "6" if tumour.metastatic else "7"


def canreg_row(row: Mapping[str, Any], number: int, total: int, details: Mapping[str, str]) -> list[Any]:
    """Return a primary's `VARIABLES`. What the reports do not give is empty, or 9 where CanReg5 has that code."""
    values: dict[str, Any] = {"Sex": "9", **details, "RegNo": row["patient"], "MPSeq": number, "MPTot": total}
    values |= {"Top": row["topography"][1:].replace(".", ""), "Mor": row["morphology"][:4], "Beh": row["morphology"][5]}
    values |= {"InciD": (row["date"] or "").replace("-", ""), "Bas": details["Bas"] or "9", "BirthD": None}
    with suppress(CodificaError):
        values["BirthD"] = read_date(details.get("BirthD")).strftime("%Y%m%d")
    if values["BirthD"] and values["InciD"]:
        values.setdefault("Age", (int(values["InciD"]) - int(values["BirthD"])) // 10_000)
    return [values.get(name) for name in VARIABLES]
