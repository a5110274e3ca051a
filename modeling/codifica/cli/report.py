"""The `report` command."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from codifica.cli import options

logger = logging.getLogger(__name__)


def report(
    project: Annotated[Path, Option(metavar="FILE", help="The register, as `primaries --project` keeps it.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The page. Its tables go beside it, as a workbook.")
    ] = Path("report.html"),
    population: Annotated[
        Path | None, Option(metavar="TABLE", help="The population by sex and age, which gives rates.")
    ] = None,
    years: Annotated[
        list[int] | None, Option("--year", metavar="YEAR", help="Only this year. Give it again for each further one.")
    ] = None,
    suppress: Annotated[
        int | None, Option(metavar="N", help="Hide the counts from 1 to N-1, and any that would give them away.")
    ] = None,
    language: Annotated[Literal["es", "en"], Option(help="The language of the page and the workbook.")] = "es",
    overwrite: options.Overwrite = False,
) -> None:
    """Write a register's incidence as a page and a workbook."""
    from codifica.batch.report import report as write_report

    write_report(
        project, output, population, years=years or (), suppress=suppress, language=language, overwrite=overwrite
    )
    logger.info(f"Written to {output} and {output.with_suffix('.xlsx')}")
