"""How likely a tumour's whole row is to be right, and which of its fields a coder should check."""

import math
from typing import NamedTuple

from codifica.pipeline.calibration import log_odds
from codifica.registry.behaviour import stated_invasion
from codifica.registry.checks import SITE_NOT_KNOWN, failed_checks, is_unusual_at
from codifica.registry.codes import UNKNOWN_SITE, group_breadth, is_among, is_malignant, may_be_same_type, rules
from codifica.registry.fields import applies
from codifica.registry.morphology import in_current_edition, tables
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS
from codifica.registry.ranking import Features
from codifica.registry.statements import has_accepted_hedge, is_conclusion
from codifica.registry.tumours import Diagnosis, TumourFinder
from codifica.registry.values import tumour_fields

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
