"""The tumours that a text diagnoses, the principal first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from codifica.registry.codes import (
    UNKNOWN_SITE,
    group_breadth,
    is_among,
    is_malignant,
    is_systemic,
    may_be_same_type,
    rules,
    site_group,
)
from codifica.registry.diagnoses import diagnosis_candidates, is_asserted
from codifica.registry.fields import Choice, Subject, choose, with_invasion
from codifica.registry.findings import Finding
from codifica.registry.morphology import site_of_origin
from codifica.registry.parts import CONCLUDING_PARTS, DESCRIBING_PARTS
from codifica.registry.ranking import Candidate, Features, Ranker
from codifica.registry.report import Report
from codifica.registry.site_names import SiteName
from codifica.registry.sites import Site, SiteFinder
from codifica.registry.values import ValueReader, tumour_fields

#: Low, because a missed cancer is the worst error.
LEAST_CANCER_PROBABILITY = 0.35
_LEAST_PROBABILITY = 0.6
#: With one of these features, a finding is never a further tumour.
_ASIDES = (
    "component",
    "with a share",
    "doubted",
    "corrected",
    "withdrawn",
    "provisional",
    "passed over",
    "no term",
    "a description, a type follows",
    "narrowed in its sentence",
)


@dataclass(eq=False)
class Diagnosis:
    """A finding with its site and, once all the text's tumours are known, its other fields."""

    finding: Finding
    #: The finding that gives its type: itself, or one that narrows it.
    typed: Finding
    morphology: str
    site: Site
    #: The names of its organ and subsite, best first, each with the probability that it is the one meant.
    names: list[tuple[SiteName, float]]
    organ_probability: float
    subsite_probability: float
    #: That the sampled tissue is itself a metastasis.
    metastatic_probability: float = 0
    #: The same tumour, found again in the other ovary or eye.
    twin: "Diagnosis | None" = None
    choices: dict[str, Choice] = field(default_factory=dict)

    @property
    def is_metastatic(self) -> bool:
        return self.metastatic_probability > 0.5

    def as_subject(self, tumours: Sequence["Diagnosis"]) -> Subject:
        """Return what the choice of a field needs to know of it, among the text's `tumours`."""
        # A benign tumour beside a cancer takes no grade, stage or nodes from it.
        rivals = [other for other in tumours if is_malignant(other.morphology) or not is_malignant(self.morphology)]
        others = [other.finding for other in rivals if other is not self]
        return Subject(self.finding, self.morphology, self.site.code, self.names, self.is_metastatic, others)


class TumourFinder:
    def __init__(self, report: Report, findings: Sequence[Finding], ranker: Ranker) -> None:
        self.report, self.findings, self.ranker = report, findings, ranker
        self.sites, self.values = SiteFinder(report, findings), ValueReader(report, findings)
        self._sides: dict[Diagnosis, Choice] = {}
        candidates = diagnosis_candidates(findings, self.values)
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
        found = cancers + [its for its in others if not any(_is_precursor(its, cancer) for cancer in cancers)]
        for diagnosis in found:
            self._fill_fields(diagnosis, found)
        return found

    def _fill_fields(self, diagnosis: Diagnosis, tumours: Sequence[Diagnosis]) -> None:
        subject = diagnosis.as_subject(tumours)
        stage = choose("tnm", subject, self.values, self.ranker)
        diagnosis.morphology = with_invasion(subject, diagnosis.typed, stage.value, self.values)
        subject = diagnosis.as_subject(tumours)
        # A case names each of its tumours again and again, so no one sentence can be trusted with a fact.
        names = [name for name, its in tumour_fields().items() if its.is_fact and self.report.genre == "report"]
        diagnosis.choices = {
            name: choose(name, subject, self.values, self.ranker) for name in ("grade", "laterality", *names)
        }
        diagnosis.choices["tnm"] = stage
        if diagnosis.twin:
            sides = self._side(diagnosis), self._side(diagnosis.twin)
            if sides[0].stated and sides[1].stated and sides[0].value != sides[1].value:
                both = replace(sides[1].stated, value="bilateral")
                diagnosis.choices["laterality"] = Choice(both, min(side.probability for side in sides))

    def _side(self, diagnosis: Diagnosis) -> Choice:
        """Return its side as if every other finding were a tumour of its own, which is what the sides must decide."""
        if diagnosis not in self._sides:
            rivals = self.malignant if is_malignant(diagnosis.morphology) else self.benign
            others = [finding for finding, _ in rivals if finding is not diagnosis.finding]
            subject = diagnosis.as_subject(())._replace(others=others)
            self._sides[diagnosis] = choose("laterality", subject, self.values, self.ranker)
        return self._sides[diagnosis]

    def _distinct(self, are_cancers: bool) -> list[Diagnosis]:
        features = dict(self.malignant if are_cancers else self.benign)
        principal, *others = (finding for finding, _ in self.principals[are_cancers])
        found = [self.located(principal)]
        for finding in others:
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
                elif all(self._is_another(diagnosis, earlier) for earlier in found):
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
        site, subsite_probability = _likeliest(subsites, 5)
        names = [(its.name, p) for its, p in organs if its.name and its.code[:3] == site.code[:3]]
        names += [(its.name, p * organ_probability) for its, p in subsites if its.name and its.code == site.code]
        names.sort(key=lambda item: -item[1])
        typed = self._narrowest(finding, site.code)
        morphology = typed.morphology_at(site.code)
        site = Site(site_of_origin(morphology, site.code), site.name)
        diagnosis = Diagnosis(finding, typed, morphology, site, names, organ_probability, subsite_probability)
        if self.report.genre == "report" and morphology[5] == "3" and not is_systemic(morphology):
            diagnosis.metastatic_probability = self.ranker.probability(
                "metastatic", self.metastasis_features(diagnosis)
            )
        return diagnosis

    def _narrowest(self, finding: Finding, site: str) -> Finding:
        """Return the finding, unless it has no stated type and the rest of the report agrees on one."""
        morphology = finding.morphology_at(site)
        if self.report.genre == "case" or finding.is_local or not group_breadth(morphology) or morphology[5] != "3":
            return finding
        if morphology[:4] not in ("8000", "8001", "8010", "8046", "9590", "9591"):
            return finding
        narrower = {
            other.morphology_at(site): other
            for other in self.findings
            if other.part in (*CONCLUDING_PARTS, *DESCRIBING_PARTS, "comment")
            if other.terms and other.morphology[5] == "3" and may_be_same_type(morphology, other.morphology)
            if group_breadth(other.morphology_at(site)) < group_breadth(morphology)
            if is_asserted(other)
        }
        return narrower.popitem()[1] if len(narrower) == 1 else finding

    def metastasis_features(self, diagnosis: Diagnosis) -> Features:
        """Return what says whether the sampled tissue is itself a metastasis."""
        finding, site, report = diagnosis.finding, diagnosis.site.code, self.report
        name = self.sites.sample_name(finding)
        sample = name and name.site("C49" if site[:3] != "C44" else "C44")
        is_elsewhere = sample is not None and site_group(sample) != site_group(site)
        concluding = report.sentences_in(*CONCLUDING_PARTS, "comment")
        affirmed = [n for n in concluding if n != finding.segment and not report.has(n, "denial")]
        primaries = [its for its, _ in self.malignant if its.morphology > "8006" and not its.is_metastasis]
        return {
            "bias": 1,
            "worded so": finding.is_metastasis,
            "worded so elsewhere": any(report.has(n, "metastasis") and not report.has(n, "aspect") for n in affirmed),
            "sample elsewhere": is_elsewhere,
            "sample at a site of metastases": is_elsewhere and is_among(sample, rules()["common_metastatic"]),
            "sample of the organ": sample is not None and not is_elsewhere,
            "primary unknown": site == UNKNOWN_SITE,
            "origin stated": is_elsewhere and report.has(finding.segment, "origin"),
            "infiltration by": report.before(finding.words.start, 1) == ["por"],
            "recurrence": report.has(finding.segment, "recurrence"),
            "primary diagnosed": any(its.part == finding.part for its in primaries),
            "staged": any("T" in value.value for value in self.values.read("tnm", concluding)),
        }

    def _is_another(self, later: Diagnosis, earlier: Diagnosis) -> bool:
        report, finding = self.report, later.finding
        is_apart = len({finding.specimen, earlier.finding.specimen} - {None}) == 2
        is_kin = may_be_same_type(later.morphology, earlier.morphology)
        if is_kin and (is_systemic(later.morphology) or is_among(later.site.code, rules()["ill_defined"])):
            return False
        if site_group(later.site.code) != site_group(earlier.site.code):
            is_its_own = later.site.name is not None and later.organ_probability >= _LEAST_PROBABILITY
            return (is_its_own and not finding.is_metastasis) if is_kin else is_its_own or later.site.name is None
        if report.genre == "case":
            return False
        # A tumour in each breast is two, and so are two lesions of the skin or the bowel. A prostate's cores are one.
        if {self._side(later).value, self._side(earlier).value} == {"left", "right"}:
            return True
        if is_kin or group_breadth(later.morphology):
            is_by_subsite = is_among(later.site.code, rules()["counted_by_subsite"])
            codes = {later.site.code, earlier.site.code}
            return is_apart and is_by_subsite and len(codes) == 2 and not any(code.endswith("9") for code in codes)
        is_listed = all(its.finding.opens_line for its in (later, earlier)) and finding.part == earlier.finding.part
        return is_apart or (is_listed and later.morphology[5] != "2")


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
