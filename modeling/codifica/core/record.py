"""The record: documents, mentions, codes and tumours.

These dataclasses are its only definition. JSON, its validation, JSON Schema and Arrow are derived from `record_fields`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, NamedTuple, Self, get_args, get_origin

from codifica.core.memo import memoized

#: The attributes that the assertion stage gives every mention.
STATUS_FLAGS = ("negated", "uncertain", "family")
#: These play no part in whether a mention is affirmed.
CONTEXT_FLAGS = ("historical", "hypothetical")
FLAGS = (*STATUS_FLAGS, *CONTEXT_FLAGS)
#: The attributes of a plain mention of the patient's.
AFFIRMED: Mapping[str, str | bool] = {"negated": False, "uncertain": False, "family": False, "class": "PACIENTE"}
#: The values of MEDDOPROF's `class`, which says whose a mention is.
REFERENTS = ("PACIENTE", "FAMILIAR", "SANITARIO", "OTROS")
_YES = ("true", "yes", "y", "si", "sí", "s", "1", "verdadero")
#: Where a corpus gives a flag's name to an attribute with values, those that mean what the flag does, in lower case.
FLAG_VALUES: Mapping[str, tuple[str, ...]] = {
    "negated": (*_YES, "negated", "negado", "negada", "neg", "negative", "negativo", "absent", "ausente"),
    "uncertain": (*_YES, "uncertain", "incierto", "incierta", "dudoso", "dudosa", "possible", "posible", "probable"),
    "family": (*_YES, "family", "familia", "familiar", "relative"),
    "historical": (*_YES, "historical", "histórico", "historico", "past", "pasado", "antecedente"),
    "hypothetical": (*_YES, "hypothetical", "hipotético", "hipotetico"),
}
#: A pathology report diagnoses the tumours of one sample. A case report tells a patient's story.
DOCUMENT_TYPES = ("report", "case")
#: Only a note that is done is fully labelled.
UNFINISHED_STATES = ("pending", "started")
REVIEW_STATES = (*UNFINISHED_STATES, "done")


class RecordPart:
    #: The fields that are always written, in order. The others follow where they differ from their defaults.
    _always: ClassVar[tuple[str, ...]]
    #: The fields that a file of records must give.
    _required: ClassVar[tuple[str, ...]]

    def to_dict(self) -> dict[str, Any]:
        record = {}
        for name, default, always, dump in _written_fields(type(self)):
            value = getattr(self, name)
            if always or not (value is None or value == default):
                record[name] = value if dump is None else dump(value)
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Read a record, or a row of one of the project's datasets. A null is the same as a missing field."""
        values = {}
        for name, _, default, _, required, _, load in record_fields(cls):
            value = record[name] if required and default is None else record.get(name)
            value = default if value is None else value
            values[name] = value if load is None or value is None else load(value)
        return cls(**values)


@dataclass
class ScoredCode(RecordPart):
    """A code with its score. Gold codes have no score."""

    _always, _required = ("code", "score"), ("code",)

    code: str
    score: float | None = None
    description: str | None = None
    isco_group: str | None = None
    #: Of a document's code: whether an affirmed mention carries it.
    affirmed: bool | None = None
    #: Of a document's code: that it is likely, though no mention carries it.
    suggested: bool = False

    @classmethod
    def from_dict(cls, record: Mapping[str, Any] | str) -> Self:
        return cls(record) if isinstance(record, str) else super().from_dict(record)


@dataclass
class Mention(RecordPart):
    """A span of a document. Offsets are code points into the text as decoded, `end` exclusive."""

    _always, _required = ("start", "end", "text", "label", "code", "score", "attributes"), ("start", "end", "label")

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
    #: A coder's decision: `accepted`, `recoded`, `corrected` in some other way, `added` or `rejected`.
    review: str | None = None
    #: The kind of section that it is in, where the text has headings.
    section: str | None = None

    @property
    def offsets(self) -> tuple[tuple[int, int], ...]:
        return tuple(self.fragments) or ((self.start, self.end),)


@dataclass
class Evidence(RecordPart):
    """The span of the text that a field of a tumour rests on."""

    _always = _required = ("field", "start", "end")

    field: str
    start: int
    end: int


@dataclass
class Tumour(RecordPart):
    """A tumour as a registry records it. A field that the text does not state is None."""

    _always, _required = ("morphology", "topography"), ("morphology", "topography")

    #: `dddd/d`. A metastasis has the behaviour and the site of its primary.
    morphology: str
    topography: str
    grade: str | None = None
    laterality: str | None = None
    tnm: str | None = None
    #: Whether the sampled tissue is itself a metastasis.
    metastatic: bool | None = None
    #: The probability that every field above is right.
    score: float | None = None
    needs_review: bool | None = None
    reasons: list[str] = field(default_factory=list)
    #: Of the morphology.
    description: str | None = None
    evidence: list[Evidence] = field(default_factory=list)
    #: A coder's decision: `accepted`, `corrected` or `added`.
    review: str | None = None
    #: Its size, nodes, margins and markers, by the names in `registry/fields.toml`.
    facts: dict[str, str | bool | int | float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Parquet keeps every measure as a float, and a record should read the same wherever it has been.
        self.facts = {name: int(x) if isinstance(x, float) and x.is_integer() else x for name, x in self.facts.items()}


@dataclass
class Document(RecordPart):
    """A text with its mentions in text order and its codes best first."""

    _always, _required = ("id", "model", "text", "mentions", "codes"), ("id", "mentions")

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
    #: Whether a registry records it. This and the fields below are None or empty except from a tumour model.
    reportable: bool | None = None
    #: The principal one first.
    tumours: list[Tumour] | None = None
    needs_review: bool | None = None
    reasons: list[str] = field(default_factory=list)
    #: One of `REVIEW_STATES`. None for a note that has not been through a review.
    review: str | None = None
    #: Who made the last decision, and when, in ISO 8601.
    reviewer: str | None = None
    reviewed_at: str | None = None
    #: How a tumour model read the text: one of `DOCUMENT_TYPES`.
    document_type: str | None = None
    #: True where the model was trained on this very text.
    seen_in_training: bool | None = None


def is_document(value: object) -> bool:
    """By name, because a model that was loaded as remote code has its own copy of the class."""
    return isinstance(value, Document) or (type(value).__name__ == "Document" and hasattr(value, "to_dict"))


def as_document(row: Any) -> Document:
    """From a document, a record or a dataset's row."""
    return row if isinstance(row, Document) else Document.from_dict(row.to_dict() if is_document(row) else row)


def scored_items(document: Document) -> list[Mention | ScoredCode]:
    """All that has a code and a score: the mentions, their alternatives, and the document's codes."""
    return [*document.mentions, *(code for m in document.mentions for code in m.alternatives), *document.codes]


def has_flag(mention: Mention, flag: str) -> bool:
    value = mention.attributes.get(flag)
    return value.lower() in FLAG_VALUES[flag] if isinstance(value, str) else bool(value)


def has_referents(attributes: Mapping[str, Collection[str]]) -> bool:
    """Whether a task's `class` is MEDDOPROF's. Another may share a value with it, as ESPORADICO or FAMILIAR does."""
    return AFFIRMED["class"] in attributes.get("class", ())


def is_affirmed(mention: Mention, by_class: bool = True) -> bool:
    """Whether the text says that the patient has it. `by_class` is `has_referents` of the task, where that is known."""
    if by_class and (whose := mention.attributes.get("class")) in REFERENTS and whose != AFFIRMED["class"]:
        return False
    return not any(has_flag(mention, flag) for flag in STATUS_FLAGS)


_Convert = Callable[[Any], Any] | None


class RecordField(NamedTuple):
    name: str
    #: Without `| None`.
    type: Any
    default: Any
    always: bool
    required: bool
    #: To and from JSON's types. None where the value needs no conversion.
    dump: _Convert
    load: _Convert


def _record_fields(part: Any) -> tuple[RecordField, ...]:
    """The fields of a part of the record, in the order in which they are written."""
    declared = {its.name: its for its in fields(part)}
    found = []
    for name in dict.fromkeys([*part._always, *declared]):
        kind, default, factory = declared[name].type, declared[name].default, declared[name].default_factory
        if isinstance(kind, UnionType):
            [kind] = set(get_args(kind)) - {NoneType}
        if default is MISSING:
            default = factory() if factory is not MISSING else None if name in part._required else ""
        found.append(RecordField(name, kind, default, name in part._always, name in part._required, *_converters(kind)))
    return tuple(found)


record_fields: Callable[[Any], tuple[RecordField, ...]] = cache(_record_fields)


@memoized
def _written_fields(part: Any) -> list[tuple[str, Any, bool, _Convert]]:
    """As plain tuples, which unpack several times faster."""
    return [(its.name, its.default, its.always, its.dump) for its in record_fields(part)]


def is_part(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, RecordPart)


def _converters(kind: Any) -> tuple[_Convert, _Convert]:
    if get_origin(kind) is list:
        [item] = get_args(kind)
        if item is str:
            return list, list
        dump, load = (item.to_dict, item.from_dict) if is_part(item) else (list, tuple)
        return lambda values: [*map(dump, values)], lambda values: [*map(load, values)]
    if get_origin(kind) is dict:
        # Arrow gives an attribute that a mention lacks as a null. A table's empty cell is a value.
        keeps_nulls = get_args(kind)[1] is Any
        return dict, lambda values: {key: value for key, value in values.items() if keeps_nulls or value is not None}
    return None, None
