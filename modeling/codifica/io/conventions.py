"""What a table's cells mean where only the whole column can tell: dates that are month first, and an M for the sex.

The cells stay as they are. Each one that would be misread gets a companion, which says what it means.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from codifica.io.dates import NUMERIC_DATE, is_placeholder_date
from codifica.registry.second_opinion import READING_DOUBTS
from codifica.text.labels import fields_named

#: The end of a companion's heading, whose beginning is that of the column that it explains.
AS_READ = " (as read)"
#: What M means beside each other initial: "mujer" beside "hombre" or "varón", and "masculino" beside "femenino".
_M_BESIDE = {"H": "female", "V": "female", "F": "male"}
_ISO_DATE = re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)")
#: A swap is believed once this many dates were left as text, and as many were not.
_LEAST_SWAPPED = 3
_MAYBE_SWAPPED = "a spreadsheet may have swapped a date's day and month"
#: A column that has shown no such date or initial in this many rows is not waited for.
_FIRST_ROWS = 30


@dataclass
class Conventions:
    """A table's month-first columns, and the meaning of M in each column that has it for a sex."""

    month_first: set[str] = field(default_factory=set)
    #: The columns in which a spreadsheet of the other convention swapped the day and the month wherever it could.
    swapped: set[str] = field(default_factory=set)
    #: The columns that look so too, but have too few dates to prove it.
    maybe_swapped: set[str] = field(default_factory=set)
    meaning_of_m: dict[str, str] = field(default_factory=dict)

    def companions(self, row: Mapping[str, Any]) -> dict[str, str]:
        cells = {name: sex for name, sex in self.meaning_of_m.items() if str(row.get(name)).strip().upper() == "M"}
        for name in sorted(self.month_first):
            if date := NUMERIC_DATE.match(str(row.get(name))):
                cells[name] = f"{date['second']}/{date['first']}/{date['year']}"
        for name in sorted(self.swapped):
            if date := _ISO_DATE.match(str(row.get(name))):
                cells[name] = f"{date['year']}-{date['day']}-{date['month']}"
        dates = (_ISO_DATE.match(str(row.get(name))) for name in self.maybe_swapped)
        is_in_doubt = any(date["day"] != date["month"] for date in dates if date)
        doubts = {READING_DOUBTS: _MAYBE_SWAPPED} if is_in_doubt and not row.get(READING_DOUBTS) else {}
        return {name + AS_READ: cell for name, cell in cells.items()} | doubts


def find_conventions(rows: Iterable[Mapping[str, Any]]) -> Conventions:
    """Read rows until every column is settled. That takes the first few, unless the dates are not day first."""
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    initials: dict[str, set[str]] = defaultdict(set)
    for count, row in enumerate(rows, 1):
        for name, cell in row.items():
            if not isinstance(cell, str) or len(cell) > 40:
                continue
            if form := _date_form(cell):
                forms[name][form] += 1
            elif len(initial := cell.strip().upper()) == 1 and "sex" in fields_named(name):
                initials[name].add(initial)
        is_open = any(map(_is_open, forms.values())) or {"M"} in initials.values()
        if count >= _FIRST_ROWS and not is_open:
            break
    orders = {name: counts.keys() & {"day first", "month first"} for name, counts in forms.items()}
    # One program wrote the whole table, so a column that proves nothing follows those that do.
    is_month_first = set().union(*orders.values()) == {"month first"}
    written = [name for name, counts in forms.items() if counts.keys() - {"ISO", "ISO, reversible"}]
    month_first = {name for name in written if is_month_first or orders[name] == {"month first"}}
    suspect = {name for name, counts in forms.items() if _may_be_swapped(counts)}
    swapped = {name for name in suspect if min(forms[name].values()) >= _LEAST_SWAPPED}
    meanings = {name: {_M_BESIDE[initial] for initial in seen & _M_BESIDE.keys()} for name, seen in initials.items()}
    meaning_of_m = {name: sexes.pop() for name, sexes in meanings.items() if len(sexes) == 1}
    return Conventions(month_first, swapped, suspect - swapped, meaning_of_m)


def _date_form(cell: str) -> str | None:
    """Return what a cell shows of the order of its column's dates, or None if it is no date."""
    if date := NUMERIC_DATE.match(cell):
        first, second = int(date["first"]), int(date["second"])
        if is_placeholder_date(cell) or not (min(first, second) <= 12 < max(first, second) <= 31):
            return "either"
        return "day first" if first > 12 else "month first"
    if (date := _ISO_DATE.match(cell)) and not is_placeholder_date(cell):
        return "ISO" if int(date["day"]) > 12 else "ISO, reversible"
    return None


def _may_be_swapped(forms: Counter[str]) -> bool:
    """Return whether just the dates that cannot be read in the other order are still text, and the rest are ISO."""
    return len(forms) == 2 and "ISO, reversible" in forms and forms.keys().isdisjoint(("either", "ISO"))


def _is_open(forms: Counter[str]) -> bool:
    is_written = bool(forms.keys() - {"ISO", "ISO, reversible"})
    return _may_be_swapped(forms) or (is_written and "day first" not in forms) or forms.keys() == {"ISO, reversible"}
