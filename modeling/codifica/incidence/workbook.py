"""The report as a workbook: a sheet for each table, and one of notes."""

import io
from typing import Any

from xlsxwriter import Workbook

from codifica.incidence.summary import Summary
from codifica.incidence.tables import Table
from codifica.incidence.wording import Wording


def flat_rows(table: Table, words: Wording) -> list[dict[str, Any]]:
    """Return a table's rows by heading, with the sex as a column of its own."""
    headings = [*table.label_headings, *table.figure_headings]
    return [
        ({words["sex"]: words[row.sex]} if row.sex else {}) | dict(zip(headings, row.labels + row.figures, strict=True))
        for row in table.rows
    ]


def render_workbook(summary: Summary) -> bytes:
    words, file = summary.words, io.BytesIO()
    with Workbook(file, {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}) as book:
        heading_format = book.add_format({"bold": True, "bottom": 1})
        count_format = book.add_format({"num_format": "#,##0", "align": "right"})
        decimal_format = book.add_format({"num_format": "#,##0.0"})

        notes = [words["title"], words["undercount"], *summary.notes, *summary.rate_notes]
        notes += [f"{words[f'{table.name}_sheet']}: {words[f'{table.name}_note']}" for table in summary.tables]
        sheet = book.add_worksheet(words["notes_sheet"])
        sheet.set_column(0, 0, 120, book.add_format({"text_wrap": True, "valign": "top"}))
        sheet.write_column(0, 0, [*notes, summary.made])

        for table in summary.tables:
            sheet = book.add_worksheet(words[f"{table.name}_sheet"])
            rows = flat_rows(table, words)
            headings = list(rows[0]) if rows else [*table.label_headings, *table.figure_headings]
            labels = len(headings) - len(table.figure_headings)
            sheet.write_row(0, 0, headings, heading_format)
            for line, row in enumerate(rows, 1):
                for column, value in enumerate(row.values()):
                    figure_format = decimal_format if isinstance(value, float) else count_format
                    sheet.write(line, column, value, figure_format if column >= labels else None)
            sheet.freeze_panes(1, labels)
            sheet.autofit()
    return file.getvalue()
