"""Storing what a coder decides about a note, and whose note it is."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.migrations import review_state
from codifica.core.record import Document
from codifica.core.schemes import Scheme
from codifica.io.columns import find_cell, heading_words
from codifica.io.dates import read_date
from codifica.io.reading import WrongTable, check_is_no_result
from codifica.registry.site_names import known_sites
from codifica.review.project import Note, Project, ReviewReading, checked_record

# MERGED Whose a note is, and of when.

_PATIENT_WORDS = {"nhc", "hc", "historia", "cip", "cipa", "nuhsa", "sip", "paciente", "pacient", "patient", "mrn"}
_NUMBER_WORDS = {"id", "n", "no", "nro", "num", "numero", "number", "cod", "codigo", "de", "del", "clinica"}
#: Beside a record number, these hold a name or a history.
_VAGUE = (["paciente"], ["pacient"], ["patient"], ["historia"], ["historia", "clinica"])
_DATE_WORDS = {"fecha", "date", "data"}
_LONGEST_PATIENT = 60


@dataclass
class Filing:
    """A column that is not named, or that a table lacks, is guessed from the headings."""

    patient_column: str | None = None
    date_column: str | None = None

    def patient_heading(self, headings: Collection[str]) -> str | None:
        def names_patient(words: set[str]) -> bool:
            return bool(words & _PATIENT_WORDS) and words <= _PATIENT_WORDS | _NUMBER_WORDS

        guesses = [its for its in headings if names_patient({*heading_words(its)})]
        guess = min(guesses, key=lambda its: heading_words(its) in _VAGUE, default=None)
        return _among(self.patient_column, headings) or guess

    def date_heading(self, headings: Collection[str]) -> str | None:
        def names_date(words: list[str]) -> bool:
            return not _DATE_WORDS.isdisjoint(words) and not any(w.startswith(("nac", "naix", "birth")) for w in words)

        guess = next((its for its in headings if names_date(heading_words(its))), None)
        return _among(self.date_column, headings) or guess

    def patient(self, note: Document) -> str | None:
        cell = _cell(note, self.patient_heading(note.columns))
        # "Historia" may be the history itself.
        return cell if cell and len(cell) <= _LONGEST_PATIENT else None

    def date(self, note: Document) -> str | None:
        """ISO. A `CodificaError` where the note has one that cannot be read."""
        cell = _cell(note, self.date_heading(note.columns))
        return read_date(cell).isoformat() if cell else None

    def readable_date(self, note: Document) -> str | None:
        try:
            return self.date(note)
        except CodificaError:
            return None

    def tells_apart(self, first: Document, second: Document) -> bool:
        """Of two notes with one id and one text, whether they are two reports all the same."""
        pairs = ({read(first), read(second)} - {None} for read in (self.patient, self.readable_date))
        return any(len(values) > 1 for values in pairs)


def _among(column: str | None, headings: Collection[str]) -> str | None:
    return column if column and heading_words(column) in map(heading_words, ["id", *headings]) else None


def columns_agree(first: Document, second: Document) -> bool:
    """Where both have a value."""
    cells = ({_cell(first, name), _cell(second, name)} - {""} for name in first.columns.keys() & second.columns.keys())
    return all(len(values) < 2 for values in cells)


def _cell(note: Document, column: str | None) -> str | None:
    try:
        return find_cell({"id": note.id} | note.columns, column).strip() if column else None
    except KeyError:
        return None


@dataclass(kw_only=True)
class FiledReading(ReviewReading):
    filing: Filing
    #: The columns that the command line named, until a row is seen to have them.
    unseen: tuple[str, ...]

    @property
    def kept_columns(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.filing.patient_column, self.filing.date_column)))

    def keeps(self, row: Mapping[str, Any]) -> bool:
        return True

    def finish(self, note: Document, row: Mapping[str, Any], place: object) -> Document:
        if "mentions" in row and row.get("error") and not note.text:
            raise CodificaError(f"{place}: the run that wrote this refused a note: {row['error']}")
        check_is_no_result(row, place)
        # In a table with no other id, the patient's number is taken for it.
        if (heading := self.filing.patient_heading(row)) and heading in row.keys() - {"id", *note.columns}:
            note.columns[heading] = row[heading]
            if not self.id_column:
                self.remark(place, f"the notes' ids are the patients', from {heading!r}; --id-column says otherwise")
        if missing := [name for name in self.unseen if _cell(note, name) is None]:
            known = ", ".join(map(repr, ["id", *note.columns]))
            raise WrongTable(f"{place}: no column {missing[0]!r}; the columns are {known}")
        self.unseen = ()
        try:
            self.filing.date(note)
        except CodificaError as error:
            self.remark(place, f"{error}. The note is kept, without a date")
        return super().finish(note, row, place)


# MERGED Storing a coder's decision, unless it is unsound or would overwrite another.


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
        decided.review = review_state(decided)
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
