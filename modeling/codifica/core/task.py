"""What a model is asked for, as data: a task's spans and codes, their terminology, and a hospital's own rules."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from codifica.core.record import FLAGS, Mention, ScoredCode
from codifica.core.schemes import SCHEMES, Scheme

#: The ways in which mentions may overlap.
NESTED, DISCONTINUOUS, SEVERAL_CODES = "nested", "discontinuous", "several codes"


@dataclass
class Task:
    """What a model predicts: the labels and attributes of mentions, and their codes."""

    name: str
    labels: list[str]
    scheme: Scheme
    #: The values of each attribute that a mention takes, such as MEDDOPROF's `class`.
    attributes: dict[str, list[str]] = field(default_factory=dict)
    #: Types of span that take no code, and may overlap the mentions and one another.
    entities: list[str] = field(default_factory=list)
    #: The valid codes, sorted.
    codes: list[str] = field(default_factory=list)
    #: Which of `NESTED`, `DISCONTINUOUS` and `SEVERAL_CODES` the task allows.
    overlaps: list[str] = field(default_factory=list)

    @property
    def attribute_types(self) -> dict[str, type]:
        """The type of each attribute of a predicted mention. The task's attributes win over flags of the same name."""
        flags = [flag for flag in FLAGS if flag not in self.attributes]
        return dict.fromkeys(self.attributes, str) | dict.fromkeys(flags, bool)

    def matches(self, other: "Task") -> bool:
        """Return whether models of the two tasks predict the same things. Their code lists may differ."""
        targets = (self.labels, self.scheme.name, self.attributes)
        return targets == (other.labels, other.scheme.name, other.attributes)

    def to_dict(self) -> dict[str, Any]:
        # ICD-O-3 has 58,062 codes, but nearly all of its 803 histologies take the same endings.
        endings = defaultdict(list)
        for code in self.codes:
            stem, slash, ending = code.partition("/")
            endings[stem].append(slash + ending)
        stems = defaultdict(list)
        for stem, stem_endings in endings.items():
            stems[tuple(stem_endings)].append(stem)
        codes = [{"stems": group, "endings": list(shared)} for shared, group in stems.items()]
        stored = vars(self) | {"scheme": self.scheme.name, "codes": codes}
        return {name: value for name, value in stored.items() if name != "overlaps" or value}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Task":
        codes = sorted(stem + end for group in stored["codes"] for stem in group["stems"] for end in group["endings"])
        # A config is saved with sorted keys, so the order of the attribute heads must not depend on the dict's.
        attributes = dict(sorted(stored["attributes"].items()))
        scheme, overlaps = SCHEMES[stored["scheme"]], stored.get("overlaps", [])
        return cls(stored["name"], stored["labels"], scheme, attributes, stored["entities"], codes, overlaps)


#: The two shared tasks. Their codes come later, from a terminology file and the training mentions.
TASKS = {
    "cantemist": Task("cantemist", ["MORFOLOGIA_NEOPLASIA"], SCHEMES["icdo"]),
    "meddoprof": Task(
        "meddoprof",
        ["ACTIVIDAD", "PROFESION", "SITUACION_LABORAL"],
        SCHEMES["esco"],
        attributes={"class": ["FAMILIAR", "OTROS", "PACIENTE", "SANITARIO"]},
        entities=["ENFERMEDAD", "FARMACO", "NEG", "NSCO", "ORG_VIVO", "PROCEDIMIENTO", "SINTOMA", "UNC", "USCO"],
    ),
}


@dataclass
class Terminology:
    """The valid codes of a scheme, each with its terms, if it has any. The first term is the code's description."""

    terms: dict[str, list[str]]
    scheme: Scheme

    def description(self, code: str) -> str | None:
        """Return a code's description or, if it has none, that of the nearest broader code."""
        if terms := self.terms.get(code):
            return terms[0]
        broader = self.scheme.broader(code)
        return self.description(broader) if broader else None

    def synonyms(self) -> list[tuple[str, str]]:
        """Return each distinct pair of a wording and its code, without wordings of one or two characters."""
        pairs = (
            (synonym.strip(), code)
            for code, terms in self.terms.items()
            for term in terms
            for synonym in term.split(self.scheme.synonym_separator)
        )
        return [(synonym, code) for synonym, code in dict.fromkeys(pairs) if len(synonym) > 2]

    def describe(self, items: Iterable[Mention | ScoredCode]) -> None:
        for item in items:
            item.description = self.description(item.code) if item.code else None


#: The label of a local term that names a site. No model's label has a space.
SITE_LABEL = "ICD-O-3 topography"


class LocalTerm(NamedTuple):
    """A wording, as `term_wording` normalises it, with its code. The code is None for a wording that is never coded."""

    wording: str
    code: str | None
    label: str | None = None


@dataclass(frozen=True)
class LocalTerms:
    """A table of terms. It is compared and hashed by its digest, because caches look the rules up for every note."""

    entries: tuple[LocalTerm, ...] = field(default=(), compare=False, repr=False)
    digest: str = ""
    #: The wordings that name a site. Each has a topography for its code, and the label `SITE_LABEL`.
    sites: tuple[LocalTerm, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_terms(cls, terms: Iterable[LocalTerm]) -> "LocalTerms":
        """Make a table in which a wording has at most one code and one site. The order does not affect the digest."""
        ordered = sorted(terms, key=lambda term: (term.wording, term.label == SITE_LABEL))
        entries = tuple(term for term in ordered if term.label != SITE_LABEL)
        sites = tuple(term for term in ordered if term.label == SITE_LABEL)
        return cls(entries, hashlib.sha256(json.dumps(ordered).encode()).hexdigest() if ordered else "", sites)

    def __len__(self) -> int:
        return len(self.entries)


@dataclass(frozen=True)
class LocalRules:
    """What a hospital adds to the bundled rules, and which wins over them. A cue or heading is (kind, phrase)."""

    cues: tuple[tuple[str, str], ...] = ()
    headings: tuple[tuple[str, str], ...] = ()
    abbreviations: tuple[str, ...] = ()
    terms: LocalTerms = field(default_factory=LocalTerms)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"terms": self.terms.entries + self.terms.sites}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "LocalRules":
        cues, headings = (tuple(map(tuple, stored.get(name, ()))) for name in ("cues", "headings"))
        terms = LocalTerms.from_terms(LocalTerm(*term) for term in stored.get("terms", ()))
        return cls(cues, headings, tuple(stored.get("abbreviations", ())), terms)


NO_LOCAL_RULES = LocalRules()
