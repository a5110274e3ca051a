"""Code schemes: the form of a code, its parts and parents, and the columns that it gives. Nothing else knows them."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from codifica.core.errors import CodificaError

#: The columns that are also fields of the record, with their headings on a screen.
RECORD_COLUMNS = {"isco_group": "ISCO"}


class Column(NamedTuple):
    """A value that is read off a code: `prefix`, then what `pattern` finds. The review page applies these too."""

    name: str
    pattern: str
    prefix: str = ""


class Scheme:
    """A flat list of codes with no inner structure, and the base of the schemes that have one."""

    name = "flat"
    title = "a flat list"
    pattern = re.compile(r"\S(.*\S)?")
    part_names: tuple[str, ...] = ("code",)
    #: Where several columns share a name, the first whose pattern matches gives the value.
    columns: tuple[Column, ...] = ()
    #: The ending that narrows a broader code, whose description still holds.
    refinement: re.Pattern[str] | None = None
    #: The letters that people may write before a code, or leave out.
    prefix = ""
    #: The character between two wordings inside one description of a code list.
    synonym_separator = "|"
    #: The official code list's place among the organisers' GitHub repositories.
    official_list: str | None = None
    has_snomed = False
    #: Whether the codes are tumours' morphologies, of which a registry's fields can be made.
    codes_tumours = False
    _expected = "a code"

    def fits(self, code: str) -> bool:
        return self.pattern.fullmatch(code) is not None

    def is_certain(self, codes: Sequence[str]) -> bool:
        """Return whether these codes, which all fit the pattern, could be of no other classification."""
        return True

    def check(self, code: str, place: str) -> None:
        if not self.fits(code):
            raise CodificaError(f"{place}: {code[:30]!r} is not {self._expected}")

    def canonical(self, code: str) -> str:
        """Return the usual spelling of a code, however a code list spells it."""
        return code

    def as_written(self, term: str) -> str:
        """Return a term of the code list as a clinician would write it."""
        return term

    def axes(self, code: str) -> tuple[str, ...]:
        """Return the pieces that the code heads predict. Joined, they are the code."""
        return (code,)

    def parts(self, code: str) -> tuple[str, ...]:
        """Return the parts of a code that each mean something on their own, as `part_names` names them."""
        return (code,)

    def path(self, code: str) -> tuple[str, ...]:
        """Return the nodes from the top of the code tree down to the code."""
        return (code,)

    def broader(self, code: str) -> str | None:
        """Return the code without its last refinement, or None if it has none."""
        shorter = self.refinement.sub("", code) if self.refinement and self.fits(code) else code
        return shorter if shorter != code else None

    def is_snomed(self, code: str) -> bool:
        return False

    def column_values(self, code: str) -> dict[str, str]:
        """Return the value of each of `columns` that a code has. A malformed code has none."""
        values: dict[str, str] = {}
        for name, pattern, prefix in self.columns:
            match = re.search(pattern, code)
            if match and self.fits(code):
                values.setdefault(name, prefix + match[0])
        return values

    @cache  # noqa: B019 - the schemes last as long as the process
    def record_values(self, code: str) -> dict[str, str]:
        """Return the fields that the record holds beside the code."""
        return {name: value for name, value in self.column_values(code).items() if name in RECORD_COLUMNS}

    def differences(self, gold: str, other: str) -> list[str]:
        """Name the parts in which two different codes differ or, in a tree, the highest level at which they do."""
        return self._differences(gold, other) if self.fits(gold) and self.fits(other) else ["malformed code"]

    def _differences(self, gold: str, other: str) -> list[str]:
        parts = zip(self.part_names, self.parts(gold), self.parts(other), strict=True)
        return [name for name, first, second in parts if first != second]


class IcdO(Scheme):
    """ICD-O-3 morphology: histology, behaviour, an optional grade, and CANTEMIST's /H modifier."""

    name = "icdo"
    title = "ICD-O-3 morphologies"
    pattern = re.compile(r"[89]\d{3}/\d\d?(/H)?")
    part_names = ("histology", "behaviour", "grade", "modifier")
    columns = (
        Column("histology", r"^\d{4}"),
        Column("behaviour_code", r"(?<=/)\d"),
        Column("behaviour", r"(?<=/)\d"),
        Column("grade", r"(?<=/\d)[1-49]"),
        # In a lymphoma or a leukaemia, the sixth digit tells the cell line.
        Column("lineage", r"(?<=/\d)[5-8]"),
        Column("modifier", r"(?<=/)H"),
    )
    # The official list describes few codes with a grade, and none with /H.
    refinement = re.compile(r"/H$|(?<=/\d)\d$")
    prefix = "M"
    official_list = "TeMU-BSC/cantemist-evaluation-library/HEAD/valid-codes.tsv"
    codes_tumours = True
    _expected = "an ICD-O-3 morphology code such as 8140/3, 8140/31 or 8140/3/H"

    def canonical(self, code: str) -> str:
        code = code.upper()
        return code[1:].removeprefix("-").lstrip() if code.startswith("M") else code

    def as_written(self, term: str) -> str:
        # "Not otherwise specified", in Spanish and in English.
        return re.sub(r"(?i),?\s+(SAI|NOS|NEOM)\b", "", term)

    def axes(self, code: str) -> tuple[str, ...]:
        return code[:3], code[3], code[4:]

    def parts(self, code: str) -> tuple[str, ...]:
        digits = code.removesuffix("/H")
        return digits[:4], digits[4:6], digits[6:], code[len(digits) :]

    def path(self, code: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((code[:3], code[:4], code[:6], code)))


class Esco(Scheme):
    """The ESCO tree (2, 22, 221, 2211, 2211.1, ...), with SNOMED CT as one flat branch beside it."""

    name = "esco"
    title = "ESCO and SNOMED CT"
    pattern = re.compile(r"SCTID: \d+|\d{1,4}|\d{3,4}(\.\d+)+")
    # Dotted codes hang from four-digit groups; the official list drops the zero of 0310.2.
    columns = (Column("isco_group", r"^\d{3}(?=\.)", "0"), Column("isco_group", r"^\d+"))
    prefix = "SCTID"
    # Its descriptions give both genders.
    synonym_separator = "/"
    official_list = "TeMU-BSC/meddoprof-evaluation-library/HEAD/meddoprof_valid_codes.tsv"
    has_snomed = True
    _expected = "in the ESCO tree (such as 2211 or 2211.1) or SNOMED CT (such as SCTID: 73438004)"

    def canonical(self, code: str) -> str:
        return re.sub(r"^SCTID:?\s*", "SCTID: ", code.upper())

    def is_certain(self, codes: Sequence[str]) -> bool:
        # Bare numbers may be anything, and three digits before a dot are more likely ICD-9's.
        dotted = [code.index(".") for code in codes if "." in code]
        return 2 * dotted.count(4) > len(dotted) or (not dotted and any(map(self.is_snomed, codes)))

    def is_snomed(self, code: str) -> bool:
        return code.startswith("SCTID")

    def isco_group(self, code: str) -> str | None:
        return self.record_values(code).get("isco_group")

    def path(self, code: str) -> tuple[str, ...]:
        group = self.isco_group(code)
        if group is None:
            return "SCTID", code
        levels = code.split(".")
        above = [group[:length] for length in range(1, len(group) + 1)]
        return (*above, *(".".join(levels[:depth]) for depth in range(2, len(levels) + 1)))

    def _differences(self, gold: str, other: str) -> list[str]:
        first, second = self.isco_group(gold), self.isco_group(other)
        if first is None or second is None:
            return ["SNOMED CT concept" if first == second else "terminology"]
        return ["ISCO major group" if first[0] != second[0] else "ISCO group" if first != second else "ESCO occupation"]


class Icd10(Scheme):
    """ICD-10 diagnoses (C50, C50.4, C50.411), and beside them ICD-10-PCS procedures, whole or cut short (0HTT0ZZ)."""

    name = "icd10"
    title = "ICD-10"
    # A procedure's code has a digit or ZZ, which tells it from a word.
    pattern = re.compile(r"[A-Z]\d[\dA-Z](\.[\dA-Z]{1,4})?|(?=.*(\d|ZZ))[\dBCDFGHX][\dA-HJ-NP-Z]{3,6}")
    columns = (Column("category", r"^[A-Z]\d\w(?=\.|$)"),)
    refinement = re.compile(r"\.\w$|(?<=\.\w)\w$|(?<=\.\w\w)\w$|(?<=\.\w{3})\w$")
    _expected = "an ICD-10 code such as C50.4, or an ICD-10-PCS code such as 0HTT0ZZ"

    def canonical(self, code: str) -> str:
        return code.upper()

    def is_certain(self, codes: Sequence[str]) -> bool:
        # ICD-9 has V and E codes of the same form, and ICD-O-3's sites are C codes.
        letters = {code[0] for code in codes if "." in code}
        return bool(letters - set("CVE")) or any(re.fullmatch(r"0\w[\dA-Z]\w{3}Z", code) for code in codes)

    def path(self, code: str) -> tuple[str, ...]:
        if len(code) == 3 or "." in code:
            return "diagnosis", f"{code[:1]}.", f"{code[:2]}.", *(code[:n] for n in (3, *range(5, len(code) + 1)))
        return "procedure", *(f"{code[:length]}-" for length in range(1, len(code) + 1))

    def _differences(self, gold: str, other: str) -> list[str]:
        if self.path(gold)[0] != self.path(other)[0]:
            return ["classification"]
        return ["category" if gold[:3] != other[:3] else "subcategory"]


SCHEMES = {scheme.name: scheme for scheme in (IcdO(), Esco(), Icd10(), Scheme())}


def infer_scheme(codes: Sequence[str]) -> Scheme:
    """Return the scheme that the codes certainly belong to, but for a rare typo, or else the flat one."""
    for scheme in SCHEMES.values():
        fitting = [code for code in codes if scheme.fits(code)]
        if fitting and len(fitting) >= 0.998 * len(codes) and scheme.is_certain(fitting):
            return scheme
    return SCHEMES["flat"]


def code_of_reference(reference: str) -> str:
    """Return the code in BRAT's `database:code`. A SNOMED CT code keeps its database, as in `SCTID: 1`."""
    database, _, code = reference.partition(":")
    whole = SCHEMES["esco"].canonical(reference.strip())
    return whole if SCHEMES["esco"].is_snomed(whole) else (code or database).strip()
