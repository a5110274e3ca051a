"""A hospital's own cues, headings, abbreviations and terms, which add to the bundled ones and win over them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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


class LocalTerm(NamedTuple):
    """A wording, as `term_wording` normalises it, with its code. The code is None for a wording that is never coded."""

    wording: str
    code: str | None
    label: str | None = None


@dataclass(frozen=True)
class LocalTerms:
    """A table of terms. It is compared and hashed by its digest, because caches look the rules up for every note."""

    entries: tuple[LocalTerm, ...] = field(default=(), compare=False, repr=False)
    digest: str = ""

    @classmethod
    def from_terms(cls, terms: Iterable[LocalTerm]) -> "LocalTerms":
        """Make a table of terms whose wordings all differ. Their order does not affect the digest."""
        entries = tuple(sorted(terms))
        return cls(entries, hashlib.sha256(json.dumps(entries).encode()).hexdigest() if entries else "")

    def __len__(self) -> int:
        return len(self.entries)


@dataclass(frozen=True)
class LocalRules:
    """All that a hospital adds. Each cue and heading is a pair of its kind and its phrase as written."""

    cues: tuple[tuple[str, str], ...] = ()
    headings: tuple[tuple[str, str], ...] = ()
    abbreviations: tuple[str, ...] = ()
    terms: LocalTerms = field(default_factory=LocalTerms)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"terms": self.terms.entries}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "LocalRules":
        cues, headings = (tuple(map(tuple, stored.get(name, ()))) for name in ("cues", "headings"))
        terms = LocalTerms.from_terms(LocalTerm(*term) for term in stored.get("terms", ()))
        return cls(cues, headings, tuple(stored.get("abbreviations", ())), terms)


NO_LOCAL_RULES = LocalRules()
