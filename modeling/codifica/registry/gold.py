"""A registry's own coding of a report, and how a tumour agrees with it."""

import re
from dataclasses import dataclass, field
from typing import Any

from codifica.core.record import Tumour

OTHER_FIELDS = ("laterality", "grade", "tnm", "metastatic")


@dataclass
class GoldTumour:
    #: Every code that is right.
    morphology: list[str]
    topography: list[str]
    #: Those of `OTHER_FIELDS` that the registry codes, with None for "not stated"; and a primary's `date`.
    others: dict[str, Any] = field(default_factory=dict)
    #: The facts that the registry codes, with None for "not stated".
    facts: dict[str, Any] = field(default_factory=dict)

    def has_site(self, topography: str) -> bool:
        return any(its[:3] == topography[:3] for its in self.topography)

    def agreement(self, tumour: Tumour | None) -> dict[str, bool]:
        """By measure. No prediction is wrong in all of them."""
        others = [name for name in OTHER_FIELDS if name in self.others]
        if tumour is None:
            return dict.fromkeys(("morphology", "site", "subsite", *others), False)
        return {
            "morphology": tumour.morphology in self.morphology,
            "site": self.has_site(tumour.topography),
            "subsite": tumour.topography in self.topography,
            **{name: plain_field(getattr(tumour, name)) == plain_field(self.others[name]) for name in others},
        }


@dataclass
class GoldReport:
    reportable: bool
    tumours: list[GoldTumour]
    #: A case report is scored by its principal tumour, and a pathology report by whichever fits best.
    is_case: bool = False

    def agreement(self, tumour: Tumour | None) -> dict[str, bool]:
        return self.best_fit(tumour).agreement(tumour)

    def best_fit(self, tumour: Tumour | None) -> GoldTumour:
        """Return the coded tumour that a predicted one is scored against."""

        def fit(gold: GoldTumour) -> tuple[int, int]:
            row = gold.agreement(tumour)
            return row["morphology"] + row["site"], sum(row.values())

        return max(self.tumours[: 1 if self.is_case else None], key=fit)


def plain_field(value: object) -> str:
    """Return a field as it is compared. A stage's suffixes in brackets, such as "(sn)", are not."""
    return re.sub(r"\(.*?\)|\s", "", str(value or "")).lower()
