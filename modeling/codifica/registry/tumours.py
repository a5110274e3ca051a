"""The tumours that a text diagnoses, the principal first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from codifica.registry.codes import (
    group_breadth,
    is_among,
    is_malignant,
    is_systemic,
    may_be_same_type,
    rules,
    site_group,
)
from codifica.registry.diagnoses import diagnosis_candidates
from codifica.registry.fields import Stated, side_of
from codifica.registry.findings import Finding
from codifica.registry.morphology import site_of_origin
from codifica.registry.ranking import Candidate, Ranker
from codifica.registry.report import Report
from codifica.registry.site_names import SiteName
from codifica.registry.sites import Site, SiteFinder

#: Low, because a missed cancer is the worst error.
LEAST_CANCER_PROBABILITY = 0.25
_LEAST_PROBABILITY = 0.6
#: With one of these features, a finding is never a further tumour.
_ASIDES = (
    "component",
    "with a share",
    "doubted",
    "amended",
    "provisional",
    "passed over",
    "no tumour word",
    "a description, a type follows",
)
#: A long text may name scores of tumours.
_MOST_CONSIDERED = 24


@dataclass
class Diagnosis:
    """A finding with its site."""

    finding: Finding
    site: Site
    #: The names of its organ and subsite, best first, each with the probability that it is the one meant.
    names: list[tuple[SiteName, float]]
    organ_probability: float
    #: The same tumour, found again in the other ovary or eye.
    twin: "Diagnosis | None" = None

    @property
    def side(self) -> Stated | None:
        if not is_among(self.site.code, rules()["paired"]):
            return None
        side = side_of(self.finding, self.names)
        other = self.twin and self.twin.side
        return other._replace(value="bilateral") if side and other and side.value != other.value else side

    @cached_property
    def morphology(self) -> str:
        return self.finding.morphology_at(self.site.code)


class TumourFinder:
    def __init__(self, report: Report, findings: Sequence[Finding], ranker: Ranker) -> None:
        self.report, self.ranker, self.sites = report, ranker, SiteFinder(report, findings)
        candidates = diagnosis_candidates(report, findings)
        self.malignant = [its for its in candidates if is_malignant(its.item.morphology)]
        self.benign = [its for its in candidates if not is_malignant(its.item.morphology)]
        self.cancer_probability = self.probability(self.malignant)
        #: How likely each finding is to be the principal one, among the cancers (True) and among the others.
        self.principals = {
            is_cancer: ranker.ranked("principal", its)
            for is_cancer, its in ((True, self.malignant), (False, self.benign))
        }

    def probability(self, candidates: Sequence[Candidate[Finding]]) -> float:
        """That the text diagnoses any of them."""
        return self.ranker.probability("diagnosed", *(features for _, features in candidates))

    def diagnoses(self) -> list[Diagnosis]:
        cancers = self._distinct(True) if self.cancer_probability >= LEAST_CANCER_PROBABILITY else []
        # A case's tumours are the patient's primaries.
        is_wanted = (
            not (cancers and self.report.genre == "case") and self.probability(self.benign) >= LEAST_CANCER_PROBABILITY
        )
        others = self._distinct(False) if is_wanted else []
        return cancers + [its for its in others if not any(_is_precursor(its, cancer) for cancer in cancers)]

    def _distinct(self, are_cancers: bool) -> list[Diagnosis]:
        features = dict(self.malignant if are_cancers else self.benign)
        principal, *others = (finding for finding, _ in self.principals[are_cancers])
        found = [self.located(principal)]
        for finding in others[:_MOST_CONSIDERED]:
            its = features[finding]
            is_aside = any(its.get(name) for name in _ASIDES)
            if is_aside or finding.morphology < "8006" or its["outside the diagnosis"] > (self.report.genre == "case"):
                continue
            if self.ranker.probability("diagnosed", its) >= _LEAST_PROBABILITY and self._may_differ(finding, found):
                organs = self.ranker.ranked("organ", self.sites.organ_candidates(finding))
                if self._is_taken(_likeliest(organs, 3)[0].code, found):
                    continue
                diagnosis = self.located(finding, organs)
                if twins := [its for its in found if _is_twin(diagnosis, its)]:
                    twins[0].twin = twins[0].twin or diagnosis
                elif all(_is_another(diagnosis, earlier) for earlier in found):
                    found.append(diagnosis)
        return found

    def _may_differ(self, finding: Finding, found: Sequence[Diagnosis]) -> bool:
        """A quick test, which spares most findings the search for their site."""
        if not any(may_be_same_type(finding.morphology, its.morphology) for its in found):
            return True
        if finding.is_metastasis or found[0].finding.is_metastasis:
            return False
        if self.report.genre == "report":
            return True
        name = self.sites.own_name(finding)
        return name is not None and not self._is_taken(name.key, found)

    def _is_taken(self, site: str, found: Sequence[Diagnosis]) -> bool:
        """A case has one tumour in an organ, so there is no need to look for the subsite of a second."""
        codes = [its.site.code for its in found if its.site.code[:3] == site[:3]]
        return self.report.genre == "case" and any(not is_among(code, rules()["bilateral_as_one"]) for code in codes)

    def located(self, finding: Finding, organs: Sequence[tuple[Site, float]] = ()) -> Diagnosis:
        organs = organs or self.ranker.ranked("organ", self.sites.organ_candidates(finding))
        organ, organ_probability = _likeliest(organs, 3)
        subsites = self.ranker.ranked("subsite", self.sites.subsite_candidates(finding, organ))
        site = _likeliest(subsites, 5)[0]
        names = [(its.name, p) for its, p in organs if its.name and its.code[:3] == site.code[:3]]
        names += [(its.name, p * organ_probability) for its, p in subsites if its.name and its.code == site.code]
        names.sort(key=lambda item: -item[1])
        diagnosis = Diagnosis(finding, site, names, organ_probability)
        diagnosis.site = Site(site_of_origin(diagnosis.morphology, site.code), site.name)
        return diagnosis


def _likeliest(ranked: Sequence[tuple[Site, float]], characters: int) -> tuple[Site, float]:
    """The best site among those whose codes begin alike and have the most probability together."""
    totals: dict[str, float] = defaultdict(float)
    for site, probability in ranked:
        totals[site.code[:characters]] += probability
    best = max(totals, key=totals.__getitem__)
    return next(site for site, _ in ranked if site.code.startswith(best)), totals[best]


def _is_precursor(benign: Diagnosis, cancer: Diagnosis) -> bool:
    return benign.finding.segment == cancer.finding.segment


def _is_twin(later: Diagnosis, earlier: Diagnosis) -> bool:
    is_single = is_among(later.site.code, rules()["bilateral_as_one"]) and later.site.code == earlier.site.code
    return is_single and may_be_same_type(later.morphology, earlier.morphology)


def _is_another(later: Diagnosis, earlier: Diagnosis) -> bool:
    report, finding = later.finding.report, later.finding
    specimens = {report.specimens[its.finding.segment] for its in (later, earlier)}
    is_apart = len(specimens - {None}) == 2
    is_kin = may_be_same_type(later.morphology, earlier.morphology)
    if is_kin and (is_systemic(later.morphology) or is_among(later.site.code, rules()["ill_defined"])):
        return False
    if site_group(later.site.code) != site_group(earlier.site.code):
        is_its_own = later.site.name is not None and later.organ_probability >= _LEAST_PROBABILITY
        return (is_its_own and not finding.is_metastasis) if is_kin else is_its_own or later.site.name is None
    if report.genre == "case":
        return False
    if is_kin or group_breadth(later.morphology):
        # Two lesions of the skin or the bowel, or one in each breast. A prostate's cores are one tumour.
        return is_apart and _is_elsewhere(later, earlier)
    is_listed = all(its.finding.opens_line for its in (later, earlier))
    return is_apart or (is_listed and later.morphology[5] != "2")


def _is_elsewhere(later: Diagnosis, earlier: Diagnosis) -> bool:
    sites = {its.site.code for its in (later, earlier) if its.site.code[4] != "9"}
    sides = {side.value for its in (later, earlier) if (side := its.side)}
    return len(sides) == 2 or (len(sites) == 2 and is_among(later.site.code, rules()["counted_by_subsite"]))
