"""The valid codes of a scheme, with their descriptions and synonyms."""

from collections.abc import Iterable
from dataclasses import dataclass

from codifica.core.record import Mention, ScoredCode
from codifica.core.schemes import Scheme


@dataclass
class Terminology:
    #: Every valid code, with its description first among its terms. A code may have none.
    terms: dict[str, list[str]]
    scheme: Scheme

    def description(self, code: str) -> str | None:
        if terms := self.terms.get(code):
            return terms[0]
        return self.description(broader) if (broader := self.scheme.broader(code)) else None

    def synonyms(self) -> list[tuple[str, str]]:
        """Each term with its code."""
        pairs = (
            (synonym.strip(), code)
            for code, terms in self.terms.items()
            for term in terms
            for synonym in term.split(self.scheme.synonym_separator)
        )
        return [pair for pair in dict.fromkeys(pairs) if len(pair[0]) > 2]

    def describe(self, items: Iterable[Mention | ScoredCode]) -> None:
        for item in items:
            item.description = self.description(item.code) if item.code else None
