"""How likely a tumour's row is to be right, and why a coder should read a report."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from codifica.core.record import Tumour
from codifica.pipeline.codes import log_odds
from codifica.registry.checks import SITE_NOT_KNOWN, failed_checks, is_unusual_at
from codifica.registry.codes import UNKNOWN_SITE, group_breadth, is_among, is_malignant, may_be_same_type, rules
from codifica.registry.diagnoses import (
    denies_cancer,
    has_accepted_hedge,
    is_asserted,
    is_conclusion,
    is_harmless,
    is_plainly_stated,
)
from codifica.registry.fields import applies, stated_invasion
from codifica.registry.findings import Finding
from codifica.registry.morphology import bundled_terms, in_current_edition, tables
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS, DESCRIBING_PARTS
from codifica.registry.ranking import Features
from codifica.registry.tumours import Diagnosis, TumourFinder
from codifica.registry.values import joined_stages, tumour_fields

# MERGED How likely a tumour's whole row is to be right, and which of its fields a coder should check.

#: A row that scores less needs review.
LEAST_SURE_SCORE = 0.85
#: A field is named as a reason if it is less likely than this to be right, and the least likely one always is.
_DOUBTFUL_FIELD = 0.85
UNCLEAR_CANCER = "it is unclear whether the text diagnoses a cancer"
FIELD_DOUBTS = {
    "diagnosed": UNCLEAR_CANCER,
    "morphology": "the morphology is in doubt",
    "topography": "the site is in doubt",
    "laterality": "the side is in doubt",
    "grade": "the grade is in doubt",
    "tnm": "the stage is in doubt",
    "metastatic": "it is unclear whether the sample is a metastasis",
}


class Confidence(NamedTuple):
    score: float
    reasons: list[str]


def confidence(finder: TumourFinder, diagnosis: Diagnosis, is_first: bool, sex: str | None) -> Confidence:
    """Return the product of the fields' probabilities, each of which is fitted given that those before it hold."""
    rows = field_features(finder, diagnosis, is_first)
    probabilities = {name: finder.ranker.probability("score", features) for name, features in rows.items()}
    score, finding, site = math.prod(probabilities.values()), diagnosis.finding, diagnosis.site
    doubts = {
        "the diagnosis is not stated as certain": finding.has("uncertain") and not has_accepted_hedge(finding),
        UNCLEAR_CANCER: _is_named_in_passing(finder, diagnosis),
        SITE_NOT_KNOWN: site.code == UNKNOWN_SITE,
        "only the tumour's type implies the site": _is_only_implied(diagnosis),
        "a carcinoma at this site is often a metastasis": _is_seldom_primary(diagnosis),
    }
    reasons = failed_checks(diagnosis.morphology, site.code, diagnosis.choices["tnm"].value, sex)
    reasons += [reason for reason, holds in doubts.items() if holds]
    if score < LEAST_SURE_SCORE:
        floor = _DOUBTFUL_FIELD if reasons else max(_DOUBTFUL_FIELD, min(probabilities.values()))
        reasons += [FIELD_DOUBTS[name] for name, probability in probabilities.items() if probability <= floor]
    return Confidence(score, list(dict.fromkeys(reasons)))


def _is_named_in_passing(finder: TumourFinder, diagnosis: Diagnosis) -> bool:
    """Return whether a cancer is named only within the prose of an addendum that corrects nothing."""
    is_only_there = all(its.part == "addendum" for its, _ in finder.malignant) and not finder.report.is_corrected
    return is_only_there and bool(finder.report.sentences_in("diagnosis")) and not is_conclusion(diagnosis.finding)


def _is_only_implied(diagnosis: Diagnosis) -> bool:
    """Return whether no word names the site. A leukaemia's is the marrow by rule, and so in no doubt."""
    is_named = diagnosis.site.name is not None or bool(diagnosis.names)
    is_by_rule = is_among(diagnosis.morphology, tables()["marrow"])
    return not (is_named or is_by_rule or diagnosis.site.code == UNKNOWN_SITE)


def _is_seldom_primary(diagnosis: Diagnosis) -> bool:
    morphology = diagnosis.morphology
    is_carcinoma = is_among(morphology, "8000-8579") and not is_among(morphology, rules()["native_carcinomas"])
    return is_carcinoma and morphology[5] == "3" and is_among(diagnosis.site.code, rules()["seldom_primary"])


def _odds(probability: float) -> float:
    return max(min(log_odds(probability), 6), -3)


def field_features(finder: TumourFinder, diagnosis: Diagnosis, is_first: bool) -> dict[str, Features]:
    """Return, for each field of the row that can be wrong, what says whether it is right."""
    finding, is_cancer = diagnosis.finding, is_malignant(diagnosis.finding.morphology)
    rows = {
        "diagnosed": {
            "odds": _odds(finder.cancer_probability if is_cancer else finder.probability(finder.benign)),
            "further tumour": not is_first,
            "not malignant": not is_cancer,
            "uncertain": finding.has("uncertain"),
            "only in an addendum": all(its.part == "addendum" for its, _ in finder.malignant)
            and not finder.report.is_corrected,
            "may not conclude": 1 - finder.report.concluding[finding.segment],
        },
        "morphology": _morphology_features(finder, diagnosis, is_first),
        "topography": {
            "odds": _odds(diagnosis.organ_probability * diagnosis.subsite_probability),
            "metastatic": diagnosis.is_metastatic or finding.is_metastasis,
            "site not stated": diagnosis.site.name is None,
            "only a hint": diagnosis.site.name is not None and diagnosis.site.name.kind == "hints",
            "only in the background": all(
                finder.report.parts[n.segment] in BACKGROUND_PARTS for n, _ in diagnosis.names
            ),
            "no subsite of the skin or nodes": diagnosis.site.code
            in ("C44.9", "C49.9", "C77.9", "C41.9", "C71.9", "C70.9"),
            "overlapping": diagnosis.site.code[4] == "8",
            "fails a check": is_unusual_at(diagnosis.morphology, diagnosis.site.code),
        },
    }
    if finder.report.genre == "report":
        rows["metastatic"] = {"odds": abs(_odds(diagnosis.metastatic_probability or 1))}
    for name in ("laterality", "grade", "tnm"):
        if applies(name, diagnosis.as_subject(())):
            choice, concluding = diagnosis.choices[name], finder.report.sentences_in(*CONCLUDING_PARTS)
            is_cued = any(finder.values.has_cue(tumour_fields()[name], number) for number in concluding)
            rows[name] = {
                "odds": _odds(choice.probability),
                "none": choice.stated is None,
                "none, but a cue": choice.stated is None and is_cued,
                "rivals": choice.rivals > 1,
            }
    common = {"bias": 1, "a correction": finder.report.is_corrected}
    return {
        name: {f"{name}: {key}": value for key, value in (features | common).items()} for name, features in rows.items()
    }


def _morphology_features(finder: TumourFinder, diagnosis: Diagnosis, is_first: bool) -> Features:
    finding, typed, morphology, site = diagnosis.finding, diagnosis.typed, diagnosis.morphology, diagnosis.site.code
    ranked = finder.principals[is_malignant(finding.morphology)]
    if not is_first or finder.report.genre == "report":
        # Another specimen's tumour is no rival.
        ranked = [(its, p) for its, p in ranked if len({its.specimen, finding.specimen} - {None}) < 2]
        ranked = [(its, p) for its, p in ranked if is_first or may_be_same_type(its.morphology, finding.morphology)]
    agreement = sum(p for its, p in ranked if its.morphology_at(site)[:4] == finding.morphology_at(site)[:4])
    term = typed.term_at(site)
    fitting = [its for its in typed.terms if its.code and (not its.sites or is_among(site, its.sites))]
    is_urothelial = (
        is_among(morphology, "8120-8131") and not {"invasor", "no invasor", "situ"} & typed.description.own.keys()
    )
    return {
        "odds": _odds(agreement / sum(p for _, p in ranked)),
        "no term": term is None and not typed.is_local,
        "words left over": term is not None
        and any(not its.stems <= term.stems and its.code[:4] != term.code[:4] for its in fitting),
        "the model differs": bool(typed.code)
        and in_current_edition(typed.code)[:4] not in {its.code[:4] for its in typed.terms},
        "narrowed": typed is not finding,
        "unspecific": is_among(morphology, tables()["unspecific"]),
        "broad group": group_breadth(morphology) > 0,
        "haematological": morphology >= "9590",
        "invasion not stated": is_urothelial
        and not diagnosis.choices["tnm"].stated
        and not stated_invasion(diagnosis.as_subject(()), finder.values),
        "in situ, with invasion": morphology[5] == "2"
        and "invasive" in stated_invasion(diagnosis.as_subject(()), finder.values),
    }


# MERGED Why a coder should read a text that gives no reportable tumour. A missed cancer is the worst error.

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
