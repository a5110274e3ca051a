"""How likely a tumour's whole row is to be right, and why a coder should read a report."""

import math
from collections.abc import Sequence

from codifica.core.record import Tumour
from codifica.pipeline.codes import log_odds
from codifica.registry.checks import failed_checks, is_unusual_at
from codifica.registry.codes import (
    UNKNOWN_SITE,
    UROTHELIAL,
    group_breadth,
    is_among,
    is_listed,
    may_be_same_type,
)
from codifica.registry.diagnoses import is_asserted, is_conclusion, is_doubted, is_plainly_stated
from codifica.registry.fields import Diagnosis, stated_invasion
from codifica.registry.findings import Finding
from codifica.registry.morphology import bundled_terms, in_current_edition
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS, DESCRIBING_PARTS
from codifica.registry.ranking import Features
from codifica.registry.tumours import TumourFinder
from codifica.registry.values import tumour_fields

SITE_NOT_KNOWN = "the primary site is not known"
#: A row that scores less than this needs review, and each field that is less likely than this is named as a reason.
SURE_SCORE = 0.85
#: From this probability of a cancer on, a text is not cleared.
_LEAST_DOUBT = 0.1
#: The words that databases export for a cell with nothing in it.
_PLACEHOLDERS = frozenset({"null", "none", "nan", "nat", "na", "n", "a", "nd", "d", "nulo", "undefined", "vacio"})
EMPTY_TEXT = "the text is empty"
_UNCLEAR_CANCER = "it is unclear whether the text diagnoses a cancer"
FIELD_DOUBTS = {
    "diagnosed": _UNCLEAR_CANCER,
    "morphology": "the morphology is in doubt",
    "topography": "the site is in doubt",
    "laterality": "the side is in doubt",
    "grade": "the grade is in doubt",
    "tnm": "the stage is in doubt",
    "metastatic": "it is unclear whether the sample is a metastasis",
}


def score_tumour(
    finder: TumourFinder, tumour: Diagnosis, is_first: bool, sex: str | None, age: int | None
) -> tuple[float, list[str]]:
    """Return the probability that all of a tumour's fields are right, and the reasons why a coder should check it."""
    # Each field's probability is fitted given that the fields before it are right, so the score is their product.
    probabilities = field_probabilities(finder, tumour, is_first)
    score, morphology, site = math.prod(probabilities.values()), tumour.morphology, tumour.site.code
    is_in_passing = _is_only_in_addendum(finder) and not is_conclusion(tumour.finding)
    # A leukaemia's site is the marrow by rule E, and so in no doubt.
    is_site_settled = tumour.site.name or tumour.site_names or is_listed(morphology, "marrow")
    is_carcinoma = is_among(morphology, "8000-8579") and morphology[5] == "3"
    is_seldom_primary = is_listed(site, "seldom_primary") and not is_listed(morphology, "native_carcinomas")
    doubts = {
        "the diagnosis is not stated as certain": is_doubted(tumour.finding),
        _UNCLEAR_CANCER: is_in_passing and finder.report.sentences_in("diagnosis"),
        SITE_NOT_KNOWN: site == UNKNOWN_SITE,
        "only the tumour's type implies the site": site != UNKNOWN_SITE and not is_site_settled,
        "a carcinoma at this site is often a metastasis": is_carcinoma and is_seldom_primary,
    }
    reasons = failed_checks(morphology, site, tumour.choices["tnm"].value, sex, age)
    reasons += [reason for reason, holds in doubts.items() if holds]
    if score < SURE_SCORE:
        # A row with no other reason names at least its least likely field.
        floor = SURE_SCORE if reasons else max(SURE_SCORE, min(probabilities.values()))
        reasons += [FIELD_DOUBTS[name] for name, probability in probabilities.items() if probability <= floor]
    return score, list(dict.fromkeys(reasons))


def field_probabilities(finder: TumourFinder, tumour: Diagnosis, is_first: bool) -> dict[str, float]:
    """Return, for each field of a tumour that can be wrong, the probability that it is right."""
    if not tumour.probabilities:
        rows = score_features(finder, tumour, is_first)
        tumour.probabilities = {name: finder.ranker.probability("score", features) for name, features in rows.items()}
    return tumour.probabilities


def _is_only_in_addendum(finder: TumourFinder) -> bool:
    """Return whether the only part that names a cancer is an addendum that corrects nothing."""
    return all(finding.part == "addendum" for finding in finder.malignant) and not finder.report.is_corrected


def _bounded_log_odds(probability: float) -> float:
    return max(min(log_odds(probability), 6), -3)


def score_features(finder: TumourFinder, tumour: Diagnosis, is_first: bool) -> dict[str, Features]:
    """Return, for each field of a tumour that can be wrong, the features that say whether it is right."""
    report, finding, site = finder.report, tumour.finding, tumour.site
    parts_naming_site = {report.parts[name.sentence] for name, _ in tumour.site_names}
    rows = {
        "diagnosed": {
            "odds": _bounded_log_odds(finder.cancer_probability if finding.is_malignant else finder.benign_probability),
            "further tumour": not is_first,
            "not malignant": not finding.is_malignant,
            "uncertain": "uncertain" in finding.flags,
            "only in an addendum": _is_only_in_addendum(finder),
            "may not conclude": 1 - report.in_conclusion[finding.sentence],
        },
        "morphology": _morphology_features(finder, tumour, is_first),
        "topography": {
            "odds": _bounded_log_odds(tumour.organ_probability * tumour.subsite_probability),
            "metastatic": tumour.is_metastatic or finding.is_metastasis,
            "site not stated": site.name is None,
            "only a hint": site.name is not None and site.name.kind == "hints",
            "only in the background": parts_naming_site.issubset(BACKGROUND_PARTS),
            "no subsite of the skin or nodes": site.code in ("C44.9", "C49.9", "C77.9", "C41.9", "C71.9", "C70.9"),
            "overlapping": site.code[4] == "8",
            "fails a check": is_unusual_at(tumour.morphology, site.code),
        },
    }
    if not report.is_case:
        rows["metastatic"] = {"odds": abs(_bounded_log_odds(tumour.metastatic_probability or 1))}
    for name in ("laterality", "grade", "tnm"):
        field, choice = tumour_fields()[name], tumour.choices[name]
        if field.applies_to(tumour.morphology, site.code):
            cued = (finder.values.has_cue(field, sentence) for sentence in report.sentences_in(*CONCLUDING_PARTS))
            rows[name] = {
                "odds": _bounded_log_odds(choice.probability),
                "none": choice.statement is None,
                "none, but a cue": choice.statement is None and any(cued),
                "rivals": choice.has_rivals,
            }
    shared = {"bias": 1, "a correction": report.is_corrected}
    return {name: {f"{name}: {key}": value for key, value in (row | shared).items()} for name, row in rows.items()}


def _morphology_features(finder: TumourFinder, tumour: Diagnosis, is_first: bool) -> Features:
    finding, specific, morphology, site = tumour.finding, tumour.most_specific, tumour.morphology, tumour.site.code
    agreeing = total = 0.0
    for rival, probability in finder.principals[finding.is_malignant]:
        # Another specimen's tumour is no rival, and a further tumour has none of another type.
        is_same_specimen = len({rival.specimen, finding.specimen} - {None}) < 2
        if is_same_specimen and (is_first or may_be_same_type(rival.morphology, finding.morphology)):
            total += probability
            agreeing += probability * (rival.morphology_at(site)[:4] == finding.morphology_at(site)[:4])
    best, is_in_situ, is_urothelial = specific.term_at(site), morphology[5] == "2", is_among(morphology, UROTHELIAL)
    invasion = stated_invasion(tumour, finder.values, is_alone=True) if is_in_situ or is_urothelial else set()
    fitting = [term for term in specific.terms if term.code and (not term.sites or is_among(site, term.sites))]
    unused = [term for term in fitting if best and term.code[:4] != best.code[:4] and not term.stems <= best.stems]
    predicted = specific.model_code and in_current_edition(specific.model_code)[:4]
    names_behaviour = {"invasor", "no invasor", "situ"} & specific.description.affirmed.keys()
    is_behaviour_stated = names_behaviour or tumour.choices["tnm"].statement or invasion
    return {
        "odds": _bounded_log_odds(agreeing / (total or 1)),
        "no term": best is None and not specific.is_user_coded,
        "words left over": bool(unused),
        "the model differs": bool(predicted) and all(term.code[:4] != predicted for term in specific.terms),
        "narrowed": specific is not finding,
        "unspecific": is_listed(morphology, "unspecific"),
        "broad group": group_breadth(morphology) > 0,
        "haematological": morphology >= "9590",
        "invasion not stated": is_urothelial and not is_behaviour_stated,
        "in situ, with invasion": is_in_situ and "invasive" in invasion,
    }


def reason_not_to_clear(finder: TumourFinder, tumours: Sequence[Tumour]) -> str | None:
    """Return why a coder should read a text that has no reportable tumour. A missed cancer is the worst error."""
    report, conclusion = finder.report, finder.report.sentences_in(*CONCLUDING_PARTS)
    if all(word in _PLACEHOLDERS or not word.isalpha() for word in report.tokens):
        return EMPTY_TEXT
    if finder.cancer_probability >= _LEAST_DOUBT:
        return _UNCLEAR_CANCER
    if any(tumour.morphology[5] == "1" for tumour in tumours):
        return "the tumour's behaviour is uncertain"
    # The registry may already have recorded such a cancer, and no weights are trusted to overrule it unseen.
    if any(map(is_plainly_stated, finder.malignant)):
        return "the diagnosis names a cancer that the report then seems to withdraw"
    cancers = [finding for finding in finder.findings if finding.is_malignant]
    cancers = [cancer for cancer in cancers if not (cancer.is_excluded or cancer.is_vague)]
    if any(_is_left_open(cancer, conclusion) for cancer in cancers):
        return "a cancer is suspected and not diagnosed"
    if report.is_case:
        return None
    if not conclusion:
        return "no diagnosis was found in the text"
    is_settled = bool(tumours) or any(map(report.denies_cancer, conclusion)) or any(map(report.is_harmless, conclusion))
    if not is_settled and any(map(_is_described, cancers)):
        return "a cancer is described, but the diagnosis does not name it"
    if not tumours and _looks_like_a_tumour(finder, conclusion, is_settled):
        return "the text reads like a diagnosis, but no tumour was found in it"
    return None


def _is_left_open(cancer: Finding, conclusion: Sequence[int]) -> bool:
    """Return whether the conclusion suspects a cancer, and does not go on to rule it out in the same specimen."""
    report = cancer.report
    if "uncertain" not in cancer.flags or cancer.is_unlisted:
        return False
    if report.is_case or not conclusion:
        return cancer.part != "clinical"
    specimen = report.specimens[cancer.sentence]
    later = [number for number in conclusion if number > cancer.sentence and report.specimens[number] == specimen]
    return cancer.part in CONCLUDING_PARTS and not any(map(report.denies_cancer, later))


def _is_described(cancer: Finding) -> bool:
    """Return whether the microscopy or an ancillary study affirms a cancer of a stated histology."""
    is_affirmed = is_asserted(cancer) and not cancer.report.follows_cue(cancer.words, "denial", 12)
    return cancer.has_histology and cancer.part in DESCRIBING_PARTS and is_affirmed


def _looks_like_a_tumour(finder: TumourFinder, conclusion: Sequence[int], is_settled: bool) -> bool:
    """Return whether the conclusion has a stage or a word like a tumour's name, or only points somewhere else."""
    report, is_known = finder.report, bundled_terms().is_known
    affirmed = [sentence for sentence in conclusion if not report.has(sentence, "denial")]
    if any("T0" not in stage.value for stage in finder.values.stages(affirmed)):
        return True
    words = {word for sentence in affirmed for word in report.vocabulary(sentence)}
    if any(word.endswith(("oma", "omas")) and len(word) > 5 and not is_known(word) for word in words):
        return True
    is_named = any(other.is_unlisted and other.is_malignant and other.sentence in affirmed for other in finder.findings)
    return not is_settled and (is_named or report.any_cue("tumoral", words) or report.any_cue("deferred", words))
