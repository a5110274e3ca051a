"""The candidates for a tumour's site, and what speaks for each."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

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
from codifica.registry.ranking import Candidate, Features
from codifica.registry.report import BACKGROUND_SECTIONS, Report
from codifica.registry.site_names import SiteName, find_site_names, is_region_tissue, known_sites, tissue_of

#: A site this near after a tumour is said of it.
_ATTACHED = 6
#: The words before a landmark, nearest first: "a 6 cm de la".
_DISTANCE = re.compile(r"(la |el )?del? [cm]m #( [,.] #)? a\b")
_ASIDE_CUES = frozenset({"spread", "margin", "clear", "hints"})
_JOINING = (["y"], ["e"], ["-"], ["/"], ["y", "el"], ["y", "la"], ["y", "de"], ["y", "del"])


class Site(NamedTuple):
    code: str
    #: None where only the morphology implies it, or nothing does.
    name: SiteName | None


class SiteFinder:
    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self.report, self._findings = report, findings
        self._starts = [finding.words.start for finding in findings]
        self._with_tumour = {its.segment for its in findings if not its.is_excluded}
        self._parts: dict[str, list[SiteName]] = {}
        self._contexts: dict[SiteName, tuple[Features, Finding | None]] = {}

    @cached_property
    def names(self) -> list[SiteName]:
        """Without those that are said of a relative's tumour."""
        names = find_site_names(self.report)
        return [its for its in names if (owner := self._context(its)[1]) is None or not owner.has("family")]

    def own_name(self, finding: Finding) -> SiteName | None:
        """The first site that is said of a finding."""
        return next(
            (its for its in self.names if its.segment == finding.segment and self._context(its)[1] is finding), None
        )

    def sample_name(self, finding: Finding) -> SiteName | None:
        """What the tissue is: the first site of the finding's own specimen that is said of no tumour."""
        specimens, own = self.report.specimens, finding.segment
        plain = [its for its in self.names if self._is_plain(its) and its.words.start < finding.words.start]
        plain = [its for its in plain if (owner := self._context(its)[1]) is None or owner.morphology < "8006"]
        near = [its for its in plain if its.segment == own]
        same = [its for its in plain if specimens[own] is not None and specimens[its.segment] == specimens[own]]
        concluding = [its for its in plain if self.report.sections[its.segment] == self.report.sections[own]]
        names = near or same or concluding or plain
        # In "mama derecha, ganglio centinela", it is the node.
        return next((its for its in names if finding.is_metastasis and its.key[:3] == "C77"), next(iter(names), None))

    def organ_candidates(self, finding: Finding) -> list[Candidate[Site]]:
        morphology, usual = finding.morphology, usual_sites(finding.morphology)
        tissue = tissue_of(morphology, {its.key[:3] for its in self.names})
        sites = [Site(site_of_origin(morphology, name.site(tissue)), name) for name in self.names]
        counts = Counter(site.code[:3] for site in sites if site.name and "denied" not in self._context(site.name)[0])
        sample = self.sample_name(finding) if finding.is_metastasis and self.report.genre == "report" else None
        sampled = sample and sample.site(tissue)[:3]
        fits = {
            code: _site_fit(morphology, finding.is_metastasis, code)
            | {"metastasis, sampled organ": code[:3] == sampled, "repeated": math.log(counts[code[:3]] or 1)}
            for code in {site.code for site in sites}
        }
        rows = zip(sites, self._features(finding, self.names), strict=True)
        candidates = [Candidate(site, fits[site.code] | features) for site, features in rows]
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

    def subsite_candidates(self, finding: Finding, organ: Site) -> list[Candidate[Site]]:
        """`organ` is the best of the organ's own candidates."""
        prefix, morphology = organ.code[:3], finding.morphology
        tissue = prefix if is_region_tissue(prefix) else "C76"
        own = [name for name in self.names if site_of_origin(morphology, name.site(tissue))[:3] == prefix]
        covered = {word for name in (*own, *(its for its in self.names if len(its.words) > 1)) for word in name.words}
        if prefix not in self._parts:
            self._parts[prefix] = find_site_names(self.report, prefix)
        parts = [its for its in self._parts[prefix] if not covered.issuperset(its.words)]
        names = sorted((*own, *parts), key=lambda name: name.words.start)
        sites = [Site(site_of_origin(morphology, name.site(tissue)), name) for name in names]
        sites = [site for site in sites if site.code[4] != "9"]
        sites += self._overlaps(sites)
        counts, beside = Counter(site.code for site in sites), {name.segment for name in own}
        candidates = []
        for site, features in zip(sites, self._features(finding, [its.name for its in sites if its.name]), strict=True):
            features["repeated"] = math.log(counts[site.code])
            features["beside the organ"] = site.name is not None and site.name.segment in beside
            features["overlapping"] = site.code[4] == "8"
            features["cervix"] = prefix == "C53"
            candidates.append(Candidate(site, features))
        unspecified = site_of_origin(morphology, f"{prefix}.9")
        is_apart = unspecified not in known_sites() or organ.name is None
        return [*candidates, Candidate(organ if is_apart else Site(unspecified, organ.name), {"unspecified": 1})]

    def _overlaps(self, sites: Sequence[Site]) -> list[Site]:
        """As in "antro y cuerpo"."""
        joined = []
        for (first, one), (second, other) in pairwise(sites):
            assert one and other
            is_joined = self.report.tokens[one.words.stop : min(other.words.start, one.words.stop + 3)] in _JOINING
            if is_joined and first != second and (code := f"{first[:3]}.8") in known_sites():
                joined.append(Site(code, replace(one, words=range(one.words.start, other.words.stop))))
        return joined

    def _features(self, finding: Finding, names: Sequence[SiteName]) -> list[Features]:
        """Of each name's own context, and of where it stands to the finding."""
        report, start, rows = self.report, finding.words.start, []
        specimen, header = report.specimens[finding.segment], report.segments[finding.segment].header
        plain = [name for name in names if self._is_plain(name)]
        last = next((name for name in reversed(plain) if name.words.start < start), None)
        is_named = report.genre == "report" and last is not None and not finding.is_metastasis
        for name in names:
            context, owner = self._context(name)
            distance, its_specimen = name.segment - finding.segment, report.specimens[name.segment]
            features = context | {"sentences away": math.log(1 + abs(distance))}
            if distance == 0:
                features["before, in the sentence" if name.words.start < start else "after, in the sentence"] = 1
                features["labels its sentence"] = (
                    ":" in report.tokens[name.words.stop : min(start, name.words.stop + 40)]
                )
            elif distance > 0:
                features["later"] = 1
            if its_specimen is not None and specimen is not None:
                features["same specimen" if its_specimen == specimen else "other specimen"] = 1
            if owner is not None:
                features[_relation(owner, finding)] = 1
            if report.sections[name.segment] == report.sections[finding.segment]:
                features["in its section"] = 1
            elif is_named and report.sections[name.segment] in BACKGROUND_SECTIONS:
                features["background, sample named"], features["origin"] = 1, 0
            if name is last:
                features["last before"] = 1
            if plain and name is plain[0]:
                features["first of the text"] = 1
            if header is report.segments[name.segment]:
                features["heads the list"] = 1
            if finding.is_metastasis:
                is_sample = name.words.start < start and context.get("sample", 0)
                features["metastasis, sample"], features["metastasis, of a tumour"] = is_sample, owner is not None
                features["metastasis, background"] = report.sections[name.segment] in BACKGROUND_SECTIONS
            if "origin" in context:
                features["site of metastases, metastasis"] = features["metastasis, sampled organ"] = 0
            rows.append(features)
        return rows

    def _is_plain(self, name: SiteName) -> bool:
        """Whether it may simply say what was sampled."""
        is_aside = not _ASIDE_CUES.isdisjoint(self._context(name)[0])
        return not is_aside and self.report.sections[name.segment] not in BACKGROUND_SECTIONS

    def _context(self, name: SiteName) -> tuple[Features, Finding | None]:
        """What the words around a name say, and the tumour that it is said of."""
        if name not in self._contexts:
            report, segment = self.report, name.segment
            before, after = report.before(name.words.start, 7), report.after(name.words.stop, 3)
            place = bisect_right(self._starts, name.words.start)
            owner = self._findings[place - 1] if place else None
            if owner and (owner.segment != segment or name.words.start - owner.words.stop > _ATTACHED):
                owner = None
            is_inside = owner is not None and name.words.start < owner.words.stop
            between = (
                before[: name.words.start - (owner.words.start if is_inside else owner.words.stop)] if owner else before
            )
            # In "metástasis hepática de carcinoma renal" and "metástasis de mama", the last site is the primary.
            is_deposit = _tells_of_spread(report, before) and before[0] not in ("de", "del")
            if is_deposit:
                lead = takewhile(lambda its: "oma" not in its and its not in report.cues["origin"], before)
                is_deposit = _tells_of_spread(report, [*lead])
            is_denied = report.any_of("denial", between) or (owner is not None and owner.is_excluded)
            is_denied |= "descarta" in before or "excluye" in before
            is_origin = report.any_of("origin", before[:4]) or report.any_of("origin", after[:1])
            cues = {
                name.kind: True,
                f"in {report.sections[segment]}": True,
                "origin": is_origin and not is_denied,
                "spread": report.any_of("spread", between),
                "margin": report.any_of("margin", between[:4]) or _DISTANCE.match(" ".join(before)) is not None,
                "metastasis": is_deposit,
                "denied": is_denied,
                "location": report.has(segment, "location"),
                "sample": report.has(segment, "sample") or name.kind == "procedures",
                "lesion": report.any_of("lesion", before),
                "clear": segment not in self._with_tumour and report.has(segment, "denial"),
                "opens its sentence": name.words.start - report.segments[segment].body.start < 2,
                "straight after a tumour": owner is not None and name.words.start - owner.words.stop <= 2,
                "in a list": "," in between,
            }
            self._contexts[name] = {cue: 1 for cue, holds in cues.items() if holds}, owner
        return self._contexts[name]


def _tells_of_spread(report: Report, tokens: list[str]) -> bool:
    return report.any_of("metastasis", tokens) or report.any_of("progression", tokens)


@cache
def _site_fit(morphology: str, is_metastasis: bool, site: str) -> Features:
    """Of a type to a site."""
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
        "stated unknown": site == UNKNOWN_SITE,
        "stated unknown, no metastasis": site == UNKNOWN_SITE and not is_metastasis,
    }
    return {name: 1 for name, holds in features.items() if holds}


def _relation(owner: Finding, finding: Finding) -> str:
    """Of the tumour that a site is said of, to the one whose site is sought."""
    if owner.is_excluded:
        return "of an excluded tumour"
    if owner.morphology < "8006" and (owner.is_metastasis or owner.code[5] == "6"):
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
