"""A tumour's behaviour, from what the report says of its invasion and its stage apart from its name."""

import re

from codifica.registry.codes import is_among
from codifica.registry.fields import Subject
from codifica.registry.findings import Finding
from codifica.registry.morphology import as_invasive, may_be_in_situ
from codifica.registry.parts import CONCLUDING_PARTS
from codifica.registry.values import ValueReader

_UROTHELIAL = "8120-8131"


def stated_invasion(subject: Subject, reader: ValueReader) -> set[str]:
    """Return what the tumour's own specimen is said to show: `none`, `microinvasive`, `invasive` or `deep`."""
    finding, report = subject.finding, reader.report
    sentences = [finding.segment]
    if report.genre == "report" and not subject.others:
        parts = (*CONCLUDING_PARTS, "microscopy") if is_among(subject.morphology, _UROTHELIAL) else CONCLUDING_PARTS
        sentences = sorted({*sentences, *report.sentences_in(*parts)})
    return {value.value for value in reader.read("invasion", sentences) if not (value.is_doubted or value.is_past)}


def with_invasion(subject: Subject, typed: Finding, stage: str | None, reader: ValueReader) -> str:
    """Return the morphology with /3 for any invasion, and with /2 for a papillary urothelial tumour that has none."""
    morphology = subject.morphology
    if typed.is_local or morphology[5] not in "23" or not may_be_in_situ(morphology):
        return morphology
    if morphology[5] == "2":
        invasion = stated_invasion(subject, reader)
        is_invasive = "microinvasive" in invasion or ("invasive" in invasion and is_among(morphology, _UROTHELIAL))
        return as_invasive(morphology, "microinvasive" in invasion) if is_invasive else morphology
    if not {"invasor", "microinvasor"}.isdisjoint(typed.description.own) or subject.is_metastatic:
        return morphology
    if is_among(morphology, _UROTHELIAL):
        if re.search("Ta", stage or ""):
            return "8130/2"
        if stated_invasion(subject, reader) == {"none"} and not re.search("T[1-4]", stage or ""):
            return f"{morphology[:4]}/2"
    return f"{morphology[:4]}/2" if re.match("[pc]?Tis", stage or "") else morphology
