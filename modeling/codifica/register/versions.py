"""Which of the texts that share a report's number count, when it has been amended, cancelled or sent twice."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from codifica.registry.codes import cue_words
from codifica.text.words import fold

SAME_NUMBER = "another text has this report's number"
PARTLY_AMENDED = "an amendment changes this report without restating its diagnosis"
TWO_IDS = "a report has also come with another patient's id"
AMENDED = "a report was amended after a coder's decision"
#: Why a report does not count. A moved one was sent again with another patient's id.
REPLACED, MOVED, REPEATED, CANCELLED, NO_TEXT = "replaced", "moved", "that repeat another", "cancelled", "with no text"
#: Numbers begin again each year, so texts that are further apart than this are two reports.
_MOST_DAYS_APART = 300
#: A number with fewer digits may be no more than a row's, which other files use too.
_DISTINCTIVE_DIGITS = 5
_HARMLESS_ENDINGS = ("itis", "osis", "plasia", "patia", "alteraciones")
#: The words of an amendment that mends or adds a detail.
_ERRATUM = re.compile(
    r"\bdonde (?:dice|pone|figura)|\bdebe(?:ria)? decir|\bse (?:mantiene|anade)|\bno (?:se modifica|cambia)"
)


@dataclass(slots=True)
class Version:
    """One text of a report, with what tells whether it replaces another."""

    #: Its place in the order of the inputs.
    order: int
    patient: str | None
    date: str | None
    #: Whether `date` is that of the sample, which an amendment repeats, and not that of the text.
    is_sample_date: bool
    #: The last of its dates, or "".
    issued: str
    serial: int
    status: str
    digest: str
    #: Whether it states a diagnosis, and does not only mend a word of one.
    is_whole: bool
    #: The organ and the histology of each of its tumours, and whether a registry records any.
    tumours: Sequence[Sequence[str]]
    is_reportable: bool
    #: Empty unless a coder has worked on it. It sorts a finished review, and then a later one, last.
    review: str
    #: None while it counts, and otherwise why it does not.
    fate: str | None = None
    doubts: list[str] = field(default_factory=list)


def states_harmless_diagnosis(text: str) -> bool:
    """Return whether a text that has no tumour gives another diagnosis, and so may take the place of a cancer."""
    plain = " ".join(map(fold, text.split()))
    words, cues = set(re.findall(r"\w+", plain)), cue_words()
    denies_cancer = words & cues["denial"] and words & cues["cancer"]
    is_harmless = words & cues["harmless"] or any(word.endswith(_HARMLESS_ENDINGS) for word in words)
    return bool(is_harmless or denies_cancer) and not _ERRATUM.search(plain)


def is_distinctive(number: str) -> bool:
    """Return whether a report's number is long enough to be a laboratory's, and not a row's."""
    return sum(map(str.isdigit, number)) >= _DISTINCTIVE_DIGITS


def may_follow_its_patient(number: str) -> bool:
    """Return whether equal texts of one day under this number are one report. Two files may both have a row 5."""
    return is_distinctive(number) or any(map(str.isalpha, number))


def settle_versions(number: str, versions: Iterable[Version]) -> None:
    """Give each text with this number its `fate`, its `doubts`, and the date of any original that it replaces."""
    is_telling = is_distinctive(number)
    counting: dict[object, list[Version]] = defaultdict(list)
    latest: list[Version] = []
    for _, group in groupby(
        sorted(_without_copies(versions, may_follow_its_patient(number)), key=_issue_order), _issue_order
    ):
        by_patient: dict[object, list[Version]] = defaultdict(list)
        for version in group:
            # Under a number that says little, reports of no known patient have nothing to do with one another.
            by_patient[version.patient or (None if is_telling else version.order)].append(version)
        for patient, later in by_patient.items():
            earlier = counting[patient]
            # A patient's own report may be amended or cancelled at any time.
            is_revision = later[0].status in ("corrected", "cancelled")
            if earlier and not (_are_close(earlier[-1], later[0]) or (is_revision and patient)):
                earlier = counting[patient] = []
            # An amendment may be there to correct the patient.
            if not earlier and is_telling and is_revision:
                earlier = latest if latest and _are_close(latest[-1], later[0]) else earlier
            _supersede(earlier, later, is_telling)
            counting[patient] += [version for version in later if not version.fate]
            _flag_rival_parts(later)
        latest = counting[next(iter(by_patient))] if len(by_patient) == 1 else []


def _without_copies(versions: Iterable[Version], may_move: bool) -> list[Version]:
    """Return one of each set of equal texts: the reviewed one, under the patient that it was last sent with."""
    copies: dict[tuple[object, ...], dict[str | None, list[Version]]] = defaultdict(lambda: defaultdict(list))
    for version in versions:
        copies[version.date, version.digest, version.status][version.patient].append(version)
    kept = []
    for by_patient in copies.values():
        best = {patient: max(same, key=lambda v: (v.review, -v.order)) for patient, same in by_patient.items()}
        for version in (
            version for same in by_patient.values() for version in same if version is not best[version.patient]
        ):
            version.fate = REPEATED
        # With more patients than two, the number is not the report's.
        if may_move and len(best) == 2:
            first, second = sorted(best.values(), key=lambda version: (version.patient is not None, version.order))
            first.fate = MOVED
            second.doubts = [TWO_IDS] if first.patient else []
            second.doubts += [AMENDED] if first.review > second.review else []
        kept += [version for version in best.values() if not version.fate]
    return kept


def _issue_order(version: Version) -> tuple[object, ...]:
    """Order a report's versions. Those that tie are the parts of one version, such as a row for each specimen."""
    stage = {"corrected": 1, "cancelled": 2}.get(version.status, 0)
    return version.status != "preliminary", version.issued or ("~" if stage else ""), version.serial, stage


def _are_close(first: Version, second: Version) -> bool:
    if not (first.date and second.date) or (first.digest, first.patient) == (second.digest, second.patient):
        return True
    days = datetime.date.fromisoformat(first.date) - datetime.date.fromisoformat(second.date)
    return abs(days.days) <= _MOST_DAYS_APART


def _supersede(earlier: list[Version], later: Sequence[Version], is_telling: bool) -> None:
    """Take out of `earlier` the versions that `later` replaces or withdraws, and flag those that it may."""
    new = later[0]
    if new.status == "cancelled":
        for version in later:
            version.fate = CANCELLED
        # A cancelled text with a diagnosis of its own may be the one that another of that day replaced.
        if earlier and new.tumours and earlier[-1].issued == new.issued and earlier[-1].tumours != new.tumours:
            return
    elif not earlier:
        return
    elif new.status == "corrected" or earlier[-1].status == "preliminary" or new.serial > earlier[-1].serial:
        if not any(version.is_whole for version in later):
            return _flag(earlier[-1:], PARTLY_AMENDED)
    elif new.status == "addendum" or not is_telling:
        return
    else:
        # Nothing says that it is an amendment. It is taken for one only if no cancer is lost that way.
        _flag([earlier[-1], *later], SAME_NUMBER)
        if len(earlier) > 1 or not (new.is_reportable and _organs(earlier[0]) <= _organs(new)):
            return
    first_date = min((version.date for version in (*earlier, *later) if version.date), default=None)
    for version in later:
        version.date = version.date if version.is_sample_date else first_date
    if any(version.review for version in earlier):
        _flag((version for version in later if not version.review), AMENDED)
    for version in earlier:
        version.fate = REPLACED
    earlier.clear()


def _flag_rival_parts(parts: Sequence[Version]) -> None:
    """Flag the parts of one version if they give one organ two types, as an unmarked amendment would."""
    types = defaultdict(set)
    for number, part in enumerate(parts):
        for organ, histology in part.tumours:
            types[organ].add((number, histology))
    if any(min(len(set(side)) for side in zip(*pairs, strict=True)) > 1 for pairs in types.values()):
        _flag(parts, SAME_NUMBER)


def _organs(version: Version) -> set[str]:
    return {organ for organ, _ in version.tumours}


def _flag(versions: Iterable[Version], doubt: str) -> None:
    for version in versions:
        version.doubts = list(dict.fromkeys([*version.doubts, doubt]))
