"""Choosing a diagnosed tumour's grade, stage, laterality, behaviour and facts among the values that the text states."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

from codifica.registry.codes import UROTHELIAL, is_among, is_malignant, may_be_same_type
from codifica.registry.findings import Finding
from codifica.registry.morphology import MAY_BE_IN_SITU, as_invasive
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS, UNREAD_PARTS
from codifica.registry.ranking import WORD_VALUE, Features, Ranker, likeliest
from codifica.registry.report import Report
from codifica.registry.site_names import SiteName
from codifica.registry.sites import Site
from codifica.registry.values import Field, Statement, ValueReader, tumour_fields

#: A side is that of an organ at most so many words before it.
_SIDE_REACH = 5


class Choice(NamedTuple):
    """The statement that gives a tumour's field, or None where the text has none for this tumour."""

    statement: Statement | None
    probability: float
    #: True if the text states more than one value.
    has_rivals: bool = False

    @property
    def value(self) -> Any:
        return self.statement.value if self.statement else None


@dataclass(eq=False)
class Diagnosis:
    """A diagnosed finding with its topography and, once all the text's tumours are known, its other fields."""

    finding: Finding
    #: The finding that gives the morphology: the same one, or a more specific one elsewhere in the report.
    most_specific: Finding
    morphology: str
    site: Site
    #: The names of the organ and the subsite, best first, each with the probability that it is the one meant.
    site_names: list[tuple[SiteName, float]]
    organ_probability: float
    subsite_probability: float
    #: The probability that the specimen is itself a metastasis.
    metastatic_probability: float = 0
    #: The same tumour, found again in the other ovary or eye.
    contralateral: "Diagnosis | None" = None
    #: The text's other tumours, to which a stated value may belong instead.
    others: Sequence[Finding] = ()
    choices: dict[str, Choice] = field(default_factory=dict)
    #: The probability that each field is right, once the tumour has been scored.
    probabilities: dict[str, float] = field(default_factory=dict)

    @property
    def is_malignant(self) -> bool:
        return is_malignant(self.morphology)

    @property
    def is_metastatic(self) -> bool:
        return self.metastatic_probability > 0.5


def choose_value(name: str, tumour: Diagnosis, reader: ValueReader, ranker: Ranker) -> Choice:
    """Return the value of a field whose statements have the most probability together."""
    if not (candidates := field_candidates(name, tumour, reader)):
        return Choice(None, 1.0)
    best, probability = likeliest(ranker.ranked("value", candidates), lambda statement: statement and statement.value)
    return Choice(best, probability, len({statement.value for statement in candidates if statement}) > 1)


def field_candidates(name: str, tumour: Diagnosis, reader: ValueReader) -> dict[Statement | None, Features]:
    """Return each statement of a field with its features and, beside any, None for "none is this tumour's"."""
    field, report = tumour_fields()[name], reader.report
    if not field.applies_to(tumour.morphology, tumour.site.code):
        return {}
    if not (statements := _possible_statements(field, tumour, reader)):
        return {}
    candidates: dict[Statement | None, Features] = {}
    for statement, features in zip(statements, _rival_features(field, statements, report), strict=True):
        features |= _owner_features(statement, tumour)
        if name == "laterality":
            features |= _laterality_features(statement, tumour)
        # Each field has weights of its own, on top of those that all fields share.
        features |= {f"{name}: {feature}": WORD_VALUE * amount for feature, amount in features.items() if amount}
        candidates[statement] = features | _neighbour_word_features(name, statement, report)
    specimen_sentences = (tumour.finding.sentence, *report.sentences_in("specimen"))
    candidates[None] = {
        f"{name}: none": 1,
        f"{name}: none, metastatic": tumour.is_metastatic,
        f"{name}: none, in situ": tumour.morphology[5] == "2",
        f"{name}: none, biopsy": any(report.has(sentence, "biopsy") for sentence in specimen_sentences),
    }
    return candidates


def _possible_statements(field: Field, tumour: Diagnosis, reader: ValueReader) -> list[Statement]:
    """Return the statements that may be a tumour's. Only the laterality may come from the clinical data."""
    report, sentence, is_side = reader.report, tumour.finding.sentence, field.name == "laterality"
    sentences = [sentence]
    if not report.is_case:
        unread = UNREAD_PARTS if is_side else (*UNREAD_PARTS, *BACKGROUND_PARTS)
        sentences = [number for number, part in enumerate(report.parts) if part not in unread or number == sentence]
    elif is_side:
        # Of the many sides in a case, only those beside the tumour's organ can be the tumour's.
        names = (name for name, _ in tumour.site_names)
        near = ((name, report.tokens[name.words.start : name.words.stop + _SIDE_REACH]) for name in names)
        sentences = sorted({name.sentence for name, tokens in near if not field.cues.isdisjoint(tokens)})
    statements = reader.stages(sentences) if field.name == "tnm" else reader.read(field.name, sentences)
    if tumour.others and not is_side:
        statements = [statement for statement in statements if not _is_another_tumours(statement, tumour)]
    return list(_node_totals(field, statements, report)) if field.is_summed else statements


def _is_another_tumours(statement: Statement, tumour: Diagnosis) -> bool:
    """Return whether a statement is in another tumour's sentence or specimen, or on the lines under that tumour."""
    finding, report, start = tumour.finding, tumour.finding.report, statement.words.start
    in_part = [other for other in (finding, *tumour.others) if other.part == report.parts[statement.sentence]]
    in_part.sort(key=lambda other: other.words.start)
    above = next((other for other in reversed(in_part) if other.words.start <= start), None)
    if beside := [other for other in in_part if other.sentence == statement.sentence]:
        return (above if above in beside else beside[0]) is not finding
    specimen = report.specimens.at(start, statement.sentence)
    if specimen not in (None, finding.specimen):
        return any(other.specimen == specimen for other in tumour.others)
    return above is not None and above is not finding and specimen in (None, above.specimen)


def _node_totals(field: Field, statements: Sequence[Statement], report: Report) -> Iterator[Statement]:
    """Yield each part's total of a count of nodes. A count that is written twice, or is a total, is taken once."""
    # The first pattern reads a fraction such as 1/12, and the last a node that is named without a number.
    fraction, numberless = 0, len(field.patterns) - 1
    for _, in_part in groupby(statements, lambda statement: report.parts[statement.sentence]):
        counts: list[Statement] = []
        for _, group in groupby(in_part, lambda statement: statement.sentence):
            in_sentence = list(group)
            counts += [count for count in in_sentence if count.pattern == fraction] or in_sentence
        counted = {report.specimens[count.sentence] for count in counts if count.pattern != numberless}
        counts = [
            count for count in counts if count.pattern != numberless or report.specimens[count.sentence] not in counted
        ]
        total = sum(count.value for count in counts)
        totals = [count for count in counts if report.has(count.sentence, "total") and 2 * count.value >= total]
        totals += [count for count in counts if len(counts) > 2 and 2 * count.value == total > 2]
        words = range(counts[0].words.start, counts[-1].words.stop)
        yield totals[0] if totals else replace(counts[0], value=total, words=words)


def _rival_features(field: Field, statements: Sequence[Statement], report: Report) -> Iterator[Features]:
    """Yield, for each statement, its part and how its value compares with the others. Rule G takes the top grade."""
    by_part = defaultdict(list)
    amendments: list[Statement] = []
    mistakes: list[Statement] = []
    for statement in statements:
        by_part[report.parts[statement.sentence]].append(statement.value)
        if report.parts[statement.sentence] == "addendum":
            # An addendum may only wonder about a value, or quote the wrong one: "donde dice izquierda".
            is_mistake = statement.is_doubted or report.follows_cue(statement.words, "corrected", 4)
            (mistakes if is_mistake else amendments).append(statement)
    stated = {statement.value for statement in statements}
    concluded = {value for part in CONCLUDING_PARTS for value in by_part[part]}
    for statement in statements:
        value, part = statement.value, report.parts[statement.sentence]
        features: Features = {
            f"in {part}": 1,
            "differs from the diagnosis": bool(concluded) and value not in concluded,
            "amended": bool(amendments) and value != amendments[-1].value,
            "withdrawn": statement in mistakes,
            "fewer than elsewhere": field.is_summed and value < max(stated),
            "the only side": field.name == "laterality" and len(stated) == 1,
        }
        if field.takes_highest and not (amendments and report.is_corrected):
            highest = max(concluded if part in CONCLUDING_PARTS else stated, key=field.values.index)
            features["not the highest"] = value != highest
        if field.type == "millimetres":
            features["not the largest"] = value < max(by_part[part])
            features["first of its part"] = value == by_part[part][0]
        if field.name == "tnm":
            features["clinical stage"] = "c" in value.partition("T")[0]
            features["incomplete"] = len(value) + 1 < max(map(len, stated))
        yield features


def _owner_features(statement: Statement, tumour: Diagnosis) -> Features:
    """Return which specimen, tumour or component a statement is about."""
    finding, report, sentence = tumour.finding, tumour.finding.report, statement.sentence
    features: Features = {
        "in its sentence": sentence == finding.sentence,
        "doubted": statement.is_doubted,
        "of a component": report.follows_cue(statement.words, "component", 4),
        "of nodes": report.follows_cue(statement.words, "nodes", 12),
    }
    if statement.owner:
        features[_value_owner_feature(statement.owner, tumour)] = 1
    if not report.is_case:
        features["past"] = statement.is_past
        features["of an earlier sample"] = report.parts[sentence] == "comment" and report.has(sentence, "earlier")
        if finding.specimen and (specimen := report.specimens.at(statement.words.start, sentence)):
            features["same specimen" if specimen == finding.specimen else "other specimen"] = 1
    return features


def _value_owner_feature(owner: Finding, tumour: Diagnosis) -> str:
    """Name how the finding that a value is said of relates to the tumour whose value is sought."""
    if owner is tumour.finding:
        return "of this tumour"
    if owner in tumour.others:
        return "of another tumour"
    if owner.is_excluded:
        return "of an excluded tumour"
    if owner.is_metastasis and not tumour.is_metastatic:
        return "of a metastasis"
    if owner.is_vague:
        return "of a vague tumour"
    if owner.behaviour != tumour.morphology[5]:
        return "of a precursor"
    return "of the same type" if may_be_same_type(owner.morphology, tumour.morphology) else "of another type"


def _neighbour_word_features(name: str, statement: Statement, report: Report) -> Features:
    """Return the pattern that read a statement of a field, and the words on each side of the statement."""
    start = max(report.sentences[statement.sentence].words.start, statement.words.start - 10)
    before = [word[:6] for word in report.tokens[start : statement.words.start] if word.isalpha()]
    after = [word[:6] for word in report.after(statement.words.stop, 4) if word.isalpha()]
    return {
        f"{name}: pattern {statement.pattern}": 1,
        **{f"{name}: just after {word}": 1 for word in before[-1:]},
        **{f"{name}: after {word}": WORD_VALUE for word in before if len(word) > 3},
        **{f"{name}: before {word}": WORD_VALUE for word in after if len(word) > 3},
    }


def _laterality_features(side: Statement, tumour: Diagnosis) -> Features:
    """Return how surely a side is said of the tumour's own organ."""
    report, start = tumour.finding.report, side.words.start
    beside = [
        (name, probability)
        for name, probability in tumour.site_names
        if name.sentence == side.sentence and name.words.start - 2 <= start <= name.words.stop + _SIDE_REACH
        if {"con", "y", "que", "sin"}.isdisjoint(report.tokens[name.words.stop : start])
    ]
    total = min(sum(probability for _, probability in beside), 1)
    return {
        "another tumour's": not report.is_case and bool(tumour.others) and _is_another_tumours(side, tumour),
        "beside the organ": bool(beside),
        "the organ's probability": total,
        "an unlikely name": -math.log(total + 1e-3) / 3 * bool(beside),
        "away from the organ, in a case": not beside and report.is_case,
        "away from the organ, metastatic": not beside and tumour.is_metastatic,
        # Both ovaries are scanned, and removed, for a tumour in one.
        "bilateral procedure": side.value == "bilateral" and any(name.kind == "procedures" for name, _ in beside),
        "bilateral": side.value == "bilateral",
        "in a clear sentence": side.sentence != tumour.finding.sentence and report.has(side.sentence, "denial"),
    }


def stated_invasion(tumour: Diagnosis, reader: ValueReader, is_alone: bool) -> set[str]:
    """Return the stated invasion: `none`, `microinvasive`, `invasive` or `deep`. A lone tumour's may be anywhere."""
    sentences = {tumour.finding.sentence}
    if is_alone and not reader.report.is_case:
        parts = (*CONCLUDING_PARTS, "microscopy") if is_among(tumour.morphology, UROTHELIAL) else CONCLUDING_PARTS
        sentences.update(reader.report.sentences_in(*parts))
    statements = reader.read("invasion", sorted(sentences))
    return {statement.value for statement in statements if not (statement.is_doubted or statement.is_past)}


def with_invasion(tumour: Diagnosis, stage: str, reader: ValueReader) -> str:
    """Apply rule F to what is stated apart from the tumour's name: any invasion is /3, and Tis or Ta is /2."""
    morphology, finding, is_alone = tumour.morphology, tumour.most_specific, not tumour.others
    in_situ, is_urothelial = f"{morphology[:4]}/2", is_among(morphology, UROTHELIAL)
    if finding.is_user_coded or morphology[5] not in "23" or not is_among(morphology, MAY_BE_IN_SITU):
        return morphology
    if morphology == in_situ:
        invasion = stated_invasion(tumour, reader, is_alone)
        is_invasive = "microinvasive" in invasion or ("invasive" in invasion and is_urothelial)
        return as_invasive(morphology, "microinvasive" in invasion) if is_invasive else morphology
    if tumour.is_metastatic or {"invasor", "microinvasor"} & finding.description.affirmed.keys():
        return morphology
    if is_urothelial and "Ta" in stage:
        return "8130/2"
    if is_urothelial and stated_invasion(tumour, reader, is_alone) == {"none"} and not re.search("T[1-4]", stage):
        return in_situ
    return in_situ if re.match("[pc]?Tis", stage) else morphology
