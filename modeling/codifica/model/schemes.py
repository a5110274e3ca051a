"""Code schemes: how a code comes apart into the things that models predict."""

import re
from collections.abc import Sequence

from .errors import CodificaError

SNOMED_BRANCH = "SCTID"


class Scheme:
    """A flat list of codes with no inner structure."""

    name = "flat"
    pattern = re.compile(r"\S(.*\S)?")
    _expected = "a code"

    def fits(self, code: str) -> bool:
        return self.pattern.fullmatch(code) is not None

    def check(self, code: str, place: str) -> None:
        if not self.fits(code):
            raise CodificaError(f"{place}: {code[:30]!r} is not {self._expected}")

    def axes(self, code: str) -> tuple[str, ...]:
        """The pieces that the code heads predict. Joined, they are the code."""
        return (code,)

    def parts(self, code: str) -> dict[str, str]:
        """The parts of a code that each mean something on their own, by name."""
        return {"code": code}

    def path(self, code: str) -> tuple[str, ...]:
        """The nodes from the top of the code tree down to the code."""
        return (code,)

    def isco_group(self, code: str) -> str | None:
        return None

    def differences(self, gold: str, other: str) -> list[str]:
        """The names of the parts in which two different codes differ."""
        if not self.fits(gold) or not self.fits(other):
            return ["malformed code"]
        return [name for name, part in self.parts(gold).items() if self.parts(other)[name] != part]


class IcdO(Scheme):
    """ICD-O-3 morphology: histology, behaviour, an optional grade, and CANTEMIST's /H modifier."""

    name = "icdo"
    pattern = re.compile(r"[89]\d{3}/\d\d?(/H)?")
    _expected = "an ICD-O-3 morphology code such as 8140/3, 8140/31 or 8140/3/H"

    def axes(self, code: str) -> tuple[str, ...]:
        return code[:3], code[3], code[4:]

    def parts(self, code: str) -> dict[str, str]:
        digits = code.removesuffix("/H")
        return {
            "histology": digits[:4],
            "behaviour": digits[4:6],
            "grade": digits[6:],
            "modifier": code[len(digits) :],
        }

    def path(self, code: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys((code[:3], code[:4], code[:6], code)))


class Esco(Scheme):
    """The ESCO tree (2, 22, 221, 2211, 2211.1, ...), with SNOMED CT as one flat branch beside it."""

    name = "esco"
    pattern = re.compile(rf"{SNOMED_BRANCH}: \d+|\d{{1,4}}|\d{{3,4}}(\.\d+)+")
    _expected = "in the ESCO tree (such as 2211 or 2211.1) or SNOMED CT (such as SCTID: 73438004)"

    def path(self, code: str) -> tuple[str, ...]:
        group = self.isco_group(code)
        if group is None:
            return SNOMED_BRANCH, code
        levels = code.split(".")
        above = [group[:length] for length in range(1, len(group) + 1)]
        return (*above, *(".".join(levels[:depth]) for depth in range(2, len(levels) + 1)))

    def isco_group(self, code: str) -> str | None:
        if code.startswith(SNOMED_BRANCH):
            return None
        group, dot, _ = code.partition(".")
        # Dotted codes hang from four-digit groups; the official list drops the zero of 0310.2.
        return group.zfill(4) if dot else group

    def differences(self, gold: str, other: str) -> list[str]:
        """The highest level at which two different codes part ways."""
        first, second = self.isco_group(gold), self.isco_group(other)
        if first is None or second is None:
            return ["SNOMED CT concept" if first == second else "terminology"]
        return ["ISCO major group" if first[0] != second[0] else "ISCO group" if first != second else "ESCO occupation"]


SCHEMES = {scheme.name: scheme for scheme in (IcdO(), Esco(), Scheme())}


def infer_scheme(codes: Sequence[str]) -> Scheme:
    """The scheme that the codes fit, but for a rare slip of the pen. Bare numbers alone are no sign of ESCO."""
    for scheme in SCHEMES.values():
        fitting = [code for code in codes if scheme.fits(code)]
        if len(fitting) >= 0.998 * len(codes) and not all(map(str.isdigit, fitting)):
            return scheme
    return SCHEMES["flat"]
