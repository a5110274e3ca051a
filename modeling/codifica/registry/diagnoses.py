"""What tells a report's own diagnosis from a tumour that it only names, and the principal tumour from the rest."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from codifica.core.record import FLAGS
from codifica.pipeline.calibration import log_odds
from codifica.registry.codes import (
    group_breadth,
    is_among,
    is_malignant,
    is_systemic,
    may_be_same_type,
    morphology_group,
)
from codifica.registry.fields import joined_stages
from codifica.registry.findings import Finding
from codifica.registry.morphology import tables
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS
from codifica.registry.ranking import Candidate, Features
from codifica.registry.report import Report
from codifica.registry.values import ValueReader

_STUDY = re.compile(r"\d\d/\d\d/\d\d|(?i:[a-z]\d\d[-/]|\d\d-?[a-z]{1,2}-?)\d{3}")
_HEDGE_REACH = 8
#: So many sentences after a finding are read for what they say of it.
_FOLLOWING = 12
#: A sentence that is less likely than this to be in the diagnosis or an addendum diagnoses nothing.
_MAY_CONCLUDE = 0.1


def may_diagnose(finding: Finding) -> bool:
    """Return whether it stands where a tumour is diagnosed. A report with no diagnosis part is read for one anywhere."""
    report = finding.report
    if report.genre == "case" or report.concluding[finding.segment] >= _MAY_CONCLUDE:
        return True
    return "diagnosis" not in report.parts and finding.part != "clinical"


def diagnosis_candidates(findings: Sequence[Finding], reader: ValueReader) -> list[Candidate[Finding]]:
    report, findings = reader.report, [*filter(may_diagnose, findings)]
    live = [finding for finding in findings if not (finding.is_excluded or finding.is_vague or finding.is_unlisted)]
    types = Counter(finding.morphology for finding in live)
    groups = Counter(morphology_group(finding.morphology) for finding in live if is_malignant(finding.morphology))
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
            features |= _of_what_follows(finding, live, denied, reader) | _neighbouring_words(finding)
        kind = finding.part, is_malignant(finding.morphology), group_breadth(finding.morphology)
        features["first of its part"] = kind not in seen
        features["same type"] = math.log(types[finding.morphology])
        features["same group"] = math.log(groups[morphology_group(finding.morphology)] or 1) * (kind[2] == 0)
        is_unspecific = is_among(finding.morphology, tables()["unspecific"])
        features["unspecific"] = is_unspecific and report.genre == "case"
        features["narrowed elsewhere"] = is_unspecific and morphology_group(finding.morphology) in narrowed
        if report.genre == "case":
            features["group's last place"] = last[morphology_group(finding.morphology)].segment / len(report.segments)
        if features["narrowed elsewhere"]:
            # An addendum that only speaks of "the melanoma" does not replace a melanoma of a stated type.
            features["in addendum"] = 0
        seen.add(kind)
        candidates.append(Candidate(finding, features))
    return candidates


def has_accepted_hedge(finding: Finding) -> bool:
    report = finding.report
    around = report.after(finding.words.stop, 2) + report.before(finding.words.start, _HEDGE_REACH)
    hedge = next((place for place, word in enumerate(around) if word in report.cues["accepted_hedge"]), None)
    return hedge is not None and not report.any_of("denial", around[: hedge + 3]) and "descartar" not in around


def _is_typed(finding: Finding) -> bool:
    """Return whether its words give a type at some site, as "carcinoma papilar" does."""
    return any(len(term.stems) > 1 and not group_breadth(term.code) for term in finding.terms if term.code)


def _of_type(finding: Finding) -> Features:
    morphology = finding.morphology
    return {
        "bias": 1,
        f"breadth {0 if _is_typed(finding) else group_breadth(morphology)}": 1,
        f"behaviour {morphology[5]}": 1,
        "metastasis": finding.is_metastasis,
        "passed over": finding.mention is None and finding.report.genre == "case",
        # The model's score varies with a report's layout, which must change nothing.
        "score": max(min(log_odds(finding.score), 3), -3) / 3 * (finding.report.genre == "case"),
        "length": math.log(min(len(finding.terms[0].stems if finding.terms else finding.words), 3)),
    }


def _of_wording(finding: Finding) -> Features:
    report, words = finding.report, finding.words
    before, after = report.before(words.start, 8), report.after(words.stop, 6)
    # In "cicatriz y carcinoma", the scar is another finding.
    before = [*takewhile("y".__ne__, before)] if report.genre == "report" else before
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
        "withdrawn": _is_withdrawn(finding),
        "opens its line": finding.opens_line,
        "a description": _is_description(finding),
        "reason": before[:1] == ["por"] and any("ectomi" in its or its in report.cues["done"] for its in before),
        "treated": report.any_of("treated", after),
        "treated, further on": report.any_of("treated", rest[6:]),
        "positive": report.any_of("positive", before),
        "no term": not finding.terms and not finding.is_local,
        "recurrence": report.any_of("recurrence", before[:4] + after[:2]),
        "component": report.any_of("component", before[:3]) or report.any_of("beside", after),
        "with a share": "%" in after[:3],
        "in brackets": "(" in before and ")" not in before[: before.index("(")],
        "after a denial": _follows_denial(finding),
        "in a category": finding.has("uncertain")
        and any(report.has(n, "category") for n in report.sentences_in("diagnosis")),
        "deep in its sentence": min(words.start - report.segments[finding.segment].body.start, 20)
        / 20
        * (report.genre == "report"),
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
    if report.genre == "case":
        return {
            f"in {finding.part}": 1,
            "outside the diagnosis": finding.part not in CONCLUDING_PARTS and "diagnosis" in report.parts,
            "first sentence": finding.segment == 0,
            "position": finding.segment / len(report.segments),
        }
    is_stated = finding.part in CONCLUDING_PARTS and _is_conclusion(finding) and not any(map(finding.has, FLAGS))
    return {
        "in addendum": finding.part == "addendum",
        "the stated diagnosis": is_stated,
        "outside the diagnosis": finding.part not in CONCLUDING_PARTS and "diagnosis" in report.parts,
        "may not conclude": -math.log(min(max(report.concluding[finding.segment], 0.01) / 0.9, 1)),
        "no diagnosis part": "diagnosis" not in report.parts,
        "before the diagnosis heading": report.segments[finding.segment].section != "diagnosis"
        and any(segment.heading == "diagnosis" for segment in report.segments[finding.segment + 1 :]),
        "new in an addendum": finding.part == "addendum" and not report.is_corrected and not _is_conclusion(finding),
        "of a numbered or dated study": _is_of_another_study(finding),
        "a later conclusion": _has_later_conclusion(finding),
        "plainly stated": is_plainly_stated(finding),
    }


def is_plainly_stated(finding: Finding) -> bool:
    """Return whether it is affirmed, and opens a line or a field under a heading that surely is the diagnosis."""
    report = finding.report
    is_placed = report.segments[finding.segment].section == "diagnosis" and report.concluding[finding.segment] > 0.9
    is_stated = is_placed and finding.part == "diagnosis" and _is_conclusion(finding) and not finding.flags
    return is_stated and not _has_later_conclusion(finding)


def _has_later_conclusion(finding: Finding) -> bool:
    """Return whether the report goes on to another diagnosis heading, which is not just another specimen's."""
    report = finding.report
    later = [n for n in report.sentences_in("diagnosis") if n > finding.segment]
    return finding.specimen is None and any(report.segments[n].heading == "diagnosis" for n in later)


def _is_of_another_study(finding: Finding) -> bool:
    """Return whether its line opens with a study's number or a date, as in a table of the patient's earlier results."""
    report = finding.report
    start = report.words.starts[report.segments[finding.segment].words.start]
    return finding.part != "addendum" and bool(
        _STUDY.search(report.words.text, start, report.words.starts[finding.words.start])
    )


def _neighbouring_words(finding: Finding) -> Features:
    before, after = finding.report.before(finding.words.start, 5), finding.report.after(finding.words.stop, 4)
    return {
        f"{side} {word[:6]}": 0.7
        for side, words in (("follows", before), ("precedes", after))
        for word in words
        if len(word) > 3
    }


def _of_what_follows(
    finding: Finding, live: Sequence[Finding], denied: dict[int, Finding], reader: ValueReader
) -> Features:
    """Return what the rest of the conclusion says of a finding, in its own specimen or in an addendum."""
    report, specimen = finding.report, finding.report.specimens[finding.segment]
    concluding = [n for n in report.sentences_in(*CONCLUDING_PARTS, finding.part) if n > finding.segment]
    concluding = [n for n in concluding if report.specimens[n] in (specimen, None) or specimen is None]
    concluding = [n for n in concluding if report.parts[n] not in BACKGROUND_PARTS]
    following = concluding[:_FOLLOWING]
    earlier = [n for n in report.sentences_in(finding.part) if n < finding.segment and report.specimens[n] == specimen]
    denials = [denied[number] for number in following if number in denied and not report.has(number, "aspect")]
    others = [its for its in live if its.segment in following and not its.has("uncertain")]
    addendum = [number for number in concluding if report.parts[number] == "addendum"]
    is_corrected = bool(addendum) and report.is_corrected
    amendments = [its for its in live if its.segment in addendum and not _is_withdrawn(its)]
    retracted = [denied[number] for number in addendum if number in denied and not report.has(number, "aspect")]
    is_cancer = is_malignant(finding.morphology)
    stages = joined_stages(reader.read("tnm", [finding.segment, *concluding])) if is_cancer else []
    is_replaced = bool(amendments) and all(its.morphology != finding.morphology for its in amendments)
    is_benign_now = any(is_harmless(report, n) for n in addendum) or any(
        not is_malignant(its.morphology) for its in amendments
    )
    # Benign findings beside a cancer that is plainly stated say nothing against it.
    benign = {
        "benign later": any(not is_malignant(its.morphology) for its in others),
        "beside a benign tumour": any(not is_malignant(its.morphology) and _is_conclusion(its) for its in live),
        "ends harmless": bool(following) and is_harmless(report, following[-1]),
        "harmless later": any(is_harmless(report, number) for number in following),
        "harmless earlier": any(is_harmless(report, n) or denies_cancer(report, n) for n in earlier),
    }
    is_detailed = any(report.has(n, "detail") and not report.has(n, "denial") for n in (finding.segment, *following))
    of_a_cancer = ({} if is_plainly_stated(finding) or stages else benign) | {
        "staged": any("T0" not in stage.value and stage.value[0] != "c" for stage in stages),
        "no tumour left in the stage": any("T0" in stage.value for stage in stages),
        "denied later": any(_is_denial_of(its, finding) for its in denials),
        "cleared elsewhere": any(denies_cancer(report, n) for n in (*earlier, *following)),
        "one of a list of cancers": len({its.morphology for its in live if its.segment == finding.segment}) > 2,
        "in situ beside invasive": finding.morphology[5] == "2"
        and any(its.morphology[5] == "3" and its.morphology > "8006" and not its.flags for its in live),
        "nothing left": any(
            report.has(n, "remnant") and report.has(n, "denial") for n in (finding.segment, *following)
        ),
        "inconclusive": any(report.has(number, "inconclusive") for number in following),
        "corrected to benign": is_corrected
        and is_benign_now
        and not any(is_malignant(its.morphology) for its in amendments),
        "retracted": any(_is_denial_of(its, finding) for its in retracted),
    }
    return (of_a_cancer if is_cancer else {}) | {
        "a description, a type follows": _is_description(finding) and not all(map(_is_description, others)),
        "narrowed in its sentence": any(_narrows(its, finding) for its in live if its.segment == finding.segment),
        "another type follows": is_cancer
        and any(
            _is_conclusion(its) and its.morphology[5] == "3" and its.morphology != finding.morphology for its in others
        ),
        "details later": is_detailed,
        "sample later": specimen is None and any(_opens_sample(report, number) for number in following),
        "amended": is_replaced,
        "corrected": is_replaced and is_corrected,
        "taken back": any(report.has(n, "retraction") for n in (finding.segment, *following))
        and _is_taken_back(finding, following),
    }


def denies_cancer(report: Report, number: int) -> bool:
    """As "Negativo para malignidad" does, and "Bordes sin tumor" does not."""
    return report.has(number, "denial") and report.has(number, "cancer") and not report.has(number, "aspect")


def _is_denial_of(denied: Finding, finding: Finding) -> bool:
    """Return whether a denial is of this tumour, and not of a subtype, of its invasion or of its metastases."""
    if (
        finding.morphology[5] == "2"
        and denied.morphology[5] == "3"
        or denied.is_metastasis != finding.is_metastasis
        and not is_systemic(finding.morphology)
    ):
        return False
    if denied.report.any_of("component", denied.report.before(denied.words.start, 3)):
        return False
    is_broader = (group_breadth(denied.morphology) > 0 and not _is_typed(denied)) or denied.morphology[
        :3
    ] == finding.morphology[:3]
    return is_broader and may_be_same_type(denied.morphology, finding.morphology)


def _follows_denial(finding: Finding) -> bool:
    """Return whether a denial comes before it in its clause, with no "pero" or "sino" between."""
    for word in finding.report.before(finding.words.start, 16):
        if word in ("pero", "sino", "embargo", "y", "con") or word in finding.report.cues["denial"]:
            return word in finding.report.cues["denial"]
    return False


def _is_withdrawn(finding: Finding) -> bool:
    return finding.report.any_of("withdrawn", finding.report.before(finding.words.start, 8))


def _is_taken_back(finding: Finding, following: Sequence[int]) -> bool:
    """Return whether a word that annuls a diagnosis comes after the finding."""
    report = finding.report
    stop = report.segments[(following or [finding.segment])[-1]].words.stop
    return report.any_of("retraction", report.tokens[finding.words.stop : stop])


def _is_description(finding: Finding) -> bool:
    """As "neoplasia maligna" and "tumor fusocelular" are, which name no type."""
    return (
        finding.morphology < "8006"
        or finding.morphology[:4] == "8800"
        and finding.own_tokens[0] in finding.report.cues["vague"]
    )


def _narrows(later: Finding, finding: Finding) -> bool:
    """As in "adenocarcinoma compatible con colangiocarcinoma"."""
    between = finding.report.tokens[finding.words.stop : min(later.words.start, finding.words.stop + 12)]
    is_tied = 0 < len(between) <= 11 and finding.report.any_of("accepted_hedge", between[-4:])
    return is_tied and later.morphology != finding.morphology and later.morphology > "8011"


def _is_conclusion(finding: Finding) -> bool:
    """It opens a line or a field, and has a type."""
    is_first = not any(map(str.isalpha, finding.report.before(finding.words.start, 3)))
    return is_first and finding.morphology > "8006"


def is_harmless(report: Report, segment: int) -> bool:
    return report.has(segment, "harmless") or any(word.endswith("itis") for word in report.vocabulary(segment))


def _opens_sample(report: Report, segment: int) -> bool:
    """As "Mama derecha, biopsia:" does."""
    return ":" in report.vocabulary(segment) and report.has(segment, "sample")
