"""Giving each primary an id, and keeping it as reports are added, amended and moved."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from operator import attrgetter

from codifica.register.rows import UNIDENTIFIED, Case, Mark, Member
from codifica.register.versions import is_distinctive

#: What a tumour must share with one of the last refresh to be taken for it, from the surest match to the least sure.
_MATCHES = (
    ("report", "position", "organ", "histology"),
    ("number", "organ", "histology"),
    ("report", "position", "organ"),
    ("number", "organ"),
    ("number", "histology"),
    ("number",),
)
#: A stored primary's id, and the place of one of its tumours among them.
Origin = tuple[str, int]


def possible_ids(patient: str, first: Member) -> Iterator[str]:
    """Yield ids for a new primary. They depend on its first report alone, so that any run gives the same one."""
    summary = first.report.summary
    if summary.number and is_distinctive(summary.number):
        seed = summary.number
    else:
        seed = summary.version["digest"] if patient.startswith(UNIDENTIFIED) else patient
    for attempt in count():
        digest = hashlib.sha256(json.dumps([seed, first.report.date, first.position, attempt]).encode()).digest()
        # The letter keeps a spreadsheet from taking it for a number.
        yield "T" + base64.b32encode(digest).decode()[:9]


def recognise(current: Sequence[Mark], stored: Mapping[str, Sequence[Mark]]) -> dict[Mark, Origin]:
    """Return the stored tumour that each of a patient's tumours is, or takes the place of. None is taken twice."""
    former = {(id, place): mark for id, marks in stored.items() for place, mark in enumerate(marks)}
    origins: dict[Mark, Origin] = {}
    for names in _MATCHES:
        shared, waiting = attrgetter(*names), defaultdict(list)
        for origin, mark in reversed(former.items()):
            waiting[shared(mark)].append(origin)
        for mark in current:
            if mark not in origins and waiting[shared(mark)]:
                origins[mark] = waiting[shared(mark)].pop()
                del former[origins[mark]]
    return origins


def inherited_ids(cases: Sequence[Case], origins: Mapping[Mark, Origin]) -> list[str | None]:
    """Return for each case the id of the stored primary that it continues, if there is one.

    Where primaries fuse or part, the id stays with the earliest report.
    """
    ids = [case.pinned_to for case in cases]
    taken, claims = set(ids), []
    for number, case in enumerate(cases):
        for place, member in enumerate(case.members):
            if origin := origins.get(member.mark):
                claims.append((origin[1], place, number, origin[0]))
    for *_, number, id in sorted(claims):
        if ids[number] is None and id not in taken:
            ids[number] = id
            taken.add(id)
    return ids
