"""Results as flat rows: one a mention, or one a document."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from codifica.model.document import Document, Mention, ScoredCode
from codifica.model.task import Task
from codifica.outputs.language import phrases

_SENTENCE_END = re.compile(r"[.!?](?=\s)|\n\s*\n")
_EVIDENCE_REACH = 300


@dataclass
class Sheet:
    name: str
    #: Each column's type.
    columns: dict[str, type]
    rows: Iterator[list[Any]]


def sheets(documents: Iterable[Document], task: Task, language: str) -> dict[str, Sheet]:
    """Both views. `documents` is read once for its columns, and again for each view that is read."""
    carried = list(dict.fromkeys(name for document in documents for name in document.columns))
    mention_columns = {
        "id": str,
        "start": int,
        "end": int,
        "mention": str,
        "label": str,
        "code": str,
        "description": str,
    }
    if task.scheme.name == "icdo":
        mention_columns |= dict.fromkeys(("histology", "behaviour_code", "behaviour", "grade"), str)
    elif task.scheme.name == "esco":
        mention_columns["isco_group"] = str
    mention_columns |= dict.fromkeys(task.attributes, str) | {"score": float}
    mention_columns |= dict.fromkeys(("negated", "uncertain", "family", "needs_review"), bool)
    mention_columns |= dict.fromkeys(("alternatives", "sentence", "model"), str)
    document_columns = {"id": str, "mentions": int, "needs_review": int}
    document_columns |= dict.fromkeys(("codes", "descriptions", "affirmed_codes", "suggested_codes", "model"), str)

    def sheet(name: str, columns: dict[str, type], rows: Iterator[tuple[Document, dict[str, Any]]]) -> Sheet:
        headings = dict(columns)
        for heading in carried:
            while heading in headings:
                heading = f"input_{heading}"
            headings[heading] = str
        cells = ([*map(row.get, columns), *(_as_cell(d.columns.get(key)) for key in carried)] for d, row in rows)
        return Sheet(name, headings, cells)

    def mention_rows() -> Iterator[tuple[Document, dict[str, Any]]]:
        return ((d, _mention_row(d, mention, task, language)) for d in documents for mention in d.mentions)

    return {
        "mentions": sheet("mentions", mention_columns, mention_rows()),
        "documents": sheet("documents", document_columns, ((d, _document_row(d)) for d in documents)),
    }


def _as_cell(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _joined(codes: Iterable[ScoredCode]) -> str:
    return "; ".join(code.code for code in codes)


def _mention_row(document: Document, mention: Mention, task: Task, language: str) -> dict[str, Any]:
    row = {**mention.attributes, **mention.to_dict(), "id": document.id, "model": document.model}
    row |= {"mention": mention.text, "alternatives": _joined(mention.alternatives)}
    row["sentence"] = sentence_of(mention, document.text)
    if task.scheme.name == "icdo" and mention.code and task.scheme.fits(mention.code):
        parts = task.scheme.parts(mention.code)
        behaviour = parts["behaviour"][1:]
        row |= {"histology": parts["histology"], "behaviour_code": behaviour, "grade": parts["grade"] or None}
        row["behaviour"] = phrases(language)["behaviours"].get(behaviour)
    return row


def _document_row(document: Document) -> dict[str, Any]:
    carried = [code for code in document.codes if not code.suggested]
    return {
        "id": document.id,
        "mentions": len(document.mentions),
        "needs_review": sum(bool(mention.needs_review) for mention in document.mentions),
        "codes": _joined(carried),
        "descriptions": "; ".join(c.description or c.code for c in carried)
        if any(c.description for c in carried)
        else None,
        "affirmed_codes": _joined(code for code in carried if code.affirmed),
        "suggested_codes": _joined(code for code in document.codes if code.suggested),
        "model": document.model,
    }


def sentence_of(mention: Mention, text: str) -> str:
    low, high = max(mention.start - _EVIDENCE_REACH, 0), mention.end + _EVIDENCE_REACH
    start = max((found.end() for found in _SENTENCE_END.finditer(text, low, mention.start)), default=low)
    end = found.end() if (found := _SENTENCE_END.search(text, mention.end, high)) else high
    return " ".join(text[start:end].lstrip("\ufeff").split())
