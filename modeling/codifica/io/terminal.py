"""Results as tables for a person at a terminal."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from codifica.core.record import Document, Mention, ScoredCode
from codifica.core.schemes import RECORD_COLUMNS


def print_table(rows: Sequence[dict[str, object]], stream: TextIO, title: str = "", footer: str = "") -> None:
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
    if footer:
        console.print(Text(f" {_printable(footer)}"))
    console.print()


def _cell(row: dict[str, object], heading: str) -> str:
    value = row.get(heading)
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else _printable(str(value))


def _printable(text: str) -> str:
    return "".join(character for character in " ".join(text.split()) if character.isprintable())


def print_documents(documents: Iterable[Document], stream: TextIO) -> None:
    for document in documents:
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
        print_table(rows, stream, document.id, footer if rows else "no mentions")


def scheme_cells(item: Mention | ScoredCode) -> dict[str, object]:
    return {heading: getattr(item, name) for name, heading in RECORD_COLUMNS.items()}


def _flags(mention: Mention) -> dict[str, object]:
    return {**mention.attributes, "review": mention.needs_review}


def _listed(codes: Iterable[ScoredCode]) -> str:
    return ", ".join(f"{code.code} ({code.score or 0:.2f})" for code in codes)
