"""The pipeline's last stage for a tumour model: whether a text is reportable, and its tumours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from codifica.core.errors import CodificaError
from codifica.core.local_rules import NO_LOCAL_RULES, LocalRules
from codifica.core.record import DOCUMENT_TYPES, Evidence, Tumour
from codifica.core.task import Task
from codifica.pipeline.analysis import Analysis, Stage
from codifica.pipeline.pipeline import Pipeline
from codifica.registry.checks import sex_in
from codifica.registry.codes import is_reportable
from codifica.registry.confidence import confidence, doubts
from codifica.registry.findings import find_findings
from codifica.registry.parts import PartModels, bundled_part_models
from codifica.registry.ranking import FeatureWeights, Ranker, bundled_weights
from codifica.registry.report import Report
from codifica.registry.tumours import Diagnosis, TumourFinder
from codifica.registry.values import fact_types

#: Each finding is compared with all the others, so a text that names more tumours than this is left to a person.
MOST_FINDINGS = 500
TOO_MANY_FINDINGS = "the text names too many tumours to be coded, and may be several reports"
#: A fact that is less likely than this is left out, since no score speaks for it.
_LEAST_SURE_FACT = 0.6


def registry_stages(task: Task, local_rules: LocalRules) -> dict[str, Stage]:
    return {"registry": Registry(local_rules)} if task.scheme.codes_tumours else {}


def with_document_type(pipeline: Pipeline, document_type: str | None) -> Pipeline:
    """Return a pipeline that reads every text as a `report` or as a `case`. With None, it is the same one."""
    if document_type is None:
        return pipeline
    if document_type not in DOCUMENT_TYPES:
        raise CodificaError(f"no document type {document_type!r}; choose {' or '.join(DOCUMENT_TYPES)}")
    if not isinstance(registry := pipeline.stages.get("registry"), Registry):
        raise CodificaError(f"{pipeline.identity.name} is no tumour model, so it takes no document type")
    return replace(pipeline, stages=pipeline.stages | {"registry": replace(registry, document_type=document_type)})


@dataclass
class Registry:
    local_rules: LocalRules = NO_LOCAL_RULES
    #: `report` or `case`, in place of what each text looks like.
    document_type: str | None = None
    #: Cross-validation gives these in place of the bundled ones.
    weights: FeatureWeights | None = None
    part_models: PartModels | None = None

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            document, report = analysis.document, self.report(analysis)
            document.document_type = report.genre
            if len(findings := find_findings(analysis, report)) > MOST_FINDINGS:
                document.tumours, document.reportable, document.reasons = [], False, [TOO_MANY_FINDINGS]
            else:
                finder = TumourFinder(report, findings, self.ranker(report))
                diagnoses, sex = finder.diagnoses(), sex_in(document.columns)
                tumours = [_tumour(finder, its, its is diagnoses[0], sex) for its in diagnoses]
                reportable = [its for its in tumours if is_reportable(its.morphology, its.topography)]
                document.tumours = sorted(tumours, key=lambda its: not is_reportable(its.morphology, its.topography))
                document.reportable = bool(reportable)
                reasons = [reason for its in reportable for reason in its.reasons]
                document.reasons = list(dict.fromkeys(reasons if reportable else doubts(finder, tumours)))
            document.needs_review = bool(document.reasons)

    def report(self, analysis: Analysis) -> Report:
        assert analysis.segmentation is not None, "the segmentation stage comes first"
        models = self.part_models or bundled_part_models()
        return Report(analysis.segmentation, self.local_rules, models, self.document_type)

    def ranker(self, report: Report) -> Ranker:
        return Ranker(self.weights or bundled_weights(), report.genre)


def _tumour(finder: TumourFinder, diagnosis: Diagnosis, is_first: bool, sex: str | None) -> Tumour:
    finding, site, choices = diagnosis.finding, diagnosis.site, diagnosis.choices
    fields = {name: stated for name in ("grade", "laterality", "tnm") if (stated := choices[name].stated)}
    facts = {
        name: choice.stated
        for name in fact_types()
        if (choice := choices.get(name)) and choice.stated and choice.probability >= _LEAST_SURE_FACT
    }
    name = site.name or next((name for name, _ in diagnosis.names), None)
    spans = {"morphology": diagnosis.typed.words, "topography": name.words if name else finding.words}
    spans |= {field: stated.words for field, stated in (fields | facts).items()}
    if diagnosis.is_metastatic:
        sample = finder.sites.sample_name(finding)
        spans["metastatic"] = sample.words if sample else finding.words
    score, reasons = confidence(finder, diagnosis, is_first, sex)
    if not is_reportable(diagnosis.morphology, site.code):
        # No registry records the row. What matters of such a text is said in its own reasons.
        reasons = []
    return Tumour(
        diagnosis.morphology,
        site.code,
        **{field: stated.value for field, stated in fields.items()},
        metastatic=diagnosis.is_metastatic if finder.report.genre == "report" else None,
        score=round(score, 4),
        needs_review=bool(reasons),
        reasons=reasons,
        evidence=[Evidence(field, *finder.report.words.offsets(words)) for field, words in spans.items()],
        facts={field: stated.value for field, stated in facts.items()},
    )
