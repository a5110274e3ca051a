"""Storing a coder's decision, unless it is unsound or would overwrite another."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.schemes import Scheme
from codifica.registry.site_names import known_sites
from codifica.review.project import Note, Project
from codifica.review.records import checked_record, state_of


class Conflict(Exception):
    """The note has changed since the coder opened it."""

    def __init__(self, current: Note) -> None:
        self.current = current


def decide(
    project: Project,
    key: int,
    revision: int,
    record: Mapping[str, Any],
    action: str,
    coder: str,
    scheme: Scheme,
    valid: Collection[str],
) -> Note:
    """`record` is the note as the coder wants it, and `revision` the version that they were looking at."""
    with project.open(writes=True) as notes:
        current = notes.get(key)
        own = {name: getattr(current.record, name) for name in ("id", "text", "columns")}
        decided = checked_record({**record, **own, "reviewer": coder, "reviewed_at": None}, "the record")
        decided.review = state_of(decided)
        if current.revision != revision:
            # A page sends a decision again if the answer was lost.
            if replace(current.record, reviewed_at=None) == decided:
                return current
            raise Conflict(current)
        # The model's own codes may stay, though a list lacks them.
        earlier = [_codes(version.record) for version in notes.versions(current)]
        for kind, code in _codes(decided).difference(*earlier):
            if not (code in known_sites() if kind == "site" else code in valid if valid else scheme.fits(code)):
                raise CodificaError(f"the record has a {kind} that does not exist")
        decided.reviewed_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        notes.save(key, decided, action)
        return notes.get(key)


def _codes(record: Document) -> set[tuple[str, str]]:
    codes = {("code", mention.code) for mention in record.mentions if mention.code}
    codes |= {("code", its.code) for mention in record.mentions for its in mention.alternatives}
    return codes | {pair for t in record.tumours or () for pair in (("code", t.morphology), ("site", t.topography))}
