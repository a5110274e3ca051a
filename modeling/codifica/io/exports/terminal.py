"""Results as tables for a person at a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from codifica.core.record import Document, Mention, ScoredCode
from codifica.core.schemes import RECORD_COLUMNS
from codifica.io.exports.rows import phrases

_PAGE_ROWS = 1000


def print_table(rows: Sequence[dict[str, object]], stream: TextIO, title: str = "", *footers: str) -> None:
    """Print the columns that hold something. Cells are plain text, never markup or control codes."""
    # A file or a pipe has no width to wrap at.
    console = Console(file=stream, highlight=False, width=None if stream.isatty() else 10_000)
    if title:
        console.print(Text(_printable(title), "bold"))
    if rows:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        headings = [key for key in dict.fromkeys(k for row in rows for k in row) if any(_cell(r, key) for r in rows)]
        for heading in headings:
            table.add_column(heading, overflow="fold")
        for row in rows:
            table.add_row(*(Text(_cell(row, heading)) for heading in headings))
        console.print(table)
    for footer in filter(None, footers):
        console.print(Text(f" {_printable(footer)}"))
    console.print()


def _cell(row: dict[str, object], heading: str) -> str:
    value = row.get(heading)
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else _printable(str(value))


def _printable(text: str) -> str:
    return "".join(character for character in " ".join(text.split()) if character.isprintable())


def print_documents(documents: Iterable[Document], stream: TextIO, with_mentions: bool = True) -> None:
    for document in documents:
        if not with_mentions:
            _print_tumours(document, stream, document.id)
            continue
        rows: list[dict[str, object]] = [
            {
                "span": f"{mention.start}-{mention.end}",
                "mention": mention.text,
                # CANTEMIST's only label would fill a column and say nothing.
                "label": None if mention.label == "MORFOLOGIA_NEOPLASIA" else mention.label,
                **{name: value for name, value in mention.attributes.items() if isinstance(value, str)},
                "code": mention.code,
                **scheme_cells(mention),
                "score": mention.score,
                "section": mention.section,
                "flags": " ".join(name for name, value in _flags(mention).items() if value is True),
                "description": mention.description,
            }
            for mention in document.mentions
        ]
        carried = [code for code in document.codes if not code.suggested]
        lists = {
            "codes": [code for code in carried if code.affirmed is not False],
            "not affirmed": [code for code in carried if code.affirmed is False],
        }
        footer = "; ".join(f"{name}: {_listed(codes)}" for name, codes in lists.items() if codes)
        if any(code.code.endswith("/H") for code in carried):
            footer += f". {phrases('en')['columns']['modifier']['H']}"
        print_table(rows, stream, document.id, footer if rows else "no mentions")
        if document.tumours or document.needs_review:
            _print_tumours(document, stream)


def _print_tumours(document: Document, stream: TextIO, title: str = "") -> None:
    rows = []
    for tumour in document.tumours or ():
        quotes = [
            document.text[its.start : its.end] for its in tumour.evidence if its.field in ("morphology", "topography")
        ]
        rows.append(_tumour_cells(tumour.to_dict()) | {"evidence": " | ".join(dict.fromkeys(quotes))})
    review = f"; needs review: {'; '.join(document.reasons)}" if document.reasons else ""
    facts = (_facts_line(tumour.to_dict()) for tumour in document.tumours or ())
    print_table(rows, stream, title, *facts, ("reportable" if document.reportable else "not reportable") + review)


def _tumour_cells(fields: Mapping[str, Any]) -> dict[str, object]:
    cells = {name: fields.get(name) for name in ("topography", "morphology", "grade", "laterality", "tnm")}
    return cells | {"sample": "metastasis" if fields.get("metastatic") else None, "score": fields.get("score")}


def _facts_line(fields: Mapping[str, Any]) -> str:
    """Return a tumour's facts as a line for under its table, since a column of them would squeeze the codes."""
    facts = ", ".join(f"{name} {str(value).lower()}" for name, value in fields.get("facts", {}).items())
    return facts and f"{fields.get('patient', '')} {fields['topography']} {fields['morphology']}: {facts}"


def print_primaries(primaries: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """A table is laid out in memory, so many rows make several."""
    remaining = iter(primaries)
    if not (page := list(islice(remaining, _PAGE_ROWS))):
        print_table([], stream, "", "no primaries")
    while page:
        rows = [
            {"patient": its["patient"], "date": its["date"], **_tumour_cells(its)}
            | {"reports": " ".join(its["reports"]), "needs review": "; ".join(its.get("reasons", ()))}
            for its in page
        ]
        print_table(rows, stream, "", *map(_facts_line, page))
        page = list(islice(remaining, _PAGE_ROWS))


def scheme_cells(item: Mention | ScoredCode) -> dict[str, object]:
    return {heading: getattr(item, name) for name, heading in RECORD_COLUMNS.items()}


def _flags(mention: Mention) -> dict[str, object]:
    return {**mention.attributes, "review": mention.needs_review}


def _listed(codes: Iterable[ScoredCode]) -> str:
    return ", ".join(f"{code.code} ({code.score or 0:.2f})" for code in codes)
