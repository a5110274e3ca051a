"""Telling which stored note an input is, among any number that share its id and its text."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from itertools import chain

from codifica.core.record import Document
from codifica.io.columns import read_cell
from codifica.io.details import report_status
from codifica.io.identifiers import id_key
from codifica.register.versions import may_follow_its_patient
from codifica.review.project import Note, Notes, text_digest

_Cells = Mapping[str, str | None]


class _RowIndex:
    """Rows of named cells, among which one that agrees with a given row is found without reading them all."""

    def __init__(self) -> None:
        self._rows: OrderedDict[int, _Cells] = OrderedDict()
        #: The keys of the rows by column and value, with the empty cells under None. Unlike a dict or a set, an
        #: OrderedDict reaches its first item at once after many have been removed.
        self._keys: dict[str, defaultdict[str | None, OrderedDict[int, None]]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, key: int, cells: _Cells) -> None:
        self.discard(key)
        for name in cells.keys() - self._keys.keys():
            self._keys[name] = defaultdict(OrderedDict, {None: OrderedDict.fromkeys(self._rows)})
        self._rows[key] = cells
        for name, keys_by_value in self._keys.items():
            keys_by_value[cells.get(name) or None][key] = None

    def discard(self, key: int) -> None:
        if (cells := self._rows.pop(key, None)) is not None:
            for name, keys_by_value in self._keys.items():
                del keys_by_value[cells.get(name) or None][key]

    def find(self, cells: _Cells) -> int | None:
        """Return the key of a row that equals `cells` wherever both are filled."""
        filled = {name: value for name, value in cells.items() if value and name in self._keys}
        # A row that agrees has, in each column, the same value or none. The column with the fewest such rows is read.
        choices = [(self._keys[name][value], self._keys[name][None]) for name, value in filled.items()]
        fewest = min(choices, key=lambda groups: sum(map(len, groups)), default=(self._rows,))
        for key in chain(*fewest):
            if all(self._rows[key].get(name) in (value, "", None) for name, value in filled.items()):
                return key
        return None


class _Twins:
    """The stored notes that have one id and one text."""

    def __init__(self) -> None:
        self.last_key = 0
        self.by_columns = _RowIndex()
        #: Only those that no input has matched yet.
        self.by_patient_and_date = _RowIndex()


class Matcher:
    """Matches one command's inputs with a project's notes."""

    def __init__(self, patient_and_date: Callable[[Document], tuple[str | None, str | None]]) -> None:
        self._patient_and_date = patient_and_date
        self._twins: dict[tuple[str, bytes], _Twins] = {}
        self._matched: set[int] = set()

    def find(self, stored: Notes, note: Document, same_columns: bool = False) -> Note | None:
        """Return the stored note that is the same report as `note`, if there is one.

        Unless `same_columns`, it may differ in any column but the date, since a later export may change
        those. Within one command, rows that differ are two notes.
        """
        twins = self._twins.get(_twin_key(note)) or _Twins()
        for known in stored.similar_to(note, after=twins.last_key):
            twins.last_key = known.key
            twins.by_columns.put(known.key, self._all_cells(known.record))
            if known.key not in self._matched:
                twins.by_patient_and_date.put(known.key, self._identity_cells(known.record))
        if not twins.by_columns:
            return None
        # A single note is quick to read again, and keeping each would fill the memory.
        if len(twins.by_columns) > 1:
            self._twins[_twin_key(note)] = twins
        key = twins.by_columns.find(self._all_cells(note))
        if not key and not same_columns:
            key = twins.by_patient_and_date.find(self._identity_cells(note))
        # The same id, text and date under another patient is that report, with its patient corrected.
        may_move = not key and not same_columns and len(twins.by_columns) == 1 and may_follow_its_patient(note.id)
        if may_move and self._patient_and_date(note)[1]:
            key = twins.by_patient_and_date.find(self._identity_cells(note) | {" patient": None})
        return stored.get(key) if key else None

    def mark_stored(self, key: int, note: Document) -> None:
        """Take account of an input that is now stored under this key."""
        self._matched.add(key)
        if twins := self._twins.get(_twin_key(note)):
            twins.by_columns.put(key, self._all_cells(note))
            twins.by_patient_and_date.discard(key)

    def mark_removed(self, note: Note) -> None:
        if twins := self._twins.get(_twin_key(note.record)):
            twins.by_columns.discard(note.key)
            twins.by_patient_and_date.discard(note.key)

    def _identity_cells(self, note: Document) -> dict[str, str | None]:
        patient, date = self._patient_and_date(note)
        # The space keeps these apart from columns of the same names.
        status = report_status(note)
        # A row that now says that it is cancelled or corrected is another version, which the register must see.
        version = status if status in ("cancelled", "corrected") else "first"
        return {" patient": id_key(patient) or patient, " date": date, " version": version}

    def _all_cells(self, note: Document) -> dict[str, str | None]:
        return {name: read_cell(note, name) for name in note.columns} | self._identity_cells(note)


def _twin_key(note: Document) -> tuple[str, bytes]:
    # The project compares ids as SQLite's NOCASE does, which folds only ASCII letters.
    return note.id.encode().lower().decode(), text_digest(note)
