"""A coder's decisions on a patient's primaries. Each is data that every refresh applies, and can be undone."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from codifica.core.errors import CodificaError
from codifica.register.ids import possible_ids
from codifica.register.refresh import known_cases, load_patient
from codifica.register.rows import (
    CODED_FIELDS,
    PERSON_FIELDS,
    UNIDENTIFIED,
    Case,
    coded_fields,
    decided_row,
    field_value,
)
from codifica.register.store import Store, now
from codifica.registry.values import fact_types

#: The form of each field that is text. A date is checked apart.
_FORMS = {
    "topography": r"C\d\d\.\d",
    "morphology": r"[89]\d{3}/[0-3]",
    "grade": "[1-4]",
    "laterality": "left|right|bilateral",
    "tnm": r"[\w()+-]{2,40}",
    "sex": "male|female",
}
_NEVER_EMPTY = ("topography", "morphology", "basis", "incident")


class Decider:
    """Carries out one decision on one patient."""

    def __init__(self, store: Store, key: str, coder: str) -> None:
        self._store, self._key, self._coder = store, key, coder
        rows = store.run("SELECT id, decision FROM primaries WHERE patient = ? AND state != 'withdrawn'", key)
        self._decisions: dict[str, dict[str, Any]] = {id: json.loads(decision) for id, decision in rows}
        #: Each changed primary as it was, each merged patient's former owner, and the pairs kept apart.
        self._undo: dict[str, Any] = {"primaries": {}, "merges": {}, "apart": []}

    def decide(self, decision: Mapping[str, Any]) -> None:
        action, id, owner = decision.get("action"), decision.get("primary"), self._key
        details = {name: value for name, value in decision.items() if name in ("fields", "into", "tumours")}
        if action == "undo":
            return self._undo_last()
        if action == "merge patients":
            owner = self._merge_patients(self._other_patient(decision.get("other")))
        elif action == "keep apart":
            self._keep_apart(self._other_patient(decision.get("other")))
        elif not isinstance(id, str) or id not in self._decisions:
            raise CodificaError("the patient has no such primary")
        elif action == "edit":
            self._edit(id, decision.get("fields"))
        elif action == "confirm":
            row = decided_row(*self._model_row(id), self._decisions[id] | {"confirmed": None, "reopened": None})
            confirmed = {
                "fields": coded_fields(row),
                "reasons": row.get("reasons", []),
                "who": self._coder,
                "at": now(),
            }
            self._change(id, confirmed=confirmed, reopened=None)
        elif action in ("reopen", "include", "exclude"):
            self._change(id, excluded=action == "exclude")
        elif action == "merge":
            self._merge(id, decision.get("into"))
        elif action == "split":
            self._split(id, decision.get("tumours"))
        else:
            raise CodificaError("there is no such decision")
        self._store.log(owner, self._coder, str(action), id if isinstance(id, str) else None, details, self._undo)
        self._store.mark_stale("patient", self._key)

    def _change(self, id: str, members: Sequence[Sequence[Any]] | None = None, **changes: Any) -> None:
        """Change a primary's decision, and perhaps its tumours. Any change but a confirmation takes that back."""
        self._remember(id, with_members=members is not None)
        former = self._decisions.get(id, {})
        self._decisions[id] = {name: value for name, value in (former | {"confirmed": None} | changes).items() if value}
        self._store.run("UPDATE primaries SET decision = ? WHERE id = ?", json.dumps(self._decisions[id]), id)
        if members is not None:
            self._store.set_members(id, members)

    def _remember(self, id: str, with_members: bool) -> None:
        row = self._store.run("SELECT patient, state, decision FROM primaries WHERE id = ?", id).fetchone()
        self._undo["primaries"][id] = [*row, self._store.members(id) if with_members else None]

    def _model_row(self, id: str) -> tuple[dict[str, Any], Case]:
        """Return a primary as its reports give it, before any edit."""
        patient, _ = load_patient(self._store, self._key)
        pins = {(mark[0], mark[1]): owner for owner in self._decisions for mark in self._store.members(owner)}
        cases = patient.cases(pins)
        for case in cases:
            patient.link(case, self._decisions.get(case.pinned_to or "", {}))
        place = [case.pinned_to for case in cases].index(id)
        has_lookalike = bool(self._store.value("SELECT 1 FROM lookalikes WHERE patient = ?", self._key))
        return patient.model_rows(cases, has_lookalike)[place], cases[place]

    def _edit(self, id: str, fields: Any) -> None:
        if isinstance(fields, dict) and fields.keys() == {"known_case"}:
            if fields["known_case"] not in (None, *(case["id"] for case in known_cases(self._store, self._key))):
                raise CodificaError("the patient has no such known case")
            return self._change(id, link=fields)
        if not isinstance(fields, dict) or not all(_is_valid(name, value) for name, value in fields.items()):
            raise CodificaError("a field has a value that it cannot take")
        row, _ = self._model_row(id)
        # Each edit remembers the value that it overrules, so that an amendment of that value can set it aside.
        edits = self._decisions[id].get("edits", {}) | {
            name: [value, field_value(row, name)] for name, value in fields.items()
        }
        overruling = {name: pair for name, pair in edits.items() if name not in fields or pair[0] != pair[1]}
        self._change(id, edits=overruling)

    def _merge(self, id: str, into: Any) -> None:
        if not isinstance(into, str) or into == id or into not in self._decisions:
            raise CodificaError("the patient has no such other primary")
        self._change(into, self._store.members(into) + self._store.members(id), is_pinned=True)
        self._change(id, [], is_pinned=False)

    def _split(self, id: str, tumours: Any) -> None:
        _, case = self._model_row(id)
        wanted = tumours if isinstance(tumours, list) else []
        are_chosen = [{"note": member.report.key, "index": member.position} in wanted for member in case.members]
        if len(set(are_chosen)) < 2:
            raise CodificaError("choose some of the primary's tumours, but not all")
        # The id and the decision stay with the earliest report.
        moved = [
            member for member, is_chosen in zip(case.members, are_chosen, strict=True) if is_chosen != are_chosen[0]
        ]
        new_id = self._store.unused_id(possible_ids(self._key, moved[0]))
        # The refresh that follows fills it in.
        sql = """INSERT INTO primaries (id, patient, listed_as, state, needs_review, row, extras)
            VALUES (?, ?, '', 'open', 0, '{}', '{}')"""
        self._store.run(sql, new_id, self._key)
        moved_marks = {member.mark for member in moved}
        self._change(new_id, [member.mark for member in moved], is_pinned=True)
        self._change(id, [member.mark for member in case.members if member.mark not in moved_marks], is_pinned=True)

    def _other_patient(self, other: Any) -> str:
        sql = "SELECT 1 FROM reports WHERE patient = ?1 UNION ALL SELECT 1 FROM known_cases WHERE patient = ?1"
        if not isinstance(other, str) or other == self._key or not self._store.value(sql, other):
            raise CodificaError("the register has no such other patient")
        return other

    def _merge_patients(self, other: str) -> str:
        """Merge the other patient into this one or, if only the other has an id, the reverse. Return who remains."""
        is_reversed = self._key.startswith(UNIDENTIFIED) and not other.startswith(UNIDENTIFIED)
        absorbed, owner = (self._key, other) if is_reversed else (other, self._key)
        earlier = [
            patient for [patient] in self._store.run("SELECT patient FROM merges WHERE merged_into = ?", absorbed)
        ]
        sql = "SELECT id FROM primaries WHERE patient IN (?, ?) AND state != 'withdrawn'"
        for [id] in self._store.run(sql, absorbed, owner).fetchall():
            self._remember(id, with_members=True)
            self._store.run("UPDATE primaries SET patient = ? WHERE id = ?", owner, id)
        for filed_under in (absorbed, *earlier):
            self._undo["merges"][filed_under] = absorbed
            self._refile(filed_under, absorbed, owner)
        self._store.log(absorbed, self._coder, "merged away")
        return owner

    def _refile(self, filed_under: str, former: str, owner: str) -> None:
        run = self._store.run
        run("DELETE FROM merges WHERE patient = ?", filed_under)
        if owner != filed_under:
            run("INSERT INTO merges VALUES (?, ?)", filed_under, owner)
        for [number] in run("SELECT number FROM reports WHERE patient = ?", former).fetchall():
            self._store.mark_stale("number", number)
        for table in ("reports", "known_cases"):
            run(f"UPDATE {table} SET patient = ? WHERE patient = ? AND filed_under = ?", owner, former, filed_under)
        for patient in (former, owner):
            self._store.mark_stale("patient", patient)

    def _keep_apart(self, other: str) -> None:
        self._store.run("REPLACE INTO kept_apart VALUES (?1, ?2), (?2, ?1)", self._key, other)
        self._undo["apart"].append(other)

    def _undo_last(self) -> None:
        run = self._store.run
        sql = "SELECT key, action, primary_id, undo FROM history WHERE patient = ? AND undo NOT NULL ORDER BY key DESC"
        if not (last := run(sql, self._key).fetchone()):
            raise CodificaError("there is no decision to undo")
        entry, action, id, stored_undo = last
        undo = json.loads(stored_undo)
        for changed, (*row, members) in undo["primaries"].items():
            # A primary that has since moved to another patient is theirs to decide on.
            sql = "UPDATE primaries SET patient = ?, state = ?, decision = ? WHERE id = ? AND patient = ?"
            if run(sql, *row, changed, self._key).rowcount and members is not None:
                self._store.set_members(changed, members)
        for filed_under, owner in undo["merges"].items():
            self._refile(filed_under, self._key, owner)
        for other in undo["apart"]:
            run("DELETE FROM kept_apart WHERE (patient, other) IN (VALUES (?1, ?2), (?2, ?1))", self._key, other)
        run("UPDATE history SET undo = NULL WHERE key = ?", entry)
        self._store.log(self._key, self._coder, "undo", id, {"action": action})
        self._store.mark_stale("patient", self._key)


def _is_valid(name: str, value: Any) -> bool:
    if name not in (*CODED_FIELDS, *PERSON_FIELDS, *fact_types()):
        return False
    if value is None:
        return name not in _NEVER_EMPTY
    if name.endswith("date"):
        with suppress(TypeError, ValueError):
            return "1880" < datetime.date.fromisoformat(value).isoformat() == value
        return False
    if name == "basis":
        return type(value) is int and 0 <= value <= 9
    kind = bool if name == "incident" else fact_types().get(name, str)
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value < 10_000
    if kind is bool:
        return isinstance(value, bool)
    return isinstance(value, str) and bool(re.fullmatch(_FORMS.get(name, r"[\w+]{1,20}"), value))
