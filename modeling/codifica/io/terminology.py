"""Code lists: a code in the first column or under its heading, with its description and any synonyms."""

import re
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.schemes import Scheme
from codifica.core.terminology import Terminology
from codifica.io.delimited import numbered_rows

_CODE_HEADINGS = {"code", "codes", "codigo", "código", "cod", "id"}


def read_terminology(path: Path, scheme: Scheme) -> Terminology:
    terms: dict[str, list[str]] = {}
    code_column = 0
    for place, columns in numbered_rows(path):
        # Titles and a header may come before the first code.
        if not terms and (named := [n for n, cell in enumerate(columns) if cell.lower() in _CODE_HEADINGS]):
            code_column = min(named, key=lambda number: columns[number].lower() == "id")
            continue
        code = scheme.canonical(columns.pop(code_column) if code_column < len(columns) else "")
        if not terms and not (scheme.fits(code) or re.search(r"\d[./]|^\d", code)):
            continue
        scheme.check(code, place)
        known = terms.setdefault(code, [])
        for cell in columns:
            # A row number is no description.
            for synonym in () if cell.isdigit() else cell.split("|"):
                if (synonym := " ".join(synonym.split())) and synonym not in known:
                    known.append(synonym)
    if not terms:
        raise CodificaError(f"{path}: no usable row; expected a code in the first column, then its description")
    return Terminology(terms, scheme)
