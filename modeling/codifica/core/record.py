"""The record: documents, mentions, codes and tumours.

These dataclasses are its only definition. JSON, its validation, JSON Schema and Arrow are derived from `record_fields`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, Self, get_args, get_origin

#: The assertion stage gives every mention the flags below. Any of these three means that it is not affirmed.
STATUS_FLAGS = ("negated", "uncertain", "family")
#: These two flags play no part in whether a mention is affirmed.
CONTEXT_FLAGS = ("historical", "hypothetical")
FLAGS = (*STATUS_FLAGS, *CONTEXT_FLAGS)
#: The attributes of a mention that is affirmed and is about the patient.
AFFIRMED: Mapping[str, str | bool] = {"negated": False, "uncertain": False, "family": False, "class": "PACIENTE"}
#: The values of MEDDOPROF's `class`, which says whose a mention is.
REFERENTS = ("PACIENTE", "FAMILIAR", "SANITARIO", "OTROS")
_YES = ("true", "yes", "y", "si", "sí", "s", "1", "verdadero")
#: The values, in lower case, that set a flag where a corpus has an attribute of the flag's name.
FLAG_VALUES: Mapping[str, tuple[str, ...]] = {
    "negated": (*_YES, "negated", "negado", "negada", "neg", "negative", "negativo", "absent", "ausente"),
    "uncertain": (*_YES, "uncertain", "incierto", "incierta", "dudoso", "dudosa", "possible", "posible", "probable"),
    "family": (*_YES, "family", "familia", "familiar", "relative"),
    "historical": (*_YES, "historical", "histórico", "historico", "past", "pasado", "antecedente"),
    "hypothetical": (*_YES, "hypothetical", "hipotético", "hipotetico"),
}
#: A pathology report diagnoses the tumours of one sample. A case report tells a patient's story.
DOCUMENT_TYPES = ("report", "case")
#: The states of a note under review. Only one that is done is fully labelled.
UNFINISHED_STATES = ("pending", "started")
REVIEW_STATES = (*UNFINISHED_STATES, "done")
_Converter = Callable[[Any], Any] | None


class RecordPart:
    """The base of the record's dataclasses, which converts them to and from JSON's types."""

    #: The fields that are always written, in order. The others follow where they differ from their defaults.
    _always: ClassVar[tuple[str, ...]]
    #: The fields that a file of records must give.
    _required: ClassVar[tuple[str, ...]]

    def to_dict(self) -> dict[str, Any]:
        record = {}
        for spec in record_fields(type(self)):  # type: ignore[arg-type]  # mypy takes the class for unhashable
            value = getattr(self, spec.name)
            if spec.always or not (value is None or value == spec.default):
                record[spec.name] = value if spec.dump is None else spec.dump(value)
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """Read a record, or a row of one of the project's datasets. A null is the same as a missing field."""
        values = {}
        for spec in record_fields(cls):  # type: ignore[arg-type]
            value = record[spec.name] if spec.required and spec.default is None else record.get(spec.name)
            value = spec.default if value is None else value
            values[spec.name] = value if spec.load is None or value is None else spec.load(value)
        return cls(**values)


@dataclass
class ScoredCode(RecordPart):
    """A code with its score. Gold codes have no score."""

    _always, _required = ("code", "score"), ("code",)

    code: str
    score: float | None = None
    description: str | None = None
    isco_group: str | None = None
    #: Whether an affirmed mention carries the code. Only a document's codes have this.
    affirmed: bool | None = None
    #: True for a code that is likely for the document, though no mention carries it.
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
    alternatives: list[ScoredCode] = field(default_factory=list)
    needs_review: bool | None = None
    #: A coder's decision: `accepted`, `recoded`, `corrected` in some other way, `added` or `rejected`.
    review: str | None = None
    section: str | None = None

    @property
    def offsets(self) -> tuple[tuple[int, int], ...]:
        return tuple(self.fragments) or ((self.start, self.end),)


@dataclass
class Evidence(RecordPart):
    """The span of the text that a field of a tumour, or of a report's header, rests on."""

    _always = _required = ("field", "start", "end")

    field: str
    start: int
    end: int


@dataclass
class Tumour(RecordPart):
    """A tumour as a registry records it. A field that the text does not state is None."""

    _always, _required = ("morphology", "topography"), ("morphology", "topography")

    #: An ICD-O-3 code such as 8500/3. A metastasis has the behaviour and the site of its primary.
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
    description: str | None = None
    evidence: list[Evidence] = field(default_factory=list)
    #: A coder's decision: `accepted`, `corrected` or `added`.
    review: str | None = None
    #: The tumour's size, nodes, margins and markers, by the names in `registry/fields.toml`.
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
    rejected: list[Mention] = field(default_factory=list)
    #: Whether a registry records the document. Only a tumour model fills this field and the next three.
    reportable: bool | None = None
    #: The principal tumour comes first.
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
    seen_in_training: bool | None = None
    #: Where the text states each of the `columns` that were read from the report's own header.
    evidence: list[Evidence] = field(default_factory=list)


def is_document(value: object) -> bool:
    """Return whether a value is a `Document`, even of the copy of that class in a checkpoint's remote code."""
    return isinstance(value, Document) or (type(value).__name__ == "Document" and hasattr(value, "to_dict"))


def as_document(row: Any) -> Document:
    """Return the `Document` for a document, a record or a dataset's row."""
    return row if isinstance(row, Document) else Document.from_dict(row.to_dict() if is_document(row) else row)


def scored_items(document: Document) -> list[Mention | ScoredCode]:
    """Return all that has a code and a score: the mentions, their alternatives, and the document's codes."""
    return [*document.mentions, *(code for m in document.mentions for code in m.alternatives), *document.codes]


def has_flag(mention: Mention, flag: str) -> bool:
    """Return whether a flag is set, as a boolean or as one of `FLAG_VALUES`."""
    value = mention.attributes.get(flag)
    return value.lower() in FLAG_VALUES[flag] if isinstance(value, str) else bool(value)


def has_referents(attributes: Mapping[str, Collection[str]]) -> bool:
    """Return whether a task's `class` says whose a mention is. FAMILIAR is no proof, as it may mean hereditary."""
    return AFFIRMED["class"] in attributes.get("class", ())


def is_affirmed(mention: Mention, by_class: bool = True) -> bool:
    """Return whether the text says that the patient has what is mentioned. `by_class` is the task's `has_referents`."""
    referent = mention.attributes.get("class")
    if by_class and referent in REFERENTS and referent != AFFIRMED["class"]:
        return False
    return not any(has_flag(mention, flag) for flag in filter(mention.attributes.get, STATUS_FLAGS))


@dataclass(slots=True)
class RecordField:
    """One field of a `RecordPart`, with all that is needed to write, read and validate it."""

    name: str
    #: The declared type, without `| None`.
    type: Any
    default: Any
    always: bool
    required: bool
    #: The conversions to and from JSON's types. Both are None where the value needs none.
    dump: _Converter
    load: _Converter


@cache
def record_fields(part: Any) -> list[RecordField]:
    """Return the fields of a subclass of `RecordPart`, in the order in which they are written."""
    declared = {declaration.name: declaration for declaration in fields(part)}
    specs = []
    for name in dict.fromkeys([*part._always, *declared]):
        kind, default, factory = declared[name].type, declared[name].default, declared[name].default_factory
        if isinstance(kind, UnionType):
            [kind] = set(get_args(kind)) - {NoneType}
        if factory is not MISSING:
            default = factory()
        elif default is MISSING:
            default = None if name in part._required else ""
        specs.append(RecordField(name, kind, default, name in part._always, name in part._required, *_converters(kind)))
    return specs


def is_record_part(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, RecordPart)


def _converters(kind: Any) -> tuple[_Converter, _Converter]:
    if get_origin(kind) is list:
        [item] = get_args(kind)
        if item is str:
            return list, list
        dump, load = (item.to_dict, item.from_dict) if is_record_part(item) else (list, tuple)
        return lambda values: [*map(dump, values)], lambda values: [*map(load, values)]
    if get_origin(kind) is dict:
        # Arrow gives an attribute that a mention lacks as a null. A table's empty cell is a value.
        keeps_nulls = get_args(kind)[1] is Any
        return dict, lambda values: {key: value for key, value in values.items() if keeps_nulls or value is not None}
    return None, None
