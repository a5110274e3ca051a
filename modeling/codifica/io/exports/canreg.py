"""Primaries in the layout that CanReg5 imports, with the variables of its training system."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Tumour
from codifica.io.dates import read_date
from codifica.registry.checks import sex_in
from codifica.registry.codes import cue_words
from codifica.text.words import wording

VARIABLES = (
    "RegNo",
    "FamN",
    "FirstN",
    "Sex",
    "Age",
    "BirthD",
    "Addr",
    "InciD",
    "Top",
    "Mor",
    "Beh",
    "Bas",
    "MPSeq",
    "MPTot",
)
#: The columns that a variable is copied from, besides one of its own name.
_COLUMNS = {
    "FamN": "apellidos?|surname",
    "FirstN": "nombres?",
    "Age": "edad",
    "BirthD": ".*(nac|birth).*",
    "Addr": "municipio|direccion",
}


def patient_details(document: Document, tumour: Tumour) -> dict[str, str]:
    details = {name: str(cell) for column, cell in document.columns.items() if cell and (name := _variable(column))}
    if sex := sex_in(document.columns):
        details["Sex"] = "1" if sex == "male" else "2"
    return details | {"Bas": _basis(document.text, tumour)}


@cache
def _variable(column: str) -> str | None:
    return next(
        (name for name, its in _COLUMNS.items() if re.fullmatch(f"{name.lower()}|{its}", wording(column))), None
    )


def _basis(text: str, tumour: Tumour) -> str:
    """Cytology, the histology of a metastasis, or that of the primary. A case report's is left to the registry."""
    if tumour.metastatic is None:
        return ""
    words = set(wording(text).split())
    is_cytology = words & cue_words()["cytology"] and not words & cue_words()["tissue"]
    return "5" if is_cytology else "6" if tumour.metastatic else "7"


def canreg_row(row: Mapping[str, Any], number: int, total: int, details: Mapping[str, str]) -> list[Any]:
    """What the reports do not give is left empty, or is 9 where CanReg5 has that code for it."""
    values: dict[str, Any] = {"Sex": "9", **details, "RegNo": row["patient"], "MPSeq": number, "MPTot": total}
    values |= {"Top": row["topography"][1:].replace(".", ""), "Mor": row["morphology"][:4], "Beh": row["morphology"][5]}
    values |= {"InciD": (row["date"] or "").replace("-", ""), "Bas": details["Bas"] or "9", "BirthD": None}
    with suppress(CodificaError):
        values["BirthD"] = read_date(details.get("BirthD")).strftime("%Y%m%d")
    if values["BirthD"] and values["InciD"]:
        values.setdefault("Age", (int(values["InciD"]) - int(values["BirthD"])) // 10_000)
    return [values.get(name) for name in VARIABLES]
