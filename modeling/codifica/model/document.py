"""Documents, mentions and codes, and the record that they are stored as."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


def _without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@dataclass
class ScoredCode:
    """A code with its score. Gold codes have no score."""

    code: str
    score: float | None = None
    description: str | None = None
    isco_group: str | None = None
    #: Of a document's code: whether a mention that is the patient's, and neither denied nor doubted, carries it.
    affirmed: bool | None = None
    #: Of a document's code: that it is likely, though no mention carries it.
    suggested: bool = False

    def to_dict(self) -> dict[str, Any]:
        optional = _without_none(
            description=self.description,
            isco_group=self.isco_group,
            affirmed=self.affirmed,
            suggested=self.suggested or None,
        )
        return {"code": self.code, "score": self.score, **optional}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any] | str) -> "ScoredCode":
        if isinstance(record, str):
            return cls(record)
        optional = {name: record.get(name) for name in ("score", "description", "isco_group", "affirmed")}
        return cls(record["code"], suggested=bool(record.get("suggested")), **optional)


@dataclass
class Mention:
    """A span of a document. Offsets are code points into the text as decoded, `end` exclusive."""

    start: int
    end: int
    text: str
    label: str
    code: str | None = None
    score: float | None = None
    attributes: dict[str, str | bool] = field(default_factory=dict)
    #: The pieces of a discontinuous span, which `start` and `end` enclose. Empty for an ordinary one.
    fragments: list[tuple[int, int]] = field(default_factory=list)
    description: str | None = None
    isco_group: str | None = None
    #: The runner-up codes, best first.
    alternatives: list[ScoredCode] = field(default_factory=list)
    #: Whether the score is below the one that was asked for. None where none was.
    needs_review: bool | None = None
    #: A reviewer's decision: `accepted`, `recoded` or `rejected`.
    review: str | None = None

    @property
    def offsets(self) -> tuple[tuple[int, int], ...]:
        return tuple(self.fragments) or ((self.start, self.end),)

    def to_dict(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "end": self.end,
            "text": self.text,
            "label": self.label,
            "code": self.code,
            "score": self.score,
            "attributes": dict(self.attributes),
            **_without_none(
                fragments=[list(fragment) for fragment in self.fragments] or None,
                description=self.description,
                isco_group=self.isco_group,
                alternatives=[code.to_dict() for code in self.alternatives] or None,
                needs_review=self.needs_review,
                review=self.review,
            ),
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Mention":
        optional = ("code", "score", "description", "isco_group", "needs_review", "review")
        return cls(
            start=record["start"],
            end=record["end"],
            text=record.get("text", ""),
            label=record["label"],
            attributes=_without_none(**(record.get("attributes") or {})),
            fragments=[(start, end) for start, end in record.get("fragments") or ()],
            alternatives=[ScoredCode.from_dict(code) for code in record.get("alternatives") or ()],
            **{name: record.get(name) for name in optional},
        )


@dataclass
class Document:
    """A text with its mentions in text order and its codes best first."""

    id: str
    text: str
    mentions: list[Mention] = field(default_factory=list)
    codes: list[ScoredCode] = field(default_factory=list)
    model: str | None = None
    #: Spans that take no code and may overlap the mentions, such as MEDDOPROF's complementary entities.
    entities: list[Mention] = field(default_factory=list)
    #: The other cells of the table row that the text came from.
    columns: dict[str, Any] = field(default_factory=dict)
    #: The mentions that a reviewer took out.
    rejected: list[Mention] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "model": self.model,
            "text": self.text,
            "mentions": [mention.to_dict() for mention in self.mentions],
            "codes": [code.to_dict() for code in self.codes],
            **_without_none(
                entities=[entity.to_dict() for entity in self.entities] or None,
                columns=dict(self.columns) or None,
                rejected=[mention.to_dict() for mention in self.rejected] or None,
            ),
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Document":
        """Read a record, or a row of one of the project's datasets."""
        spans = ("mentions", "entities", "rejected")
        return cls(
            id=record["id"],
            text=record.get("text", ""),
            codes=[ScoredCode.from_dict(code) for code in record.get("codes") or ()],
            model=record.get("model"),
            columns=dict(record.get("columns") or {}),
            **{name: [Mention.from_dict(mention) for mention in record.get(name) or ()] for name in spans},
        )


def as_document(row: Document | Mapping[str, Any]) -> Document:
    return row if isinstance(row, Document) else Document.from_dict(row)
