"""What tells a text's own diagnosis from a tumour that it only names, and the principal tumour from the rest."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

from codifica.pipeline.codes import log_odds
from codifica.registry.codes import (
    group_breadth,
    is_among,
    is_malignant,
    is_systemic,
    may_be_same_type,
    morphology_group,
)
from codifica.registry.findings import Finding
from codifica.registry.morphology import tables
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS
from codifica.registry.ranking import WORD_VALUE, Candidate, Features
from codifica.registry.report import Report
from codifica.registry.values import ValueReader, joined_stages

# MERGED How a report states a finding: plainly, with a hedge, as a description, or only to take it back.

_HEDGE_REACH = 8


def has_accepted_hedge(finding: Finding) -> bool:
    """Return whether its doubt is one that registries take as a diagnosis, such as "compatible con"."""
    report = finding.report
    around = report.after(finding.words.stop, 2) + report.before(finding.words.start, _HEDGE_REACH)
    hedge = next((place for place, word in enumerate(around) if word in report.cues["accepted_hedge"]), None)
    return hedge is not None and not report.any_of("denial", around[: hedge + 3]) and "descartar" not in around


def is_asserted(finding: Finding) -> bool:
    """Return whether the text says that the patient has it now, with at most an accepted hedge."""
    return not finding.flags or (finding.flags == {"uncertain"} and has_accepted_hedge(finding))


def is_conclusion(finding: Finding) -> bool:
    """Return whether it has a type, and opens a line or a field."""
    is_first = not any(map(str.isalpha, finding.report.before(finding.words.start, 3)))
    return is_first and finding.morphology > "8006"


def is_plainly_stated(finding: Finding) -> bool:
    """Return whether it is affirmed as a conclusion, under a heading that surely is the final diagnosis."""
    report = finding.report
    is_placed = report.segments[finding.segment].section == "diagnosis" and report.concluding[finding.segment] > 0.9
    is_stated = is_placed and finding.part == "diagnosis" and is_conclusion(finding) and not finding.flags
    return is_stated and not has_later_conclusion(finding)


def has_later_conclusion(finding: Finding) -> bool:
    """Return whether the report goes on to another diagnosis heading, which is not just another specimen's."""
    report = finding.report
    later = (number for number in report.sentences_in("diagnosis") if number > finding.segment)
    return finding.specimen is None and any(report.segments[number].heading == "diagnosis" for number in later)


def is_typed(finding: Finding) -> bool:
    """Return whether its words give a type at some site, as "carcinoma papilar" does."""
    return any(len(term.stems) > 1 and not group_breadth(term.code) for term in finding.terms if term.code)


def is_description(finding: Finding) -> bool:
    """Return whether it names no type, as "neoplasia maligna" does not. A category such as Bethesda VI is more."""
    if finding.report.any_of("category", finding.own_tokens):
        return False
    is_vague_sarcoma = finding.morphology[:4] == "8800" and finding.own_tokens[0] in finding.report.cues["vague"]
    return finding.morphology < "8006" or is_vague_sarcoma


def is_withdrawn(finding: Finding) -> bool:
    """Return whether it is named only to be turned down, as in "se retira el diagnóstico de melanoma"."""
    return finding.report.any_of("withdrawn", finding.report.before(finding.words.start, 8))


def is_harmless(report: Report, sentence: int) -> bool:
    """Return whether a sentence has a finding that is no tumour, such as an inflammation."""
    return report.has(sentence, "harmless") or any(word.endswith("itis") for word in report.vocabulary(sentence))


def denies_cancer(report: Report, sentence: int) -> bool:
    """Return whether a sentence clears the sample: "Negativo para malignidad" does, "Bordes sin tumor" does not."""
    return report.has(sentence, "denial") and report.has(sentence, "cancer") and not report.has(sentence, "aspect")


# MERGED What the rest of a report's conclusion says for or against a finding: in its own specimen, or in an addendum.

#: So many sentences after a finding are read for what they say of it. Its stage and addenda are read however far.
_FOLLOWING = 12


class LaterStatements:
    def __init__(
        self, finding: Finding, live: Sequence[Finding], denied: Mapping[int, Finding], reader: ValueReader
    ) -> None:
        """`live` has the findings that may be diagnoses, and `denied` a denied one for each sentence that has any."""
        self._finding, self._live, self._denied, self._reader = finding, live, denied, reader
        self._report = report = finding.report
        specimen = report.specimens[finding.segment]
        self._later = [
            number
            for number in report.sentences_in(*CONCLUDING_PARTS, finding.part)
            if number > finding.segment and report.parts[number] not in BACKGROUND_PARTS
            if specimen is None or report.specimens[number] in (specimen, None)
        ]
        self._earlier = [
            number
            for number in report.sentences_in(finding.part)
            if number < finding.segment and report.specimens[number] == specimen
        ]
        self._following = self._later[:_FOLLOWING]
        self._others = [other for other in live if other.segment in self._following and not other.has("uncertain")]

    def features(self) -> Features:
        finding, report, following = self._finding, self._report, self._following
        own = (finding.segment, *following)
        annulling = report.tokens[finding.words.stop : report.segments[own[-1]].words.stop]
        is_unlabelled = report.specimens[finding.segment] is None
        features: Features = {
            "a description, a type follows": is_description(finding) and not all(map(is_description, self._others)),
            "narrowed in its sentence": any(map(self._narrows, self._live)),
            "details later": any(report.has(n, "detail") and not report.has(n, "denial") for n in own),
            "sample later": is_unlabelled
            and any(":" in report.vocabulary(n) and report.has(n, "sample") for n in following),
            "taken back": report.any_of("retraction", annulling),
        }
        return (
            features | self._addendum_features() | (self._cancer_features() if is_malignant(finding.morphology) else {})
        )

    def _addendum_features(self) -> Features:
        finding, report = self._finding, self._report
        addendum = [number for number in self._later if report.parts[number] == "addendum"]
        amendments = [other for other in self._live if other.segment in addendum and not is_withdrawn(other)]
        is_replaced = bool(amendments) and all(other.morphology != finding.morphology for other in amendments)
        features: Features = {"amended": is_replaced, "corrected": is_replaced and report.is_corrected}
        if addendum and is_malignant(finding.morphology):
            is_benign = bool(amendments) or any(is_harmless(report, number) for number in addendum)
            is_benign &= not any(is_malignant(other.morphology) for other in amendments)
            features |= {"corrected to benign": is_benign and report.is_corrected, "retracted": self._denies(addendum)}
        return features

    def _cancer_features(self) -> Features:
        finding, report, following = self._finding, self._report, self._following
        stages = [stage.value for stage in joined_stages(self._reader.read("tnm", [finding.segment, *self._later]))]
        invasive = [other for other in self._live if other.morphology[5] == "3" and other.morphology > "8006"]
        beside = {other.morphology for other in self._live if other.segment == finding.segment}
        features: Features = {
            "staged": any("T0" not in stage and stage[0] != "c" for stage in stages),
            "no tumour left in the stage": any("T0" in stage for stage in stages),
            "denied later": self._denies(following),
            "cleared elsewhere": any(denies_cancer(report, number) for number in (*self._earlier, *following)),
            "one of a list of cancers": len(beside) > 2,
            "in situ beside invasive": finding.morphology[5] == "2" and any(not other.flags for other in invasive),
            "nothing left": any(
                report.has(number, "remnant") and report.has(number, "denial")
                for number in (finding.segment, *following)
            ),
            "inconclusive": any(report.has(number, "inconclusive") for number in following),
            "another type follows": any(
                other in invasive and is_conclusion(other) and other.morphology != finding.morphology
                for other in self._others
            ),
        }
        if stages or is_plainly_stated(finding):
            # Benign findings beside such a cancer say nothing against it.
            return features
        return features | {
            "benign later": any(not is_malignant(other.morphology) for other in self._others),
            "beside a benign tumour": any(not is_malignant(it.morphology) and is_conclusion(it) for it in self._live),
            "ends harmless": bool(following) and is_harmless(report, following[-1]),
            "harmless later": any(is_harmless(report, number) for number in following),
            "harmless earlier": any(is_harmless(report, n) or denies_cancer(report, n) for n in self._earlier),
        }

    def _denies(self, sentences: Sequence[int]) -> bool:
        """Return whether any of them denies this tumour, and not only a subtype, its invasion or its metastases."""
        finding, report = self._finding, self._report
        for denied in (self._denied[n] for n in sentences if n in self._denied and not report.has(n, "aspect")):
            is_of_invasion = finding.morphology[5] == "2" and denied.morphology[5] == "3"
            is_of_spread = denied.is_metastasis != finding.is_metastasis and not is_systemic(finding.morphology)
            is_of_component = report.any_of("component", report.before(denied.words.start, 3))
            is_broad = group_breadth(denied.morphology) > 0 and not is_typed(denied)
            covers = is_broad or denied.morphology[:3] == finding.morphology[:3]
            is_same = covers and may_be_same_type(denied.morphology, finding.morphology)
            if is_same and not (is_of_invasion or is_of_spread or is_of_component):
                return True
        return False

    def _narrows(self, later: Finding) -> bool:
        """Return whether a later finding is tied to it, as in "adenocarcinoma compatible con colangiocarcinoma"."""
        finding, report = self._finding, self._report
        if later.segment != finding.segment or not 0 < later.words.start - finding.words.stop <= 11:
            return False
        is_tied = report.any_of("accepted_hedge", report.tokens[finding.words.stop : later.words.start][-4:])
        return is_tied and later.morphology != finding.morphology and later.morphology > "8011"


#: A date, or a study's number such as B24-0312 or 24B0312.
_STUDY = re.compile(r"\d\d/\d\d/\d\d|(?i:[a-z]\d\d[-/]|\d\d-?[a-z]{1,2}-?)\d{3}")
#: A sentence that is less likely than this to be in the diagnosis or an addendum diagnoses nothing.
_MAY_CONCLUDE = 0.1


def diagnosis_candidates(findings: Sequence[Finding], reader: ValueReader) -> list[Candidate[Finding]]:
    """Return the findings that may be diagnoses, each with its features."""
    report, findings = reader.report, [*filter(_may_diagnose, findings)]
    live = [finding for finding in findings if not (finding.is_excluded or finding.is_vague or finding.is_unlisted)]
    types = Counter(finding.morphology for finding in live)
    groups = Counter(morphology_group(finding.morphology) for finding in live if is_malignant(finding.morphology))
    denied = {finding.segment: finding for finding in findings if finding.has("negated")}
    last = {morphology_group(finding.morphology): finding for finding in live}
    narrowed = {
        morphology_group(finding.morphology)
        for finding in live
        if finding.morphology[5] == "3" and not _is_unspecific(finding) and not finding.has("uncertain")
    }
    seen, candidates = set(), []
    for finding in live:
        group, breadth = morphology_group(finding.morphology), group_breadth(finding.morphology)
        kind = finding.part, is_malignant(finding.morphology), breadth
        features = _type_features(finding) | _phrasing_features(finding)
        features |= {
            "first of its part": kind not in seen,
            "same type": math.log(types[finding.morphology]),
            "same group": math.log(groups[group] or 1) * (breadth == 0),
            "narrowed elsewhere": _is_unspecific(finding) and group in narrowed,
        }
        if report.genre == "case":
            features |= _case_features(finding) | {"group's last place": last[group].segment / len(report.segments)}
        else:
            features |= _report_features(finding) | LaterStatements(finding, live, denied, reader).features()
            # An addendum that only speaks of "the melanoma" does not replace a melanoma of a stated type.
            features["in addendum"] = finding.part == "addendum" and not features["narrowed elsewhere"]
        seen.add(kind)
        candidates.append(Candidate(finding, features))
    return candidates


def _may_diagnose(finding: Finding) -> bool:
    """Return whether it stands where a tumour is diagnosed. With no diagnosis part, only the clinical data do not."""
    report = finding.report
    if report.genre == "case" or report.concluding[finding.segment] >= _MAY_CONCLUDE:
        return True
    return not report.sentences_in("diagnosis") and finding.part != "clinical"


def _is_unspecific(finding: Finding) -> bool:
    return is_among(finding.morphology, tables()["unspecific"])


def _type_features(finding: Finding) -> Features:
    return {
        "bias": 1,
        f"breadth {0 if is_typed(finding) else group_breadth(finding.morphology)}": 1,
        f"behaviour {finding.morphology[5]}": 1,
        "metastasis": finding.is_metastasis,
        "length": math.log(min(len(finding.terms[0].stems if finding.terms else finding.words), 3)),
        "no term": not finding.terms and not finding.is_local,
        "a description": is_description(finding),
    }


def _phrasing_features(finding: Finding) -> Features:
    report, words = finding.report, finding.words
    before, rest = report.before(words.start, 8), report.after(words.stop, 14)
    if report.genre == "report":
        # In "cicatriz y carcinoma", the scar is another finding.
        before = [*takewhile("y".__ne__, before)]
    after, label = rest[:6], [*takewhile(str.isalpha, report.label_before(words.start))]
    is_hedged = finding.has("uncertain") and has_accepted_hedge(finding)
    return {
        "hedged": is_hedged,
        "doubted": finding.has("uncertain") and not is_hedged,
        "only possible": finding.has("uncertain") and report.any_of("possible", before[:2]),
        "historical": finding.has("historical"),
        "hypothetical": finding.has("hypothetical"),
        "background": report.any_of("background", before),
        "referral": report.any_of("referral", label) or (len(label) == 1 and report.any_of("scan", label)),
        "given as the type": report.tokens[report.segments[finding.segment].body.start] in report.cues["subtype"],
        "withdrawn": is_withdrawn(finding),
        "opens its line": finding.opens_line,
        "reason": before[:1] == ["por"] and any("ectomi" in word or word in report.cues["done"] for word in before),
        "treated": report.any_of("treated", after),
        "treated, further on": report.any_of("treated", rest[6:]),
        "positive": report.any_of("positive", before),
        "recurrence": report.any_of("recurrence", before[:4] + after[:2]),
        "component": report.any_of("component", before[:3]) or report.any_of("beside", after),
        "with a share": "%" in after[:3],
        "in brackets": "(" in before and ")" not in before[: before.index("(")],
        "after a denial": _follows_denial(finding),
        "opens its clause": not any(map(str.isalpha, before)),
        "after a colon": report.tokens[words.start - len(before) - 1] == ":",
        "provisional": report.has(finding.segment, "provisional"),
        "final": report.has(finding.segment, "final"),
        "from histology": report.has(finding.segment, "histology"),
        "with details": report.has(finding.segment, "detail"),
        "of nodes": report.has(finding.segment, "nodes"),
    }


def _follows_denial(finding: Finding) -> bool:
    """Return whether a denial comes before it in its clause, with no "pero" or "sino" between."""
    denials = finding.report.cues["denial"]
    for word in finding.report.before(finding.words.start, 16):
        if word in denials or word in ("pero", "sino", "embargo", "y", "con"):
            return word in denials
    return False


def _case_features(finding: Finding) -> Features:
    report = finding.report
    return {
        "unspecific": _is_unspecific(finding),
        "passed over": finding.mention is None,
        "score": max(min(log_odds(finding.score), 3), -3) / 3,
        f"in {finding.part}": 1,
        "outside the diagnosis": finding.part not in CONCLUDING_PARTS and bool(report.sentences_in("diagnosis")),
        "first sentence": finding.segment == 0,
        "position": finding.segment / len(report.segments),
    }


def _report_features(finding: Finding) -> Features:
    """Return where it stands in the report. The model's score plays no part, since it varies with the layout."""
    report, start = finding.report, finding.words.start
    sentence, diagnosis = report.segments[finding.segment], report.sentences_in("diagnosis")
    is_headed_later = any(later.heading == "diagnosis" for later in report.segments[finding.segment + 1 :])
    opening = report.words.quote(range(sentence.words.start, start))
    # Every report concludes somewhere, so a sentence is measured against the one that is likeliest to.
    doubt = -math.log(min(max(report.concluding[finding.segment] / max(*report.concluding, 0.1), 0.01) / 0.9, 1))
    before, after = report.before(start, 5), report.after(finding.words.stop, 4)
    return {
        "the stated diagnosis": finding.part in CONCLUDING_PARTS and is_conclusion(finding) and not finding.flags,
        "plainly stated": is_plainly_stated(finding),
        "outside the diagnosis": finding.part not in CONCLUDING_PARTS and bool(diagnosis),
        "may not conclude": doubt * bool(diagnosis),
        "may not conclude, nor does any part": doubt * (not diagnosis),
        "no diagnosis part": not diagnosis,
        "before the diagnosis heading": sentence.section != "diagnosis" and is_headed_later,
        "a later conclusion": has_later_conclusion(finding),
        "new in an addendum": finding.part == "addendum" and not report.is_corrected and not is_conclusion(finding),
        # As in a table of the patient's earlier results.
        "of a numbered or dated study": finding.part != "addendum" and bool(_STUDY.search(opening)),
        # "Sospechoso de carcinoma" is a category of cytology, and no diagnosis.
        "in a category": finding.has("uncertain") and any(report.has(number, "category") for number in diagnosis),
        "deep in its sentence": min(start - sentence.body.start, 20) / 20,
        **{f"follows {word[:6]}": WORD_VALUE for word in before if len(word) > 3},
        **{f"precedes {word[:6]}": WORD_VALUE for word in after if len(word) > 3},
    }
