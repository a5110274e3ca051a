"""Why a coder should read a text that gives no reportable tumour. A missed cancer is the worst error."""

from collections.abc import Sequence

from codifica.core.record import Tumour
from codifica.registry.codes import is_malignant
from codifica.registry.confidence import UNCLEAR_CANCER
from codifica.registry.findings import Finding
from codifica.registry.parts import CONCLUDING_PARTS, DESCRIBING_PARTS
from codifica.registry.statements import denies_cancer, is_asserted, is_harmless, is_plainly_stated
from codifica.registry.terms import bundled_terms
from codifica.registry.tnm import joined_stages
from codifica.registry.tumours import TumourFinder

#: From this probability of a cancer on, a text is not cleared.
_LEAST_DOUBT = 0.1
#: What databases export for a cell with nothing in it.
_PLACEHOLDERS = frozenset({"null", "none", "nan", "nat", "na", "n", "a", "nd", "d", "nulo", "undefined", "vacio"})


def doubts(finder: TumourFinder, tumours: Sequence[Tumour]) -> list[str]:
    """Return the first reason that holds, or none if the text is cleared."""
    report = finder.report
    if all(word in _PLACEHOLDERS or not word.isalpha() for word in report.tokens):
        return ["the text is empty"]
    if finder.cancer_probability >= _LEAST_DOUBT:
        return [UNCLEAR_CANCER]
    if any(tumour.morphology[5] == "1" for tumour in tumours):
        return ["the tumour's behaviour is uncertain"]
    cancers = [its for its in finder.findings if is_malignant(its.morphology) and not (its.is_excluded or its.is_vague)]
    # The registry may already have recorded it, and no weights are trusted to overrule it unseen.
    if any(is_plainly_stated(finding) for finding, _ in finder.malignant):
        return ["the diagnosis names a cancer that the report then seems to withdraw"]
    if any(map(_is_left_open, cancers)):
        return ["a cancer is suspected and not diagnosed"]
    if report.genre == "case":
        return []
    concluding = report.sentences_in(*CONCLUDING_PARTS)
    if not concluding:
        return ["no diagnosis was found in the text"]
    is_settled = bool(tumours) or any(denies_cancer(report, n) or is_harmless(report, n) for n in concluding)
    if not is_settled and any(map(_is_described, cancers)):
        return ["a cancer is described, but the diagnosis does not name it"]
    if not tumours and _looks_like_a_tumour(finder, concluding, is_settled):
        return ["the text reads like a diagnosis, but no tumour was found in it"]
    return []


def _is_left_open(cancer: Finding) -> bool:
    """Return whether the conclusion suspects a cancer, and does not go on to rule it out."""
    report = cancer.report
    if not cancer.has("uncertain") or cancer.is_unlisted:
        return False
    if report.genre == "case" or not report.sentences_in(*CONCLUDING_PARTS):
        return cancer.part != "clinical"
    later = [n for n in report.sentences_in(*CONCLUDING_PARTS) if n > cancer.segment]
    later = [n for n in later if report.specimens[n] == report.specimens[cancer.segment]]
    return cancer.part in CONCLUDING_PARTS and not any(denies_cancer(report, n) for n in later)


def _is_described(cancer: Finding) -> bool:
    """Return whether the pathologist's own description affirms it."""
    if cancer.morphology < "8006" or cancer.report.any_of("denial", cancer.report.before(cancer.words.start, 12)):
        return False
    return cancer.part in DESCRIBING_PARTS and is_asserted(cancer)


def _looks_like_a_tumour(finder: TumourFinder, concluding: Sequence[int], is_settled: bool) -> bool:
    """Return whether the diagnosis has a stage or a word like a tumour's name, or only points somewhere else."""
    report, is_known = finder.report, bundled_terms().is_known
    affirmed = [number for number in concluding if not report.has(number, "denial")]
    if any("T0" not in stage.value for stage in joined_stages(finder.values.read("tnm", affirmed))):
        return True
    words = {word for number in affirmed for word in report.vocabulary(number)}
    if any(word.endswith(("oma", "omas")) and len(word) > 5 and not is_known(word) for word in words):
        return True
    is_named = any(
        its.is_unlisted and its.segment in affirmed and is_malignant(its.morphology) for its in finder.findings
    )
    return not is_settled and (is_named or any(report.has(n, "tumoral") or report.has(n, "deferred") for n in affirmed))
