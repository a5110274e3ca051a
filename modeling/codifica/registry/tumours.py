"""The tumours that a text diagnoses, the principal first, each with its topography and its other fields."""

from collections.abc import Sequence
from dataclasses import replace

from codifica.registry.codes import UNKNOWN_SITE, group_breadth, is_listed, is_systemic, may_be_same_type, site_group
from codifica.registry.diagnoses import diagnosis_candidates, is_asserted
from codifica.registry.fields import Choice, Diagnosis, choose_value, with_invasion
from codifica.registry.findings import Finding
from codifica.registry.morphology import site_of_origin
from codifica.registry.parts import CONCLUDING_PARTS, DESCRIBING_PARTS
from codifica.registry.ranking import Features, FeatureWeights, Ranker, likeliest
from codifica.registry.report import Report
from codifica.registry.sites import Site, SiteFinder
from codifica.registry.values import ValueReader, fact_types

#: A text diagnoses a tumour from this probability on. It is low, because a missed cancer is the worst error.
_LEAST_FOR_FIRST_TUMOUR = 0.35
_LEAST_FOR_FURTHER_TUMOUR = 0.6
#: A finding with any of these features is never a further tumour.
_ASIDES = {"component", "with a share", "doubted", "corrected", "withdrawn", "provisional", "passed over", "no term"}
_ASIDES |= {"a description, a type follows", "narrowed in its sentence"}


class TumourFinder:
    """Decides which of a text's findings are diagnosed, which are the same tumour, and each tumour's fields."""

    def __init__(self, report: Report, findings: Sequence[Finding], weights: FeatureWeights) -> None:
        self.report, self.findings, self.ranker = report, findings, Ranker(weights, report.document_type)
        self.sites, self.values = SiteFinder(report, findings), ValueReader(report, findings)
        self._sides: dict[Diagnosis, Choice] = {}
        candidates = diagnosis_candidates(findings, self.values)
        self.malignant = {finding: features for finding, features in candidates.items() if finding.is_malignant}
        self.benign = {finding: features for finding, features in candidates.items() if not finding.is_malignant}
        self.cancer_probability = self.ranker.probability("diagnosed", *self.malignant.values())
        self.benign_probability = self.ranker.probability("diagnosed", *self.benign.values())
        groups = {True: self.malignant, False: self.benign}
        #: The malignant (True) and the benign (False) findings, each ranked by its probability of being the principal.
        self.principals = {key: self.ranker.ranked("principal", group) for key, group in groups.items()}

    def diagnoses(self) -> list[Diagnosis]:
        """Return the text's tumours: the cancers, with the principal one first, and then the benign ones."""
        return diagnose([self])[0]

    def located_tumours(self) -> list[Diagnosis]:
        """Return the `diagnoses` with their sites, but with none of their other fields yet."""
        tumours = []
        if self.cancer_probability >= _LEAST_FOR_FIRST_TUMOUR:
            tumours = self._distinct_tumours(are_malignant=True)
        # A case's tumours are the patient's primaries, so a benign one counts only where there is no cancer.
        if self.benign_probability >= _LEAST_FOR_FIRST_TUMOUR and not (tumours and self.report.is_case):
            # A benign tumour in a cancer's own sentence is that cancer's precursor.
            taken = {cancer.finding.sentence for cancer in tumours}
            benign = self._distinct_tumours(are_malignant=False)
            tumours += [tumour for tumour in benign if tumour.finding.sentence not in taken]
        for tumour in tumours:
            # A benign tumour beside a cancer takes no grade, stage or nodes from it.
            rivals = [other for other in tumours if other.is_malignant or not tumour.is_malignant]
            tumour.others = [rival.finding for rival in rivals if rival is not tumour]
        return tumours

    def fill_fields(self, tumour: Diagnosis) -> None:
        """Choose a tumour's stage, then its behaviour, which the stage may decide, and then its other fields."""
        stage = tumour.choices["tnm"] = choose_value("tnm", tumour, self.values, self.ranker)
        tumour.morphology = with_invasion(tumour, stage.value or "", self.values)
        # A case names each of its tumours again and again, so no one sentence can be trusted with a fact.
        facts = {} if self.report.is_case else fact_types()
        for name in ("grade", "laterality", *facts):
            tumour.choices[name] = choose_value(name, tumour, self.values, self.ranker)
        if tumour.contralateral:
            first, second = self._side(tumour), self._side(tumour.contralateral)
            if first.statement and second.statement and first.value != second.value:
                both = replace(second.statement, value="bilateral")
                tumour.choices["laterality"] = Choice(both, min(first.probability, second.probability))

    def _side(self, tumour: Diagnosis) -> Choice:
        """Return a laterality as if every other finding were a separate tumour, before it is known which are."""
        if tumour not in self._sides:
            rivals = self.malignant if tumour.is_malignant else self.benign
            others = [finding for finding in rivals if finding is not tumour.finding]
            self._sides[tumour] = choose_value("laterality", replace(tumour, others=others), self.values, self.ranker)
        return self._sides[tumour]

    def _distinct_tumours(self, are_malignant: bool) -> list[Diagnosis]:
        """Return the principal cancer or benign tumour, and each further one that is not the same tumour again."""
        candidates = self.malignant if are_malignant else self.benign
        principal, *others = (finding for finding, _ in self.principals[are_malignant])
        tumours = [self.with_topography(principal)]
        for finding in others:
            if not self._may_be_further_tumour(finding, candidates[finding], tumours):
                continue
            organs = self.ranker.ranked("organ", self.sites.organ_candidates(finding))
            if self._is_organ_taken(likeliest(organs, lambda site: site.code[:3])[0].code, tumours):
                continue
            tumour = self.with_topography(finding, organs)
            if first_side := next((earlier for earlier in tumours if _is_one_bilateral_tumour(tumour, earlier)), None):
                first_side.contralateral = first_side.contralateral or tumour
            elif all(self._is_another_tumour(tumour, earlier) for earlier in tumours):
                tumours.append(tumour)
        return tumours

    def _may_be_further_tumour(self, finding: Finding, features: Features, tumours: Sequence[Diagnosis]) -> bool:
        """Return whether a finding passes the quick tests, which spare most findings the search for their site."""
        is_outside = not self.report.is_case and features["outside the diagnosis"]
        if is_outside or not finding.has_histology or any(map(features.get, _ASIDES)):
            return False
        if self.ranker.probability("diagnosed", features) < _LEAST_FOR_FURTHER_TUMOUR:
            return False
        if not any(may_be_same_type(finding.morphology, tumour.morphology) for tumour in tumours):
            return True
        # A metastasis is never a new primary (IARC rule 2).
        if finding.is_metastasis or tumours[0].finding.is_metastasis:
            return False
        if not self.report.is_case:
            return True
        name = next((name for name in self.sites.names if name.owner is finding), None)
        return name is not None and not self._is_organ_taken(name.key, tumours)

    def _is_organ_taken(self, site: str, tumours: Sequence[Diagnosis]) -> bool:
        """Return whether a case already has its one tumour in a site's organ (IARC rule 3)."""
        codes = [tumour.site.code for tumour in tumours if tumour.site.code[:3] == site[:3]]
        return self.report.is_case and not all(is_listed(code, "bilateral_as_one") for code in codes)

    def _is_another_tumour(self, later: Diagnosis, earlier: Diagnosis) -> bool:
        """Return whether two diagnoses of one text are two tumours, by morphology, site, side and specimen."""
        first, second = earlier.finding, later.finding
        is_same_type = may_be_same_type(later.morphology, earlier.morphology)
        if is_same_type and (is_systemic(later.morphology) or is_listed(later.site.code, "ill_defined")):
            return False
        if site_group(later.site.code) != site_group(earlier.site.code):
            is_sure_site = later.site.name is not None and later.organ_probability >= _LEAST_FOR_FURTHER_TUMOUR
            return (is_sure_site and not second.is_metastasis) if is_same_type else is_sure_site or not later.site.name
        if self.report.is_case:
            return False
        # A tumour in each breast is two, and so are two lesions of the skin or the bowel. A prostate's cores are one.
        if {self._side(later).value, self._side(earlier).value} == {"left", "right"}:
            return True
        are_two_specimens = len({first.specimen, second.specimen} - {None}) == 2
        if is_same_type or group_breadth(later.morphology):
            subsites = {code for code in (later.site.code, earlier.site.code) if not code.endswith("9")}
            return are_two_specimens and len(subsites) == 2 and is_listed(later.site.code, "counted_by_subsite")
        are_list_items = first.opens_line and second.opens_line and first.part == second.part
        return are_two_specimens or (are_list_items and later.morphology[5] != "2")

    def with_topography(self, finding: Finding, organs: Sequence[tuple[Site, float]] = ()) -> Diagnosis:
        """Return a finding with its primary site and its morphology there. Give its `organs` if already ranked."""
        organs = organs or self.ranker.ranked("organ", self.sites.organ_candidates(finding))
        organ, organ_probability = likeliest(organs, lambda site: site.code[:3])
        subsites = self.ranker.ranked("subsite", self.sites.subsite_candidates(finding, organ))
        best, subsite_probability = likeliest(subsites, lambda site: site.code)
        names = [(site.name, share) for site, share in organs if site.name and site.code[:3] == best.code[:3]]
        for site, share in subsites:
            if site.name and site.code == best.code:
                names.append((site.name, share * organ_probability))
        names.sort(key=lambda pair: -pair[1])
        specific = self._most_specific(finding, best.code)
        morphology = specific.morphology_at(best.code)
        site = Site(site_of_origin(morphology, best.code), best.name)
        tumour = Diagnosis(finding, specific, morphology, site, names, organ_probability, subsite_probability)
        if not self.report.is_case and morphology[5] == "3" and not is_systemic(morphology):
            tumour.metastatic_probability = self.ranker.probability("metastatic", self.metastasis_features(tumour))
        return tumour

    def _most_specific(self, finding: Finding, site: str) -> Finding:
        """Return the finding, unless its morphology is NOS and the rest of the report agrees on a narrower one."""
        morphology = finding.morphology_at(site)
        is_nos = morphology in ("8000/3", "8001/3", "8010/3", "8046/3", "9590/3", "9591/3")
        if self.report.is_case or finding.is_user_coded or not is_nos:
            return finding
        narrower = {
            other.morphology_at(site): other
            for other in self.findings
            if other.part in (*CONCLUDING_PARTS, *DESCRIBING_PARTS, "comment") and is_asserted(other)
            if other.terms and other.behaviour == "3" and may_be_same_type(morphology, other.morphology)
            if group_breadth(other.morphology_at(site)) < group_breadth(morphology)
        }
        return narrower.popitem()[1] if len(narrower) == 1 else finding

    def metastasis_features(self, tumour: Diagnosis) -> Features:
        """Return the features that say whether the specimen is itself a metastasis."""
        finding, site, report = tumour.finding, tumour.site.code, self.report
        name = self.sites.specimen_site(finding)
        sampled = name.topography("C44" if site[:3] == "C44" else "C49") if name else ""
        is_elsewhere = bool(sampled) and site_group(sampled) != site_group(site)
        concluding = report.sentences_in(*CONCLUDING_PARTS, "comment")
        elsewhere = [number for number in concluding if number != finding.sentence and not report.has(number, "aspect")]
        primaries = [other for other in self.malignant if other.has_histology and not other.is_metastasis]
        return {
            "bias": 1,
            "worded so": finding.is_metastasis,
            "worded so elsewhere": any(report.affirms(sentence, "metastasis") for sentence in elsewhere),
            "sample elsewhere": is_elsewhere,
            "sample at a site of metastases": is_elsewhere and is_listed(sampled, "common_metastatic"),
            "sample of the organ": bool(sampled) and not is_elsewhere,
            "primary unknown": site == UNKNOWN_SITE,
            "origin stated": is_elsewhere and report.has(finding.sentence, "origin"),
            "infiltration by": report.before(finding.words.start, 1) == ["por"],
            "recurrence": report.has(finding.sentence, "recurrence"),
            "primary diagnosed": any(primary.part == finding.part for primary in primaries),
            "staged": any("T" in category.value for category in self.values.read("tnm", concluding)),
        }


def diagnose(finders: Sequence[TumourFinder]) -> list[list[Diagnosis]]:
    """Return the `diagnoses` of many texts. It is faster to find all their sites first, and then all their fields."""
    diagnoses = [finder.located_tumours() for finder in finders]
    for finder, tumours in zip(finders, diagnoses, strict=True):
        for tumour in tumours:
            finder.fill_fields(tumour)
    return diagnoses


def _is_one_bilateral_tumour(later: Diagnosis, earlier: Diagnosis) -> bool:
    """Return whether two diagnoses are of one type in the ovaries or the retinas, where both sides count as one."""
    is_one_site = is_listed(later.site.code, "bilateral_as_one") and later.site.code == earlier.site.code
    return is_one_site and may_be_same_type(later.morphology, earlier.morphology)
