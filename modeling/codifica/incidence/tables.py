"""The report's tables, as the page and the workbook both show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from codifica.incidence.cases import (
    AGE_GROUPS,
    ALL_CASES,
    INDICATORS,
    MALIGNANT,
    MALIGNANT_BUT_SKIN,
    NON_MELANOMA_SKIN,
    SEXES,
    UNKNOWN,
    groups,
)
from codifica.incidence.counts import Counts, Years
from codifica.incidence.population import Population
from codifica.incidence.rates import PER, STANDARDS, crude_rate, standardised_rate
from codifica.incidence.wording import HIDDEN, UNDEFINED, Wording

_LEADING_SITES = 10


class Row(NamedTuple):
    labels: list[str]
    #: Counts, percentages and rates, or the sign that stands for a missing one.
    figures: list[Any]
    #: The page gives each sex a table of its own, and the workbook a column.
    sex: str | None = None
    is_total: bool = False


@dataclass
class Table:
    #: The key of its title and its note among the report's words.
    name: str
    label_headings: list[str]
    figure_headings: list[str]
    rows: list[Row] = field(default_factory=list)


def leading_sites(counts: Counts) -> dict[str, list[tuple[str, int]]]:
    """Return each sex's commonest malignant groups with their cases. A hidden count gets no rank to bound it."""
    *sites, _unspecified = groups("malignant")
    by_sex: dict[str, list[tuple[str, int]]] = {}
    for sex in counts.sexes:
        shown = [(site, count) for site in sites if site != NON_MELANOMA_SKIN and (count := counts.get(site, sex))]
        # Unknown sex is ranked only where one of the others is missing, as when the reports state no sex.
        if shown and len(by_sex) < len(SEXES):
            by_sex[sex] = sorted(shown, key=lambda pair: -pair[1])[:_LEADING_SITES]
    return by_sex


def count_tables(counts: Counts, words: Wording) -> list[Table]:
    site = [words["icd10"], words["site"]]
    ages = [*AGE_GROUPS, UNKNOWN]
    years = [words.year(year, counts.partial_years) for year in counts.years]

    by_sex = Table("by_sex", site, [*(words[sex] for sex in counts.sexes), words["total"]])
    for line in _lines(counts):
        by_sex.rows.append(_row(line, [_shown(counts.get(line, sex)) for sex in (*counts.sexes, None)], words))

    leading = Table("leading", site, [words["cases"], "%"])
    for sex, sites in leading_sites(counts).items():
        total = counts.get(MALIGNANT_BUT_SKIN, sex)
        leading.rows += [_row(line, [count, _percentage(count, total)], words, sex) for line, count in sites]

    by_age = Table("by_age", site, [*AGE_GROUPS, words["unknown_age_short"], words["total"]])
    by_year = Table("by_year", site, [*years, words["total"]])
    for sex in counts.sexes:
        for line in _lines(counts, sex):
            by_age.rows.append(_row(line, [_shown(counts.get(line, sex, age)) for age in (*ages, None)], words, sex))
            figures: list[int | float | str] = [
                _shown(counts.get(line, sex, years=period)) for period in _each_year_and_all(counts)
            ]
            by_year.rows.append(_row(line, figures, words, sex))

    headings = [heading for period in (*years, words["total"]) for heading in (period, f"% {period}")]
    quality = Table("quality", [words["indicator"]], headings)
    for line in (ALL_CASES, *INDICATORS):
        figures = []
        for period in _each_year_and_all(counts):
            count = counts.get(line, years=period)
            figures += [_shown(count), _percentage(count, counts.get(ALL_CASES, years=period))]
        quality.rows.append(Row([words[line]], figures, is_total=line == ALL_CASES))
    return [leading, by_sex, quality, by_age, by_year]


def rate_tables(counts: Counts, population: Population, words: Wording) -> list[Table]:
    site, period = [words["icd10"], words["site"]], counts.rate_years
    headings = [words["cases"]]
    for name in (words["crude"], *(words[standard] for standard in STANDARDS)):
        headings += [name, words["low"].format(rate=name), words["high"].format(rate=name)]
    rates, by_year = Table("rates", site, headings), Table("rates_by_year", [words["year"]], headings)
    by_age = Table("rates_by_age", site, list(AGE_GROUPS))
    denominators = Table("person_years", [words["age"]], [words[sex] for sex in SEXES])

    person_years = {sex: population.person_years(sex, period) for sex in SEXES}
    for sex in SEXES:
        for line in _lines(counts, sex, period):
            figures, is_approximate = _rates(counts, line, sex, period, person_years[sex])
            rates.rows.append(_marked(_row(line, figures, words, sex), is_approximate))
            cases = [counts.get(line, sex, age, period) for age in AGE_GROUPS]
            pairs = zip(cases, person_years[sex], strict=True)
            figures = [HIDDEN if count is None else PER * count / people for count, people in pairs]
            by_age.rows.append(_row(line, figures, words, sex))
        for year in period:
            people = population.person_years(sex, [year])
            figures, is_approximate = _rates(counts, MALIGNANT_BUT_SKIN, sex, (year,), people)
            by_year.rows.append(_marked(Row([words.year(year, counts.partial_years)], figures, sex), is_approximate))
    for age, *people in zip(AGE_GROUPS, *person_years.values(), strict=True):
        denominators.rows.append(Row([age], list(map(round, people))))
    denominators.rows.append(Row([words["total"]], [round(sum(person_years[sex])) for sex in SEXES], is_total=True))
    return [rates, by_year, by_age, denominators]


def _rates(counts: Counts, line: str, sex: str, years: Years, person_years: Sequence[float]) -> tuple[list[Any], bool]:
    """Return the cases and each rate with its interval, and whether the standardised ones are approximate."""
    total = counts.get(line, sex, years=years)
    if total is None:
        return [HIDDEN] * (1 + 3 * (1 + len(STANDARDS))), False
    is_approximate = any(counts.get(line, sex, age, years) is None for age in (*AGE_GROUPS, UNKNOWN))
    *cases, unknown_age = counts.blurred_ages(line, sex, years)
    figures: list[Any] = [total, *crude_rate(total, sum(person_years))]
    for standard in STANDARDS:
        if rate := standardised_rate(cases, unknown_age, person_years, standard):
            # The workbook's further decimals would tell more of the hidden counts than the page does.
            figures += [round(value, 1) for value in rate] if is_approximate else rate
        else:
            figures += [UNDEFINED] * 3
    return figures, is_approximate


def _marked(row: Row, is_approximate: bool) -> Row:
    *others, last = row.labels
    return row._replace(labels=[*others, f"{last} ≈"]) if is_approximate else row


def _lines(counts: Counts, sex: str | None = None, years: Years | None = None) -> Iterator[str]:
    """Yield the malignant groups that have cases, their two totals, and then the other groups that have cases."""
    yield from (group for group in groups("malignant") if counts.get(group, sex, years=years) != 0)
    yield from (MALIGNANT, MALIGNANT_BUT_SKIN)
    yield from (group for group in groups("in_situ") | groups("benign") if counts.get(group, sex, years=years) != 0)


def _row(line: str, figures: list[Any], words: Wording, sex: str | None = None) -> Row:
    codes = line.replace(" ", ", ").replace("-", "–") if line[0].isupper() else ""
    return Row([codes, words[line]], figures, sex, line in (MALIGNANT, MALIGNANT_BUT_SKIN))


def _each_year_and_all(counts: Counts) -> list[Years]:
    return [*((year,) for year in counts.years), counts.years]


def _shown(count: int | None) -> int | str:
    return HIDDEN if count is None else count


def _percentage(count: int | None, total: int | None) -> float | str:
    if count is None or total is None:
        return HIDDEN
    return 100 * count / total if total else UNDEFINED
