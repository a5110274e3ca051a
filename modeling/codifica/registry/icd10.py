"""The ICD-10 code of a tumour that is coded in ICD-O-3, by the tables of `icd10.toml`."""

from functools import cache

from codifica.core.resources import read_resource
from codifica.registry.codes import is_among

_EVERY_CODE = "0-Z"


@cache
def icd10_code(topography: str, morphology: str) -> str:
    """Return a code of the WHO's ICD-10, such as C50.4, C61 or D05.1."""
    # A registry records a metastasis (/6 or /9) as its primary.
    behaviour = morphology[5] if morphology[5] in "012" else "3"
    code: str = next(
        code
        for table in read_resource("registry/icd10.toml")["tables"]
        if behaviour in table["behaviours"]
        if is_among(morphology, table.get("types", _EVERY_CODE))
        if is_among(topography, table.get("sites", _EVERY_CODE))
        for code, listed in table["codes"].items()
        if is_among(topography, listed) or is_among(morphology, listed)
    )
    organ, subsite = topography.split(".")
    return code.format(organ=organ, subsite=subsite)
