"""The names of ICD-O-3 topographies: finding them in a text, and reading what the words around each say of it."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import takewhile

from codifica.core.resources import read_resource
from codifica.core.task import LocalTerms
from codifica.pipeline.overrides import TermFinder
from codifica.registry.codes import group_breadth, may_be_same_type
from codifica.registry.findings import Finding
from codifica.registry.parts import BACKGROUND_PARTS, UNREAD_PARTS
from codifica.registry.ranking import WORD_VALUE, Features
from codifica.registry.report import Report
from codifica.text.phrases import Phrases, phrase_words, word_classes

#: A region, such as the arm, has a subsite in each of these tissues. This is the place of each one's digit in its key.
REGION_TISSUES = {"C44": 0, "C49": 1, "C47": 1, "C76": 2}
#: The tables of `sites.toml` whose keys are topography codes, and whose phrases name a site on their own.
_CODED_KINDS = ("names", "adjectives", "procedures", "hints")
#: A site that is at most so many words after a tumour is said of that tumour.
_SITE_REACH = 6
#: The words before a landmark, nearest first: "a 6 cm de la".
_DISTANCE = re.compile(r"(la |el )?del? [cm]m #( [,.] #)? a\b")
_TOPIC_CUES = ("nodes", "margin", "harmless", "advice")
_ASIDE_FEATURES = frozenset({"spread", "margin", "clear", "hints"})


@dataclass(eq=False, slots=True)
class SiteName:
    """One place where a text names a site. `ContextReader` fills the last three fields."""

    #: The name's table in `sites.toml`. A phrase of the kind `other` only looks like a site.
    kind: str
    #: A topography code or, for a region, its subsite digits.
    key: str
    words: range = range(0)
    sentence: int = 0
    context: Features = field(init=False)
    #: The tumour that the site is said of.
    owner: Finding | None = field(init=False)
    #: True if the name may simply say what was sampled, and is no margin, spread or history.
    may_be_specimen: bool = field(init=False)

    def topography(self, tissue: str) -> str:
        """Return the name's code. A region takes the code that it has in the given tissue (rule A)."""
        return f"{tissue}.{self.key.split()[REGION_TISSUES[tissue]]}" if self.kind == "regions" else self.key

    def owner_feature(self, finding: Finding) -> str:
        """Name how the tumour that this site is said of relates to the finding whose site is sought."""
        owner = self.owner
        assert owner is not None
        if owner.is_excluded:
            return "of an excluded tumour"
        if not owner.has_histology and (owner.is_metastasis or owner.model_code[5:6] == "6"):
            return "of a metastasis"
        if owner is finding:
            return "of this tumour"
        if "historical" in owner.flags and not finding.is_metastasis and not finding.report.is_case:
            return "of a past tumour"
        if owner.is_vague:
            return "of a vague tumour"
        if owner.morphology == finding.morphology:
            return "of the same morphology"
        if owner.is_malignant != finding.is_malignant or not may_be_same_type(owner.morphology, finding.morphology):
            return "of another type"
        return "of an unspecific cancer" if group_breadth(owner.morphology) else "of the same type"


def find_site_names(report: Report, organ: str = "") -> list[SiteName]:
    """Return a text's names of sites or, given an organ, of its subsites, which mean nothing without the organ."""
    tokens, names = report.tokens, []
    for match in _site_phrases(organ).find(tokens, lambda stop: stop == len(tokens) or not tokens[stop].isalpha()):
        kind, _, key = match.kind.partition(":")
        if report.parts[sentence := report.segmentation.index(match.start)] not in UNREAD_PARTS:
            names.append(SiteName(kind, key, range(match.start, match.stop), sentence))
    return _with_local_names(names, report, with_own=not organ) if report.rules.terms.sites else names


def named_sites(tokens: Sequence[str]) -> list[str]:
    """Return the topography of each site that some tokens name, whatever they say of it."""
    matches = _site_phrases("").find(tokens, lambda stop: stop == len(tokens) or not tokens[stop].isalpha())
    return [key for kind, _, key in (match.kind.partition(":") for match in matches) if kind in _CODED_KINDS]


def _with_local_names(names: Sequence[SiteName], report: Report, with_own: bool) -> list[SiteName]:
    """Drop the names that a user's own wording of a site overlaps and, if `with_own`, put the user's in their place."""
    matches = _local_site_finder(report.rules.terms).find(report.words, set())
    taken = {word for words, _ in matches for word in words}
    kept = [name for name in names if taken.isdisjoint(name.words)]
    for words, term in matches if with_own else ():
        sentence = report.segmentation.index(words.start)
        # A laboratory's code for the specimen is often among the header's fields.
        if report.parts[sentence] not in ("legend", "references"):
            kept.append(SiteName("names", str(term.code), words, sentence))
    return sorted(kept, key=lambda name: name.words.start)


@lru_cache(maxsize=4)
def _local_site_finder(terms: LocalTerms) -> TermFinder:
    return TermFinder(terms.sites)


@cache
def _site_phrases(organ: str) -> Phrases:
    tables = read_resource("registry/sites.toml")
    kinds = ("parts",) if organ else ("other", *_CODED_KINDS, "regions")
    phrases: dict[str, str] = {}
    for kind in kinds:
        phrases |= {f"{kind}:{key}": listed for key, listed in tables[kind].items() if key.startswith(organ)}
    return Phrases(phrases, _site_classes(), ())


@cache
def _site_classes() -> dict[str, frozenset[str]]:
    return word_classes(read_resource("registry/sites.toml")["words"])


class ContextReader:
    """Reads what the words around a site's name say of it, whichever tumour's site is sought."""

    def __init__(self, report: Report, findings: Sequence[Finding]) -> None:
        self._report, self._findings = report, findings
        self._starts = [finding.words.start for finding in findings]
        self._tumour_sentences = {finding.sentence for finding in findings if not finding.is_excluded}
        self._by_sentence: dict[int, Features] = {}
        self._spread_words = report.cues["metastasis"] | report.cues["progression"]

    def read(self, name: SiteName) -> SiteName:
        """Fill a name's `context`, `owner` and `may_be_specimen`. Features that are 0 are left out, for speed."""
        report, cues, start = self._report, self._report.cues, name.words.start
        context = {name.kind: 1, **(self._by_sentence.get(name.sentence) or self._sentence_features(name.sentence))}
        before = between = report.before(start, 7)
        place = bisect_right(self._starts, start)
        owner = self._findings[place - 1] if place else None
        if owner and owner.sentence == name.sentence and start - owner.words.stop <= _SITE_REACH:
            between = before[: start - (owner.words.start if start < owner.words.stop else owner.words.stop)]
            if start - owner.words.stop <= 2:
                context["straight after a tumour"] = 1
        else:
            owner = None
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
        if not self._spread_words.isdisjoint(before) and before[0] not in ("de", "del"):
            lead = takewhile(lambda word: "oma" not in word and word not in cues["origin"], before)
            if not self._spread_words.isdisjoint(lead):
                context["metastasis"] = 1
        if name.kind == "procedures":
            context["sample"] = 1
        if not cues["lesion"].isdisjoint(before):
            context["lesion"] = 1
        if start - report.sentences[name.sentence].body.start < 2:
            context["opens its sentence"] = 1
        if "," in between:
            context["in a list"] = 1
        part = report.parts[name.sentence]
        if not report.is_case:
            context[f"{name.kind}, in {part}"] = 1
            context |= {f"follows {word[:6]}": WORD_VALUE for word in before[:3]}
            after = report.after(name.words.stop, 3)
            context |= {f"precedes {word[:6]}": WORD_VALUE for word in after if len(word) > 2}
        name.context, name.owner = context, owner
        name.may_be_specimen = _ASIDE_FEATURES.isdisjoint(context) and part not in BACKGROUND_PARTS
        return name

    def _sentence_features(self, sentence: int) -> Features:
        """Return and remember the features that all the names of one sentence share."""
        report, part, has_tumour = self._report, self._report.parts[sentence], sentence in self._tumour_sentences
        features = self._by_sentence[sentence] = {f"in {part}": 1}
        for cue in ("location", "sample"):
            if report.has(sentence, cue):
                features[cue] = 1
        if not has_tumour and report.has(sentence, "denial"):
            features["clear"] = 1
        if not report.is_case:
            features |= {f"about {cue}": 1 for cue in _TOPIC_CUES if report.has(sentence, cue)}
            if has_tumour or report.has(sentence, "lesion"):
                features[f"with a lesion, in {part}"] = 1
        return features


@cache
def known_sites() -> frozenset[str]:
    """Return every topography code of ICD-O-3."""
    tables = read_resource("registry/sites.toml")
    codes = {code for kind in (*_CODED_KINDS, "parts") for code in tables[kind]}
    codes |= {SiteName("regions", key).topography(tissue) for key in tables["regions"] for tissue in REGION_TISSUES}
    return frozenset(codes | {f"{organ}.8" for organ in tables["overlapping"].split()})


@cache
def unspecified_subsite(organ: str) -> str:
    """Return an organ's topography where no subsite is stated. It ends in 9, if the organ has such a code."""
    return max((code for code in known_sites() if code.startswith(organ)), default=f"{organ}.9")


@cache
def site_labels() -> dict[str, str]:
    """Return the Spanish label that a coder reads for each topography code, and for each organ's three characters."""
    labels = {}
    for organ, listed in read_resource("registry/site_labels.toml").items():
        labels[organ], *entries = listed.split("; ")
        subsites = {"8": ": varias sublocalizaciones"} | {entry[0]: f": {entry[2:]}" for entry in entries}
        for code in sorted(site for site in known_sites() if site.startswith(organ)):
            labels[code] = labels[organ] + subsites.get(code[4], "")
    return labels


def site_synonyms() -> dict[str, list[list[list[str]]]]:
    """Return the phrases by which a coder can search for each topography code, with the choices for each word."""
    tables = read_resource("registry/sites.toml")
    synonyms: dict[str, list[list[list[str]]]] = {code: [] for code in sorted(known_sites())}
    for kind in ("names", "adjectives", "parts", "regions"):
        for key, listed in tables[kind].items():
            phrases = [list(map(sorted, words)) for words in phrase_words(listed, _site_classes())]
            for code in {SiteName(kind, key).topography(tissue) for tissue in ("C44", "C49")}:
                # A subsite or a region means nothing without its organ.
                organ = [[word] for word in site_labels()[code[:3]].split()] if kind in ("parts", "regions") else []
                synonyms[code] += [organ + words for words in phrases]
    return synonyms
