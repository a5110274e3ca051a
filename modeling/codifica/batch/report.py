"""The `report` command and function: reading a register, and writing its page and its workbook."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

from codifica.batch.destination import Destination
from codifica.core.errors import CodificaError
from codifica.core.storage import replacing
from codifica.incidence.cases import incident_cases
from codifica.incidence.counts import Counts
from codifica.incidence.page import render_page
from codifica.incidence.population import Population
from codifica.incidence.summary import Summary
from codifica.incidence.wording import Wording
from codifica.incidence.workbook import flat_rows, render_workbook
from codifica.review.project import Project

_ONE_NOTE_A_MONTH = "key IN (SELECT min(key) FROM notes GROUP BY substr(date, 1, 7))"


def report(
    project: str | PathLike[str],
    output: str | PathLike[str],
    population: str | PathLike[str] | None = None,
    *,
    years: Collection[int] = (),
    suppress: int | None = None,
    language: str = "es",
    overwrite: bool = False,
) -> dict[str, list[dict[str, Any]]]:
    """Write a register's incidence as an HTML page and, beside it, a workbook. Return each table's rows by its name.

    A `population` table adds rates. `suppress` hides the counts under it, and any that would give them away.
    """
    page_path, words = Path(output), Wording(language)
    if page_path.suffix.lower() not in (".html", ".htm"):
        raise CodificaError(f"{page_path}: the report is a page, so its name must end in .html")
    if suppress is not None and suppress < 2:
        raise CodificaError("--suppress N hides the counts from 1 to N-1, so N must be 2 or more")
    if not all(isinstance(year, int) and 1900 <= year <= 2100 for year in years):
        raise CodificaError("--year takes a year of four digits, such as 2024")
    workbook_path = page_path.with_suffix(".xlsx")
    register = Project(Path(project))
    people = Population(Path(population)) if population else None
    inputs = register.path, people.path if people else None
    with (
        Destination(page_path, "html", overwrite).claimed([], *inputs),
        Destination(workbook_path, "xlsx", overwrite).claimed([], *inputs),
    ):
        register.refresh()
        with register.open() as notes:
            rows = (primary.row for primary in notes.register.primaries())
            report_dates = [note.date for note in notes.where(_ONE_NOTE_A_MONTH) if note.date]
            cases, left_out = incident_cases(rows, years)
        counts = Counts(cases, left_out, report_dates, years, suppress or 1, has_rates=bool(people))
        summary = Summary(counts, people, words)
        # Neither file is replaced until both are written.
        with replacing(page_path) as page, replacing(workbook_path) as workbook:
            page.write_text(render_page(summary), encoding="utf-8", errors="replace")
            workbook.write_bytes(render_workbook(summary))
    return {table.name: flat_rows(table, words) for table in summary.tables}
