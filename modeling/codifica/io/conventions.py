"""What a table's cells mean where only the whole column can tell: dates that are month first, and an M for the sex.

The cells stay as they are. Each one that would be misread gets a companion, which says what it means.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from codifica.io.dates import NUMERIC_DATE, is_placeholder_date
from codifica.text.labels import fields_named

#: The end of a companion's heading, whose beginning is that of the column that it explains.
AS_READ = " (as read)"
#: What M means beside each other initial: "mujer" beside "hombre" or "varón", and "masculino" beside "femenino".
_M_BESIDE = {"H": "female", "V": "female", "F": "male"}
#: A column that has shown no such date or initial in this many rows is not waited for.
_FIRST_ROWS = 30


@dataclass
class Conventions:
    """A table's month-first columns, and the meaning of M in each column that has it for a sex."""

    month_first: set[str] = field(default_factory=set)
    meaning_of_m: dict[str, str] = field(default_factory=dict)

    def companions(self, row: Mapping[str, Any]) -> dict[str, str]:
        cells = {name: sex for name, sex in self.meaning_of_m.items() if str(row.get(name)).strip().upper() == "M"}
        for name in sorted(self.month_first):
            if date := NUMERIC_DATE.match(str(row.get(name))):
                cells[name] = f"{date['second']}/{date['first']}/{date['year']}"
        return {name + AS_READ: cell for name, cell in cells.items()}


def find_conventions(rows: Iterable[Mapping[str, Any]]) -> Conventions:
    """Read rows until every column is settled. That takes the first few, unless the dates are not day first."""
    orders: dict[str, set[str]] = defaultdict(set)
    initials: dict[str, set[str]] = defaultdict(set)
    for count, row in enumerate(rows, 1):
        for name, cell in row.items():
            if not isinstance(cell, str):
                continue
            if (date := NUMERIC_DATE.match(cell)) and len(cell) < 40:
                orders[name] |= (
                    set() if is_placeholder_date(cell) else _only_order(int(date["first"]), int(date["second"]))
                )
            elif len(initial := cell.strip().upper()) == 1 and "sex" in fields_named(name):
                initials[name].add(initial)
        is_open = any("day" not in proofs for proofs in orders.values()) or {"M"} in initials.values()
        if count >= _FIRST_ROWS and not is_open:
            break
    # One program wrote the whole table, so a column that proves nothing follows those that do.
    is_month_first = set().union(*orders.values()) == {"month"}
    month_first = {name for name, proofs in orders.items() if is_month_first or proofs == {"month"}}
    meanings = {name: {_M_BESIDE[initial] for initial in seen & _M_BESIDE.keys()} for name, seen in initials.items()}
    return Conventions(month_first, {name: sexes.pop() for name, sexes in meanings.items() if len(sexes) == 1})


def _only_order(first: int, second: int) -> set[str]:
    """Return the one order in which two numbers are a day and a month, or nothing if both or neither will do."""
    return {"day"} if 0 < second <= 12 < first <= 31 else {"month"} if 0 < first <= 12 < second <= 31 else set()
