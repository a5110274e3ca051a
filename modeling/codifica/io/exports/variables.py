"""What the registries' formats share: a patient's code, a primary's date and age, and the parts of its stage."""

import hashlib
import re
import string
from collections.abc import Mapping
from typing import Any

from codifica.io.identifiers import id_key

#: The codes of the sexes in CanReg5 and in the European call for data. Unknown is 9 in both.
SEX_CODES = {"male": 1, "female": 2}
_SHORT_ID = re.compile(r"[A-Z0-9][A-Z0-9./-]{0,7}")
_ADDRESS_CODE = re.compile(r"[A-Za-z]{0,3}\d+")
_TNM_CATEGORY = re.compile(r"([TNM])([Xx]|is|a|[0-4](?:mic?|[a-e][1-3]?)?)")


def patient_key(row: Mapping[str, Any]) -> str:
    """Return what stands for a row's patient in every export. A row with no patient is a person of its own."""
    return id_key(row["patient"]) or f"unknown {row['id']}"


def registry_number(key: str) -> str:
    """Return at most eight characters for a patient's key: the key itself if it fits, or else letters from its hash."""
    if _SHORT_ID.fullmatch(key):
        return key
    digest = int.from_bytes(hashlib.sha256(key.encode()).digest())
    # With no digit, a spreadsheet cannot take it for a number, and a hospital's id is unlikely to equal it.
    letters = string.ascii_letters
    return "".join(letters[digest // len(letters) ** place % len(letters)] for place in range(8))


def incidence_date(row: Mapping[str, Any]) -> str | None:
    """Return a primary's date, unless the tumour was diagnosed at some unknown time before its first report."""
    return row["date"] if row["incident"] or row.get("case") == "known" else None


def age_at_incidence(row: Mapping[str, Any]) -> int | None:
    return row["age"] if row["incident"] else None


def address_code(details: Mapping[str, str]) -> str | None:
    """Return the patient's address if it is a code, and not the name of a place."""
    return details["address"] if _ADDRESS_CODE.fullmatch(details.get("address", "")) else None


def tnm_prefix(tnm: str) -> str:
    """Return the letters that open a stage, such as `yp`. A stage that has none is clinical, `c`."""
    return re.split("[TNM]", tnm)[0] or "c"


def tnm_categories(tnm: str) -> dict[str, str]:
    """Return a stage's categories by their letters, without notes: pT1c(m)N0 has T `1c` and N `0`."""
    return {letter: value.replace("x", "X") for letter, value in _TNM_CATEGORY.findall(re.sub(r"\(.*?\)", "", tnm))}
