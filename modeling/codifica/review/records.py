"""A record as a review sees it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import REVIEW_STATES, Document, scored_items
from codifica.core.schemes import Scheme
from codifica.core.terminology import Terminology
from codifica.io.reading import Reading

#: The column that carries a record past the model, which keeps only a note's id, text and columns.
_KEPT = " record"


def state_of(document: Document) -> str:
    # Release 1.0's page marked only the mentions.
    is_started = document.rejected or any(mention.review for mention in document.mentions)
    return document.review or ("started" if is_started else "pending")


def certainty(document: Document) -> float:
    """Sorts the doubtful first: the notes that are flagged, and then by the lowest score."""
    is_flagged = document.needs_review or any(mention.needs_review for mention in document.mentions)
    scores = [its.score for its in document.tumours or document.mentions if its.score is not None]
    return min(scores, default=1) - bool(is_flagged)


def refreshed(document: Document, scheme: Scheme, terminology: Terminology | None) -> Document:
    """With its state, and today's fields beside each code."""
    document.review = state_of(document)
    for item in (*scored_items(document), *document.rejected):
        if item.code:
            vars(item).update(scheme.record_values(item.code))
            item.description = (terminology and terminology.description(item.code)) or item.description
    for tumour in document.tumours or ():
        tumour.description = (terminology and terminology.description(tumour.morphology)) or tumour.description
    return document


def checked_record(record: Mapping[str, Any], place: object) -> Document:
    """A record that the page can draw. Each mention's text is taken from the note."""
    # Here, so that a run which reads no records does not wait for pydantic.
    from codifica.io.json_schema import check_record

    check_record(json.dumps(record), str(place))
    document = Document.from_dict(record)
    if document.review not in (None, *REVIEW_STATES):
        raise CodificaError(f"{place}: review: not one of {', '.join(REVIEW_STATES)}")
    mentions = (*document.mentions, *document.rejected, *document.entities)
    spans = [(its.start, its.end) for tumour in document.tumours or () for its in tumour.evidence]
    spans += [span for its in mentions for span in (*its.fragments, (its.start, its.end))]
    if not all(0 <= start <= end <= len(document.text) for start, end in spans):
        raise CodificaError(f"{place}: a span lies outside the text")
    for mention in mentions:
        mention.text = " ".join(document.text[start:end] for start, end in mention.offsets)
    return document


@dataclass
class ReviewReading(Reading):
    """Keeps the records among the notes, so that `kept_record` can put one in the place of the model's."""

    def keeps(self, row: Mapping[str, Any]) -> bool:
        """Those with decisions."""
        is_marked = any(isinstance(its, dict) and its.get("review") for its in row["mentions"])
        return bool(is_marked or row.get("rejected")) or row.get("review") in REVIEW_STATES

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        if isinstance(row.get("mentions"), list) and self.keeps(row):
            record = {**row, "id": note.id, "text": note.text, "columns": note.columns}
            note.columns[_KEPT] = checked_record(record, place).to_dict()
        return note


def kept_record(note: Document) -> Document | None:
    """The record that the note was read from, which is taken out of its columns."""
    record = note.columns.pop(_KEPT, None)
    return record and Document.from_dict(record)


def with_decisions(predicted: Document) -> Document:
    """A note that a coder has worked on stays as they left it."""
    record = kept_record(predicted)
    return record if record and state_of(record) != "pending" else predicted
