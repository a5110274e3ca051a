"""Results as flat rows, one for each mention, document or tumour, with their words in Spanish or English."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import CONTEXT_FLAGS, STATUS_FLAGS, Document, ScoredCode
from codifica.core.task import LocalRules, Task
from codifica.registry.codes import is_reportable
from codifica.registry.values import fact_types
from codifica.text.segmentation import segment
from codifica.text.words import Words

#: How many characters of a mention's sentence are shown on each side of the mention.
_SENTENCE_REACH = 300
_Row = dict[str, Any]


def _text_columns(*names: str) -> dict[str, type]:
    return dict.fromkeys(names, str)


TUMOUR_COLUMNS = _text_columns("topography", "morphology", "description", "grade", "laterality", "tnm")
TUMOUR_COLUMNS |= {"metastatic": bool, "score": float, "needs_review": bool, "reasons": str}


@cache
def phrases(language: str) -> dict[str, Any]:
    """Return the words that results show to people in a language."""
    if language not in ("es", "en"):
        raise CodificaError(f"no language {language!r}; choose es or en")
    return dict(json.loads((Path(__file__).parent / "locales" / f"{language}.json").read_bytes()))


@dataclass
class Sheet:
    """One view of the results: the name and type of each column, and rows that are made as they are read."""

    name: str
    columns: dict[str, type]
    rows: Iterator[list[Any]]


def sheets(documents: Iterable[Document], task: Task, language: str, rules: LocalRules) -> dict[str, Sheet]:
    """Return the views by name. `documents` is read once for its columns, and again for each view that is read."""
    input_columns: dict[str, Any] = {}
    review_columns: dict[str, type] = {}
    for document in documents:
        input_columns |= document.columns
        if document.review:
            review_columns = _text_columns("review", "reviewer", "reviewed_at")

    def rows(columns: dict[str, type], make_rows: Callable[[Document], Iterable[_Row]]) -> Iterator[list[Any]]:
        for document in documents:
            shared = [getattr(document, name) for name in review_columns]
            for cell in map(document.columns.get, input_columns):
                shared.append(cell if cell is None or isinstance(cell, str) else json.dumps(cell, ensure_ascii=False))
            for row in make_rows(document):
                row |= {"id": document.id, "model": document.model, "document_type": document.document_type}
                yield [*map(row.get, columns), *shared]

    def sheet(name: str, columns: dict[str, type], make_rows: Callable[[Document], Iterable[_Row]]) -> Sheet:
        headings = columns | review_columns
        for heading in input_columns:
            while heading in headings:
                heading = f"input_{heading}"
            headings[heading] = str
        return Sheet(name, headings, rows(columns, make_rows))

    views = [
        sheet("mentions", _mention_columns(task), lambda document: _mention_rows(document, task, language, rules)),
        sheet("documents", _document_columns(task), lambda document: [_document_row(document, language)]),
    ]
    if task.scheme.codes_tumours:
        columns = {"id": str, "reportable": bool} | TUMOUR_COLUMNS | _text_columns("evidence", "model", "document_type")
        views.append(sheet("tumours", columns | fact_types(), lambda document: _tumour_rows(document, language)))
    return {view.name: view for view in views}


def _mention_columns(task: Task) -> dict[str, type]:
    code_parts = [column.name for column in task.scheme.columns]
    last_parts = [name for name in code_parts if name in ("lineage", "modifier")]
    columns = {"id": str, "start": int, "end": int} | _text_columns("mention", "label", "code", "description")
    columns |= _text_columns(*(name for name in code_parts if name not in last_parts), *task.attributes)
    columns |= {"score": float} | {flag: task.attribute_types[flag] for flag in STATUS_FLAGS} | {"needs_review": bool}
    # New columns go at the end, so that a program which counts columns finds the others where they were.
    columns |= _text_columns("alternatives", "sentence", "model", "section")
    return columns | {flag: task.attribute_types[flag] for flag in CONTEXT_FLAGS} | _text_columns(*last_parts)


def _mention_rows(document: Document, task: Task, language: str, rules: LocalRules) -> Iterator[_Row]:
    if not document.mentions:
        return
    segmentation = segment(Words.from_text(document.text), rules)
    words, translations = segmentation.words, phrases(language)["columns"]
    for mention in document.mentions:
        start, end = words.offsets(segmentation.enclosing(words.touching(mention.start, mention.end)))
        sentence = words.text[max(start, mention.start - _SENTENCE_REACH) : min(end, mention.end + _SENTENCE_REACH)]
        row = {**mention.attributes, **mention.to_dict(), "mention": mention.text}
        row |= {"alternatives": _join_codes(mention.alternatives), "sentence": " ".join(sentence.split())}
        for name, value in task.scheme.column_values(mention.code or "").items():
            row[name] = translations[name].get(value) if name in translations else value
        yield row


def _document_columns(task: Task) -> dict[str, type]:
    columns: dict[str, type] = {"id": str, "mentions": int, "needs_review": int}
    columns |= _text_columns("codes", "descriptions", "affirmed_codes", "suggested_codes", "model")
    if task.scheme.codes_tumours:
        columns |= {"reportable": bool, "report_needs_review": bool, "reasons": str, "document_type": str}
    return columns


def _document_row(document: Document, language: str) -> _Row:
    mentioned = [code for code in document.codes if not code.suggested]
    descriptions = "; ".join(code.description or code.code for code in mentioned)
    return {
        "mentions": len(document.mentions),
        "needs_review": sum(bool(mention.needs_review) for mention in document.mentions),
        "codes": _join_codes(mentioned),
        "descriptions": descriptions if any(code.description for code in mentioned) else None,
        "affirmed_codes": _join_codes(code for code in mentioned if code.affirmed),
        "suggested_codes": _join_codes(code for code in document.codes if code.suggested),
        "reportable": document.reportable,
        "report_needs_review": document.needs_review,
        "reasons": join_reasons(document.reasons, language),
    }


def _tumour_rows(document: Document, language: str) -> Iterator[_Row]:
    doubts = [] if document.reportable else document.reasons
    for tumour in document.tumours or ():
        quotes = [f"{span.field}: {' '.join(document.text[span.start : span.end].split())}" for span in tumour.evidence]
        reasons = doubts + tumour.reasons
        fields = tumour.to_dict() | {"reasons": reasons, "needs_review": bool(reasons), "evidence": "; ".join(quotes)}
        yield tumour_cells(fields, language) | {"reportable": is_reportable(tumour.morphology, tumour.topography)}
    # A report that needs review or has been in one has a row even without a tumour, so that none is passed over.
    if (doubts or document.review) and not document.tumours:
        yield {"reportable": False, "needs_review": bool(doubts), "reasons": join_reasons(doubts, language)}


def tumour_cells(fields: Mapping[str, Any], language: str) -> _Row:
    """Return a tumour's fields with each fact in a cell of its own, and all its reasons in one."""
    return {**fields, **fields.get("facts", {}), "reasons": join_reasons(fields.get("reasons", ()), language)}


def join_reasons(reasons: Iterable[str], language: str) -> str | None:
    return "; ".join(phrases(language)["reasons"].get(reason, reason) for reason in reasons) or None


def _join_codes(codes: Iterable[ScoredCode]) -> str:
    return "; ".join(code.code for code in codes)
