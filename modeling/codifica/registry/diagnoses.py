"""What tells a text's own diagnosis from a tumour that it only names, and the principal tumour from the rest."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from codifica.pipeline.calibration import log_odds
from codifica.registry.codes import group_breadth, is_among, is_malignant, morphology_group
from codifica.registry.findings import Finding
from codifica.registry.later_statements import LaterStatements
from codifica.registry.morphology import tables
from codifica.registry.parts import CONCLUDING_PARTS
from codifica.registry.ranking import WORD_VALUE, Candidate, Features
from codifica.registry.statements import (
    has_accepted_hedge,
    has_later_conclusion,
    is_conclusion,
    is_description,
    is_plainly_stated,
    is_typed,
    is_withdrawn,
)
from codifica.registry.values import ValueReader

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
