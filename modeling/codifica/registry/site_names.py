"""Finding the words that name a site."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from codifica.core.resources import read_resource
from codifica.registry.codes import UNKNOWN_SITE, is_among, morphology_group
from codifica.registry.findings import Finding
from codifica.registry.morphology import usual_sites
from codifica.registry.ranking import Features
from codifica.registry.report import Report
from codifica.text.phrases import Phrases, word_classes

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
