"""The tumours that a text names: the model's mentions, and the words of a cancer that it passed over."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from codifica.core.local_rules import LocalRules
from codifica.core.record import Mention
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.assertion import assert_mentions
from codifica.pipeline.cues import cues_with
from codifica.pipeline.tags import Span
from codifica.registry.codes import is_malignant
from codifica.registry.morphology import recorded, tables
from codifica.registry.report import Report

_DESCRIPTION_WORDS = 14
_SUBTYPE_LINES = 3
_PASSED_OVER_SCORE = 0.1


@dataclass(eq=False)
class Finding:
    report: Report
    words: range
    mention: Mention
    is_passed_over: bool
    #: The first word of the next finding that has a type of its own.
    limit: int = 0

    def __post_init__(self) -> None:
        self.code = str(self.mention.code)
        self.morphology = recorded(self.code)
        self.segment = self.report.segmentation.index(self.words.start)

    def has(self, flag: str) -> bool:
        return self.mention.attributes.get(flag) is True

    @property
    def is_vague(self) -> bool:
        """As "tumour" and "mass" are."""
        return self.morphology < "8006" and not is_malignant(self.morphology)

    @property
    def is_excluded(self) -> bool:
        return self.has("negated") or self.has("family")

    @cached_property
    def is_metastasis(self) -> bool:
        """Whether it is worded as one. In "carcinoma con metástasis", the carcinoma is not."""
        report = self.report
        own = report.tokens[self.words.start : self.words.stop] + report.after(self.words.stop, 3)
        own = own[: own.index("con")] if "con" in own else own
        return report.any_of("metastasis", own + report.before(self.words.start, 6))

    @cached_property
    def description(self) -> str:
        """Its own words, those that follow them, and any field that gives its subtype."""
        report = self.report
        stop = min(self.limit, report.segments[self.segment].words.stop, self.words.stop + _DESCRIPTION_WORDS)
        following = range(self.words.stop, stop)
        stop = next((word for word in following if report.tokens[word] in report.cues["boundary"]), stop)
        parts = [range(self.words.start, max(stop, self.words.stop))]
        for segment in report.segments[self.segment + 1 : self.segment + 1 + _SUBTYPE_LINES]:
            if segment.body and report.tokens[segment.body.start] in report.cues["subtype"]:
                parts += [segment.body] if segment.words.stop <= self.limit else []
        return " ".join(map(report.plain, parts))


def find_findings(analysis: Analysis, report: Report, rules: LocalRules) -> list[Finding]:
    """In the order of the text."""
    coded = {span: mention for span, mention in analysis.mentions.items() if mention.code}
    passed_over = _passed_over(analysis, report, rules)
    findings = [Finding(report, span.words, its, span in passed_over) for span, its in (coded | passed_over).items()]
    findings.sort(key=lambda finding: finding.words.start)
    limit = len(report.tokens)
    for finding in reversed(findings):
        finding.limit = limit
        limit = limit if finding.morphology < "8006" else finding.words.start
    return findings


@lru_cache(maxsize=1 << 16)
def _stem_code(token: str) -> str | None:
    return next((code for stem, code in tables()["stems"].items() if stem in token and len(token) < 30), None)


def _passed_over(analysis: Analysis, report: Report, rules: LocalRules) -> dict[Span, Mention]:
    """Each takes the likeliest span that fell short, if there is one. A missed cancer is the worst error."""
    taken = {word for span in analysis.mentions for word in span.words}
    found: dict[Span, Mention] = {}
    for word, code in enumerate(map(_stem_code, report.tokens)):
        if code and word not in taken:
            free = [its for its in analysis.spans if word in its.words and taken.isdisjoint(its.words)]
            span = max(free, key=analysis.spans.__getitem__, default=Span(range(word, word + 1), ""))
            code, score = next(iter(analysis.rankings.get(span, ())), (code, _PASSED_OVER_SCORE))
            found[span] = Mention(*report.words.offsets(span.words), report.words.quote(span.words), "", code, score)
            taken.update(span.words)
    if found:
        assert_mentions(report.segmentation, found, cues_with(rules), taken)
    return found
