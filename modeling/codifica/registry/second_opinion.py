"""Reasons for review that come from outside a report's text: the laboratory's own codes, and how the file was read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from codifica.core.record import Document, Tumour
from codifica.pipeline.analysis import Analysis
from codifica.registry.codes import UNKNOWN_SITE, is_among, is_listed, is_malignant, is_reportable, may_be_same_type
from codifica.text.labels import headings_by_field, label_letters

#: The column in which a reader leaves its own reasons for review, joined by "; ".
READING_DOUBTS = "reading_doubts"
_MISSED = "the laboratory coded a cancer, and none was found in the text"
_OTHER_MORPHOLOGY = "the laboratory coded another morphology"
_OTHER_SITE = "the laboratory coded another site"
DISAGREEMENTS = (_MISSED, _OTHER_MORPHOLOGY, _OTHER_SITE)

#: SNOMED's M axis and ICD-O share the numbers of neoplasms. Only SNOMED's M has other lesions, below 8000.
_MORPHOLOGY_CODE = re.compile(r"(?<![\w.-])(?:M[- ]?(\d{4})|([89]\d{3}))[/-]?([0-369])\d?(?!\w)")
_CHAPTER_CODE = re.compile(r"(?<![\w.-])([CD]\d\d)(?:[.,]?\d{1,2})?(?![\w-])")
#: The ICD-10 categories whose site has another number in ICD-O-3.
_ICD10_SITES = {"C43": "C44", "D03": "C44", "D04": "C44", "D05": "C50", "D06": "C53"}
#: The categories that name no organ of origin: mesothelioma, Kaposi sarcoma, metastases, and cancers of the blood.
_NO_ORGAN = "C26 C39 C42 C45-C46 C76-C97 D00-D99"


class _LaboratoryCodes(NamedTuple):
    morphologies: set[str]
    organs: set[str]
    #: Whether some code says that the report has a cancer. A site of ICD-O-3 does not, though it looks like ICD-10.
    has_cancer: bool


def add_outside_doubts(analyses: Sequence[Analysis]) -> None:
    """Flag the reports that were hard to read, or whose tumours disagree with the laboratory's codes."""
    for document in (analysis.document for analysis in analyses if analysis.document.columns):
        doubts = [doubt for doubt in str(document.columns.get(READING_DOUBTS) or "").split("; ") if doubt]
        codes = _laboratory_codes(document.columns)
        for tumour in recorded_tumours(document):
            tumour.reasons = list(dict.fromkeys([*tumour.reasons, *doubts, *_disagreements(tumour, document, codes)]))
            tumour.needs_review = bool(tumour.reasons)
            document.reasons = [*document.reasons, *tumour.reasons]
        missed = [_MISSED] if codes.has_cancer and not document.reportable else []
        document.reasons = list(dict.fromkeys([*document.reasons, *doubts, *missed]))
        document.needs_review = bool(document.reasons)


def recorded_tumours(report: Document) -> list[Tumour]:
    """Return the tumours that a registry records. Its own model may record a first one that the general rule omits."""
    return [
        tumour
        for number, tumour in enumerate(report.tumours or ())
        if is_reportable(tumour.morphology, tumour.topography) or (report.reportable and number == 0)
    ]


def _laboratory_codes(columns: Mapping[str, Any]) -> _LaboratoryCodes:
    morphologies, organs, has_cancer = set(), set(), False
    for heading in headings_by_field(tuple(columns)).get("laboratory_codes", ()):
        cell, letters = str(columns[heading] or "").upper(), label_letters(heading)
        # Under a heading as vague as "código", a bare number or one such as C2410 may be anything.
        if letters in ("codigo", "codigos", "codis") and not re.search(r"M-?\d{5}|\d{4}/\d|[CD]\d\d\.\d", cell):
            continue
        for prefixed, bare, behaviour in _MORPHOLOGY_CODE.findall(cell):
            # A registry records a metastasis (/6 or /9) as its primary.
            histology = prefixed or bare
            morphologies.add(f"{histology}/{'3' if behaviour in '69' else behaviour}")
        categories = _CHAPTER_CODE.findall(cell)
        organs |= {_ICD10_SITES.get(category, category) for category in categories}
        is_icd10 = re.search("(cie|cim|icd)(?!o)|diag|dx", letters) and not re.search("top|morf", letters)
        has_cancer |= bool(is_icd10) and any(is_among(category, "C00-D09") for category in categories)
    has_cancer |= any(map(_is_cancer_code, morphologies))
    return _LaboratoryCodes(morphologies, {organ for organ in organs if not is_among(organ, _NO_ORGAN)}, has_cancer)


def _is_cancer_code(morphology: str) -> bool:
    return morphology >= "8000" and is_malignant(morphology)


def _disagreements(tumour: Tumour, report: Document, codes: _LaboratoryCodes) -> list[str]:
    """Return where a tumour differs from every one of the laboratory's codes, or the report lacks a coded cancer."""
    has_coded_type = any(_fits_coded_type(tumour.morphology, coded) for coded in codes.morphologies)
    lacks_a_cancer = any(
        _is_cancer_code(coded) and not any(may_be_same_type(coded, read.morphology) for read in report.tumours or ())
        for coded in codes.morphologies
    )
    # A laboratory codes where the sample was taken, which for a metastasis is not the primary's site.
    is_sampled_site = not tumour.metastatic and tumour.topography != UNKNOWN_SITE and tumour.morphology < "9590"
    differs = {
        _OTHER_MORPHOLOGY: codes.morphologies and (lacks_a_cancer or not has_coded_type),
        _OTHER_SITE: codes.organs and is_sampled_site and tumour.topography[:3] not in codes.organs,
    }
    return [reason for reason, holds in differs.items() if holds]


def _fits_coded_type(morphology: str, coded: str) -> bool:
    """Return whether the laboratory's code is the same, or is only less specific, as 8140/3 is than 8144/3."""
    is_broader = is_listed(coded, "unspecific") and may_be_same_type(coded, morphology)
    return coded == morphology or (is_broader and coded[5] == morphology[5])
