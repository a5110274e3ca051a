"""What the rest of a report's conclusion says for or against a finding: in its own specimen, or in an addendum."""

from collections.abc import Mapping, Sequence

from codifica.registry.codes import group_breadth, is_malignant, is_systemic, may_be_same_type
from codifica.registry.findings import Finding
from codifica.registry.parts import BACKGROUND_PARTS, CONCLUDING_PARTS
from codifica.registry.ranking import Features
from codifica.registry.statements import (
    denies_cancer,
    is_conclusion,
    is_description,
    is_harmless,
    is_plainly_stated,
    is_typed,
    is_withdrawn,
)
from codifica.registry.tnm import joined_stages
from codifica.registry.values import ValueReader

#: So many sentences after a finding are read for what they say of it. Its stage and addenda are read however far.
_FOLLOWING = 12


class LaterStatements:
    def __init__(
        self, finding: Finding, live: Sequence[Finding], denied: Mapping[int, Finding], reader: ValueReader
    ) -> None:
        """`live` has the findings that may be diagnoses, and `denied` a denied one for each sentence that has any."""
        self._finding, self._live, self._denied, self._reader = finding, live, denied, reader
        self._report = report = finding.report
        specimen = report.specimens[finding.segment]
        self._later = [
            number
            for number in report.sentences_in(*CONCLUDING_PARTS, finding.part)
            if number > finding.segment and report.parts[number] not in BACKGROUND_PARTS
            if specimen is None or report.specimens[number] in (specimen, None)
        ]
        self._earlier = [
            number
            for number in report.sentences_in(finding.part)
            if number < finding.segment and report.specimens[number] == specimen
        ]
        self._following = self._later[:_FOLLOWING]
        self._others = [other for other in live if other.segment in self._following and not other.has("uncertain")]

    def features(self) -> Features:
        finding, report, following = self._finding, self._report, self._following
        own = (finding.segment, *following)
        annulling = report.tokens[finding.words.stop : report.segments[own[-1]].words.stop]
        is_unlabelled = report.specimens[finding.segment] is None
        features: Features = {
            "a description, a type follows": is_description(finding) and not all(map(is_description, self._others)),
            "narrowed in its sentence": any(map(self._narrows, self._live)),
            "details later": any(report.has(n, "detail") and not report.has(n, "denial") for n in own),
            "sample later": is_unlabelled
            and any(":" in report.vocabulary(n) and report.has(n, "sample") for n in following),
            "taken back": report.any_of("retraction", annulling),
        }
        return (
            features | self._addendum_features() | (self._cancer_features() if is_malignant(finding.morphology) else {})
        )

    def _addendum_features(self) -> Features:
        finding, report = self._finding, self._report
        addendum = [number for number in self._later if report.parts[number] == "addendum"]
        amendments = [other for other in self._live if other.segment in addendum and not is_withdrawn(other)]
        is_replaced = bool(amendments) and all(other.morphology != finding.morphology for other in amendments)
        features: Features = {"amended": is_replaced, "corrected": is_replaced and report.is_corrected}
        if addendum and is_malignant(finding.morphology):
            is_benign = bool(amendments) or any(is_harmless(report, number) for number in addendum)
            is_benign &= not any(is_malignant(other.morphology) for other in amendments)
            features |= {"corrected to benign": is_benign and report.is_corrected, "retracted": self._denies(addendum)}
        return features

    def _cancer_features(self) -> Features:
        finding, report, following = self._finding, self._report, self._following
        stages = [stage.value for stage in joined_stages(self._reader.read("tnm", [finding.segment, *self._later]))]
        invasive = [other for other in self._live if other.morphology[5] == "3" and other.morphology > "8006"]
        beside = {other.morphology for other in self._live if other.segment == finding.segment}
        features: Features = {
            "staged": any("T0" not in stage and stage[0] != "c" for stage in stages),
            "no tumour left in the stage": any("T0" in stage for stage in stages),
            "denied later": self._denies(following),
            "cleared elsewhere": any(denies_cancer(report, number) for number in (*self._earlier, *following)),
            "one of a list of cancers": len(beside) > 2,
            "in situ beside invasive": finding.morphology[5] == "2" and any(not other.flags for other in invasive),
            "nothing left": any(
                report.has(number, "remnant") and report.has(number, "denial")
                for number in (finding.segment, *following)
            ),
            "inconclusive": any(report.has(number, "inconclusive") for number in following),
            "another type follows": any(
                other in invasive and is_conclusion(other) and other.morphology != finding.morphology
                for other in self._others
            ),
        }
        if stages or is_plainly_stated(finding):
            # Benign findings beside such a cancer say nothing against it.
            return features
        return features | {
            "benign later": any(not is_malignant(other.morphology) for other in self._others),
            "beside a benign tumour": any(not is_malignant(it.morphology) and is_conclusion(it) for it in self._live),
            "ends harmless": bool(following) and is_harmless(report, following[-1]),
            "harmless later": any(is_harmless(report, number) for number in following),
            "harmless earlier": any(is_harmless(report, n) or denies_cancer(report, n) for n in self._earlier),
        }

    def _denies(self, sentences: Sequence[int]) -> bool:
        """Return whether any of them denies this tumour, and not only a subtype, its invasion or its metastases."""
        finding, report = self._finding, self._report
        for denied in (self._denied[n] for n in sentences if n in self._denied and not report.has(n, "aspect")):
            is_of_invasion = finding.morphology[5] == "2" and denied.morphology[5] == "3"
            is_of_spread = denied.is_metastasis != finding.is_metastasis and not is_systemic(finding.morphology)
            is_of_component = report.any_of("component", report.before(denied.words.start, 3))
            is_broad = group_breadth(denied.morphology) > 0 and not is_typed(denied)
            covers = is_broad or denied.morphology[:3] == finding.morphology[:3]
            is_same = covers and may_be_same_type(denied.morphology, finding.morphology)
            if is_same and not (is_of_invasion or is_of_spread or is_of_component):
                return True
        return False

    def _narrows(self, later: Finding) -> bool:
        """Return whether a later finding is tied to it, as in "adenocarcinoma compatible con colangiocarcinoma"."""
        finding, report = self._finding, self._report
        if later.segment != finding.segment or not 0 < later.words.start - finding.words.stop <= 11:
            return False
        is_tied = report.any_of("accepted_hedge", report.tokens[finding.words.stop : later.words.start][-4:])
        return is_tied and later.morphology != finding.morphology and later.morphology > "8011"
