"""A hospital's own cues, headings, abbreviations and terms, which add to the built-in ones and win over them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from codifica.core.local_terms import LocalTerm, LocalTerms

SECTIONS = (
    "clinical_data",
    "history",
    "family_history",
    "macroscopy",
    "microscopy",
    "immunohistochemistry",
    "diagnosis",
    "comment",
    "addendum",
)
#: A heading of this kind ends a section and opens none.
OTHER_SECTION = "other"
#: The kinds of cue that a user may add. `pipeline/cues.toml` explains them.
CUE_KINDS = (
    "negation",
    "post_negation",
    "uncertainty",
    "post_uncertainty",
    "family",
    "historical",
    "post_historical",
    "hypothetical",
    "termination",
    "pseudo",
)
_NO_TERMS = LocalTerms()


@dataclass(frozen=True)
class LocalRules:
    #: Pairs of a kind and a phrase as it is written.
    cues: tuple[tuple[str, str], ...] = ()
    headings: tuple[tuple[str, str], ...] = ()
    abbreviations: tuple[str, ...] = ()
    terms: LocalTerms = _NO_TERMS

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"terms": self.terms.entries}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "LocalRules":
        cues, headings = (tuple(map(tuple, stored.get(name, ()))) for name in ("cues", "headings"))
        terms = LocalTerms.of(LocalTerm(*term) for term in stored.get("terms", ()))
        return cls(cues, headings, tuple(stored.get("abbreviations", ())), terms)


NO_LOCAL_RULES = LocalRules()
