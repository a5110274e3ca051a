"""The tumours that a text names: the model's mentions, and the listed terms that it passed over."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count, pairwise

from codifica.core.memo import memoized
from codifica.core.record import FLAGS, Mention, has_flag
from codifica.core.schemes import SCHEMES
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.tags import Span
from codifica.registry.codes import UNKNOWN_SITE, is_among, is_malignant, may_be_same_type
from codifica.registry.morphology import (
    NO_TUMOUR,
    Description,
    Term,
    best_at,
    bundled_terms,
    in_current_edition,
    recorded,
    tables,
    with_stated_behaviour,
)
from codifica.registry.parts import UNREAD_PARTS
from codifica.registry.report import Report

_ICDO = SCHEMES["icdo"]
_DESCRIPTION_WORDS, _WORDS_AFTER_VAGUE = 24, 6
_SUBTYPE_LINES = 3
#: A model's code for a wording that no term matches is taken only with this score, or with a root of cancer.
_SURE_MORPHOLOGY = 0.6
_CANCER_ROOT = re.compile(r"carcinom|melanom|sarcoma|li[nm]foma|leucemia|mieloma|blastoma|metast|malign|^cancer")


@dataclass(eq=False)
class Finding:
    report: Report
    words: range
    #: The model's, if it found one here.
    mention: Mention | None
    description: Description = field(default_factory=Description)
    #: Those that its description matches, best first.
    terms: list[Term] = field(default_factory=list)
    #: Whether its code is the user's own.
    is_local: bool = False
    #: As in "adenocarcinoma, que corresponde a una metástasis".
    is_called_metastasis: bool = False
    #: Whether it has metastasised, which makes a tumour of uncertain behaviour malignant.
    has_spread: bool = False
    flags: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.segment = self.report.segmentation.index(self.words.start)
        self.part = self.report.parts[self.segment]
        self.code, self.score = (str(self.mention.code), self.mention.score or 0) if self.mention else ("", 0.0)
        self.has = self.flags.__contains__
        self._by_site: dict[str, str] = {}
        self.morphology = self.morphology_at(UNKNOWN_SITE)

    @property
    def is_excluded(self) -> bool:
        return "negated" in self.flags or "family" in self.flags

    @cached_property
    def specimen(self) -> str | None:
        """The label of its specimen. A case has none."""
        return self.report.specimens.at(self.words.start, self.segment) if self.report.genre == "report" else None

    @property
    def own_tokens(self) -> list[str]:
        return self.report.tokens[self.words.start : self.words.stop]

    def term_at(self, site: str) -> Term | None:
        """Return the term that gives its code. The model knows better where it has read a word that no term has."""
        term = best_at(self.terms, site)
        if term and self.code and self.score >= _SURE_MORPHOLOGY and is_among(term.code, tables()["unspecific"]):
            own = in_current_edition(self.code)
            is_narrower = may_be_same_type(own, term.code) and not is_among(own, tables()["unspecific"])
            if is_narrower and self._has_unlisted_word:
                return None
        return term

    @cached_property
    def _has_unlisted_word(self) -> bool:
        words = self.report.tokens[self.words.start : self.words.stop]
        known = bundled_terms().is_known
        return self.report.genre == "case" and any(len(word) > 6 and not known(word) for word in words)

    def morphology_at(self, site: str) -> str:
        """Return its code of ICD-O-3.2 at a site, which may decide it: "carcinoma papilar" is 8260 in the thyroid."""
        if site not in self._by_site:
            if self.is_local:
                morphology = recorded(self.code)
            elif (term := self.term_at(site)) and term.code:
                description = self.description
                stated = description.own.keys() | (description.aside.keys() if description.turn in term.stems else ())
                stated -= term.stems
                morphology = with_stated_behaviour(recorded(term.code), stated)
            else:
                morphology = in_current_edition(self.code or "8000/1")
            if morphology[5] == "1" and self.has_spread:
                morphology = f"{morphology[:4]}/3"
            self._by_site[site] = morphology
        return self._by_site[site]

    @cached_property
    def is_unlisted(self) -> bool:
        """Whether only the model takes it for a tumour's name. Its code may rest on a likeness of spelling."""
        if self.terms or self.is_local or self.morphology < "8006":
            return False
        is_alone = len(self.words) == 1 and self.score >= _SURE_MORPHOLOGY
        # A case is not written in capitals, so there they mark an abbreviation.
        is_in_capitals = self.report.genre == "case" and self.report.words.forms[self.words.start].isupper()
        is_abbreviation = len(self.own_tokens[0]) <= 5 and (is_alone or is_in_capitals)
        return not (is_abbreviation or any(map(_has_cancer_root, self.own_tokens)))

    @cached_property
    def is_vague(self) -> bool:
        """As "tumour" is, and "lesión hepática", which case reports taught the model to code as a metastasis."""
        if self.morphology > "8006" or any(term.code > "8006" for term in self.terms):
            return False
        tokens = self.own_tokens
        is_plain = (
            any(map(_has_cancer_root, tokens)) or self.report.any_of("metastasis", tokens) or "tumor" in tokens[-1]
        )
        is_guess = self.code[5:6] == "6" and not (is_plain or self.is_local or self.terms)
        return not is_malignant(self.morphology) or is_guess

    @property
    def opens_line(self) -> bool:
        segment = self.report.segments[self.segment]
        return segment.opens_item and self.words.start == segment.body.start

    @cached_property
    def is_metastasis(self) -> bool:
        """Whether it is worded as one. In "carcinoma con metástasis", the carcinoma is not."""
        report = self.report
        own = self.own_tokens + report.after(self.words.stop, 3)
        if "con" in own:
            own = own[: own.index("con")]
        elif "krukenberg" in own or (self.morphology < "8006" and self.code[5:6] == "6" and report.genre == "report"):
            return True
        return self.is_called_metastasis or report.any_of("metastasis", own + report.before(self.words.start, 6))


@memoized
def _has_cancer_root(word: str) -> bool:
    return _CANCER_ROOT.search(word) is not None


def find_findings(analysis: Analysis, report: Report) -> list[Finding]:
    """Return them in the order of the text, each with what the text asserts of it."""
    findings = [its for its in _unasserted(analysis, report) if its.part not in UNREAD_PARTS]
    probes = {}
    for finding in findings:
        # A report is read again, because taking out its furniture may have joined a denial to its object.
        if report.genre == "report" or finding.mention is None:
            learned = finding.mention.attributes.items() if finding.mention else ()
            attributes: dict[str, str | bool] = {name: value for name, value in learned if isinstance(value, str)}
            probes[finding] = Mention(0, 0, report.words.quote(finding.words), "", attributes=attributes)
    masked = {word for finding in findings for word in finding.words}
    report.assert_probes({Span(finding.words, ""): probe for finding, probe in probes.items()}, masked)
    for finding in findings:
        asserted = probes.get(finding) or finding.mention
        assert asserted is not None
        finding.flags.update(flag for flag in FLAGS if asserted.attributes.get(flag) and has_flag(asserted, flag))
    for finding, following in pairwise(findings):
        if following.segment - finding.segment <= 1 and not following.is_excluded:
            is_tied = report.any_of("equated", report.before(following.words.start, 3))
            is_secondary = report.any_of("metastasis", following.own_tokens)
            finding.is_called_metastasis = "krukenberg" in following.own_tokens or (is_tied and is_secondary)
    return _with_spread(findings)


def _with_spread(findings: list[Finding]) -> list[Finding]:
    """Give the metastases to a tumour of uncertain behaviour, where they are said to be its or can be no other's."""
    affirmed = [its for its in findings if not its.flags and not its.is_local]
    uncertain = {its for its in affirmed if its.morphology[5] == "1" and its.morphology > "8006" and its.terms}
    if not uncertain:
        return findings
    cancers = [its for its in affirmed if its.morphology[5] == "3"]
    is_case = findings[0].report.genre == "case"
    has_metastases = any(its.own_tokens[0].startswith("metast") for its in cancers)
    is_sent = is_case and has_metastases and all(its.morphology < "8006" for its in cancers)
    # The implants of a borderline tumour are no metastases.
    spread = {its.morphology for its in uncertain if is_sent or its.own_tokens[0].startswith("metast")}
    return [replace(its, has_spread=True) if its.morphology in spread else its for its in findings]


def _unasserted(analysis: Analysis, report: Report) -> Iterator[Finding]:
    """Yield a finding for each noun that a term begins with, and for each mention that has no such noun."""
    terms, tokens, touching = bundled_terms(), report.tokens, report.words.touching
    mentions = {
        words: (mention, span in analysis.overridden)
        for span, mention in analysis.mentions.items()
        if _ICDO.fits(mention.code or "") and (words := touching(mention.start, mention.end))
    }
    by_word = {word: words for words in mentions for word in words}
    decided = {word for span in analysis.overridden for word in touching(*analysis.words.offsets(span.words))}
    # The model was trained on cases, so there it is trusted to find all but the plainest names of cancer.
    may_open = terms.may_open if report.genre == "report" else _has_cancer_root
    starts = sorted({*compress(count(), map(may_open, tokens)), *by_word})
    stop = 0
    for start in starts:
        if start < stop:
            continue
        if start not in by_word:
            finding = None if start in decided else _of_term(report, start, start, None)
        else:
            words = by_word[start]
            finding = _of_mention(report, range(start, words.stop), *mentions[words])
            # What is left of the mention is a finding of its own only if it names another tumour.
            for word in words:
                by_word.pop(word, None)
        if finding:
            stop = finding.words.stop
            if finding.is_local or not finding.terms or finding.terms[0].code != NO_TUMOUR:
                yield finding


def _of_mention(report: Report, words: range, mention: Mention, is_local: bool) -> Finding:
    terms = bundled_terms()
    for noun in () if is_local else words:
        if noun == words.start or terms.may_open(terms.respelt(report.tokens[noun])):
            finding = _of_term(report, words.start, noun, mention, words.stop)
            if finding and (finding.terms[0].code[:3] != "800" or not _has_later_noun(report, noun, words.stop)):
                return finding
    return Finding(report, words, mention, is_local=is_local)


def _has_later_noun(report: Report, noun: int, stop: int) -> bool:
    """Return whether a vague name goes on to a precise one, as in "tumor maligno de tipo sarcoma"."""
    return any(_has_cancer_root(word) and "oma" in word for word in report.tokens[noun + 1 : stop])


def _of_term(report: Report, start: int, noun: int, mention: Mention | None, stop: int = 0) -> Finding | None:
    """`start` and `stop` are the edges of the model's mention, where it has one."""
    terms, number = bundled_terms(), report.segmentation.index(noun)
    # Half of a case's mentions are "tumor" or "metástasis", and the model's mention has any type that follows closely.
    is_vague = report.genre == "case" and mention is not None and str(mention.code) < "8006"
    reach = stop + _WORDS_AFTER_VAGUE if is_vague else noun + _DESCRIPTION_WORDS
    forms = report.words.forms[noun : min(report.segments[number].words.stop, reach)]
    if report.tokens[noun] == "b" and report.any_of("block", report.before(noun, 2)):
        # "B5" is a category of cancer, and also the name of a block.
        return None
    if report.tokens[noun] == "ca":
        # Before a number it is a marker or a level of calcium.
        if not next((form for form in forms[1:3] if form not in ".-"), "").isalpha():
            return None
        forms[0] = "carcinoma"
    description = terms.describe(forms, max(stop - noun, 0))
    if report.genre == "report":
        for subtype in _subtype_lines(report, number):
            further = terms.describe([forms[0], *report.words.forms[subtype.start : subtype.stop]])
            description.own |= dict.fromkeys((further.own | further.aside).keys() - description.own.keys(), 0)
    if not (matching := terms.matching(description)):
        return None
    places = description.aside | description.own
    named = matching[0].stems | ({"invasor", "situ"} & description.own.keys())
    length = 1 + max(places.get(stem, 0) for stem in named)
    # The model's mention may run on into the name of another tumour.
    nouns = [place for stem, place in description.aside.items() if place >= length and terms.is_noun(stem)]
    stop = max(min([stop, *(noun + place for place in nouns)]), noun + length)
    return Finding(report, range(start, stop), mention, description, matching)


def _subtype_lines(report: Report, number: int) -> Iterator[range]:
    """Yield the values of the fields under a diagnosis that go on describing it, such as "Subtipo: nodular"."""
    may_open = bundled_terms().may_open
    for segment in report.segments[number + 1 : number + 1 + _SUBTYPE_LINES]:
        tokens = report.tokens[segment.body.start : segment.words.stop]
        if any(may_open(word) and word.endswith("oma") for word in tokens):
            return
        if tokens and tokens[0] in report.cues["subtype"]:
            yield range(segment.values[0] if segment.values else segment.body.start, segment.words.stop)
