"""How a report states a finding: plainly, with a hedge, as a description, or only to take it back."""

from codifica.registry.codes import group_breadth
from codifica.registry.findings import Finding
from codifica.registry.report import Report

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
