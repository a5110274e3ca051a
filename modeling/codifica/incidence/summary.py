"""The whole content of a report: its counts, its tables, and the notes that a reader needs to understand them."""

from datetime import date

from codifica.core import __version__
from codifica.incidence.cases import ALL_CASES, UNKNOWN
from codifica.incidence.counts import Counts
from codifica.incidence.population import Population
from codifica.incidence.tables import count_tables, rate_tables
from codifica.incidence.wording import Wording


class Summary:
    """What the page and the workbook both say."""

    def __init__(self, counts: Counts, population: Population | None, words: Wording) -> None:
        self.counts, self.words = counts, words
        self.has_cases = counts.get(ALL_CASES) != 0
        self.made = words["made"].format(version=__version__, day=date.today())
        self.tables = count_tables(counts, words) if self.has_cases else []
        self.notes = self._count_notes()
        self.rate_notes = []
        if population and self.has_cases:
            self.tables += rate_tables(counts, population, words)
            self.rate_notes = self._rate_notes(population)

    def _count_notes(self) -> list[str]:
        counts, words = self.counts, self.words
        notes = [] if self.has_cases else [words["no_cases"]]
        notes.append(words["left_out"].format_map({why: words.number(count) for why, count in counts.left_out.items()}))
        if counts.partial_years:
            notes.append(words["partial"].format(years=words.period(counts.partial_years)))
        if counts.threshold > 1:
            notes.append(words["suppressed"].format(threshold=counts.threshold))
        return notes

    def _rate_notes(self, population: Population) -> list[str]:
        counts, words = self.counts, self.words
        sentences = [words["rates_period"].format(years=words.period(counts.rate_years), file=population.path.name)]
        if counts.partial_years:
            sentences.append(
                words["rates_of_partial" if counts.rate_years == counts.years else "rates_without_partial"]
            )
        if len(counts.rate_years) > 1 and not population.has_years:
            sentences.append(words["same_population"])
        if UNKNOWN in counts.sexes:
            sentences.append(words["rates_without_unknown_sex"])
        return [" ".join(sentences), *([words["approximate"]] if counts.threshold > 1 else [])]
