"""The report as one HTML page, which has no script and fetches nothing."""

from itertools import groupby
from pathlib import Path

import jinja2

from codifica.incidence.cases import ALL_CASES, MALIGNANT, MALIGNANT_BUT_SKIN
from codifica.incidence.plots import draw_plots
from codifica.incidence.summary import Summary


def render_page(summary: Summary) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    counts, words = summary.counts, summary.words
    environment.filters["number"] = words.number
    return environment.get_template("page.html").render(
        summary=summary,
        words=words,
        period=words.period(counts.years),
        totals={line: counts.get(line) for line in (ALL_CASES, MALIGNANT, MALIGNANT_BUT_SKIN)},
        plots=draw_plots(counts, words),
        rows_by_sex=lambda table: [(sex, list(rows)) for sex, rows in groupby(table.rows, lambda row: row.sex)],
    )
