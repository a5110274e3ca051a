"""Primaries in the layout that CanReg5 imports, with the variables of its training system."""

import logging
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TextIO

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.columns import read_cell
from codifica.io.exports.rows import join_reasons
from codifica.io.exports.variables import (
    SEX_CODES,
    address_code,
    age_at_incidence,
    incidence_date,
    patient_key,
    registry_number,
)
from codifica.io.names import name_parts
from codifica.io.tables.delimited import defused
from codifica.registry.primaries import Primary
from codifica.text.labels import label_letters

logger = logging.getLogger(__name__)

ENCODING = "windows-1252"
_VARIABLES = ("RegNo", "FamN", "FirstN", "Sex", "Age", "BirthD", "Addr", "InciD", "Top", "Mor", "Beh", "Bas")
_VARIABLES_OF_RECORD = ("MPSeq", "MPTot", "MPcode", "RecS")
#: CanReg5 ignores the columns that it does not know. These are for the person who imports the file.
_OWN_COLUMNS = ("patient", "id", "address", "needs_review", "reasons")
_COLUMNS = _VARIABLES + _VARIABLES_OF_RECORD + _OWN_COLUMNS
_UNKNOWN_DATE = "99999999"
#: An age has two digits, so the last that is not "unknown" stands for all higher ones too.
_HIGHEST_AGE, _UNKNOWN_AGE = 98, 99
_PENDING, _CONFIRMED = 0, 1
#: The `label_letters` of the columns that say where a patient lives.
_ADDRESS_HEADING = re.compile(
    "(cod|codigo|codi)?(addr|address|geocode|municipio?|direccion|domicilio|residencia)(residencia|ine)?(paciente)?"
)
#: A quotation mark or a backslash would make CanReg5's parser read on past the end of its cell.
_PARSER_SIGNS = str.maketrans('"\\', "'/")


def patient_details(document: Document) -> dict[str, str]:
    """Return the `name_parts` of a report's patient, and their `address`, which is a code if any column has one."""
    headings = [heading for heading in document.columns if _ADDRESS_HEADING.fullmatch(label_letters(heading))]
    addresses = [{"address": cell} for heading in headings if (cell := read_cell(document, heading))]
    return name_parts(document) | next(filter(address_code, addresses), addresses[0] if addresses else {})


def write_canreg(primaries: Iterable[Primary], stream: TextIO, language: str) -> None:
    """Write tab-separated lines that need no quoting, and whose characters are all in `ENCODING`."""
    stream.write("\t".join(_COLUMNS) + "\r\n")
    # By registry number, the key of the patient who has it.
    patients: dict[str, str] = {}
    respelled_rows = 0
    for primary in primaries:
        values, key = _values(primary, language), patient_key(primary.row)
        if patients.setdefault(values["RegNo"], key) != key:
            cause = "has the RegNo of another patient, with whom CanReg5 would merge it"
            raise CodificaError(f"the primary {values['id']} {cause}; give its patient another id")
        line = "\t".join(_cell(values[name]) for name in _COLUMNS)
        encodable = line if line.isascii() else "".join(map(_encodable, line))
        respelled_rows += encodable != line
        stream.write(encodable + "\r\n")
    if respelled_rows:
        logger.warning(f"rows with letters that {ENCODING} lacks, written without marks or as ?: {respelled_rows:,}")


def _values(primary: Primary, language: str) -> dict[str, Any]:
    row, details = primary.row, primary.details
    number, age = registry_number(patient_key(row)), age_at_incidence(row)
    return {
        "RegNo": number,
        # The surname is mandatory, so it takes a name that cannot be divided.
        "FamN": details.get("surnames") or details.get("name"),
        "FirstN": details.get("given_names"),
        "Sex": SEX_CODES.get(row.get("sex") or "", 9),
        "Age": _UNKNOWN_AGE if age is None else min(age, _HIGHEST_AGE),
        "BirthD": (row.get("birth_date") or _UNKNOWN_DATE).replace("-", ""),
        "Addr": address_code(details),
        "InciD": (incidence_date(row) or _UNKNOWN_DATE).replace("-", ""),
        "Top": row["topography"][1:].replace(".", ""),
        "Mor": row["morphology"][:4],
        "Beh": row["morphology"][5],
        "Bas": row.get("basis") or 9,
        "MPSeq": primary.number,
        "MPTot": primary.total,
        # The import stops at a patient's second row unless this is the same in all of them.
        "MPcode": number,
        "RecS": _PENDING if row["needs_review"] else _CONFIRMED,
        "patient": row["patient"],
        "id": row["id"],
        "address": details.get("address"),
        "needs_review": row["needs_review"],
        "reasons": join_reasons(row.get("reasons", ()), language),
    }


def _cell(value: object) -> str:
    """Return a value on one line, with no tab or control character, and not as a formula."""
    text = " ".join(unicodedata.normalize("NFC", "" if value is None else str(value)).split())
    return str(defused("".join(filter(str.isprintable, text)).translate(_PARSER_SIGNS)))


def _encodable(character: str) -> str:
    """Return a character if `ENCODING` has it, or else its letter without marks (Ł gives L), or else "?"."""
    if not character.encode(ENCODING, "ignore"):
        with suppress(KeyError):
            character = unicodedata.lookup(unicodedata.name(character, "").partition(" WITH ")[0])
    return character.encode(ENCODING, "replace").decode(ENCODING)
