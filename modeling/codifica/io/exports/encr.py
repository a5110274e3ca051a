"""Primaries with the variables of the European call for data (ENCR and JRC). It has no names."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

from codifica.io.exports.variables import (
    SEX_CODES,
    address_code,
    age_at_incidence,
    incidence_date,
    patient_key,
    registry_number,
    tnm_categories,
    tnm_prefix,
)
from codifica.io.identifiers import id_key
from codifica.io.tables.delimited import defused
from codifica.registry.primaries import Primary

#: The variables in their order, each with its code for "unknown" if it may be so.
_UNKNOWN = {"PAT": None, "MoB": 99, "YoB": 9999, "Age": 999, "Sex": 9, "Geo_code": 99, "TUM": None}
_UNKNOWN |= {"MoI": 99, "YoI": 9999, "BoD": 9, "Topo": None, "Morpho": None, "Beh": None, "Grade": 9}
_UNKNOWN |= dict.fromkeys(("cT", "cN", "cM", "pT", "pN", "pM"), 9)


def write_encr(primaries: Iterable[Primary], stream: TextIO) -> None:
    writer = csv.writer(stream, delimiter=";")
    writer.writerow(_UNKNOWN)
    for values in map(_values, primaries):
        writer.writerow(unknown if values.get(name) is None else values[name] for name, unknown in _UNKNOWN.items())


def _values(primary: Primary) -> dict[str, Any]:
    row = primary.row
    values = {
        "PAT": defused(id_key(row["patient"]) or registry_number(patient_key(row))),
        "Age": age_at_incidence(row),
        "Sex": SEX_CODES.get(row.get("sex") or ""),
        "Geo_code": address_code(primary.details),
        "TUM": primary.number,
        "BoD": row.get("basis"),
        "Topo": row["topography"].replace(".", ""),
        "Morpho": row["morphology"][:4],
        "Beh": row["morphology"][5],
        "Grade": row.get("grade"),
    }
    if born := row.get("birth_date"):
        values |= {"YoB": int(born[:4]), "MoB": int(born[5:7])}
    if diagnosed := incidence_date(row):
        values |= {"YoI": int(diagnosed[:4]), "MoI": int(diagnosed[5:7])}
    return values | _stage_at_diagnosis(row.get("tnm") or "")


def _stage_at_diagnosis(tnm: str) -> dict[str, str]:
    """Return a stage's categories by variable. One after treatment (y) or of a recurrence (r) gives none."""
    if (prefix := tnm_prefix(tnm)) not in ("c", "p"):
        return {}
    stage = {prefix + letter: value for letter, value in tnm_categories(tnm).items()}
    # TNM has no pM0, since no sample shows that there is no metastasis anywhere.
    if stage.get("pM") == "0":
        stage["cM"] = stage.pop("pM")
    return stage
