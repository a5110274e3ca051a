"""What tells a report's own diagnosis from a tumour that it only names, and the principal tumour from the rest."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from codifica.core.record import FLAGS
from codifica.pipeline.calibration import log_odds
from codifica.registry.codes import group_breadth, is_among, is_malignant, may_be_same_type, morphology_group
from codifica.registry.fields import stage_of
from codifica.registry.findings import Finding
from codifica.registry.morphology import tables
from codifica.registry.ranking import Candidate, Features
from codifica.registry.report import BACKGROUND_SECTIONS, CONCLUDING_SECTIONS, Report

_HEDGE_REACH = 8
_SURE_MENTION = 0.6
#: So many sentences after a finding are read for what they say of it.
_FOLLOWING = 12
#: And so many for its stage, which ends a long protocol.
_PROTOCOL = 80
#: Each is compared with the others. No report has so many, and the most specific are kept.
_MOST_FINDINGS = 200


def diagnosis_candidates(report: Report, findings: Sequence[Finding]) -> list[Candidate[Finding]]:
    live = [finding for finding in findings if not finding.is_excluded and not finding.is_vague]
    if len(live) > _MOST_FINDINGS:
        kept = set(sorted(live, key=lambda its: group_breadth(its.morphology))[:_MOST_FINDINGS])
        live = [finding for finding in live if finding in kept]
    types = Counter(finding.morphology for finding in live)
    groups = Counter(morphology_group(finding.morphology) for finding in live)
    denied = {finding.segment: finding for finding in findings if finding.has("negated")}
    last = {morphology_group(finding.morphology): finding for finding in live}
    specific = (
        its for its in live if not is_among(its.morphology, tables()["unspecific"]) and not its.has("uncertain")
    )
    narrowed = {morphology_group(its.morphology) for its in specific if its.morphology[5] == "3"}
    seen, candidates = set(), []
    for finding in live:
        features = _of_type(finding) | _of_wording(finding) | _of_place(finding)
        if report.genre == "report":
            features |= _of_what_follows(finding, live, denied)
        kind = report.sections[finding.segment], is_malignant(finding.morphology), group_breadth(finding.morphology)
        features["first of its section"] = kind not in seen
        features["same type"] = math.log(types[finding.morphology])
        features["same group"] = math.log(groups[morphology_group(finding.morphology)]) * (kind[2] == 0)
        features["narrowed elsewhere"] = features["unspecific"] and morphology_group(finding.morphology) in narrowed
        features["group's last place"] = last[morphology_group(finding.morphology)].segment / len(report.segments)
        seen.add(kind)
        candidates.append(Candidate(finding, features))
    return candidates


def has_accepted_hedge(finding: Finding) -> bool:
    report = finding.report
    around = report.before(finding.words.start, _HEDGE_REACH) + report.after(finding.words.stop, 2)
    return report.any_of("accepted_hedge", around) and not report.any_of("denial", around) and "descartar" not in around


def _of_type(finding: Finding) -> Features:
    morphology = finding.morphology
    return {
        "bias": 1,
        f"breadth {group_breadth(morphology)}": 1,
        f"behaviour {morphology[5]}": 1,
        "unspecific": is_among(morphology, tables()["unspecific"]),
        "metastasis": finding.is_metastasis,
        "passed over": finding.is_passed_over,
        "score": max(min(log_odds(finding.mention.score or 0), 3), -3) / 3,
        "length": math.log(min(len(finding.words), 3)),
    }


def _of_wording(finding: Finding) -> Features:
    report, words = finding.report, finding.words
    before, after = report.before(words.start, 8), report.after(words.stop, 6)
    label = [*takewhile(str.isalpha, report.label_before(words.start))]
    rest = report.after(words.stop, 14)
    is_hedged = finding.has("uncertain") and has_accepted_hedge(finding)
    return {
        "hedged": is_hedged,
        "doubted": finding.has("uncertain") and not is_hedged,
        "historical": finding.has("historical"),
        "hypothetical": finding.has("hypothetical"),
        "background": report.any_of("background", before),
        "referral": report.any_of("referral", label) or (len(label) == 1 and report.any_of("scan", label)),
        "given as the type": report.tokens[report.segments[finding.segment].body.start] in report.cues["subtype"],
        "withdrawn": report.any_of("withdrawn", before),
        "opens its line": finding.opens_line,
        "a description": report.tokens[words.start] in report.cues["vague"]
        and (finding.mention.score or 0) < _SURE_MENTION,
        "reason": before[:1] == ["por"] and any("ectomi" in its or its in report.cues["done"] for its in before),
        "treated": report.any_of("treated", after),
        "treated, further on": report.any_of("treated", rest[6:]),
        "positive": report.any_of("positive", before),
        "no tumour word": not finding.has_tumour_word,
        "recurrence": report.any_of("recurrence", before[:4] + after[:2]),
        "component": report.any_of("component", before[:3]) or report.any_of("beside", after),
        "with a share": "%" in after[:3],
        "in brackets": "(" in before and ")" not in before[: before.index("(")],
        "after a denial": report.any_of("denial", before),
        "opens its clause": not any(map(str.isalpha, before)),
        "after a colon": report.tokens[words.start - len(before) - 1] == ":",
        "provisional": report.has(finding.segment, "provisional"),
        "final": report.has(finding.segment, "final"),
        "from histology": report.has(finding.segment, "histology"),
        "with details": report.has(finding.segment, "detail"),
        "of nodes": report.has(finding.segment, "nodes"),
    }


def _of_place(finding: Finding) -> Features:
    report = finding.report
    section, later = report.sections[finding.segment], report.sections[finding.segment + 1 :]
    is_outside = section not in CONCLUDING_SECTIONS and "diagnosis" in report.sections
    return {
        f"in {section}": 1,
        "the stated diagnosis": section in CONCLUDING_SECTIONS
        and _is_conclusion(finding)
        and not any(map(finding.has, FLAGS)),
        "outside the diagnosis": is_outside,
        "before the diagnosis": is_outside and section is None and "diagnosis" in later,
        "first sentence": finding.segment == 0 and len(later) > 0,
        "position": finding.segment / len(report.segments),
    }


def _of_what_follows(finding: Finding, live: Sequence[Finding], denied: dict[int, Finding]) -> Features:
    """In its own specimen, or in an addendum."""
    report, specimen = finding.report, finding.report.specimens[finding.segment]
    numbers = range(finding.segment + 1, len(report.segments))[:_PROTOCOL]
    following = [n for n in numbers if report.specimens[n] in (specimen, None) or specimen is None][:_FOLLOWING]
    following = [number for number in following if report.sections[number] not in BACKGROUND_SECTIONS]
    denials = [denied[number] for number in following if number in denied and not report.has(number, "aspect")]
    if finding.morphology[5] == "2":
        # That there is no invasive cancer says nothing against one in situ.
        denials = [its for its in denials if its.morphology[5] == "2"]
    others = [its for its in live if its.segment in following and not its.has("uncertain")]
    is_amended = report.sections[finding.segment] != "addendum" and "addendum" in report.sections
    amendments = [its for its in live if report.sections[its.segment] == "addendum"] if is_amended else []
    retracted = [its for its in denied.values() if is_amended and report.sections[its.segment] == "addendum"]
    named = [
        its for its in others if report.tokens[its.words.start] not in report.cues["vague"] and its.morphology > "8006"
    ]
    is_cancer = is_malignant(finding.morphology)
    stage = stage_of(report, [finding.segment, *numbers]) if is_cancer else None
    of_a_cancer = {
        "staged": stage is not None and not re.match("c|.*T0", stage.value),
        "denied later": any(may_be_same_type(its.morphology, finding.morphology) for its in denials),
        "benign later": any(not is_malignant(its.morphology) for its in others),
        "beside a benign tumour": any(not is_malignant(its.morphology) and _is_conclusion(its) for its in live),
        "ends harmless": bool(following) and is_harmless(report, following[-1]),
        "nothing left": any(
            report.has(n, "remnant") and report.has(n, "denial") for n in (finding.segment, *following)
        ),
        "share that is clear": sum(report.has(n, "denial") or is_harmless(report, n) for n in following)
        / (len(following) + 1),
        "inconclusive": any(report.has(number, "inconclusive") for number in following),
        "harmless later": any(is_harmless(report, number) for number in following),
    }
    return (of_a_cancer if is_cancer else {}) | {
        "a description, a type follows": report.tokens[finding.words.start] in report.cues["vague"] and bool(named),
        "narrowed in its sentence": any(_narrows(its, finding) for its in live if its.segment == finding.segment),
        "another type follows": any(_is_conclusion(its) and its.morphology != finding.morphology for its in others),
        "details later": any(report.has(n, "detail") and not report.has(n, "denial") for n in following),
        "sample later": specimen is None and any(_opens_sample(report, number) for number in following),
        "amended": bool(amendments) and all(its.morphology != finding.morphology for its in amendments),
        "retracted": any(its.morphology[:3] in (finding.morphology[:3], "800") for its in retracted),
    }


def _narrows(later: Finding, finding: Finding) -> bool:
    """As in "adenocarcinoma compatible con colangiocarcinoma"."""
    between = finding.report.tokens[finding.words.stop : min(later.words.start, finding.words.stop + 6)]
    is_tied = 0 < len(between) <= 5 and finding.report.any_of("accepted_hedge", between)
    return is_tied and later.morphology != finding.morphology and later.morphology > "8011"


def _is_conclusion(finding: Finding) -> bool:
    """It opens a line or a field, and has a type."""
    is_first = not any(map(str.isalpha, finding.report.before(finding.words.start, 3)))
    return is_first and finding.morphology > "8011" and (finding.mention.score or 0) >= _SURE_MENTION


def is_harmless(report: Report, segment: int) -> bool:
    return report.has(segment, "harmless") or any(word.endswith("itis") for word in report.vocabulary(segment))


def _opens_sample(report: Report, segment: int) -> bool:
    """As "Mama derecha, biopsia:" does."""
    return ":" in report.vocabulary(segment) and report.has(segment, "sample")
