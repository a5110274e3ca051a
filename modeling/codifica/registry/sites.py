"""The candidates for a tumour's site, and what speaks for each."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

from codifica.registry.checks import is_unusual_at
from codifica.registry.codes import (
    UNKNOWN_SITE,
    group_breadth,
    is_among,
    is_malignant,
    is_systemic,
    may_be_same_type,
    morphology_group,
    rules,
)
from codifica.registry.findings import Finding
from codifica.registry.morphology import site_of_origin, usual_sites
from codifica.registry.parts import BACKGROUND_PARTS, UNREAD_PARTS
from codifica.registry.ranking import WORD_VALUE, Candidate, Features
from codifica.registry.report import Report
from codifica.registry.site_names import (
    ContextReader,
    SiteName,
    find_site_names,
    is_region_tissue,
    known_sites,
    tissue_of,
)

_JOINING = (["y"], ["e"], ["-"], ["/"], ["y", "el"], ["y", "la"], ["y", "de"], ["y", "del"])


@dataclass(slots=True)
class Site:
    code: str
    #: None where only the morphology implies it, or nothing does.
    name: SiteName | None


class SiteFinder:
    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self.report, self._read = report, ContextReader(report, findings)
        self._parts: dict[str, list[SiteName]] = {}
        self._organs: dict[tuple[str, bool, str | None], list[tuple[Site, Features]]] = {}

    @cached_property
    def _found(self) -> list[SiteName]:
        return self._readable(find_site_names(self.report))

    def _readable(self, names: list[SiteName]) -> list[SiteName]:
        return [name for name in names if self.report.parts[name.segment] not in UNREAD_PARTS]

    @cached_property
    def names(self) -> list[SiteName]:
        """Without those that are said of a relative's tumour."""
        names = [self._read(its) for its in self._found if its.kind != "other"]
        return [its for its in names if not (its.owner and its.owner.has("family"))]

    def own_name(self, finding: Finding) -> SiteName | None:
        """The first site that is said of a finding."""
        return next((its for its in self.names if its.owner is finding), None)

    def sample_name(self, finding: Finding) -> SiteName | None:
        """What the tissue is: the first site of the finding's own specimen that is said of no tumour."""
        specimens, own = self.report.specimens, finding.segment
        plain = [its for its in self.names if its.is_plain and its.words.start < finding.words.start]
        plain = [its for its in plain if its.owner is None or its.owner.morphology < "8006"]
        near = [its for its in plain if its.segment == own]
        same = [its for its in plain if specimens[own] is not None and specimens[its.segment] == specimens[own]]
        concluding = [its for its in plain if self.report.parts[its.segment] == self.report.parts[own]]
        sent = [its for its in self.names if self.report.parts[its.segment] == "specimen"]
        names = near or same or concluding or sent or plain
        # In "mama derecha, ganglio centinela", it is the node.
        return next((its for its in names if finding.is_metastasis and its.key[:3] == "C77"), next(iter(names), None))

    def organ_candidates(self, finding: Finding) -> list[Candidate[Site]]:
        morphology, usual = finding.morphology, usual_sites(finding.morphology)
        sample = self.sample_name(finding) if finding.is_metastasis and self.report.genre == "report" else None
        tissue = tissue_of(morphology, {its.key[:3] for its in self.names})
        # A text's findings are mostly of one type.
        kind = morphology, finding.is_metastasis, sample.site(tissue)[:3] if sample else None
        if kind not in self._organs:
            self._organs[kind] = self._fits(*kind, tissue)
        sites = self._organs[kind]
        rows = self._add_places(finding, self.names, [features.copy() for _, features in sites])
        candidates = [Candidate(site, features) for (site, _), features in zip(sites, rows, strict=True)]
        unknown: Features = {
            "unknown": 1,
            "unknown, metastasis": finding.is_metastasis,
            "unknown, implied": bool(usual),
        }
        candidates.append(Candidate(Site(site_of_origin(morphology, UNKNOWN_SITE), None), unknown))
        if usual:
            implied: Features = {"implied": 1, "implied, metastasis": finding.is_metastasis}
            candidates.append(Candidate(Site(usual[0], None), implied | {"implied, systemic": is_systemic(morphology)}))
        return candidates

    def _fits(
        self, morphology: str, is_metastasis: bool, sampled: str | None, tissue: str
    ) -> list[tuple[Site, Features]]:
        """Each name's site for a type of tumour, with the features that do not depend on where the tumour is named."""
        codes = [site_of_origin(morphology, name.site(tissue)) for name in self.names]
        pairs = [*zip(codes, self.names, strict=True)]
        counts = Counter([code[:3] for code, name in pairs if "denied" not in name.context])
        fits = {
            code: _site_fit(morphology, is_metastasis, code) | {"repeated": math.log(counts.get(code[:3], 1))}
            for code in set(codes)
        }
        if self.report.genre == "case":
            organs = defaultdict(list)
            for code, name in pairs:
                organs[code[:3]].append(name)
            histories = {organ: self._organ_history(names) for organ, names in organs.items()}
            fits = {code: features | histories[code[:3]] for code, features in fits.items()}
        for code in fits if sampled else ():
            fits[code]["metastasis, sampled organ"] = code[:3] == sampled
        return [(Site(code, name), fits[code] | name.context) for code, name in pairs]

    def _organ_history(self, names: Sequence[SiteName]) -> Features:
        """Return what a case says of one organ in all the places where it names it."""
        metastases = spread = lesions = tumours = clear = 0
        for name in names:
            context = name.context
            metastases += "metastasis" in context
            spread += "spread" in context
            clear += "clear" in context or "denied" in context
            if "denied" not in context:
                lesions += "lesion" in context
                tumours += name.owner is not None and "metastasis" not in context
        features = {
            "organ's metastases": math.log(1 + metastases),
            "organ's spread": math.log(1 + spread),
            "organ's lesions": math.log(1 + lesions),
            "organ's tumours": math.log(1 + tumours),
            "organ operated on": "procedures" in [name.kind for name in names],
            "organ first named": names[0].segment / len(self.report.segments),
            "organ clear": clear / len(names),
        }
        return {feature: value for feature, value in features.items() if value}

    def subsite_candidates(self, finding: Finding, organ: Site) -> list[Candidate[Site]]:
        """`organ` is the best of the organ's own candidates."""
        prefix, morphology = organ.code[:3], finding.morphology
        tissue = prefix if is_region_tissue(prefix) else "C76"
        own = [name for name in self.names if site_of_origin(morphology, name.site(tissue))[:3] == prefix]
        if prefix not in self._parts:
            self._parts[prefix] = self._readable(find_site_names(self.report, prefix))
        if parts := self._parts[prefix]:
            covered = {word for its in self.names if len(its.words) > 1 for word in its.words}
            covered.update(its.words.start for its in own)
            covered.update(word for its in self._found if its.kind == "other" for word in its.words)
            parts = [self._read(its) for its in parts if not covered.issuperset(its.words)]
        names = sorted((*own, *parts), key=lambda name: name.words.start)
        sites = [Site(site_of_origin(morphology, name.site(tissue)), name) for name in names]
        sites = [site for site in sites if site.code[4] != "9"]
        sites += self._overlaps(sites)
        counts, beside = Counter(site.code for site in sites), {name.segment for name in own}
        names = [its.name for its in sites if its.name]
        rows = self._add_places(finding, names, [name.context.copy() for name in names])
        candidates = []
        for site, features in zip(sites, rows, strict=True):
            features["repeated"] = math.log(counts[site.code])
            features["beside the organ"] = site.name is not None and site.name.segment in beside
            features["overlapping"] = site.code[4] == "8"
            features["cervix"] = prefix == "C53"
            features[site.code] = 1
            candidates.append(Candidate(site, features))
        unspecified = site_of_origin(morphology, f"{prefix}.9")
        is_apart = unspecified not in known_sites() or organ.name is None
        return [
            *candidates,
            Candidate(
                organ if is_apart else Site(unspecified, organ.name), {"unspecified": 1, f"unspecified {prefix}": 1}
            ),
        ]

    def _overlaps(self, sites: Sequence[Site]) -> list[Site]:
        """As in "antro y cuerpo"."""
        joined = []
        for first, second in pairwise(sites):
            one, other = first.name, second.name
            assert one and other
            is_joined = self.report.tokens[one.words.stop : min(other.words.start, one.words.stop + 3)] in _JOINING
            if is_joined and first.code != second.code and (code := f"{first.code[:3]}.8") in known_sites():
                both = SiteName(one.kind, one.key, range(one.words.start, other.words.stop), one.segment)
                joined.append(Site(code, self._read(both)))
        return joined

    def _add_places(self, finding: Finding, names: Sequence[SiteName], rows: list[Features]) -> list[Features]:
        """Adds to each name's features where it stands to the finding."""
        report, start, own, is_metastasis = self.report, finding.words.start, finding.segment, finding.is_metastasis
        parts, header = report.parts, report.segments[own].header
        specimen = finding.specimen
        plain = [name for name in names if name.is_plain]
        first, last = next(iter(plain), None), next((its for its in reversed(plain) if its.words.start < start), None)
        is_named = report.genre == "report" and last is not None and not is_metastasis
        for name, features in zip(names, rows, strict=True):
            segment = name.segment
            if segment == own:
                features["before, in the sentence" if name.words.start < start else "after, in the sentence"] = 1
                if ":" in report.tokens[name.words.stop : min(start, name.words.stop + 40)]:
                    features["labels its sentence"] = 1
            elif report.genre == "case" or parts[segment] == parts[own]:
                features["sentences away"] = math.log(1 + abs(segment - own))
                if segment > own:
                    features["later"] = 1
            if specimen is not None and (named := report.specimens.at(name.words.start, segment)) is not None:
                features["same specimen" if named == specimen else "other specimen"] = 1
            if name.words.start in finding.words and "metastasis" not in name.context:
                features["in its name"] = 1
            if name.owner is not None:
                features[_relation(name.owner, finding)] = 1
            if parts[segment] == parts[own]:
                features["in its part"] = 1
            elif is_named and parts[segment] in BACKGROUND_PARTS:
                features["background, sample named"], features["origin"] = 1, 0
            if parts[segment] == "addendum" and report.is_corrected:
                features[
                    "withdrawn" if report.any_of("corrected", report.before(name.words.start, 6)) else "a correction"
                ] = 1
            if name is last:
                features["last before"] = 1
            if name is first:
                features["first of the text"] = 1
            if header is not None and header is report.segments[segment]:
                features["heads the list"] = 1
            if is_metastasis:
                features["metastasis, sample"] = name.words.start < start and "sample" in name.context
                features["metastasis, of a tumour"] = name.owner is not None
                features["metastasis, background"] = parts[segment] in BACKGROUND_PARTS
                if "origin" in name.context:
                    features["site of metastases, metastasis"] = features["metastasis, sampled organ"] = 0
        return rows


@cache
def _site_fit(morphology: str, is_metastasis: bool, site: str) -> Features:
    """Return features that say how well a morphology fits a site."""
    usual = usual_sites(morphology)
    is_usual = any(its[:3] == site[:3] for its in usual)
    is_secondary = is_among(site, rules()["common_metastatic"]) and not is_usual
    is_epithelial = "8010" <= morphology < "8800" or morphology_group(morphology) == "cancer"
    features = {
        "usual site": is_usual,
        "other than the usual site": bool(usual) and not is_usual and not is_systemic(morphology),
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


def _relation(owner: Finding, finding: Finding) -> str:
    """Of the tumour that a site is said of, to the one whose site is sought."""
    if owner.is_excluded:
        return "of an excluded tumour"
    if owner.morphology < "8006" and (owner.is_metastasis or owner.code[5:6] == "6"):
        return "of a metastasis"
    if owner is finding:
        return "of this tumour"
    if owner.has("historical") and not finding.is_metastasis and finding.report.genre == "report":
        return "of a past tumour"
    if owner.is_vague:
        return "of a vague tumour"
    if owner.morphology == finding.morphology:
        return "of the same morphology"
    is_kin = may_be_same_type(owner.morphology, finding.morphology)
    if not is_kin or is_malignant(owner.morphology) != is_malignant(finding.morphology):
        return "of another type"
    return "of an unspecific cancer" if group_breadth(owner.morphology) else "of the same type"
