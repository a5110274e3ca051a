"""Finding patients who look like one person under two ids. They are proposed for merging, and never merged unasked."""

import json
from collections.abc import Iterator, Sequence

from codifica.io.exports.variables import registry_number
from codifica.io.identifiers import id_key
from codifica.register.rows import Report, known_person
from codifica.register.store import Store
from codifica.register.summary import Person
from codifica.register.versions import is_distinctive

#: A birth date, or a report number, that more reports than this have is a placeholder.
_MOST_BORN_TOGETHER, _MOST_WITH_ONE_NUMBER = 200, 10


def refresh_lookalikes(store: Store, key: str, people: Sequence[Person], reports: Sequence[Report]) -> bool:
    """Record the other patients with a tumour who look like this one, and return whether there is any."""
    others = {other for person in people[:_MOST_BORN_TOGETHER] for other in _with_birth_and_name(store, person)}
    others = (others | {other for report in reports for other in _with_same_report(store, report)}) - {key}
    if others:
        # CanReg5's cases of a long id are this patient's own.
        others -= {id_key(registry_number(key))}
        others -= {other for [other] in store.run("SELECT other FROM kept_apart WHERE patient = ?", key)}
    former = {other for [other] in store.run("SELECT other FROM lookalikes WHERE patient = ?", key)}
    for other in former - others:
        store.run("DELETE FROM lookalikes WHERE patient = ? AND other = ?", key, other)
    for other in others - former:
        store.run("INSERT INTO lookalikes VALUES (?, ?)", key, other)
    for other in others ^ former:
        store.mark_stale("patient", other)
    return bool(others)


def _with_birth_and_name(store: Store, person: Person) -> Iterator[str]:
    if not (person.birth_date and person.name):
        return
    sql = """SELECT patient, json_extract(summary, '$[5]') FROM reports
        WHERE is_reportable AND birth_date = ? AND version_fate IS NULL LIMIT ?"""
    for other, fields in store.run(sql, person.birth_date, _MOST_BORN_TOGETHER).fetchall():
        if person.looks_like(Person(*json.loads(fields))):
            yield other
    sql = "SELECT patient, fields FROM known_cases WHERE birth_date = ? LIMIT ?"
    for other, fields in store.run(sql, person.birth_date, _MOST_BORN_TOGETHER).fetchall():
        if person.looks_like(known_person(json.loads(fields))):
            yield other


def _with_same_report(store: Store, report: Report) -> list[str]:
    """Return the patients who have a report of this number and date, as when it came with two kinds of id."""
    if not (report.date and report.summary.number and is_distinctive(report.summary.number)):
        return []
    sql = "SELECT patient, date, is_reportable AND version_fate IS NULL FROM reports WHERE number = ? LIMIT ?"
    same = store.run(sql, report.summary.number, _MOST_WITH_ONE_NUMBER).fetchall()
    is_telling = len(same) < _MOST_WITH_ONE_NUMBER
    return [other for other, date, counts in same if is_telling and counts and date == report.date]
