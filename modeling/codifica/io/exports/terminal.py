"""Results as tables for a person at a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from codifica.core.record import Document, Mention, ScoredCode
from codifica.core.schemes import RECORD_COLUMNS
from codifica.io.exports.rows import phrases

#: A table is laid out in memory, so more rows than this make several tables.
_PAGE_ROWS = 1000


def print_table(rows: Sequence[dict[str, object]], stream: TextIO, title: str = "", *footers: str) -> None:
    """Print the columns that hold something. Cells are plain text, never markup or control codes."""
    # A file or a pipe has no width to wrap at.
    console = Console(file=stream, highlight=False, width=None if stream.isatty() else 10_000)
    if title:
        console.print(Text(_printable(title), "bold"))
    if rows:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        headings = [name for name in dict.fromkeys(chain(*rows)) if any(_printable(row.get(name)) for row in rows)]
        for heading in headings:
            table.add_column(heading, overflow="fold")
        for row in rows:
            table.add_row(*(Text(_printable(row.get(heading))) for heading in headings))
        console.print(table)
    for footer in filter(None, footers):
        console.print(Text(f" {_printable(footer)}"))
    console.print()


def _printable(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    return "" if value is None else "".join(filter(str.isprintable, " ".join(str(value).split())))


def print_documents(documents: Iterable[Document], stream: TextIO, with_mentions: bool = True) -> None:
    for document in documents:
        if with_mentions:
            rows = [_mention_cells(mention) for mention in document.mentions]
            print_table(rows, stream, document.id, _codes_line(document) if rows else "no mentions")
        if not with_mentions or document.tumours or document.needs_review:
            _print_tumours(document, stream, title="" if with_mentions else document.id)


def _mention_cells(mention: Mention) -> dict[str, object]:
    flags = mention.attributes | {"review": mention.needs_review}
    return {
        "span": f"{mention.start}-{mention.end}",
        "mention": mention.text,
        # CANTEMIST's only label would fill a column and say nothing.
        "label": None if mention.label == "MORFOLOGIA_NEOPLASIA" else mention.label,
        **{name: value for name, value in mention.attributes.items() if isinstance(value, str)},
        "code": mention.code,
        **scheme_cells(mention),
        "score": mention.score,
        "section": mention.section,
        "flags": " ".join(name for name, value in flags.items() if value is True),
        "description": mention.description,
    }


def scheme_cells(item: Mention | ScoredCode) -> dict[str, object]:
    """Return the cells that a code scheme adds to a record, such as the ISCO group, by heading."""
    return {heading: getattr(item, name) for name, heading in RECORD_COLUMNS.items()}


def _codes_line(document: Document) -> str:
    mentioned = [code for code in document.codes if not code.suggested]
    groups: dict[str, list[str]] = {"codes": [], "not affirmed": []}
    for code in mentioned:
        groups["not affirmed" if code.affirmed is False else "codes"].append(f"{code.code} ({code.score or 0:.2f})")
    line = "; ".join(f"{name}: {', '.join(codes)}" for name, codes in groups.items() if codes)
    if any(code.code.endswith("/H") for code in mentioned):
        line += f". {phrases('en')['columns']['modifier']['H']}"
    return line


def _print_tumours(document: Document, stream: TextIO, title: str) -> None:
    rows, fact_lines = [], []
    for tumour in document.tumours or ():
        spans = [span for span in tumour.evidence if span.field in ("morphology", "topography")]
        quotes = dict.fromkeys(document.text[span.start : span.end] for span in spans)
        rows.append(_tumour_cells(tumour.to_dict()) | {"evidence": " | ".join(quotes)})
        fact_lines.append(_details_line(tumour.to_dict(), tumour.facts))
    review = f"; needs review: {'; '.join(document.reasons)}" if document.reasons else ""
    print_table(rows, stream, title, *fact_lines, ("reportable" if document.reportable else "not reportable") + review)


def _tumour_cells(fields: Mapping[str, Any]) -> dict[str, object]:
    cells = {name: fields.get(name) for name in ("topography", "morphology", "grade", "laterality", "tnm")}
    return cells | {"sample": "metastasis" if fields.get("metastatic") else None, "score": fields.get("score")}


def _details_line(fields: Mapping[str, Any], details: Mapping[str, object]) -> str:
    """Return a tumour's details as a line for under its table, since columns of them would squeeze the codes."""
    listed = ", ".join(
        f"{name} {str(value).lower() if isinstance(value, bool) else value}"
        for name, value in details.items()
        if value is not None
    )
    return f"{fields.get('patient') or ''} {fields['topography']} {fields['morphology']}: {listed}" if listed else ""


def print_primaries(primaries: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    remaining = iter(primaries)
    if not (page := list(islice(remaining, _PAGE_ROWS))):
        print_table([], stream, "", "no primaries")
    while page:
        rows, lines = [], []
        for primary in page:
            cells = {"patient": primary["patient"], "date": primary["date"], **_tumour_cells(primary)}
            cells |= {"reports": " ".join(primary["reports"]), "status": _status(primary)}
            rows.append(cells | {"needs review": "; ".join(primary.get("reasons", ()))})
            details = {name: primary.get(name) for name in ("id", "sex", "age", "basis", "icd10", "known_case")}
            lines.append(_details_line(primary, primary.get("facts", {}) | details))
        print_table(rows, stream, "", *lines)
        page = list(islice(remaining, _PAGE_ROWS))


def _status(primary: Mapping[str, Any]) -> str:
    """Return what sets a primary apart from a new, incident case that no coder has seen."""
    words = {
        "withdrawn": primary.get("withdrawn"),
        "known": primary.get("case") == "known",
        "doubt": primary.get("case") == "doubt",
        "not incident": not primary.get("incident", True),
    }
    return ", ".join(filter(None, [*(word for word, holds in words.items() if holds), primary.get("review")]))
