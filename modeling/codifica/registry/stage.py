"""The `registry` stage of a tumour model: whether a text is reportable, and its tumours."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codifica.core.errors import CodificaError
from codifica.core.record import DOCUMENT_TYPES, Evidence, Tumour
from codifica.core.resources import read_resource
from codifica.core.task import NO_LOCAL_RULES, LocalRules, Task
from codifica.pipeline.analysis import Analysis, Stage
from codifica.pipeline.pipeline import Pipeline
from codifica.registry.checks import check_tables
from codifica.registry.codes import is_reportable
from codifica.registry.confidence import reason_not_to_clear, score_tumour
from codifica.registry.fields import Diagnosis
from codifica.registry.findings import find_findings
from codifica.registry.parts import PartModels, bundled_part_models
from codifica.registry.ranking import FeatureWeights
from codifica.registry.report import Report
from codifica.registry.second_opinion import add_outside_doubts
from codifica.registry.tumours import TumourFinder, diagnose
from codifica.registry.values import fact_types
from codifica.text.words import fold, memoized, wording

#: Each finding is compared with all the others, so a text that names more tumours than this is left to a person.
MOST_FINDINGS = 500
TOO_MANY_FINDINGS = "the text names too many tumours to be coded, and may be several reports"
#: A fact that is less likely than this is left out, since no score speaks for it.
_LEAST_SURE_FACT = 0.6
SEX_COLUMNS = ("sexo", "sex", "genero", "gender", "sexe")
#: A lone M is left out, since it is "mujer" in one hospital and "masculino" in the next.
SEXES = dict.fromkeys(("h", "v", "hombre", "varon", "masculino", "masc", "male", "home", "1"), "male")
SEXES |= dict.fromkeys(("f", "d", "mujer", "femenino", "fem", "female", "dona", "2"), "female")
#: A folded heading and cell that give the patient's age in years, and not an age at menarche or one in months.
AGE_HEADING = r"^(edad|edat|age)([ _(]*(en|del?|al|anos|paciente|diagnostico))*\)?$"
AGE_CELL = r"^([0-9]{1,3})(\.0)? ?(a|anos?|anys?|years?)?\.?$"


def registry_stages(task: Task, local_rules: LocalRules) -> dict[str, Stage]:
    stages: dict[str, Stage] = {"registry": Registry(local_rules), "second opinion": add_outside_doubts}
    return stages if task.scheme.codes_tumours else {}


def with_document_type(pipeline: Pipeline, document_type: str | None) -> Pipeline:
    """Return a pipeline that reads every text as a `report` or as a `case`, or for None the same pipeline."""
    if document_type is None:
        return pipeline
    if document_type not in DOCUMENT_TYPES:
        raise CodificaError(f"no document type {document_type!r}; choose {' or '.join(DOCUMENT_TYPES)}")
    if not isinstance(registry := pipeline.stages.get("registry"), Registry):
        raise CodificaError(f"{pipeline.identity.name} is no tumour model, so it takes no document type")
    return replace(pipeline, stages=pipeline.stages | {"registry": replace(registry, document_type=document_type)})


@dataclass
class Registry:
    """The stage that gives each document its type, its tumours, and the reasons to review it."""

    local_rules: LocalRules = NO_LOCAL_RULES
    #: `report` or `case`, in place of what each text looks like.
    document_type: str | None = None
    #: Cross-validation gives these two in place of the bundled ones.
    weights: FeatureWeights | None = None
    part_models: PartModels | None = None

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        weights = self.weights or read_resource("registry/weights.toml")
        models = self.part_models or bundled_part_models()
        # Every text takes a step before any takes the next, which keeps the step's code in the processor's cache.
        reports = [self._report(analysis, models) for analysis in analyses]
        named = [*map(find_findings, analyses, reports)]
        coded, finders = [], []
        for analysis, report, findings in zip(analyses, reports, named, strict=True):
            document = analysis.document
            document.document_type = report.document_type
            if len(findings) > MOST_FINDINGS:
                document.tumours, document.reportable, document.reasons = [], False, [TOO_MANY_FINDINGS]
            else:
                coded.append(analysis)
                finders.append(TumourFinder(report, findings, weights))
        for analysis, finder, diagnoses in zip(coded, finders, diagnose(finders), strict=True):
            self.record(analysis, finder, diagnoses)
        for analysis in analyses:
            analysis.document.needs_review = bool(analysis.document.reasons)

    def _report(self, analysis: Analysis, models: PartModels) -> Report:
        assert analysis.segmentation is not None, "the segmentation stage comes first"
        return Report(analysis.segmentation, self.local_rules, models, self.document_type)

    def record(self, analysis: Analysis, finder: TumourFinder, diagnoses: Sequence[Diagnosis]) -> None:
        """Give a document its tumours, the reportable ones first, and the reasons to review it."""
        document = analysis.document
        reportable, others, sex, age = [], [], sex_in(document.columns), age_in(document.columns)
        for number, diagnosis in enumerate(diagnoses):
            score, reasons = score_tumour(finder, diagnosis, number == 0, sex, age)
            if is_reportable(diagnosis.morphology, diagnosis.site.code):
                reportable.append(tumour_record(finder, diagnosis, score, reasons))
            else:
                # No registry records this row. What matters of such a text is said in the document's own reasons.
                others.append(tumour_record(finder, diagnosis, score, []))
        document.tumours, document.reportable = reportable + others, bool(reportable)
        document.reasons = list(dict.fromkeys(reason for tumour in reportable for reason in tumour.reasons))
        if not reportable and (reason := reason_not_to_clear(finder, others)):
            document.reasons = [reason]


def tumour_record(finder: TumourFinder, diagnosis: Diagnosis, score: float, reasons: list[str]) -> Tumour:
    """Return a diagnosis as the record has it, with the evidence for each field and fact."""
    finding, choices = diagnosis.finding, diagnosis.choices
    facts = [name for name in fact_types() if name in choices and choices[name].probability >= _LEAST_SURE_FACT]
    site_name = diagnosis.site.name or next((name for name, _ in diagnosis.site_names), None)
    spans = {"morphology": diagnosis.most_specific.words, "topography": (site_name or finding).words}
    for name in ("grade", "laterality", "tnm", *facts):
        if statement := choices[name].statement:
            spans[name] = statement.words
    if diagnosis.is_metastatic:
        spans["metastatic"] = (finder.sites.specimen_site(finding) or finding).words
    return Tumour(
        diagnosis.morphology,
        diagnosis.site.code,
        **{name: choices[name].value for name in ("grade", "laterality", "tnm")},
        metastatic=None if finder.report.is_case else diagnosis.is_metastatic,
        score=round(score, 4),
        needs_review=bool(reasons),
        reasons=reasons,
        evidence=[Evidence(field, *finder.report.words.offsets(words)) for field, words in spans.items()],
        facts={name: choices[name].value for name in facts if choices[name].statement},
    )


def sex_in(columns: Mapping[str, Any]) -> str | None:
    """Return `male` or `female`, if one of a row's columns gives the patient's sex."""
    sexes = (SEXES.get(wording(str(columns[heading])).rstrip(" .")) for heading in filter(_is_sex_heading, columns))
    return next(filter(None, sexes), None)


@memoized
def _is_sex_heading(heading: str) -> bool:
    return not set(wording(heading).split()).isdisjoint(SEX_COLUMNS)


def age_in(columns: Mapping[str, Any]) -> int | None:
    """Return the patient's age in years, if one of a row's columns gives one. A placeholder such as 999 is none."""
    cells = (fold(str(columns[heading])).strip() for heading in filter(_is_age_heading, columns))
    ages = (int(match[1]) for cell in cells if (match := re.match(AGE_CELL, cell)))
    return next((age for age in ages if age <= check_tables()["oldest_age"]), None)


@memoized
def _is_age_heading(heading: str) -> bool:
    return bool(re.match(AGE_HEADING, fold(heading).strip()))
