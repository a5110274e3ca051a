"""Code lists: a code in the first column or under its heading, with its description and any synonyms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from codifica.formats.delimited import numbered_rows
from codifica.model.document import Document, Mention, ScoredCode
from codifica.model.errors import CodificaError
from codifica.model.schemes import Scheme

_CODE_HEADINGS = {"code", "codes", "codigo", "código", "cod", "id"}


@dataclass
class Terminology:
    #: Every valid code, with its description first among its terms. A code may have none.
    terms: dict[str, list[str]]
    scheme: Scheme

    def description(self, code: str) -> str | None:
        if terms := self.terms.get(code):
            return terms[0]
        # The official list describes few codes with a grade and none with /H; the broader code's words still hold.
        if self.scheme.name == "icdo" and self.scheme.fits(code):
            broader = code.removesuffix("/H") if code.endswith("/H") else code[:6]
            return self.description(broader) if broader != code else None
        return None

    def synonyms(self) -> list[tuple[str, str]]:
        """Each term with its code. ESCO's descriptions join the two genders with a slash."""
        separator = "/" if self.scheme.name == "esco" else "|"
        pairs = (
            (synonym.strip(), code)
            for code, terms in self.terms.items()
            for term in terms
            for synonym in term.split(separator)
        )
        return [pair for pair in dict.fromkeys(pairs) if len(pair[0]) > 2]

    def describe(self, coded: Iterable[Mention | ScoredCode]) -> None:
        for item in coded:
            item.description = self.description(item.code) if item.code else None

    def described(self, document: Document) -> Document:
        self.describe([*document.mentions, *document.codes, *(c for m in document.mentions for c in m.alternatives)])
        return document


def read_terminology(path: Path, scheme: Scheme) -> Terminology:
    terms: dict[str, list[str]] = {}
    code_column = 0
    for place, columns in numbered_rows(path):
        # Titles and a header may come before the first code.
        if not terms and (named := [n for n, cell in enumerate(columns) if cell.lower() in _CODE_HEADINGS]):
            code_column = min(named, key=lambda number: columns[number].lower() == "id")
            continue
        code = _canonical(columns.pop(code_column) if code_column < len(columns) else "", scheme)
        if not terms and not (scheme.fits(code) or re.search(r"\d[./]|^\d", code)):
            continue
        # A row number is no description.
        columns = [cell for cell in columns if not cell.isdigit()]
        scheme.check(code, place)
        synonyms = (" ".join(synonym.split()) for column in columns for synonym in column.split("|"))
        terms[code] = list(dict.fromkeys([*terms.get(code, ()), *filter(None, synonyms)]))
    if not terms:
        raise CodificaError(f"{path}: no usable row; expected a code in the first column, then its description")
    return Terminology(terms, scheme)


def _canonical(code: str, scheme: Scheme) -> str:
    if scheme.name == "icdo":
        return re.sub(r"^M-?\s?", "", code.upper())
    if scheme.name == "esco":
        return re.sub(r"^SCTID:?\s*", "SCTID: ", code.upper())
    return code
