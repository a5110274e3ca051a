"""Every count that the report rests on. Tables, rates and plots get theirs here, and are never given a hidden one."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from codifica.incidence.cases import (
    AGE_GROUPS,
    ALL_CASES,
    MALIGNANT,
    MALIGNANT_BUT_SKIN,
    NON_MELANOMA_SKIN,
    SEXES,
    UNKNOWN,
    Case,
    groups,
)
from codifica.incidence.suppression import hidden_cells

Years = tuple[int, ...]


class _Cell(NamedTuple):
    #: A group, a total or a quality indicator.
    line: str
    sex: str | None
    age_group: str | None
    years: Years

    @property
    def is_main(self) -> bool:
        """Whether a rank, a rate or the quality indicators need it, so that other cells are hidden sooner."""
        return self.line == ALL_CASES or (self.sex in SEXES and self.age_group is None)


class Counts:
    """Incident cases, counted by group, sex, age and year.

    `report_dates` has an ISO date in each month that has reports. Counts from 1 to `threshold - 1` are hidden, with any
    that would give them away.
    """

    def __init__(
        self,
        cases: Mapping[Case, int],
        left_out: Mapping[str, int],
        report_dates: Iterable[str],
        years: Collection[int] = (),
        threshold: int = 1,
        has_rates: bool = False,
    ) -> None:
        self.threshold = threshold
        self.left_out = {reason: None if 0 < count < threshold else count for reason, count in left_out.items()}
        self.sexes = (*SEXES, UNKNOWN) if any(case.sex == UNKNOWN for case in cases) else SEXES
        self.years = tuple(sorted({*years} or {case.year for case in cases}))
        months = defaultdict(set)
        for date in report_dates:
            months[int(date[:4])].add(date[5:7])
        #: The years in which some month has no report.
        self.partial_years = tuple(year for year in self.years if len(months[year]) < 12)
        whole_years = tuple(year for year in self.years if year not in self.partial_years)
        #: Partial years would add a whole population for a part of the cases, so rates leave them out if they can.
        self.rate_years = (whole_years or self.years) if has_rates else ()

        cells_by_case = {case: self._cells_of(case) for case in sorted(cases)}
        self._counts: Counter[_Cell] = Counter()
        for case, cells in cells_by_case.items():
            self._counts.update(dict.fromkeys(cells, cases[case]))
        by_worth = dict(sorted(self._counts.most_common(), key=lambda pair: not pair[0].is_main))
        self._hidden = hidden_cells(by_worth, list(cells_by_case.values()), threshold)
        # A reader cannot know this seed, and the same register always gives the same one.
        self._secret = hashlib.sha256(repr(sorted(cases.items())).encode()).hexdigest()

    def get(
        self, line: str, sex: str | None = None, age_group: str | None = None, years: Years | None = None
    ) -> int | None:
        """Return the cases of a group, a total or a quality indicator, or None if that count is hidden."""
        cell = _Cell(line, sex, age_group, years or self.years)
        return None if cell in self._hidden else self._counts[cell]

    def blurred_ages(self, line: str, sex: str, years: Years) -> list[int]:
        """Return the cases of each age group and of unknown age, with one hidden case moved to a random hidden age.

        Each exact standardised rate would be one more equation for the hidden counts. A rate of these is out by one
        case at most, and a reader who solves for them cannot tell which case was moved, if any.
        """
        cells = [_Cell(line, sex, age_group, years) for age_group in (*AGE_GROUPS, UNKNOWN)]
        cases = {cell: self._counts[cell] for cell in cells}
        hidden = [cell for cell in cells if cell in self._hidden]
        if donors := [cell for cell in hidden if cases[cell] > 1]:
            chance = random.Random(f"{self._secret} {hidden}")
            cases[chance.choice(donors)] -= 1
            cases[chance.choice(hidden)] += 1
        return list(cases.values())

    def _cells_of(self, case: Case) -> list[_Cell]:
        """Return the cells that count a case. `get` knows no others."""
        sex, age_group, own_year = case.sex, case.age_group, (case.year,)
        lines = [case.group]
        if case.group in groups("malignant"):
            lines += [MALIGNANT] if case.group == NON_MELANOMA_SKIN else [MALIGNANT, MALIGNANT_BUT_SKIN]
        periods = [self.years]
        if self.rate_years:
            # No table has the years that the rates leave out, but a reader gets them by subtracting.
            periods.append(self.rate_years if case.year in self.rate_years else self.partial_years)
        cells = [_Cell(line, None, None, self.years) for line in lines]
        cells += [_Cell(line, sex, None, years) for line in lines for years in (*periods, own_year)]
        cells += [_Cell(line, sex, age_group, years) for line in lines for years in periods]
        if case.year in self.rate_years and MALIGNANT_BUT_SKIN in lines:
            cells.append(_Cell(MALIGNANT_BUT_SKIN, sex, age_group, own_year))
        for line in (ALL_CASES, *case.indicators):
            cells += [_Cell(line, None, None, self.years), _Cell(line, None, None, own_year)]
        return list(dict.fromkeys(cells))
