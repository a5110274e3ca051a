"""Choosing a tumour's grade, stage, side and facts among the values that the text states."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from codifica.registry.codes import is_among, is_malignant, may_be_same_type, rules
from codifica.registry.findings import Finding
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS, UNREAD_PARTS
from codifica.registry.ranking import Candidate, Features, Ranker
from codifica.registry.report import Report
from codifica.registry.site_names import SiteName
from codifica.registry.values import Value, ValueReader, tumour_fields

#: Melanomas, tumours of the nervous system and lymphomas have scales of their own, or none.
_UNGRADED = "8720-8790 9380-9489 9505-9509 9530-9539 9590-9999"
#: A side is that of an organ so many words before it, and an N is that of a T so many sentences before it.
_SIDE_REACH, _STAGE_REACH = 5, 5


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
    #: The report's other tumours.
    others: Sequence[Finding]


def applies(name: str, subject: Subject) -> bool:
    """Return whether such a tumour can have the field at all."""
    morphology, field = subject.morphology, tumour_fields()[name]
    if name == "laterality":
        return is_among(subject.site, rules()["paired"])
    if name == "grade":
        return morphology[5] == "3" and not is_among(morphology, _UNGRADED)
    if name == "tnm":
        return is_malignant(morphology)
    return is_among(subject.site, field.sites) and is_among(morphology, field.types)


def choose(name: str, subject: Subject, reader: ValueReader, ranker: Ranker) -> Choice:
    """Return the value whose statements have the most probability together."""
    if not applies(name, subject) or len(candidates := field_candidates(name, subject, reader)) == 1:
        return Choice(None, 1.0)
    ranked = ranker.ranked("value", candidates)
    totals: dict[Any, float] = defaultdict(float)
    for stated, probability in ranked:
        totals[stated and stated.value] += probability
    best = max(totals, key=totals.__getitem__)
    return Choice(next(its for its, _ in ranked if (its and its.value) == best), totals[best], len(totals) - 1)


def sentences_about(name: str, subject: Subject) -> list[int]:
    """Return the sentences that may state a field of the tumour. Only its side may come from the clinical data."""
    report = subject.finding.report
    if report.genre == "case":
        if name != "laterality":
            return [subject.finding.segment]
        # Of the many sides in a case, only those beside the tumour's organ can be its own.
        cues = tumour_fields()[name].cues
        near = ((site, report.tokens[site.words.start : site.words.stop + _SIDE_REACH]) for site, _ in subject.names)
        return sorted({site.segment for site, tokens in near if not cues.isdisjoint(tokens)})
    unread = UNREAD_PARTS if name == "laterality" else (*UNREAD_PARTS, *BACKGROUND_PARTS)
    return [n for n, part in enumerate(report.parts) if part not in unread or n == subject.finding.segment]


def field_candidates(name: str, subject: Subject, reader: ValueReader) -> list[Candidate[Value | None]]:
    """Return each statement of a field with its features, and last the choice that none is this tumour's."""
    field, report = tumour_fields()[name], reader.report
    values = reader.read(name, sentences_about(name, subject))
    values = joined_stages(values) if name == "tnm" else values
    if subject.others and name != "laterality":
        values = [value for value in values if not _is_another_tumours(value, subject)]
    values = [*_totals(values, report)] if field.is_summed else values
    concluded = [value.value for value in values if report.parts[value.segment] in CONCLUDING_PARTS]
    amended = [
        value for value in values if report.parts[value.segment] == "addendum" and not _is_withdrawn(value, report)
    ]
    candidates: list[Candidate[Value | None]] = []
    for value in values:
        part = report.parts[value.segment]
        features = _owner_features(value, subject) | {
            f"in {part}": 1,
            "doubted": value.is_doubted,
            "past": value.is_past and report.genre == "report",
        }
        features["differs from the diagnosis"] = bool(concluded) and value.value not in concluded
        features["amended"] = bool(amended) and value is not amended[-1] and value.value != amended[-1].value
        features["withdrawn"] = _is_withdrawn(value, report)
        if field.takes_highest:
            peers = concluded if part in CONCLUDING_PARTS else [other.value for other in values]
            features["not the highest"] = value.value != max(peers, key=field.values.index) and not (
                amended and report.is_corrected
            )
        elif field.type == "millimetres":
            peers = [other.value for other in values if report.parts[other.segment] == part]
            features |= {"not the largest": value.value < max(peers), "first of its part": value.value == peers[0]}
        if field.is_summed:
            features["fewer than elsewhere"] = any(other.value > value.value for other in values)
        if name == "laterality":
            features |= _side_features(value, subject)
            features["the only side"] = all(other.value == value.value for other in values)
        if name == "tnm":
            features["clinical stage"] = "c" in value.value.partition("T")[0]
            features["incomplete"] = any(len(other.value) > len(value.value) + 1 for other in values)
        features |= {f"{name}: {feature}": 0.7 * amount for feature, amount in features.items() if amount}
        features |= _wording_features(name, value, reader)
        candidates.append(Candidate(value, features))
    is_biopsy = any(
        report.has(number, "biopsy") for number in (subject.finding.segment, *report.sentences_in("specimen"))
    )
    kinds = {
        "": True,
        ", metastatic": subject.is_metastatic,
        ", in situ": subject.morphology[5] == "2",
        ", biopsy": is_biopsy,
    }
    return [*candidates, Candidate(None, {f"{name}: none{kind}": holds for kind, holds in kinds.items()})]


def _is_withdrawn(value: Value, report: Report) -> bool:
    """Return whether a correction quotes it as the mistake: "donde dice izquierda"."""
    return report.parts[value.segment] == "addendum" and (
        value.is_doubted or report.any_of("corrected", report.before(value.words.start, 4))
    )


def _owner_features(value: Value, subject: Subject) -> Features:
    """Return whose the value is: which specimen's, which tumour's, or a component's."""
    finding, owner = subject.finding, value.owner
    report = finding.report
    features: Features = {"in its sentence": value.segment == finding.segment}
    if report.genre == "report":
        own, stated = finding.specimen, report.specimen_at(value.words.start, value.segment)
        if own is not None and stated is not None:
            features["same specimen" if stated == own else "other specimen"] = 1
    if owner is not None:
        features[_owner_relation(owner, subject)] = 1
    features["of a component"] = report.any_of("component", report.before(value.words.start, 4))
    features["of an earlier sample"] = report.parts[value.segment] == "comment" and report.has(value.segment, "earlier")
    features["of nodes"] = report.any_of("nodes", report.before(value.words.start, 12))
    return features


def _is_another_tumours(value: Value, subject: Subject) -> bool:
    """Return whether a value is in another tumour's sentence or specimen, or on the lines under it."""
    finding, report = subject.finding, subject.finding.report
    tumours = sorted(
        (its for its in (finding, *subject.others) if its.part == report.parts[value.segment]),
        key=lambda its: its.words.start,
    )
    if beside := [its for its in tumours if its.segment == value.segment]:
        return next((its for its in reversed(beside) if its.words.start <= value.words.start), beside[0]) is not finding
    specimen = report.specimen_at(value.words.start, value.segment)
    if specimen is not None and specimen != finding.specimen:
        return any(other.specimen == specimen for other in subject.others)
    above = [its for its in tumours if its.segment < value.segment]
    return bool(above) and above[-1] is not finding and (specimen is None or above[-1].specimen == specimen)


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


def _wording_features(name: str, value: Value, reader: ValueReader) -> Features:
    report = reader.report
    features: Features = {f"{name}: pattern {value.pattern}": 1}
    before = report.tokens[max(report.segments[value.segment].words.start, value.words.start - 10) : value.words.start]
    before = [word[:6] for word in reversed(before) if word.isalpha()]
    after = [word[:6] for word in report.after(value.words.stop, 4) if word.isalpha()]
    features |= {f"{name}: just after {word}": 1 for word in before[:1]}
    features |= {f"{name}: after {word}": 0.7 for word in before if len(word) > 3}
    return features | {f"{name}: before {word}": 0.7 for word in after if len(word) > 3}


def _side_features(value: Value, subject: Subject) -> Features:
    """Return how surely the side is that of a name of the tumour's own organ."""
    report, start = subject.finding.report, value.words.start
    beside = [
        (name, probability)
        for name, probability in subject.names
        if name.segment == value.segment and name.words.start - 2 <= start <= name.words.stop + _SIDE_REACH
        if {"con", "y", "que", "sin"}.isdisjoint(report.tokens[name.words.stop : start])
    ]
    total = sum(probability for _, probability in beside)
    return {
        "another tumour's": report.genre == "report" and bool(subject.others) and _is_another_tumours(value, subject),
        "beside the organ": bool(beside),
        "the organ's probability": min(total, 1),
        "an unlikely name": -math.log(min(total, 1) + 1e-3) / 3 * bool(beside),
        "away from the organ, in a case": not beside and report.genre == "case",
        "away from the organ, metastatic": not beside and subject.is_metastatic,
        # Both ovaries are scanned, and removed, for a tumour in one.
        "bilateral procedure": value.value == "bilateral" and any(name.kind == "procedures" for name, _ in beside),
        "bilateral": value.value == "bilateral",
        "in a clear sentence": value.segment != subject.finding.segment and report.has(value.segment, "denial"),
    }


def joined_stages(categories: Sequence[Value]) -> list[Value]:
    """Join each T to the N and M that follow it. A bare T is a stage only with an N: it may be a vertebra."""
    stages: list[list[Value]] = []
    for category in categories:
        if "T" in category.value:
            stages.append([category])
        elif stages and category.segment - stages[-1][-1].segment <= _STAGE_REACH:
            # A later line may only repeat a category.
            if all(its.value[0] != category.value[0] for its in stages[-1]):
                stages[-1].append(category)
    return [
        replace(stage[0], value=_spelled(stage), words=range(stage[0].words.start, stage[-1].words.stop))
        for stage in stages
        if stage[0].value[0] != "T" or len(stage) > 1
    ]


def _spelled(stage: Sequence[Value]) -> str:
    text = re.sub(r"[ ]|(?<=[yrpc])-", "", "".join(category.value for category in stage)).replace("Tl", "T1")
    return re.sub(r"x|\(..is\)", lambda found: found[0].upper(), text)


def _totals(values: Sequence[Value], report: Report) -> Iterator[Value]:
    """Yield each part's total of a count. One that is written twice, or is itself a total, is taken once."""
    for _, of_part in groupby(values, lambda value: report.parts[value.segment]):
        counts: list[Value] = []
        for _, of_sentence in groupby(of_part, lambda value: value.segment):
            stated = [*of_sentence]
            # The first pattern reads fractions, which repeat what the words say. The last reads a single node.
            counts += [value for value in stated if value.pattern == 0] or stated
        single = len(tumour_fields()[counts[0].field].patterns) - 1
        counted = {report.specimens[value.segment] for value in counts if value.pattern != single}
        counts = [
            value for value in counts if value.pattern != single or report.specimens[value.segment] not in counted
        ]
        total = sum(value.value for value in counts)
        stated = [value for value in counts if report.has(value.segment, "total") and 2 * value.value >= total]
        stated += [value for value in counts if len(counts) > 2 and 2 * value.value == total > 2]
        yield (
            stated[0]
            if stated
            else replace(counts[0], value=total, words=range(counts[0].words.start, counts[-1].words.stop))
        )
