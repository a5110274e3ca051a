"""The candidates for a tumour's topography, first the organ and then the subsite, and what speaks for each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from codifica.registry.checks import is_unusual_at
from codifica.registry.codes import UNKNOWN_SITE, is_among, is_listed, is_systemic, morphology_group
from codifica.registry.findings import Finding
from codifica.registry.morphology import site_of_origin, usual_sites
from codifica.registry.parts import BACKGROUND_PARTS
from codifica.registry.ranking import WORD_VALUE, Features
from codifica.registry.report import Report
from codifica.registry.site_names import REGION_TISSUES, ContextReader, SiteName, find_site_names, known_sites

_JOINING = (["y"], ["e"], ["-"], ["/"], ["y", "el"], ["y", "la"], ["y", "de"], ["y", "del"])


@dataclass(eq=False, slots=True)
class Site:
    """A topography code, with the name that states it. There is none if only the morphology implies it, or nothing."""

    code: str
    name: SiteName | None


class SiteFinder:
    """Proposes the organs and subsites of the findings of one text."""

    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self.report, self._read_context = report, ContextReader(report, findings).read
        self._subsite_names: dict[str, list[SiteName]] = {}
        self._organs: dict[tuple[str, bool, str | None], dict[Site, Features]] = {}

    @cached_property
    def _all_names(self) -> list[SiteName]:
        return find_site_names(self.report)

    @cached_property
    def names(self) -> list[SiteName]:
        """Return the text's names of sites, except those that are said of a relative's tumour."""
        names = [self._read_context(name) for name in self._all_names if name.kind != "other"]
        return [name for name in names if not (name.owner and "family" in name.owner.flags)]

    def specimen_site(self, finding: Finding) -> SiteName | None:
        """Return where a finding's specimen was taken from: the nearest site that is said of no named tumour."""
        parts, specimens, specimen = self.report.parts, self.report.specimens, self.report.specimens[finding.sentence]
        earlier = [name for name in self.names if name.may_be_specimen and name.words.start < finding.words.start]
        earlier = [name for name in earlier if not (name.owner and name.owner.has_histology)]
        in_sentence = [name for name in earlier if name.sentence == finding.sentence]
        in_specimen = [name for name in earlier if specimen and specimens[name.sentence] == specimen]
        in_part = [name for name in earlier if parts[name.sentence] == finding.part]
        as_sent = [name for name in self.names if parts[name.sentence] == "specimen"]
        names = in_sentence or in_specimen or in_part or as_sent or earlier
        # In "mama derecha, ganglio centinela", a metastasis is in the node.
        nodes = [name for name in names if finding.is_metastasis and name.key[:3] == "C77"]
        return next(iter(nodes or names), None)

    def organ_candidates(self, finding: Finding) -> dict[Site, Features]:
        """Return each site that the text names, the unknown site, and any that the morphology implies (rule H)."""
        morphology, is_metastasis, usual = finding.morphology, finding.is_metastasis, usual_sites(finding.morphology)
        specimen = self.specimen_site(finding) if is_metastasis and not self.report.is_case else None
        tissue = _region_tissue(morphology, {name.key[:3] for name in self.names})
        # A text's findings are mostly of one type, so they share most of the work.
        kind = morphology, is_metastasis, specimen.topography(tissue)[:3] if specimen else None
        if kind not in self._organs:
            self._organs[kind] = self._named_organs(*kind, tissue)
        candidates = {site: features.copy() for site, features in self._organs[kind].items()}
        self._add_position_features(finding, self.names, candidates)
        unknown = Site(site_of_origin(morphology, UNKNOWN_SITE), None)
        candidates[unknown] = {"unknown": 1, "unknown, metastasis": is_metastasis, "unknown, implied": bool(usual)}
        if usual:
            implied: Features = {"implied": 1, "implied, metastasis": is_metastasis}
            candidates[Site(usual[0], None)] = implied | {"implied, systemic": is_systemic(morphology)}
        return candidates

    def _named_organs(
        self, morphology: str, is_metastasis: bool, sampled: str | None, tissue: str
    ) -> dict[Site, Features]:
        """Return each name's site for a morphology, with the features that hold wherever the tumour is named."""
        named = [(site_of_origin(morphology, name.topography(tissue)), name) for name in self.names]
        names_by_organ = defaultdict(list)
        for code, name in named:
            names_by_organ[code[:3]].append(name)
        organs = {organ: _organ_features(names, self.report) for organ, names in names_by_organ.items()}
        if sampled in organs:
            organs[sampled]["metastasis, sampled organ"] = 1
        fits = {code: _site_fit(morphology, is_metastasis, code) | organs[code[:3]] for code in dict(named)}
        return {Site(code, name): fits[code] | name.context for code, name in named}

    def subsite_candidates(self, finding: Finding, best: Site) -> dict[Site, Features]:
        """Return the subsites that the text names in the organ of the `best` site, and that organ NOS (.9)."""
        organ, morphology = best.code[:3], finding.morphology
        tissue = organ if organ in REGION_TISSUES else "C76"
        in_organ = [name for name in self.names if site_of_origin(morphology, name.topography(tissue))[:3] == organ]
        if organ not in self._subsite_names:
            self._subsite_names[organ] = find_site_names(self.report, organ)
        if subsites := self._subsite_names[organ]:
            taken = {word for name in self._all_names if name.kind == "other" for word in name.words}
            taken.update(word for name in self.names if len(name.words) > 1 for word in name.words)
            taken.update(name.words.start for name in in_organ)
            subsites = [self._read_context(name) for name in subsites if not taken.issuperset(name.words)]
        names = sorted(in_organ + subsites, key=lambda name: name.words.start)
        named = [(site_of_origin(morphology, name.topography(tissue)), name) for name in names]
        named = [(code, name) for code, name in named if code[4] != "9"]
        named += list(self._overlapping_subsites(named))
        candidates = {Site(code, name): name.context.copy() for code, name in named}
        self._add_position_features(finding, [name for _, name in named], candidates)
        counts, organ_sentences = Counter(code for code, _ in named), {name.sentence for name in in_organ}
        for (code, name), features in zip(named, candidates.values(), strict=True):
            features |= {"repeated": math.log(counts[code]), "beside the organ": name.sentence in organ_sentences}
            features |= {"overlapping": code[4] == "8", "cervix": organ == "C53", code: 1}
        nos = site_of_origin(morphology, f"{organ}.9")
        unspecified = Site(nos, best.name) if best.name and nos in known_sites() else best
        return candidates | {unspecified: {"unspecified": 1, f"unspecified {organ}": 1}}

    def _overlapping_subsites(self, named: Sequence[tuple[str, SiteName]]) -> Iterator[tuple[str, SiteName]]:
        """Yield the code in .8 for two subsites that are named together, as in "antro y cuerpo" (rule C)."""
        for (code, first), (next_code, second) in pairwise(named):
            between = self.report.tokens[first.words.stop : min(second.words.start, first.words.stop + 3)]
            if between in _JOINING and code != next_code and f"{code[:3]}.8" in known_sites():
                both = SiteName(first.kind, first.key, range(first.words.start, second.words.stop), first.sentence)
                yield f"{code[:3]}.8", self._read_context(both)

    def _add_position_features(self, finding: Finding, names: Sequence[SiteName], sites: dict[Site, Features]) -> None:
        """Add to each site's features where its name stands in relation to a finding."""
        report, start, is_metastasis = self.report, finding.words.start, finding.is_metastasis
        specimen, header = finding.specimen, report.sentences[finding.sentence].header
        sampled = [name for name in names if name.may_be_specimen]
        first = next(iter(sampled), None)
        last = next((name for name in reversed(sampled) if name.words.start < start), None)
        is_specimen_named = not report.is_case and last is not None and not is_metastasis
        for name, features in zip(names, sites.values(), strict=True):
            sentence, part = name.sentence, report.parts[name.sentence]
            if sentence == finding.sentence:
                features["before, in the sentence" if name.words.start < start else "after, in the sentence"] = 1
                if ":" in report.tokens[name.words.stop : min(start, name.words.stop + 40)]:
                    features["labels its sentence"] = 1
            elif report.is_case or part == finding.part:
                features["sentences away"] = math.log(1 + abs(sentence - finding.sentence))
                if sentence > finding.sentence:
                    features["later"] = 1
            if specimen and (label := report.specimens.at(name.words.start, sentence)):
                features["same specimen" if label == specimen else "other specimen"] = 1
            if name.words.start in finding.words and "metastasis" not in name.context:
                features["in its name"] = 1
            if name.owner:
                features[name.owner_feature(finding)] = 1
            if part == finding.part:
                features["in its part"] = 1
            elif is_specimen_named and part in BACKGROUND_PARTS:
                features["background, sample named"], features["origin"] = 1, 0
            if part == "addendum" and report.is_corrected:
                features["withdrawn" if report.follows_cue(name.words, "corrected", 6) else "a correction"] = 1
            if name is last:
                features["last before"] = 1
            if name is first:
                features["first of the text"] = 1
            if header is report.sentences[sentence]:
                features["heads the list"] = 1
            if is_metastasis:
                features["metastasis, sample"] = name.words.start < start and "sample" in name.context
                features["metastasis, of a tumour"] = name.owner is not None
                features["metastasis, background"] = part in BACKGROUND_PARTS
                if "origin" in name.context:
                    features["site of metastases, metastasis"] = features["metastasis, sampled organ"] = 0


def _region_tissue(morphology: str, named_organs: set[str]) -> str:
    """Apply rule A: a tumour of a region, such as the arm, is coded to the tissue that it arises in before C76."""
    implied = next(iter(usual_sites(morphology)), UNKNOWN_SITE)[:3]
    if implied in REGION_TISSUES:
        return implied
    if "C44" in named_organs or is_among(morphology, "8010-8110"):
        return "C44"
    return "C49" if morphology_group(morphology) == "sarcoma" or "C49" in named_organs else "C76"


def _organ_features(names: Sequence[SiteName], report: Report) -> Features:
    """Return how often a text affirms one organ and, for a case, what it says in all the places that name the organ."""
    metastases = spread = lesions = tumours = clear = affirmed = 0
    for name in names:
        context = name.context
        metastases += "metastasis" in context
        spread += "spread" in context
        clear += "clear" in context or "denied" in context
        if "denied" not in context:
            affirmed += 1
            lesions += "lesion" in context
            tumours += name.owner is not None and "metastasis" not in context
    features = {"repeated": math.log(affirmed or 1)}
    if report.is_case:
        features["organ's metastases"] = math.log(1 + metastases)
        features["organ's spread"] = math.log(1 + spread)
        features["organ's lesions"] = math.log(1 + lesions)
        features["organ's tumours"] = math.log(1 + tumours)
        features["organ first named"] = names[0].sentence / len(report.sentences)
        features["organ clear"] = clear / len(names)
    return {feature: value for feature, value in features.items() if value}


@cache
def _site_fit(morphology: str, is_metastasis: bool, site: str) -> Features:
    """Return features that say how well a morphology fits a site."""
    usual_organs = [code[:3] for code in usual_sites(morphology)]
    is_usual = site[:3] in usual_organs
    is_secondary = is_listed(site, "common_metastatic") and not is_usual
    is_epithelial = "8010" <= morphology < "8800" or morphology_group(morphology) == "cancer"
    features = {
        "usual site": is_usual,
        "other than the usual site": usual_organs and not is_usual and not is_systemic(morphology),
        "fails a check": is_unusual_at(morphology, site),
        "site of metastases": is_secondary,
        "site of metastases, metastasis": is_secondary and is_metastasis,
        "nodes, solid tumour": site[:3] == "C77" and not is_systemic(morphology),
        "no epithelium": is_epithelial and is_among(site, "C38 C40-C42 C47-C49 C70-C72"),
        "ill defined": is_among(site, "C26 C39 C72.9 C76"),
        "a whole system": is_among(site, "C14.0 C24.9 C41.9 C49.9 C57.9 C63.9 C68.9 C75.9"),
        "stated unknown": site == UNKNOWN_SITE,
        "stated unknown, no metastasis": site == UNKNOWN_SITE and not is_metastasis,
    }
    pairs = {f"{kind} at {site[:3]}": WORD_VALUE for kind in (morphology[:3], morphology_group(morphology))}
    return {name: 1 for name, holds in features.items() if holds} | pairs
