"""The account with which a run ends: what became of each report that was read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from codifica.io.reading import Reading
from codifica.register.versions import MOVED, REPLACED

UNREADABLE = "that could not be read"


@dataclass
class Account:
    """Every report that was read is counted, replaced or left out. A file that could not be read counts as one."""

    counted: int = 0
    #: The reports that a later version replaces or withdraws.
    replaced: int = 0
    #: How many were left out for each cause. A cause is worded to follow a number: "3 with no text".
    left_out: Counter[str] = field(default_factory=Counter)
    #: How many of the counted ones are reportable, which is None for a model of anything but tumours.
    reportable: int | None = None
    flagged: int = 0

    def add_reports(self, totals: Iterable[tuple[str | None, int, int, int]]) -> None:
        """Enter a register's `report_totals`."""
        self.reportable = self.reportable or 0
        for fate, count, reportable, flagged in totals:
            if fate is None:
                self.counted += count
                self.reportable += reportable
                self.flagged += flagged
            elif fate in (REPLACED, MOVED):
                self.replaced += count
            else:
                self.left_out[fate] += count

    def including(self, reading: Reading) -> "Account":
        """Return the account with the reports that never got past their reader."""
        left_out = self.left_out + Counter({UNREADABLE: reading.refused})
        return replace(self, replaced=self.replaced + reading.replaced, left_out=left_out)

    def __str__(self) -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.left_out.most_common() if count)
        read = self.counted + self.replaced + self.left_out.total()
        outcomes = f"{self.counted:,} counted, {self.replaced:,} replaced, {self.left_out.total():,} left out"
        reportable = "" if self.reportable is None else f"{self.reportable:,} reportable, "
        return (
            f"{read:,} read: {outcomes}{f' ({causes})' if causes else ''}. "
            f"Of those counted: {reportable}{self.flagged:,} flagged for review"
        )
