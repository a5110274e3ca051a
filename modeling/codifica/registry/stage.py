"""The pipeline's last stage for a tumour model: whether a text is reportable, and its tumours."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from codifica.core.local_rules import NO_LOCAL_RULES, LocalRules
from codifica.core.record import Evidence, Tumour
from codifica.core.task import Task
from codifica.pipeline.analysis import Analysis, Stage
from codifica.pipeline.calibration import log_odds
from codifica.registry.checks import SITE_NOT_KNOWN, failed_checks, is_unusual_at, sex_in
from codifica.registry.codes import (
    UNKNOWN_SITE,
    group_breadth,
    is_among,
    is_malignant,
    is_reportable,
    is_systemic,
    may_be_same_type,
    rules,
    site_group,
)
from codifica.registry.diagnoses import has_accepted_hedge, is_harmless
from codifica.registry.fields import Stated, grade_of, scope_of, stage_of
from codifica.registry.findings import Finding, find_findings
from codifica.registry.morphology import recorded, tables
from codifica.registry.ranking import Features, FeatureWeights, Ranker, bundled_weights
from codifica.registry.report import CONCLUDING_SECTIONS, Report
from codifica.registry.tumours import Diagnosis, TumourFinder

#: A tumour that scores less needs review.
LEAST_SURE_SCORE = 0.8
#: Between these, it is in doubt whether the text diagnoses a cancer.
_DOUBT = 0.08, 0.8


def registry_stages(task: Task, local_rules: LocalRules) -> dict[str, Stage]:
    return {"registry": Registry(local_rules)} if task.scheme.codes_tumours else {}


@dataclass
class Registry:
    local_rules: LocalRules = NO_LOCAL_RULES
    weights: FeatureWeights | None = None

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            document, (finder, findings) = analysis.document, self.read(analysis)
            diagnoses = finder.diagnoses()
            tumours = [_tumour(finder, its, diagnoses, sex_in(document.columns)) for its in diagnoses]
            document.tumours = sorted(tumours, key=lambda its: not is_reportable(its.morphology, its.topography))
            reportable = [its for its in document.tumours if is_reportable(its.morphology, its.topography)]
            document.reportable = bool(reportable)
            reasons = [reason for its in reportable for reason in its.reasons]
            document.reasons = list(dict.fromkeys(reasons if reportable else _doubts(finder, findings, tumours)))
            document.needs_review = bool(document.reasons)

    def read(self, analysis: Analysis) -> tuple[TumourFinder, list[Finding]]:
        assert analysis.segmentation is not None, "the segmentation stage comes first"
        report = Report(analysis.segmentation)
        findings = find_findings(analysis, report, self.local_rules)
        return TumourFinder(report, findings, Ranker(self.weights or bundled_weights(), report.genre)), findings


def _doubts(finder: TumourFinder, findings: Sequence[Finding], tumours: Sequence[Tumour]) -> list[str]:
    """Why a text that is not reportable should be read all the same."""
    report = finder.report
    if finder.cancer_probability >= _DOUBT[0]:
        return ["it is unclear whether the text diagnoses a cancer"]
    if any(tumour.morphology[5] == "1" for tumour in tumours):
        return ["the tumour's behaviour is uncertain"]
    stated = [n for n, section in enumerate(report.sections) if section in CONCLUDING_SECTIONS]
    stated = stated or [n for n, section in enumerate(report.sections) if section is None]
    suspected = {its.segment for its in findings if its.has("uncertain") and is_malignant(its.morphology)}
    if not suspected.isdisjoint(stated):
        return ["a cancer is suspected and not diagnosed"]
    if not tumours and _looks_like_a_tumour(report, stated, findings):
        return ["the text reads like a diagnosis, but no tumour was found in it"]
    return []


def _looks_like_a_tumour(report: Report, stated: Sequence[int], findings: Sequence[Finding]) -> bool:
    """It has a stage, a tumour's words or a word in -oma, or a diagnosis that is neither harmless nor a denial."""
    affirmed = [number for number in stated if not report.has(number, "denial")]
    if stage_of(report, affirmed) or any(report.has(number, "tumoral") for number in affirmed):
        return True
    words = {word for number in affirmed for word in report.vocabulary(number)} - report.cues["not_a_tumour"]
    if any(word.endswith(("oma", "omas")) and len(word) > 5 for word in words) and not findings:
        return True
    is_explained = any(
        report.has(n, "denial") or report.has(n, "inconclusive") or is_harmless(report, n) for n in stated
    )
    return "diagnosis" in report.sections and not is_explained


def _tumour(finder: TumourFinder, diagnosis: Diagnosis, diagnoses: Sequence[Diagnosis], sex: str | None) -> Tumour:
    report, finding, site = finder.report, diagnosis.finding, diagnosis.site
    morphology = diagnosis.morphology
    others = [its.finding for its in diagnoses if its is not diagnosis and is_malignant(its.morphology)]
    scope = scope_of(finding, others)
    stated = {
        "grade": grade_of(finding, scope) if morphology[5] == "3" else None,
        "laterality": diagnosis.side,
        "tnm": stage_of(report, scope) if is_malignant(morphology) else None,
    }
    spans = [("morphology", finding.mention.start, finding.mention.end)]
    spans.append(("topography", *report.words.offsets(site.name.words if site.name else finding.words)))
    spans += [(field, its.start, its.end) for field, its in stated.items() if its]
    metastatic = None
    if report.genre == "report":
        metastatic = finder.ranker.probability("metastatic", metastasis_features(finder, diagnosis)) > 0.5
        metastatic = metastatic and morphology[5] == "3" and not is_systemic(morphology)
        sample = finder.sites.sample_name(finding)
        spans += [("metastatic", *report.words.offsets(sample.words if sample else finding.words))] * metastatic
    score = finder.ranker.probability("score", score_features(finder, diagnosis, diagnosis is diagnoses[0]))
    doubts = {
        "it is unclear whether the text diagnoses a cancer": is_malignant(morphology)
        and finder.cancer_probability < _DOUBT[1],
        "the diagnosis is not stated as certain": finding.has("uncertain") and not has_accepted_hedge(finding),
        SITE_NOT_KNOWN: site.code == UNKNOWN_SITE,
        "the site is in doubt": score < LEAST_SURE_SCORE and diagnosis.organ_probability < LEAST_SURE_SCORE,
    }
    reasons = failed_checks(morphology, site.code, sex) + [reason for reason, holds in doubts.items() if holds]
    if score < LEAST_SURE_SCORE and not reasons:
        reasons = ["the morphology is in doubt"]
    values = {field: its.value for field, its in stated.items() if isinstance(its, Stated)}
    evidence = [Evidence(*span) for span in spans]
    return Tumour(
        morphology,
        site.code,
        **values,
        metastatic=metastatic,
        score=round(score, 4),
        needs_review=bool(reasons),
        reasons=reasons,
        evidence=evidence,
    )


def metastasis_features(finder: TumourFinder, diagnosis: Diagnosis) -> Features:
    """Of whether the sampled tissue is itself a metastasis."""
    finding, site, report = diagnosis.finding, diagnosis.site.code, finder.report
    name = finder.sites.sample_name(finding)
    sample = name and name.site("C49" if site[:3] != "C44" else "C44")
    is_elsewhere = sample is not None and site_group(sample) != site_group(site)
    later = [n for n in range(finding.segment + 1, len(report.segments)) if not report.has(n, "denial")]
    primaries = [its for its, _ in finder.malignant if its.morphology > "8006" and not its.is_metastasis]
    return {
        "bias": 1,
        "worded so": finding.is_metastasis,
        "worded so later": any(report.has(n, "metastasis") and not report.has(n, "aspect") for n in later),
        "sample elsewhere": is_elsewhere,
        "sample at a site of metastases": is_elsewhere and is_among(sample, rules()["common_metastatic"]),
        "sample of the organ": sample is not None and not is_elsewhere,
        "primary unknown": site == UNKNOWN_SITE,
        "origin stated": is_elsewhere and report.has(finding.segment, "origin"),
        "infiltration by": report.before(finding.words.start, 1) == ["por"],
        "primary diagnosed": any(report.sections[its.segment] == report.sections[finding.segment] for its in primaries),
        "staged": stage_of(report, scope_of(finding, ())) is not None,
    }


def score_features(finder: TumourFinder, diagnosis: Diagnosis, is_first: bool) -> Features:
    """Of whether the morphology and the site are both right."""
    finding, morphology, site = diagnosis.finding, diagnosis.morphology, diagnosis.site
    is_cancer = is_malignant(finding.morphology)
    ranked = finder.principals[is_cancer]
    if not is_first:
        ranked = [(its, p) for its, p in ranked if may_be_same_type(its.morphology, finding.morphology)]
    agreement = sum(p for its, p in ranked if its.morphology_at(site.code) == morphology)
    agreement /= sum(p for _, p in ranked)
    best, second = (
        finding.mention.score or 0,
        max((its.score or 0 for its in finding.mention.alternatives if its.code[:4] != finding.code[:4]), default=0),
    )
    return {
        "bias": 1,
        "further tumour": not is_first,
        "not malignant": not is_malignant(morphology),
        "diagnosed": math.log(finder.cancer_probability if is_cancer else finder.probability(finder.benign)),
        "organ": math.log(diagnosis.organ_probability),
        "organ odds": min(log_odds(diagnosis.organ_probability), 5) / 5,
        "agreement": math.log(max(agreement, 0.05)),
        "mention": max(min(log_odds(best), 3), -3) / 3,
        "runner-up": second / max(best, second, 1e-6),
        "narrowed": morphology != recorded(finding.code),
        "unspecific": is_among(morphology, tables()["unspecific"]),
        "broad group": group_breadth(morphology) > 0,
        "passed over": finding.is_passed_over,
        "uncertain": finding.has("uncertain"),
        "metastasis": finding.is_metastasis,
        "site not stated": site.name is None,
        "fails a check": is_unusual_at(morphology, site.code),
    }
