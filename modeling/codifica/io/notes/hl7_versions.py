"""Which of a file's HL7 results are versions of one report, and what that report says after the last of them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from codifica.core.errors import CodificaError
from codifica.io.identifiers import id_key
from codifica.io.notes.hl7_orders import CANCELLED, CORRECTED, FINAL, PRELIMINARY, Observation, Order
from codifica.io.reading import Reading

#: The most versions of one report, not counting copies. Each is compared with the whole of the report so far.
MAX_VERSIONS = 100
_PRECEDENCE = (PRELIMINARY, FINAL, CORRECTED, CANCELLED)
_Sections = dict[str, list[Observation]]


@dataclass
class Version:
    """The orders of one message that have the same number and patient."""

    place: str
    sender: tuple[str, str]
    orders: list[Order]

    @cached_property
    def status(self) -> str:
        """The status of the whole. One cancelled order among others does not cancel the report."""
        statuses = {order.status for order in self.orders}
        status = max(statuses - {CANCELLED}, key=_PRECEDENCE.index, default=CANCELLED)
        return FINAL if status == CORRECTED and self.is_addendum else status

    @cached_property
    def is_addendum(self) -> bool:
        """Whether the message adds to a report, and does not repeat it."""
        results = [result for order in self.orders for result in order.observations if result.text.strip()]
        if not results or results[0].section != "addendum":
            return False
        return all(result.heading == results[0].heading or not result.is_diagnosis for result in results)

    @cached_property
    def precedence(self) -> tuple[int, tuple[str, str]]:
        """A key that sorts a later version after an earlier one. An addendum may come before a correction, or after."""
        has_addendum = any(result.section == "addendum" for order in self.orders for result in order.observations)
        is_late = self.is_addendum or (has_addendum and self.status == FINAL)
        status = CORRECTED if is_late and self.status != CANCELLED else self.status
        return _PRECEDENCE.index(status), self.time

    @cached_property
    def time(self) -> tuple[str, str]:
        return max(order.time for order in self.orders)

    @cached_property
    def patient(self) -> str:
        patient = self.orders[0].patient
        return id_key(patient.get("patient")) or patient.get("patient_name", "")

    @property
    def year(self) -> str:
        dates = self.orders[0].dates
        return dates.get("sampling_date", dates.get("reception_date", ""))[:4]

    @property
    def content(self) -> str:
        """All that a re-sent copy has in common with its original."""
        return repr([replace(order, time=(order.time[0], "")) for order in self.orders])


@dataclass
class Report:
    """A report as its versions so far leave it."""

    place: str = ""
    number: str = ""
    status: str = PRELIMINARY
    patient: dict[str, str] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)


def latest_reports(versions: Iterable[Version], reading: Reading) -> list[Report]:
    """Return the reports in the order of the file, and count the versions that they replace."""
    listed = list(versions)
    position = {id(version): index for index, version in enumerate(listed)}
    by_number = defaultdict(list)
    for version in listed:
        by_number[version.sender, id_key(version.orders[0].number) or version.content].append(version)
    histories = [history for namesakes in by_number.values() for history in _histories(namesakes)]
    reports = []
    for history in sorted(histories, key=lambda history: min(position[id(version)] for version in history)):
        reading.replaced += len(history) - 1
        with reading.refusing():
            reports.append(_final_state(history))
    return reports


def _histories(namesakes: list[Version]) -> list[list[Version]]:
    """Divide the versions that have one sender and number into reports, since laboratories reuse numbers."""
    histories: list[list[Version]] = []
    by_patient: dict[str, dict[str, list[Version]]] = defaultdict(dict)
    by_year: dict[str, list[list[Version]]] = defaultdict(list)
    for version in sorted(namesakes, key=lambda version: version.precedence):
        years = by_patient[version.patient]
        refers_back = version.status in (CORRECTED, CANCELLED) or version.is_addendum
        history = years.get(version.year) or years.get("")
        if not history and years and (not version.year or version.status == CORRECTED or version.is_addendum):
            history = years[max(years)]
        # A correction may be of the patient, but it is not guessed which of several patients' reports it replaces.
        if not history and refers_back and (version.status == CORRECTED or not version.patient):
            candidates = (by_year[version.year] or by_year[""]) if version.year else histories
            history = candidates[0] if len(candidates) == 1 else None
        if not history:
            histories.append(history := [])
            by_year[version.year].append(history)
        history.append(version)
        years[version.year] = history
    return histories


def _final_state(history: list[Version]) -> Report:
    """Apply a report's versions in turn. A cancellation withdraws only what was issued before it."""
    originals: dict[str, Version] = {}
    for version in history:
        originals.setdefault(version.content, version)
    if len(originals) > MAX_VERSIONS:
        raise CodificaError(f"{history[0].place}: the HL7 report has more than {MAX_VERSIONS} different versions")
    cancellations = sorted(version.time for version in originals.values() if version.status == CANCELLED)
    report = Report()
    for version in sorted(originals.values(), key=lambda v: (bisect_left(cancellations, v.time), v.precedence)):
        _apply(version, report)
    return report


def _apply(version: Version, report: Report) -> None:
    """Change a report as one more of its versions says."""
    first = version.orders[0]
    is_other_patient = id_key(first.patient.get("patient")) not in (None, id_key(report.patient.get("patient")))
    report.orders = _revised_orders(report, version, is_other_patient)
    # An addendum or a cancellation has dates of its own, which are not the diagnosis's.
    dates = {name: day for order in reversed(version.orders) for name, day in order.dates.items()}
    keeps_dates = version.is_addendum or version.status == CANCELLED
    report.dates = dates | report.dates if keeps_dates else report.dates | dates
    report.patient = first.patient if is_other_patient else report.patient | first.patient
    report.place, report.number = version.place, first.number
    statuses = {report.status, version.status} - {CANCELLED}
    report.status = max(statuses, key=_PRECEDENCE.index) if report.orders else CANCELLED


def _revised_orders(report: Report, version: Version, is_other_patient: bool) -> list[Order]:
    """Return a report's orders without those that a version cancels, and with those that it revises or adds."""
    parts = _by_part(report.orders)
    sent = _by_part(order for order in version.orders if order.status != CANCELLED)
    cancelled = _by_part(order for order in version.orders if order.status == CANCELLED).keys() - sent.keys()
    # A cancellation that names none of the report's specimens is of all that was ordered under its code.
    services = {part[0] for part in cancelled if not sent and not (part[1] and part in parts)}
    parts = {part: order for part, order in parts.items() if part not in cancelled and not services & {part[0], ""}}
    # A specimen's name may be what is corrected, or be missing from one of the messages.
    unmatched = {part[0]: part for part in parts if part not in sent}
    replaces_only_part = len(parts) == len(sent) == 1 and (version.status == CORRECTED or report.status == PRELIMINARY)
    for part, order in sent.items():
        former = part if part in parts else next(iter(parts)) if replaces_only_part else unmatched.pop(part[0], None)
        if former == part:
            parts[part] = _revised(parts[part], order, version, is_other_patient)
        elif former and not _is_further_specimen(parts[former], order, version):
            parts[part] = _revised(parts.pop(former), order, version, is_other_patient)
        else:
            parts[part] = order
    return list(parts.values())


def _by_part(orders: Iterable[Order]) -> dict[tuple[str, str], Order]:
    """Return the orders by what was ordered and on which specimen. Those that agree in both become one."""
    parts: dict[tuple[str, str], Order] = {}
    for order in orders:
        part = parts.setdefault((order.service, order.specimen), replace(order, observations=[]))
        part.observations += order.observations
    return parts


def _is_further_specimen(earlier: Order, later: Order, version: Version) -> bool:
    is_final = earlier.status != PRELIMINARY and version.status == FINAL and not version.is_addendum
    return is_final and bool(earlier.specimen and later.specimen) and earlier.observations != later.observations


def _revised(earlier: Order, later: Order, version: Version, is_other_patient: bool) -> Order:
    """Return an order as a later message leaves it, which may repeat all its results or carry only some."""
    old, new = _sections(earlier.observations), _sections(later.observations)
    repeats_section = any(_texts(new[name]) == _texts(old.get(name, [])) != [] for name in new)
    diagnoses = any(result.may_diagnose and result.text and not result.codes for result in later.observations)
    if version.is_addendum:
        results = earlier.observations + _unseen(later.observations, earlier.observations)
        if later.status == CORRECTED and "addendum" in old:
            results = [result for result in earlier.observations if result.section != "addendum"] + later.observations
    elif diagnoses and (repeats_section or is_other_patient or earlier.status == PRELIMINARY):
        results = later.observations
    elif version.status == FINAL and not _overlap(earlier.observations, later.observations):
        # A second final result that is wholly new, and not marked as a correction, takes nothing back.
        results = earlier.observations + later.observations
    else:
        set_ids = [result.set_id for result in later.observations if result.set_id]
        skips_results = set_ids != [str(number) for number in range(1, len(set_ids) + 1)]
        changed = {name: _revised_section(old.get(name, []), new[name], skips_results) for name in new}
        results = [result for section in (old | changed).values() for result in section]
    return replace(
        later,
        specimen=earlier.specimen if version.is_addendum or not later.specimen else later.specimen,
        clinical_data=later.clinical_data or earlier.clinical_data,
        observations=results,
    )


def _revised_section(old: list[Observation], new: list[Observation], skips_results: bool) -> list[Observation]:
    """Replace the results that the new ones point to by OBX-4 or OBX-1, or else the whole section."""
    if all(result.sub_id for result in old + new):
        address = "sub_id"
    elif skips_results and {result.set_id for result in new} < {result.set_id for result in old}:
        address = "set_id"
    else:
        return new
    if _overlap(old, new):
        return new
    return [result for group in (_sections(old, address) | _sections(new, address)).values() for result in group]


def _sections(results: list[Observation], attribute: str = "section") -> _Sections:
    """Group results by their section, or by another of their attributes."""
    groups: _Sections = {}
    for result in results:
        groups.setdefault(getattr(result, attribute), []).append(result)
    return groups


def _texts(results: list[Observation]) -> list[str]:
    return [text for result in results if (text := result.text.strip())]


def _overlap(old: list[Observation], new: list[Observation]) -> bool:
    return not set(_texts(old)).isdisjoint(_texts(new))


def _unseen(new: list[Observation], old: list[Observation]) -> list[Observation]:
    """Return all the new results, or none if they only repeat old ones."""
    return [] if set(_texts(new)) <= set(_texts(old)) else new
