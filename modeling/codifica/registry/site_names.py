"""The names of sites: finding them in a text, and reading what the words around each say of it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import Any

from codifica.core.resources import read_resource
from codifica.registry.codes import UNKNOWN_SITE, is_among, morphology_group
from codifica.registry.findings import Finding
from codifica.registry.morphology import usual_sites
from codifica.registry.parts import BACKGROUND_PARTS
from codifica.registry.ranking import WORD_VALUE, Features
from codifica.registry.report import Report
from codifica.text.phrases import Phrases, phrase_words, word_classes

# MERGED Finding the words that name a site.

_KINDS = ("other", "names", "adjectives", "procedures", "hints", "regions")
#: The place of each tissue's digit in the key of a region.
_REGION_DIGITS = {"C44": 0, "C49": 1, "C47": 1, "C76": 2}


@dataclass(eq=False, slots=True)
class SiteName:
    #: Its table in the word list.
    kind: str
    #: A code or, for a region, its digits.
    key: str
    words: range
    segment: int
    #: What the words around it say, the tumour that it is said of, and whether it may simply say what was sampled.
    #: site_context.py fills these.
    context: Features = field(init=False)
    owner: Finding | None = field(init=False)
    is_plain: bool = field(init=False)

    def site(self, tissue: str) -> str:
        """A region takes the code that it has as that tissue."""
        return f"{tissue}.{self.key.split()[_REGION_DIGITS[tissue]]}" if self.kind == "regions" else self.key


def _lists() -> Mapping[str, Any]:
    return read_resource("registry/sites.toml")


@cache
def _site_classes() -> dict[str, frozenset[str]]:
    return word_classes(_lists()["words"])


@cache
def _phrases(organ: str = "") -> Phrases:
    """All that name a site on their own, or the parts of one organ."""
    kinds = ("parts",) if organ else _KINDS
    listed = {f"{kind}:{key}": its for kind in kinds for key, its in _lists()[kind].items() if key.startswith(organ)}
    return Phrases(listed, _site_classes(), ())


@cache
def known_sites() -> frozenset[str]:
    """Every code of ICD-O-3 topography."""
    listed = {key for kind in (*_KINDS[1:5], "parts") for key in _lists()[kind]}
    regions = {SiteName("regions", key, range(0), 0).site(its) for key in _lists()["regions"] for its in _REGION_DIGITS}
    return frozenset(listed | regions | {f"{organ}.8" for organ in _lists()["overlapping"].split()})


def find_site_names(report: Report, organ: str = "") -> list[SiteName]:
    """With an organ, the names of its parts, which mean nothing without it. The kind `other` only looks like a name."""
    tokens, names, phrases = report.tokens, [], _phrases(organ)
    for match in phrases.find(tokens, lambda stop: stop == len(tokens) or not tokens[stop].isalpha()):
        kind, _, key = match.kind.partition(":")
        names.append(SiteName(kind, key, range(match.start, match.stop), report.segmentation.index(match.start)))
    return names


def tissue_of(morphology: str, stated: Iterable[str] = ()) -> str:
    """What a tumour of a region arises in, by its type or by the tissues that the text names."""
    implied = next(iter(usual_sites(morphology)), UNKNOWN_SITE)[:3]
    if implied in _REGION_DIGITS:
        return implied
    if "C44" in stated or is_among(morphology, "8010-8110"):
        return "C44"
    return "C49" if morphology_group(morphology) == "sarcoma" or "C49" in stated else "C76"


def is_region_tissue(organ: str) -> bool:
    return organ in _REGION_DIGITS


# MERGED What the words around a site's name say of it, whichever tumour's site is sought.

#: A site this near after a tumour is said of it.
_ATTACHED = 6
#: The words before a landmark, nearest first: "a 6 cm de la".
_DISTANCE = re.compile(r"(la |el )?del? [cm]m #( [,.] #)? a\b")
_ASIDE_CUES = frozenset({"spread", "margin", "clear", "hints"})


class ContextReader:
    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self._report, self._findings = report, findings
        self._starts = [finding.words.start for finding in findings]
        self._with_tumour = {its.segment for its in findings if not its.is_excluded}
        self._of_segments: dict[int, Features] = {}

    def __call__(self, name: SiteName) -> SiteName:
        """Fills the name's `context`, `owner` and `is_plain`."""
        report, cues, start = self._report, self._report.cues, name.words.start
        before, place = report.before(start, 7), bisect_right(self._starts, start)
        owner = self._findings[place - 1] if place else None
        if owner and (owner.segment != name.segment or start - owner.words.stop > _ATTACHED):
            owner = None
        context = {name.kind: 1, **(self._of_segments.get(name.segment) or self._of_segment(name.segment))}
        between = before
        if owner:
            between = before[: start - (owner.words.start if start < owner.words.stop else owner.words.stop)]
            if start - owner.words.stop <= 2:
                context["straight after a tumour"] = 1
        is_denied = not cues["denial"].isdisjoint(between) or "descarta" in before or "excluye" in before
        if is_denied or (owner and owner.is_excluded):
            context["denied"] = 1
        elif not cues["origin"].isdisjoint(before[:4] + report.tokens[name.words.stop : name.words.stop + 1]):
            context["origin"] = 1
        if not cues["spread"].isdisjoint(between):
            context["spread"] = 1
        if not cues["margin"].isdisjoint(between[:4]) or ("#" in before and _DISTANCE.match(" ".join(before))):
            context["margin"] = 1
        # In "metástasis hepática de carcinoma renal" and "metástasis de mama", the last site is the primary.
        if self._tells_of_spread(before) and before[0] not in ("de", "del"):
            lead = takewhile(lambda its: "oma" not in its and its not in cues["origin"], before)
            if self._tells_of_spread([*lead]):
                context["metastasis"] = 1
        if name.kind == "procedures":
            context["sample"] = 1
        if not cues["lesion"].isdisjoint(before):
            context["lesion"] = 1
        if start - report.segments[name.segment].body.start < 2:
            context["opens its sentence"] = 1
        if "," in between:
            context["in a list"] = 1
        if report.genre == "report":
            context |= self._of_neighbours(name, before)
        name.context, name.owner = context, owner
        name.is_plain = _ASIDE_CUES.isdisjoint(context) and report.parts[name.segment] not in BACKGROUND_PARTS
        return name

    def _of_neighbours(self, name: SiteName, before: list[str]) -> Features:
        """Return what a report's sentence is about, and the words on each side of the name."""
        report, number = self._report, name.segment
        after, part = report.after(name.words.stop, 3), report.parts[number]
        features: Features = {
            f"about {cue}": 1 for cue in ("nodes", "margin", "harmless", "advice") if report.has(number, cue)
        }
        if number in self._with_tumour or report.has(number, "lesion"):
            features[f"with a lesion, in {part}"] = 1
        features[f"{name.kind}, in {part}"] = 1
        features |= {f"follows {word[:6]}": WORD_VALUE for word in before[:3]}
        return features | {f"precedes {word[:6]}": WORD_VALUE for word in after if len(word) > 2}

    def _of_segment(self, segment: int) -> Features:
        cues, words = self._report.cues, self._report.vocabulary(segment)
        features = self._of_segments[segment] = {f"in {self._report.parts[segment]}": 1}
        for cue in ("location", "sample"):
            if not cues[cue].isdisjoint(words):
                features[cue] = 1
        if segment not in self._with_tumour and not cues["denial"].isdisjoint(words):
            features["clear"] = 1
        return features

    def _tells_of_spread(self, tokens: list[str]) -> bool:
        cues = self._report.cues
        return not (cues["metastasis"].isdisjoint(tokens) and cues["progression"].isdisjoint(tokens))


# MERGED The topography codes as a coder reads them and searches for them.

_SEVERAL_SUBSITES = "varias sublocalizaciones"


@cache
def site_labels() -> dict[str, str]:
    """Of every code, and of every organ by its three characters."""
    labels = {}
    for organ, listed in read_resource("registry/site_labels.toml").items():
        name, *parts = listed.split("; ")
        subsites = {"8": _SEVERAL_SUBSITES} | {part[0]: part[2:] for part in parts}
        labels[organ] = name
        for code in sorted(site for site in known_sites() if site.startswith(organ)):
            labels[code] = f"{name}: {subsites[code[4]]}" if code[4] in subsites else name
    return labels


def site_synonyms() -> dict[str, list[list[list[str]]]]:
    """The phrases that the registry stage reads as each code, with the choices for each of their words."""
    lists, labels = read_resource("registry/sites.toml"), site_labels()
    classes = word_classes(lists["words"])
    synonyms: dict[str, list[list[frozenset[str]]]] = {code: [] for code in sorted(known_sites())}
    for kind in ("names", "adjectives"):
        for code, listed in lists[kind].items():
            synonyms[code] += phrase_words(listed, classes)
    # A part or a region means nothing without its organ.
    parts = list(lists["parts"].items())
    for key, listed in lists["regions"].items():
        parts += [(SiteName("regions", key, range(0), 0).site(tissue), listed) for tissue in ("C44", "C49")]
    for code, listed in parts:
        organ = [frozenset([word]) for word in labels[code[:3]].split()]
        synonyms[code] += [organ + words for words in phrase_words(listed, classes)]
    return {code: [[sorted(choices) for choices in words] for words in its] for code, its in synonyms.items()}
