"""A hospital's own cues, headings and abbreviations, which add to the built-in ones and win over them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class LocalRules:
    #: Pairs of a kind and a phrase as it is written.
    cues: tuple[tuple[str, str], ...] = ()
    headings: tuple[tuple[str, str], ...] = ()
    abbreviations: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "LocalRules":
        cues, headings = (tuple(map(tuple, stored.get(name, ()))) for name in ("cues", "headings"))
        return cls(cues, headings, tuple(stored.get("abbreviations", ())))


NO_LOCAL_RULES = LocalRules()
