"""A primary as the register stores it: its row, a coder's decision, and whether the model had it right."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

from codifica.register.rows import CHANGED, Case, Mark, Report, coded_fields, decided_row, field_value
from codifica.register.store import Store
from codifica.register.versions import AMENDED, MOVED, REPLACED

#: A patient's primaries, and any of another patient whose reports have all been moved here or replaced by these.
_SELECT = """
    SELECT id, patient, state, row, decision, digest, unaided FROM primaries WHERE patient = ?1
    UNION ALL
    SELECT id, patient, state, row, decision, digest, unaided FROM primaries WHERE patient != ?1 AND id IN (
        SELECT primary_id FROM members JOIN reports ON reports.key = members.report
        WHERE (patient = ?1 OR version_fate IN (?3, ?4)) AND members.number IN (
            -- A number that a hundred tumours have is no report's own.
            SELECT value FROM json_each(?2)
            WHERE (SELECT 1 FROM members WHERE number = value LIMIT 1 OFFSET 100) IS NULL
        )
    ) AND NOT EXISTS (
        SELECT 1 FROM members JOIN reports ON reports.key = members.report
        WHERE primary_id = id AND reports.patient = primaries.patient AND version_fate IS NULL
    )
"""
_SAVE = """
    INSERT INTO primaries
        (id, patient, listed_as, state, needs_review, row, extras, decision, digest, unaided, was_right)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
    ON CONFLICT DO UPDATE SET patient = ?2, listed_as = ?3, state = ?4, needs_review = ?5, row = ?6, extras = ?7,
        decision = ?8, digest = ?9, unaided = ?10, was_right = ?11, is_sampled = is_sampled AND ?10 NOT NULL
"""


@dataclass
class StoredPrimary:
    """A row of the table `primaries`. One that has not been saved yet is as if withdrawn."""

    id: str
    patient: str
    state: str = "withdrawn"
    row: dict[str, Any] = field(default_factory=dict)
    decision: dict[str, Any] = field(default_factory=dict)
    digest: str | None = None
    unaided: str | None = None
    members: list[Mark] = field(default_factory=list)

    def take_over(self, other: "StoredPrimary") -> None:
        """Keep the edits and the confirmation of a primary that has become part of this one, where it has none."""
        kept = {name: value for name, value in other.decision.items() if name in ("confirmed", "link")}
        edits = other.decision.get("edits", {}) | self.decision.get("edits", {})
        self.decision = kept | self.decision | ({"edits": edits} if edits else {})

    def reopen_if_changed(self, store: Store, case: Case, model_row: Mapping[str, Any], who: str) -> None:
        """Set a decision aside if a report has been amended since, or if an excluded primary has gained one.

        Edits stand where the model's value is still the one that they overruled.
        """
        if not self.decision:
            return
        former, current = {mark.report for mark in self.members}, {member.report.key for member in case.members}
        sql = "SELECT 1 FROM reports WHERE key IN (SELECT value FROM json_each(?)) AND version_fate = ?"
        is_amended = store.value(sql, json.dumps(list(former - current)), REPLACED)
        if not (is_amended or (self.decision.get("excluded") and current - former)):
            return
        edits = self.decision.get("edits", {})
        standing = {name: pair for name, pair in edits.items() if pair[1] == field_value(model_row, name)}
        kept = {name: value for name, value in self.decision.items() if name in ("link", "is_pinned")}
        self.decision = kept | {"reopened": AMENDED if is_amended else CHANGED, "edits": standing}
        # Undoing would bring back what was decided of other reports.
        sql = "UPDATE history SET undo = NULL WHERE patient = ? AND instr(undo, ?) AND action != 'merge patients'"
        store.run(sql, self.patient, self.id)
        store.log(self.patient, who, "reopened", self.id)

    def save(self, store: Store, case: Case, model_row: Mapping[str, Any], number: int, total: int) -> None:
        """Store the primary as it now is. It is the patient's `number`th, of `total` that are not excluded."""
        self.row, notes = _with_plain_ids({"id": self.id} | decided_row(model_row, case, self.decision))
        self.state, text = "excluded" if self.decision.get("excluded") else "open", json.dumps(self.row)
        # CanReg5 has the number too, and it changes when an earlier primary comes late.
        self.digest = hashlib.sha256(f"{number}{text}".encode()).hexdigest()[:16] if self.state == "open" else None
        fields = json.dumps(coded_fields(self.row))
        if not self.decision and not any(member.report.summary.review for member in case.members):
            self.unaided = None if self.row["needs_review"] else fields
        is_judged = self.unaided and (self.row["review"] or self.state == "excluded")
        was_right = self.state == "open" and self.unaided == fields if is_judged else None
        # The first report gives each of the patient's details.
        details = {name: value for m in reversed(case.members) for name, value in m.report.summary.details.items()}
        extras = notes | {"details": details, "edited": [*self.decision.get("edits", ())], "place": [number, total]}
        extras["tumours"] = [
            {"note": report.key, "index": position, "topography": tumour.topography, "morphology": tumour.morphology}
            for report, position, (_, _, tumour, *_) in case.members
        ]
        # Reports with no patient come last, by date.
        patient = f"0{self.row['patient']}" if self.row["patient"] else f"1{self.row['date'] or '~'}"
        listed_as = f"{patient}\x01{self.patient}\x01{number:06}"
        stored = text, json.dumps(extras), json.dumps(self.decision), self.digest, self.unaided, was_right
        store.run(_SAVE, self.id, self.patient, listed_as, self.state, self.row["needs_review"], *stored)
        store.set_members(self.id, (member.mark for member in case.members))

    def withdraw(self, store: Store, is_decision: bool) -> None:
        """Mark that no report supports it. If a coder took it away, the model was wrong; if a laboratory did, not."""
        sql = """UPDATE primaries SET state = 'withdrawn', digest = NULL, was_right = iif(?1 AND is_sampled, 0, NULL),
            is_sampled = ?1 AND is_sampled, unaided = iif(?1 AND is_sampled, unaided, NULL) WHERE id = ?2"""
        store.run(sql, is_decision, self.id)


def stored_primaries(store: Store, patient: str, reports: Sequence[Report]) -> dict[str, StoredPrimary]:
    """Return by id the stored primaries that a patient's reports may continue."""
    numbers = json.dumps(sorted({report.summary.number or str(report.key) for report in reports}))
    keys, dates, stored = {report.key for report in reports}, {report.date for report in reports}, {}
    for id, owner, state, row, decision, *rest in store.run(_SELECT, patient, numbers, MOVED, REPLACED).fetchall():
        primary = StoredPrimary(id, owner, state, json.loads(row), json.loads(decision), *rest)
        primary.members = list(starmap(Mark, store.members(id)))
        # Under a number that comes again each year, another patient's withdrawn report is not this one's.
        if owner == patient or primary.row["date"] in dates or primary.members[0][0] in keys:
            stored[id] = primary
    return stored


def changed_fields(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the former and the present value of each field that differs between two rows."""
    names = [*coded_fields(new), "sex", "birth_date", "case", *(old.get("facts", {}) | new.get("facts", {}))]
    pairs = {name: [field_value(old, name), field_value(new, name)] for name in names}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _with_plain_ids(row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a row whose reports are named by their ids alone and, apart from it, the keys of its sources."""

    def ids(names: Iterable[str]) -> list[str]:
        return [name.rpartition("\0")[0] for name in names]

    def keys(names: Iterable[str]) -> list[int]:
        return [int(name.rpartition("\0")[2]) for name in names]

    sources, cited = row["sources"], [span["report"] for span in row["evidence"]]
    plain = {
        "reports": list(dict.fromkeys(ids(row["reports"]))),
        "sources": dict(zip(sources, ids(sources.values()), strict=True)),
        "evidence": [span | {"report": id} for span, id in zip(row["evidence"], ids(cited), strict=True)],
    }
    notes = {"source_notes": dict(zip(sources, keys(sources.values()), strict=True)), "evidence_notes": keys(cited)}
    return {**row, **plain}, notes
