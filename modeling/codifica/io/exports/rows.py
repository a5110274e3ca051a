"""Results as flat rows, one for each mention, document or tumour, with their words in Spanish or English."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.local_rules import LocalRules
from codifica.core.record import CONTEXT_FLAGS, STATUS_FLAGS, Document, Mention, ScoredCode
from codifica.core.task import Task
from codifica.registry.codes import is_reportable
from codifica.registry.values import fact_types
from codifica.text.sections import Segmentation
from codifica.text.segmentation import segment
from codifica.text.words import Words

# MERGED The words that results show to people, in Spanish and English.

_LOCALES = Path(__file__).parent / "locales"


@cache
def phrases(language: str) -> dict[str, Any]:
    if language not in ("es", "en"):
        raise CodificaError(f"no language {language!r}; choose es or en")
    return dict(json.loads((_LOCALES / f"{language}.json").read_bytes()))


# MERGED Results as flat rows: one a mention, a document or a tumour.

_EVIDENCE_REACH = 300
_LATER_COLUMNS = ("lineage", "modifier")
_REVIEW_COLUMNS: dict[str, type] = dict.fromkeys(("review", "reviewer", "reviewed_at"), str)
TUMOUR_COLUMNS: dict[str, type] = dict.fromkeys(
    ("topography", "morphology", "description", "grade", "laterality", "tnm"), str
)
TUMOUR_COLUMNS |= {"metastatic": bool, "score": float, "needs_review": bool, "reasons": str}


@dataclass
class Sheet:
    name: str
    #: Each column's type.
    columns: dict[str, type]
    rows: Iterator[list[Any]]


def sheets(documents: Iterable[Document], task: Task, language: str, rules: LocalRules) -> dict[str, Sheet]:
    """The views. `documents` is read once for its columns, and again for each view that is read."""
    carried: dict[str, Any] = {}
    review_columns: dict[str, type] = {}
    for document in documents:
        carried |= document.columns
        review_columns |= _REVIEW_COLUMNS if document.review else {}
    mention_columns = {
        "id": str,
        "start": int,
        "end": int,
        "mention": str,
        "label": str,
        "code": str,
        "description": str,
    }
    mention_columns |= {column.name: str for column in task.scheme.columns if column.name not in _LATER_COLUMNS}
    mention_columns |= dict.fromkeys(task.attributes, str) | {"score": float}
    mention_columns |= {flag: task.attribute_types[flag] for flag in STATUS_FLAGS} | {"needs_review": bool}
    mention_columns |= dict.fromkeys(("alternatives", "sentence", "model"), str)
    # Last, so that a program which counts columns finds the others where they were.
    mention_columns |= {"section": str} | {flag: task.attribute_types[flag] for flag in CONTEXT_FLAGS}
    mention_columns |= {column.name: str for column in task.scheme.columns if column.name in _LATER_COLUMNS}
    document_columns = {"id": str, "mentions": int, "needs_review": int}
    document_columns |= dict.fromkeys(("codes", "descriptions", "affirmed_codes", "suggested_codes", "model"), str)
    if task.scheme.codes_tumours:
        document_columns |= {"reportable": bool, "report_needs_review": bool, "reasons": str, "document_type": str}

    def sheet(name: str, columns: dict[str, type], rows: Iterator[tuple[Document, dict[str, Any]]]) -> Sheet:
        headings = columns | review_columns
        for heading in carried:
            while heading in headings:
                heading = f"input_{heading}"
            headings[heading] = str
        return Sheet(name, headings, ([*map(row.get, columns), *of_note(document)] for document, row in rows))

    def of_note(document: Document) -> list[str | None]:
        review = (getattr(document, name) for name in review_columns)
        return [*review, *(_as_cell(document.columns.get(key)) for key in carried)]

    def mention_rows() -> Iterator[tuple[Document, dict[str, Any]]]:
        return ((d, row) for d in documents if d.mentions for row in _mention_rows(d, task, language, rules))

    views = {
        "mentions": sheet("mentions", mention_columns, mention_rows()),
        "documents": sheet("documents", document_columns, ((d, _document_row(d, language)) for d in documents)),
    }
    if task.scheme.codes_tumours:
        tumour_columns = {"id": str, "reportable": bool} | TUMOUR_COLUMNS | {"evidence": str, "model": str}
        tumour_columns |= {"document_type": str} | fact_types()
        views["tumours"] = sheet(
            "tumours", tumour_columns, ((d, row) for d in documents for row in _tumour_rows(d, language))
        )
    return views


def tumour_cells(fields: Mapping[str, Any], language: str) -> dict[str, Any]:
    """A tumour's fields, with each fact in a cell of its own and its reasons in one."""
    return {**fields, **fields.get("facts", {}), "reasons": _reasons(fields.get("reasons", ()), language)}


def _reasons(reasons: Iterable[str], language: str) -> str | None:
    return "; ".join(phrases(language)["reasons"].get(reason, reason) for reason in reasons) or None


def _tumour_rows(document: Document, language: str) -> Iterator[dict[str, Any]]:
    """A report that needs review or has been in one has a row even without a tumour, so that none is passed over."""
    own = {"id": document.id, "model": document.model, "document_type": document.document_type}
    doubts = [] if document.reportable else document.reasons
    for tumour in document.tumours or ():
        quotes = (f"{its.field}: {' '.join(document.text[its.start : its.end].split())}" for its in tumour.evidence)
        fields = tumour.to_dict() | {"reasons": [*doubts, *tumour.reasons], "evidence": "; ".join(quotes)}
        fields |= {
            "reportable": is_reportable(tumour.morphology, tumour.topography),
            "needs_review": bool(fields["reasons"]),
        }
        yield tumour_cells(fields, language) | own
    if (doubts or document.review) and not document.tumours:
        yield tumour_cells({"reportable": False, "needs_review": bool(doubts), "reasons": doubts}, language) | own


def _as_cell(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _joined(codes: Iterable[ScoredCode]) -> str:
    return "; ".join(code.code for code in codes)


def _mention_rows(document: Document, task: Task, language: str, rules: LocalRules) -> Iterator[dict[str, Any]]:
    segmentation, in_words = segment(Words.of(document.text), rules), phrases(language)["columns"]
    for mention in document.mentions:
        row = {**mention.attributes, **mention.to_dict(), "id": document.id, "model": document.model}
        row |= {"mention": mention.text, "alternatives": _joined(mention.alternatives)}
        row["sentence"] = _evidence(mention, segmentation)
        for name, value in task.scheme.column_values(mention.code or "").items():
            row[name] = in_words[name].get(value) if name in in_words else value
        yield row


def _evidence(mention: Mention, segmentation: Segmentation) -> str:
    words = segmentation.words
    start, end = words.offsets(segmentation.enclosing(words.touching(mention.start, mention.end)))
    text = words.text[max(start, mention.start - _EVIDENCE_REACH) : min(end, mention.end + _EVIDENCE_REACH)]
    return " ".join(text.split())


def _document_row(document: Document, language: str) -> dict[str, Any]:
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
        "reportable": document.reportable,
        "document_type": document.document_type,
        "report_needs_review": document.needs_review,
        "reasons": _reasons(document.reasons, language),
    }
