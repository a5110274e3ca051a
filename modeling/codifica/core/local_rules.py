"""A hospital's own cues, headings, abbreviations and terms, which add to the bundled ones."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# MERGED A hospital's own wordings with their codes, and the wordings that it never codes.


class LocalTerm(NamedTuple):
    #: As `term_wording` gives it.
    wording: str
    #: None for a wording that is never coded.
    code: str | None
    label: str | None = None


@dataclass(frozen=True)
class LocalTerms:
    """Compared and hashed by their digest, because caches look the rules up for every note."""

    entries: tuple[LocalTerm, ...] = field(default=(), compare=False, repr=False)
    digest: str = ""

    @classmethod
    def of(cls, terms: Iterable[LocalTerm]) -> "LocalTerms":
        """No two have one wording. Their order plays no part."""
        entries = tuple(sorted(terms))
        return cls(entries, hashlib.sha256(json.dumps(entries).encode()).hexdigest() if entries else "")

    def __len__(self) -> int:
        return len(self.entries)


# MERGED A hospital's own cues, headings, abbreviations and terms, which add to the built-in ones and win over them.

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
