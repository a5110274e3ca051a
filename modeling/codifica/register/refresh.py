"""Bringing the register up to date with the reports and the decisions that have changed."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from codifica.io.exports.variables import registry_number
from codifica.io.identifiers import id_key
from codifica.register.ids import Origin, inherited_ids, possible_ids, recognise
from codifica.register.lookalikes import refresh_lookalikes
from codifica.register.rows import (
    UNIDENTIFIED,
    Mark,
    Patient,
    Report,
    coded_fields,
    mark_of,
)
from codifica.register.store import Store
from codifica.register.stored import StoredPrimary, changed_fields, stored_primaries
from codifica.register.summary import Summary
from codifica.register.versions import (
    CANCELLED,
    NO_TEXT,
    REPEATED,
    REPLACED,
    TWO_IDS,
    Version,
    settle_versions,
)

logger = logging.getLogger(__name__)

#: This share of the unflagged primaries is drawn for a coder to check, and at least this many.
_SAMPLED_SHARE, _LEAST_SAMPLED = 0.05, 20


def refresh(store: Store, who: str, is_decision: bool = False) -> None:
    """Work off what is stale. `is_decision` says that a coder, and not an import, is the cause."""
    for number in store.take_stale("number"):
        _settle_number(store, number)
    has_changed = False
    for patient in store.take_stale("patient"):
        _refresh_patient(store, patient, who, is_decision)
        has_changed = True
    if has_changed and store.is_lasting and not is_decision:
        _top_up_sample(store)


def _settle_number(store: Store, number: str) -> None:
    """Apply the amendments and the cancellations among the reports that have one number."""
    sql = "SELECT key, patient, summary, version_fate, date, doubts FROM reports WHERE number = ? ORDER BY key"
    rows = [
        (key, patient, Summary(*json.loads(summary)), rest) for key, patient, summary, *rest in store.run(sql, number)
    ]
    versions = {
        key: Version(key, None if patient.startswith(UNIDENTIFIED) else patient, summary.date, **summary.version)
        for key, patient, summary, _ in rows
        if own_fate(summary) != NO_TEXT
    }
    settle_versions(number, versions.values())
    for key, patient, summary, before in rows:
        if (version := versions.get(key)) and before != (
            after := [version.fate, version.date, json.dumps(version.doubts)]
        ):
            store.run("UPDATE reports SET version_fate = ?, date = ?, doubts = ? WHERE key = ?", *after, key)
            store.mark_stale("patient", patient)
            if version.fate == REPLACED and summary.tumours:
                logger.info(f"{summary.place}: amended or withdrawn by a later version, so its tumours do not count")
            elif version.doubts and summary.tumours:
                logger.warning(
                    f"{summary.place}: the same report number has several versions or parts, which need review"
                )


def own_fate(summary: Summary) -> str | None:
    """Return why a report does not count, whatever the others say."""
    return CANCELLED if summary.version["status"] == "cancelled" else NO_TEXT if summary.is_empty else None


def load_patient(store: Store, key: str) -> tuple[Patient, list[Report]]:
    """Return a patient with the reports that count, and record which those are."""
    sql = "SELECT key, summary, date, doubts, version_fate, fate FROM reports WHERE patient = ? ORDER BY date, key"
    rows = [(number, Summary(*json.loads(summary)), rest) for number, summary, *rest in store.run(sql, key)]
    # A coder's review of a text wins over the model's reading of it, whatever id each came with.
    latest: dict[tuple[str | None, str], str] = defaultdict(str)
    for _, summary, _ in rows:
        text = summary.date, summary.version["digest"]
        latest[text] = max(latest[text], summary.version["review"])
    reports = []
    for number, summary, (date, doubts, version_fate, former_fate) in rows:
        is_outdated = summary.version["review"] < latest[summary.date, summary.version["digest"]]
        fate = version_fate or (REPEATED if is_outdated else None)
        if fate != former_fate:
            store.run("UPDATE reports SET fate = ? WHERE key = ?", fate, number)
        if fate is None:
            # Only the order of the imports says which of two ids is the right one.
            sql = f"SELECT 1 FROM former_patients WHERE report = ? AND patient NOT LIKE '{UNIDENTIFIED}%'"
            moved = [TWO_IDS] if summary.tumours and store.is_lasting and store.value(sql, number) else []
            reports.append(Report(number, summary, date, json.loads(doubts) + moved))
    return Patient(key, reports, known_cases(store, key)), reports


def known_cases(store: Store, key: str) -> list[dict[str, Any]]:
    """Return a patient's known cases. CanReg5 has those of a long id under the short one that it was exported with."""
    keys = [key, *(merged for [merged] in store.run("SELECT patient FROM merges WHERE merged_into = ?", key))]
    sql = "SELECT fields FROM known_cases WHERE patient IN (SELECT value FROM json_each(?)) ORDER BY identity"
    wanted = json.dumps([key, *(id_key(registry_number(own)) for own in keys)])
    return [json.loads(fields) for [fields] in store.run(sql, wanted)]


def _refresh_patient(store: Store, key: str, who: str, is_decision: bool) -> None:
    patient, reports = load_patient(store, key)
    reports = [report for report in reports if report.summary.tumours]
    has_lookalike = refresh_lookalikes(store, key, patient.people if reports or patient.known else [], reports)
    stored = stored_primaries(store, key, reports)
    origins = _origins(reports, stored)
    pinned = {id for id, old in stored.items() if old.decision.get("is_pinned") and old.state != "withdrawn"}
    cases = patient.cases({(mark.report, mark.position): id for mark, (id, _) in origins.items() if id in pinned})
    if cases and len(patient.people) > 1 and not is_decision:
        logger.warning(f"{reports[-1].summary.place}: this patient's id has two sexes, birth dates or names")
    continued = [stored.pop(id) if id else None for id in inherited_ids(cases, origins)]
    for primary, case in zip(continued, cases, strict=True):
        absorbed = {origins[member.mark][0] for member in case.members if member.mark in origins} & stored.keys()
        for id in sorted(absorbed):
            if primary and stored[id].state != "withdrawn":
                primary.take_over(stored[id])
        patient.link(case, primary.decision if primary else {})
    rows = patient.model_rows(cases, has_lookalike)
    for primary, case, row in zip(continued, cases, rows, strict=True):
        if primary:
            primary.patient = key
            primary.reopen_if_changed(store, case, row, who)
    are_open = [not (primary and primary.decision.get("excluded")) for primary in continued]
    total = sum(are_open)
    for primary, case, row, number in zip(continued, cases, rows, accumulate(are_open), strict=True):
        primary = primary or StoredPrimary(store.unused_id(possible_ids(key, case.members[0])), key)
        old = replace(primary)
        primary.save(store, case, row, int(number), total)
        if old.state == "withdrawn" or not old.row:
            store.log(key, who, "added", primary.id, coded_fields(primary.row))
        elif primary.digest != old.digest and (changed_fields(old.row, primary.row) or not is_decision):
            store.log(key, who, "changed", primary.id, changed_fields(old.row, primary.row))
    for primary in stored.values():
        if primary.patient == key and primary.state != "withdrawn":
            primary.withdraw(store, is_decision)
            store.log(key, who, "withdrawn", primary.id)


def _origins(reports: Sequence[Report], stored: Mapping[str, StoredPrimary]) -> dict[Mark, Origin]:
    """Return the primary that each tumour was in. A withdrawn one gets only those that no other had."""
    marks = [
        mark_of(report, position, tumour["topography"], tumour["morphology"])
        for report in reports
        for position, tumour, _ in report.summary.tumours
    ]
    origins = recognise(marks, {id: old.members for id, old in stored.items() if old.state != "withdrawn"})
    withdrawn = {id: old.members for id, old in stored.items() if old.state == "withdrawn"}
    return origins | recognise([mark for mark in marks if mark not in origins], withdrawn)


def _top_up_sample(store: Store) -> None:
    """Draw more unflagged primaries for checking. Their ids are hashes, so the lowest are a random sample."""
    unaided, sampled = store.run("SELECT count(*), total(is_sampled) FROM primaries WHERE unaided NOT NULL").fetchone()
    wanted = max(_LEAST_SAMPLED, round(_SAMPLED_SHARE * unaided)) - int(sampled)
    sql = """UPDATE primaries SET is_sampled = 1 WHERE id IN (
        SELECT id FROM primaries WHERE unaided NOT NULL AND is_sampled = 0 AND decision = '{}' AND was_right IS NULL
        AND state = 'open' ORDER BY id LIMIT ?
    )"""
    store.run(sql, max(wanted, 0))
