"""A registry's own coding of a report, and how a tumour agrees with it."""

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
            **{name: _plain(getattr(tumour, name)) == _plain(self.others[name]) for name in others},
        }


@dataclass
class GoldReport:
    reportable: bool
    tumours: list[GoldTumour]
    #: A case report is scored by its principal tumour, and a pathology report by whichever fits best.
    is_case: bool = False

    def agreement(self, tumour: Tumour | None) -> dict[str, bool]:
        rows = (gold.agreement(tumour) for gold in self.tumours[: 1 if self.is_case else None])
        return max(rows, key=lambda row: (row["morphology"] + row["site"], sum(row.values())))


def _plain(value: object) -> str:
    return str(value or "").replace(" ", "").lower()
