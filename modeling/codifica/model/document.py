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

    def to_dict(self) -> dict[str, Any]:
        optional = _without_none(description=self.description, isco_group=self.isco_group)
        return {"code": self.code, "score": self.score, **optional}

    @classmethod
    def from_dict(cls, record: Mapping[str, Any] | str) -> "ScoredCode":
        if isinstance(record, str):
            return cls(record)
        return cls(record["code"], record.get("score"), record.get("description"), record.get("isco_group"))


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
            ),
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Mention":
        return cls(
            start=record["start"],
            end=record["end"],
            text=record.get("text", ""),
            label=record["label"],
            code=record.get("code"),
            score=record.get("score"),
            attributes=_without_none(**(record.get("attributes") or {})),
            fragments=[(start, end) for start, end in record.get("fragments") or ()],
            description=record.get("description"),
            isco_group=record.get("isco_group"),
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

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "model": self.model,
            "text": self.text,
            "mentions": [mention.to_dict() for mention in self.mentions],
            "codes": [code.to_dict() for code in self.codes],
            **_without_none(entities=[entity.to_dict() for entity in self.entities] or None),
        }

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> "Document":
        """Read a record, or a row of one of the project's datasets."""
        return cls(
            id=record["id"],
            text=record.get("text", ""),
            mentions=[Mention.from_dict(mention) for mention in record.get("mentions") or ()],
            codes=[ScoredCode.from_dict(code) for code in record.get("codes") or ()],
            model=record.get("model"),
            entities=[Mention.from_dict(entity) for entity in record.get("entities") or ()],
        )


def as_document(row: Document | Mapping[str, Any]) -> Document:
    return row if isinstance(row, Document) else Document.from_dict(row)
