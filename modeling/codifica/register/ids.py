"""Giving each primary an id, and keeping it as reports are added, amended and moved."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from codifica.register.rows import UNIDENTIFIED, Case, Member
from codifica.register.versions import is_distinctive

#: The report number and the organ of each tumour that a stored primary was made of, in order of time.
FormerMembers = Sequence[tuple[str, str]]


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


def inherited_ids(cases: Sequence[Case], stored: Mapping[str, FormerMembers]) -> list[str | None]:
    """Return for each case the id of the stored primary that it continues, if there is one.

    Where primaries fuse or part, the id stays with the earliest report.
    """
    ids = [case.pinned_to for case in cases]
    taken, by_number = set(ids), defaultdict(set)
    for id, members in stored.items():
        for number, _ in members if id not in taken else ():
            by_number[number].add(id)
    pairs = []
    for place, case in enumerate(cases):
        current = [(member.number, member.organ) for member in case.members]
        for id in {id for number, _ in current for id in by_number[number]} if not case.pinned_to else ():
            shared = set(current).intersection(stored[id])
            pairs.append((stored[id][0] in shared, current[0] in shared, len(shared), -place, id))
    for *_, place, id in sorted(pairs, reverse=True):
        if ids[-place] is None and id not in taken:
            ids[-place] = id
            taken.add(id)
    return ids
