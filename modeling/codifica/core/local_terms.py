"""A hospital's own wordings with their codes, and the wordings that it never codes."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple


class LocalTerm(NamedTuple):
    #: As `term_wording` gives it.
    wording: str
    #: None for a wording that is never coded.
    code: str | None
    label: str | None = None


@dataclass(frozen=True)
class LocalTerms:
    """Compared and hashed by their digest, because caches look the rules up for every note."""

    entries: tuple[LocalTerm, ...] = field(default=(), compare=False, repr=False)
    digest: str = ""

    @classmethod
    def of(cls, terms: Iterable[LocalTerm]) -> "LocalTerms":
        """No two have one wording. Their order plays no part."""
        entries = tuple(sorted(terms))
        return cls(entries, hashlib.sha256(json.dumps(entries).encode()).hexdigest() if entries else "")

    def __len__(self) -> int:
        return len(self.entries)
