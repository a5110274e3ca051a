"""The tumours that a text names: the model's mentions, and the words of a cancer that it passed over."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import compress, count, filterfalse, pairwise

from codifica.core.local_rules import LocalRules
from codifica.core.memo import memoized
from codifica.core.record import FLAGS, Mention, has_flag
from codifica.core.schemes import SCHEMES
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.cues import cues_with
from codifica.pipeline.tags import Span
from codifica.registry.codes import UNKNOWN_SITE, is_malignant
from codifica.registry.morphology import narrowed, recorded, tables
from codifica.registry.report import Report

_ICDO = SCHEMES["icdo"]
_DESCRIPTION_WORDS = 14
_SUBTYPE_LINES = 3
_NEAR_MISS = 0.15
_TUMOUR_WORD = re.compile(
    r"omas?$|carc|sarc|linfo|tumor|neopl|sindrome|enfermedad|lesion|displas|miel|emia$|osis$|situ$"
)


@dataclass(eq=False)
class Finding:
    report: Report
    words: range
    mention: Mention
    is_passed_over: bool
    #: Whether its code is the user's own.
    is_local: bool = False
    #: The first word of the next finding that has a type of its own.
    limit: int = 0
    #: As in "adenocarcinoma, que corresponde a una metástasis".
    is_called_metastasis: bool = False

    def __post_init__(self) -> None:
        self.code = str(self.mention.code)
        self.morphology = recorded(self.code)
        self.segment = self.report.segmentation.index(self.words.start)
        self.flags = {flag for flag in FLAGS if self.mention.attributes.get(flag) and has_flag(self.mention, flag)}
        self.is_excluded = "negated" in self.flags or "family" in self.flags
        self.has = self.flags.__contains__

    def morphology_at(self, site: str) -> str:
        return self.morphology if self.is_local else narrowed(self.morphology, site, self.description)

    @cached_property
    def is_vague(self) -> bool:
        """As "tumour" is, and "lesión hepática", which case reports taught the model to code as a metastasis."""
        if self.morphology > "8006":
            return False
        tokens = self.report.tokens[self.words.start : self.words.stop]
        is_plain = any(map(_stem_code, tokens)) or self.report.any_of("metastasis", tokens) or "tumor" in tokens[-1]
        return not is_malignant(self.morphology) or (self.code[5] == "6" and not (is_plain or self.is_local))

    @property
    def opens_line(self) -> bool:
        segment = self.report.segments[self.segment]
        return segment.opens_item and self.words.start == segment.body.start

    @cached_property
    def is_metastasis(self) -> bool:
        """Whether it is worded as one. In "carcinoma con metástasis", the carcinoma is not."""
        report = self.report
        own = report.tokens[self.words.start : self.words.stop] + report.after(self.words.stop, 3)
        if "con" in own:
            own = own[: own.index("con")]
        elif self.code[5] == "6" and "estadio" not in own and report.genre == "report":
            return True
        return self.is_called_metastasis or report.any_of("metastasis", own + report.before(self.words.start, 6))

    @property
    def has_tumour_word(self) -> bool:
        return self.is_local or _has_tumour_word(self.report, self.words)

    @cached_property
    def description(self) -> str:
        """Its own words, those that follow them, and any field that gives its subtype."""
        report = self.report
        stop = min(self.limit, report.segments[self.segment].words.stop, self.words.stop + _DESCRIPTION_WORDS)
        following = report.tokens[self.words.stop : stop]
        stop = next(compress(count(self.words.stop), map(report.cues["boundary"].__contains__, following)), stop)
        parts = [range(self.words.start, max(stop, self.words.stop))]
        for segment in report.segments[self.segment + 1 : self.segment + 1 + _SUBTYPE_LINES]:
            if segment.words.stop > self.limit:
                break
            if (body := segment.body) and report.tokens[body.start] in report.cues["subtype"]:
                parts.append(body)
        return " ".join(map(report.plain, parts))


def find_findings(analysis: Analysis, report: Report, rules: LocalRules) -> list[Finding]:
    """In the order of the text."""
    coded = {span: mention for span, mention in analysis.mentions.items() if _ICDO.fits(mention.code or "")}
    passed_over = _passed_over(analysis, report, rules)
    findings = [Finding(report, span.words, its, False, span in analysis.overridden) for span, its in coded.items()]
    findings += [Finding(report, span.words, its, True) for span, its in passed_over.items()]
    findings.sort(key=lambda finding: finding.words.start)
    limit = len(report.tokens)
    for finding in reversed(findings):
        finding.limit = limit
        finding.morphology = finding.morphology_at(UNKNOWN_SITE)
        limit = limit if finding.morphology < "8006" else finding.words.start
    for finding, following in pairwise(findings):
        is_near = following.segment - finding.segment <= 1 and not following.is_excluded
        is_tied = is_near and report.any_of("equated", report.before(following.words.start, 3))
        words = report.tokens[following.words.start : following.words.stop]
        finding.is_called_metastasis = is_near and ("krukenberg" in words or (is_tied and following.code[5] == "6"))
    return findings


@cache
def _any_stem() -> re.Pattern[str]:
    return re.compile("|".join(tables()["stems"]))


@memoized
def _stem_code(token: str) -> str | None:
    stems = tables()["stems"].items() if _any_stem().search(token) else ()
    return next((code for stem, code in stems if stem in token), tables()["abbreviations"].get(token))


@memoized
def _is_tumour_word(token: str) -> bool:
    return bool(_stem_code(token) or _TUMOUR_WORD.search(token))


def _has_tumour_word(report: Report, words: range) -> bool:
    """The model may take any odd word on a line of its own for a tumour."""
    own = slice(words.start, words.stop)
    return any(map(_is_tumour_word, report.tokens[own])) or any(map(str.isupper, report.words.forms[own]))


def _is_carcinoma(report: Report, word: int) -> bool:
    """Whether "ca" is followed by a word, and not by a marker's number or a level of calcium."""
    following = [its for its in report.tokens[word + 1 : word + 3] if its not in ".-"]
    return report.genre == "report" and bool(following) and following[0].isalpha()


def _passed_over(analysis: Analysis, report: Report, rules: LocalRules) -> dict[Span, Mention]:
    """The spans that fell a little short, and the words of a cancer. A missed cancer is the worst error."""
    taken = {word for span in (*analysis.mentions, *analysis.overridden) for word in span.words}
    tokens = report.tokens
    stemmed = filterfalse(taken.__contains__, compress(count(), map(_stem_code, tokens)))
    stems = {w: str(_stem_code(tokens[w])) for w in stemmed if tokens[w] != "ca" or _is_carcinoma(report, w)}
    short = sorted((item for item in analysis.spans.items() if taken.isdisjoint(item[0].words)), key=lambda it: -it[1])
    spans = [span for span, its in short if its >= _NEAR_MISS or not stems.keys().isdisjoint(span.words)]
    found: dict[Span, Mention] = {}
    for span in (*spans, *(Span(range(word, word + 1), "") for word in stems)):
        code, score = next(iter(analysis.rankings.get(span, ())), ("", _NEAR_MISS))
        if code < "8006" or not _ICDO.fits(code):
            code = next((stems[word] for word in span.words if word in stems), code)
        if _ICDO.fits(code) and taken.isdisjoint(span.words):
            taken.update(span.words)
            if _has_tumour_word(report, words := span.words):
                found[span] = Mention(*report.words.offsets(words), report.words.quote(words), "", code, score)
    found = dict(sorted(found.items(), key=lambda item: item[0].words.start))
    assert_mentions(report.segmentation, found, cues_with(rules), taken)
    return found
