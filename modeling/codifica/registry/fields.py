"""Choosing a tumour's grade, stage, side, behaviour and facts among the values that the text states."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from codifica.registry.codes import is_among, may_be_same_type
from codifica.registry.findings import Finding
from codifica.registry.morphology import as_invasive, may_be_in_situ
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS, UNREAD_PARTS
from codifica.registry.ranking import WORD_VALUE, Candidate, Features, Ranker
from codifica.registry.report import Report
from codifica.registry.site_names import SiteName
from codifica.registry.values import Field, Value, ValueReader, joined_stages, tumour_fields

# MERGED Choosing a tumour's grade, stage, side and facts among the values that the text states.

#: A side is that of an organ at most so many words before it.
_SIDE_REACH = 5


class Choice(NamedTuple):
    #: None where the text states none for this tumour.
    stated: Value | None
    probability: float
    #: How many different values were weighed.
    rivals: int = 0

    @property
    def value(self) -> Any:
        return self.stated.value if self.stated else None


class Subject(NamedTuple):
    """The tumour whose fields are sought."""

    finding: Finding
    morphology: str
    site: str
    #: The names of its organ and subsite, each with the probability that it is about this tumour.
    names: Sequence[tuple[SiteName, float]]
    is_metastatic: bool
    #: The text's other tumours.
    others: Sequence[Finding]


def applies(name: str, subject: Subject) -> bool:
    """Return whether such a tumour can have the field at all."""
    field, morphology = tumour_fields()[name], subject.morphology
    return (
        morphology[5] in field.behaviours and is_among(morphology, field.types) and is_among(subject.site, field.sites)
    )


def choose(name: str, subject: Subject, reader: ValueReader, ranker: Ranker) -> Choice:
    """Return the value whose statements have the most probability together."""
    if not applies(name, subject) or not (candidates := field_candidates(name, subject, reader)):
        return Choice(None, 1.0)
    ranked = ranker.ranked("value", candidates)
    totals: dict[Any, float] = defaultdict(float)
    for stated, probability in ranked:
        totals[stated and stated.value] += probability
    best = max(totals, key=totals.__getitem__)
    evidence = next(stated for stated, _ in ranked if (stated and stated.value) == best)
    return Choice(evidence, totals[best], len(totals) - 1)


def field_candidates(name: str, subject: Subject, reader: ValueReader) -> list[Candidate[Value | None]]:
    """Return each statement of a field with its features and, beside any, the choice that none is this tumour's."""
    field, report = tumour_fields()[name], reader.report
    if not (values := _own_values(field, subject, reader)):
        return []
    candidates: list[Candidate[Value | None]] = []
    for value, features in zip(values, _rival_features(field, values, report), strict=True):
        features |= _owner_features(value, subject) | (_side_features(value, subject) if name == "laterality" else {})
        # Each field has weights of its own, on top of those that all fields share.
        features |= {f"{name}: {feature}": WORD_VALUE * amount for feature, amount in features.items() if amount}
        candidates.append(Candidate(value, features | _context_features(value, report)))
    sample = (subject.finding.segment, *report.sentences_in("specimen"))
    none: Features = {
        f"{name}: none": 1,
        f"{name}: none, metastatic": subject.is_metastatic,
        f"{name}: none, in situ": subject.morphology[5] == "2",
        f"{name}: none, biopsy": any(report.has(number, "biopsy") for number in sample),
    }
    return [*candidates, Candidate(None, none)]


def _own_values(field: Field, subject: Subject, reader: ValueReader) -> list[Value]:
    """Return the values that may be the tumour's. Only its side may come from the clinical data."""
    finding, report, is_side = subject.finding, reader.report, field.name == "laterality"
    if report.genre == "report":
        unread = UNREAD_PARTS if is_side else (*UNREAD_PARTS, *BACKGROUND_PARTS)
        sentences = [n for n, part in enumerate(report.parts) if part not in unread or n == finding.segment]
    elif is_side:
        # Of the many sides in a case, only those beside the tumour's organ can be its own.
        near = ((name, report.tokens[name.words.start : name.words.stop + _SIDE_REACH]) for name, _ in subject.names)
        sentences = sorted({name.segment for name, tokens in near if not field.cues.isdisjoint(tokens)})
    else:
        sentences = [finding.segment]
    values = reader.read(field.name, sentences)
    values = joined_stages(values) if field.name == "tnm" else values
    if subject.others and not is_side:
        values = [value for value in values if not _is_another_tumours(value, subject)]
    return [*_totals(field, values, report)] if field.is_summed else values


def _is_another_tumours(value: Value, subject: Subject) -> bool:
    """Return whether a value is in another tumour's sentence or specimen, or on the lines under it."""
    finding, report = subject.finding, subject.finding.report
    tumours = [tumour for tumour in (finding, *subject.others) if tumour.part == report.parts[value.segment]]
    tumours.sort(key=lambda tumour: tumour.words.start)
    above = [tumour for tumour in tumours if tumour.words.start <= value.words.start]
    if beside := [tumour for tumour in tumours if tumour.segment == value.segment]:
        return (above[-1] if above and above[-1] in beside else beside[0]) is not finding
    specimen = report.specimens.at(value.words.start, value.segment)
    if specimen is not None and specimen != finding.specimen:
        return any(other.specimen == specimen for other in subject.others)
    return bool(above) and above[-1] is not finding and (specimen is None or above[-1].specimen == specimen)


def _totals(field: Field, values: Sequence[Value], report: Report) -> Iterator[Value]:
    """Yield each part's total of a count. One that is written twice, or is itself a total, is taken once."""
    fraction, uncounted = 0, len(field.patterns) - 1
    for _, of_part in groupby(values, lambda value: report.parts[value.segment]):
        counts: list[Value] = []
        for _, of_sentence in groupby(of_part, lambda value: value.segment):
            stated = [*of_sentence]
            counts += [value for value in stated if value.pattern == fraction] or stated
        counted = {report.specimens[count.segment] for count in counts if count.pattern != uncounted}
        counts = [c for c in counts if c.pattern != uncounted or report.specimens[c.segment] not in counted]
        total = sum(count.value for count in counts)
        stated = [count for count in counts if report.has(count.segment, "total") and 2 * count.value >= total]
        stated += [count for count in counts if len(counts) > 2 and 2 * count.value == total > 2]
        words = range(counts[0].words.start, counts[-1].words.stop)
        yield stated[0] if stated else replace(counts[0], value=total, words=words)


def _rival_features(field: Field, values: Sequence[Value], report: Report) -> Iterator[Features]:
    """Yield, for each value, its part and how it compares with the field's other values."""
    by_part = defaultdict(list)
    for value in values:
        by_part[report.parts[value.segment]].append(value.value)
    stated = {value.value for value in values}
    concluded = {value for part in CONCLUDING_PARTS for value in by_part[part]}
    amendments = [value for value in values if report.parts[value.segment] == "addendum"]
    amendments = [value for value in amendments if not _is_mistake(value, report)]
    for value in values:
        part = report.parts[value.segment]
        features: Features = {
            f"in {part}": 1,
            "differs from the diagnosis": bool(concluded) and value.value not in concluded,
            "amended": bool(amendments) and value.value != amendments[-1].value,
            "withdrawn": part == "addendum" and _is_mistake(value, report),
        }
        if field.takes_highest and not (amendments and report.is_corrected):
            highest = max(concluded if part in CONCLUDING_PARTS else stated, key=field.values.index)
            features["not the highest"] = value.value != highest
        if field.type == "millimetres":
            features["not the largest"] = value.value < max(by_part[part])
            features["first of its part"] = value.value == by_part[part][0]
        if field.is_summed:
            features["fewer than elsewhere"] = value.value < max(stated)
        if field.name == "laterality":
            features["the only side"] = len(stated) == 1
        if field.name == "tnm":
            features["clinical stage"] = "c" in value.value.partition("T")[0]
            features["incomplete"] = len(value.value) + 1 < max(map(len, stated))
        yield features


def _is_mistake(value: Value, report: Report) -> bool:
    """Return whether an addendum only quotes or wonders about a value: "donde dice izquierda"."""
    return value.is_doubted or report.any_of("corrected", report.before(value.words.start, 4))


def _owner_features(value: Value, subject: Subject) -> Features:
    """Return whose the value is: which specimen's, which tumour's, or a component's."""
    finding, report, start = subject.finding, subject.finding.report, value.words.start
    features: Features = {
        "in its sentence": value.segment == finding.segment,
        "doubted": value.is_doubted,
        "of a component": report.any_of("component", report.before(start, 4)),
        "of nodes": report.any_of("nodes", report.before(start, 12)),
    }
    if value.owner is not None:
        features[_owner_relation(value.owner, subject)] = 1
    if report.genre == "report":
        is_comment = report.parts[value.segment] == "comment"
        features |= {"past": value.is_past, "of an earlier sample": is_comment and report.has(value.segment, "earlier")}
        if None not in (specimens := {finding.specimen, report.specimens.at(start, value.segment)}):
            features["same specimen" if len(specimens) == 1 else "other specimen"] = 1
    return features


def _owner_relation(owner: Finding, subject: Subject) -> str:
    if owner is subject.finding:
        return "of this tumour"
    if owner in subject.others:
        return "of another tumour"
    if owner.is_excluded:
        return "of an excluded tumour"
    if owner.is_metastasis and not subject.is_metastatic:
        return "of a metastasis"
    if owner.is_vague:
        return "of a vague tumour"
    if owner.morphology[5] != subject.morphology[5]:
        return "of a precursor"
    return "of the same type" if may_be_same_type(owner.morphology, subject.morphology) else "of another type"


def _context_features(value: Value, report: Report) -> Features:
    start = max(report.segments[value.segment].words.start, value.words.start - 10)
    before = [word[:6] for word in report.tokens[start : value.words.start] if word.isalpha()]
    after = [word[:6] for word in report.after(value.words.stop, 4) if word.isalpha()]
    return {
        f"{value.field}: pattern {value.pattern}": 1,
        **{f"{value.field}: just after {word}": 1 for word in before[-1:]},
        **{f"{value.field}: after {word}": WORD_VALUE for word in before if len(word) > 3},
        **{f"{value.field}: before {word}": WORD_VALUE for word in after if len(word) > 3},
    }


def _side_features(value: Value, subject: Subject) -> Features:
    """Return how surely the side is that of a name of the tumour's own organ."""
    report, start = subject.finding.report, value.words.start
    beside = [
        (name, probability)
        for name, probability in subject.names
        if name.segment == value.segment and name.words.start - 2 <= start <= name.words.stop + _SIDE_REACH
        if {"con", "y", "que", "sin"}.isdisjoint(report.tokens[name.words.stop : start])
    ]
    total = min(sum(probability for _, probability in beside), 1)
    return {
        "another tumour's": report.genre == "report" and bool(subject.others) and _is_another_tumours(value, subject),
        "beside the organ": bool(beside),
        "the organ's probability": total,
        "an unlikely name": -math.log(total + 1e-3) / 3 * bool(beside),
        "away from the organ, in a case": not beside and report.genre == "case",
        "away from the organ, metastatic": not beside and subject.is_metastatic,
        # Both ovaries are scanned, and removed, for a tumour in one.
        "bilateral procedure": value.value == "bilateral" and any(name.kind == "procedures" for name, _ in beside),
        "bilateral": value.value == "bilateral",
        "in a clear sentence": value.segment != subject.finding.segment and report.has(value.segment, "denial"),
    }


# MERGED A tumour's behaviour, from what the report says of its invasion and its stage apart from its name.

_UROTHELIAL = "8120-8131"


def stated_invasion(subject: Subject, reader: ValueReader) -> set[str]:
    """Return what the tumour's own specimen is said to show: `none`, `microinvasive`, `invasive` or `deep`."""
    finding, report = subject.finding, reader.report
    sentences = [finding.segment]
    if report.genre == "report" and not subject.others:
        parts = (*CONCLUDING_PARTS, "microscopy") if is_among(subject.morphology, _UROTHELIAL) else CONCLUDING_PARTS
        sentences = sorted({*sentences, *report.sentences_in(*parts)})
    return {value.value for value in reader.read("invasion", sentences) if not (value.is_doubted or value.is_past)}


def with_invasion(subject: Subject, typed: Finding, stage: str | None, reader: ValueReader) -> str:
    """Return the morphology with /3 for any invasion, and with /2 for a papillary urothelial tumour that has none."""
    morphology = subject.morphology
    if typed.is_local or morphology[5] not in "23" or not may_be_in_situ(morphology):
        return morphology
    if morphology[5] == "2":
        invasion = stated_invasion(subject, reader)
        is_invasive = "microinvasive" in invasion or ("invasive" in invasion and is_among(morphology, _UROTHELIAL))
        return as_invasive(morphology, "microinvasive" in invasion) if is_invasive else morphology
    if not {"invasor", "microinvasor"}.isdisjoint(typed.description.own) or subject.is_metastatic:
        return morphology
    if is_among(morphology, _UROTHELIAL):
        if re.search("Ta", stage or ""):
            return "8130/2"
        if stated_invasion(subject, reader) == {"none"} and not re.search("T[1-4]", stage or ""):
            return f"{morphology[:4]}/2"
    return f"{morphology[:4]}/2" if re.match("[pc]?Tis", stage or "") else morphology
