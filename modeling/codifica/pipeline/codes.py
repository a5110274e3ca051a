"""The stages that give codes to spans and to documents, and calibrate their scores."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codifica.core.record import Mention, ScoredCode, is_affirmed, scored_items
from codifica.core.schemes import Scheme
from codifica.pipeline.analysis import Analysis, Linker, Query, Ranking, add_rankings, scaled
from codifica.pipeline.tags import MIN_PROBABILITY

# MERGED Giving each span its codes.

_ALTERNATIVES = 3
#: Characters. A linker's memory grows with a term's length, and a run of letters is one word.
_LONGEST_TERM = 1000
_CACHED_TERMS = 20_000
_SURE_CODE = 0.8


def scored_code(scheme: Scheme, code: str, score: float) -> ScoredCode:
    fields: dict[str, Any] = scheme.record_values(code)
    return ScoredCode(code, score, **fields)


@dataclass
class Linking:
    """A code's score is the sum of what the tagger's code heads and the linker give it."""

    scheme: Scheme
    linker: Linker | None
    #: A mention whose span and code together are less likely than this is dropped. Its codes may still be suggested.
    floor: float = 0

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        spans = [(analysis, span) for analysis in analyses for span in analysis.spans if span.words]
        linked: list[Ranking] = [[]] * len(spans)
        if self.linker is not None and spans:
            queries = [
                Query(span.quote(a.words)[:_LONGEST_TERM], span.label or None, a.words, span.words) for a, span in spans
            ]
            linked = self.linker.rank_codes(queries, max(analysis.top_k for analysis in analyses))
        for (analysis, span), links in zip(spans, linked, strict=True):
            from_heads = analysis.head_codes.get(span) or (
                analysis.scores.span_codes(span.words) if analysis.scores else []
            )
            # The heads' probabilities already allow for a word being in no mention; a linker's do not.
            ranking = analysis.rankings[span] = add_rankings([from_heads, scaled(links, analysis.spans[span])])
            if ranking and (mention := analysis.mentions.get(span)):
                mention.code, mention.score = ranking[0]
                vars(mention).update(self.scheme.record_values(ranking[0][0]))
                mention.alternatives = [scored_code(self.scheme, *item) for item in ranking[1 : 1 + _ALTERNATIVES]]
        for analysis in analyses if self.floor else ():
            analysis.mentions = {span: m for span, m in analysis.mentions.items() if (m.score or 0) >= self.floor}
            analysis.document.mentions = list(analysis.mentions.values())


class TermCache:
    """Links each distinct term once. Only a term that leaves its code in doubt is linked again, in its context."""

    def __init__(self, linker: Linker) -> None:
        self._linker, self.reads_context = linker, linker.reads_context
        self._known: dict[tuple[str, str | None, int], Ranking] = {}

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        if len(self._known) > _CACHED_TERMS:
            self._known = {}
        known, keys = self._known, [(query.term, query.label, top_k) for query in queries]
        if new := {key: query for key, query in zip(keys, queries, strict=True) if key not in known}:
            alone = [Query(query.term, query.label, query.context, range(0)) for query in new.values()]
            known.update(zip(new, self._linker.rank_codes(alone, top_k), strict=True))
        rankings = [known[key] for key in keys]
        if self.reads_context and (doubtful := [n for n, its in enumerate(rankings) if its and its[0][1] < _SURE_CODE]):
            in_context = self._linker.rank_codes([queries[number] for number in doubtful], top_k)
            for number, ranking in zip(doubtful, in_context, strict=True):
                rankings[number] = ranking
        return rankings


# MERGED Spans with several codes. As in BRAT, each code is a mention of its own.


def add_further_codes(analyses: Sequence[Analysis]) -> None:
    for analysis in analyses:
        pairs = analysis.mentions.items()
        analysis.document.mentions = [its for span, m in pairs for its in _one_a_code(m, analysis.spans.get(span, 1))]


def _one_a_code(mention: Mention, span_probability: float) -> Iterator[Mention]:
    """A span gets each code that is more likely than not."""
    further = [its for its in mention.alternatives if (its.score or 0) > span_probability / 2]
    mention.alternatives = mention.alternatives[len(further) :]
    yield mention
    for its in further:
        fields = {"code": its.code, "score": its.score, "isco_group": its.isco_group}
        yield replace(mention, **fields, attributes=dict(mention.attributes), alternatives=[])  # type: ignore[arg-type]


# MERGED Ranking a document's codes.

_SUREST = 0.9999


@dataclass
class CodeRanker:
    """The mentions' codes come first, then the suggested ones."""

    scheme: Scheme
    #: A code scores as its `best` mention, or as the probability that `any` of them is right.
    ranking: str
    #: Whether to go on to runner-up codes, and to those of spans that fell short.
    suggest: bool
    #: Whether a mention's `class` may say whose it is.
    by_class: bool = True

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            analysis.document.codes = self._codes(analysis.document.mentions, analysis.rankings.values())

    def _codes(self, mentions: Sequence[Mention], rankings: Iterable[Ranking]) -> list[ScoredCode]:
        # Ranked by the probability of being wrong, which keeps its precision where a score would round to 1.
        errors: dict[str, float] = defaultdict(lambda: 1.0)
        is_any = self.ranking == "any"
        for ranking in rankings:
            for code, score in ranking if self.suggest else ranking[:1]:
                if is_any:
                    errors[code] *= 1 - score if score < _SUREST else 1 - _SUREST
                else:
                    errors[code] = min(errors[code], 1 - score)
        carried = {mention.code for mention in mentions}
        affirmed = {mention.code for mention in mentions if is_affirmed(mention, self.by_class)}
        codes, ceiling = [], 1.0
        kept = [code for code, error in errors.items() if 1 - error >= MIN_PROBABILITY or code in carried]
        for is_suggested, error, code in sorted((code not in carried, errors[code], code) for code in kept):
            ceiling = min(ceiling, 1 - error)
            codes.append(scored_code(self.scheme, code, ceiling))
            codes[-1].affirmed, codes[-1].suggested = code in affirmed, is_suggested
        return codes


# MERGED From a model's raw score to the probability that span and code are both right.

_EDGE = 1e-7


def log_odds(probability: float) -> float:
    probability = min(max(probability, _EDGE), 1 - _EDGE)
    return math.log(probability / (1 - probability))


def calibrated(score: float, calibration: Sequence[float] | None) -> float:
    """Platt scaling by a slope and an intercept. It never changes which of two scores is higher."""
    if calibration is not None:
        slope, intercept = calibration
        score = 1 / (1 + math.exp(-slope * log_odds(score) - intercept))
    return round(score, 6)


@dataclass
class Calibration:
    #: The slope and intercept, or None to round the scores only.
    curve: Sequence[float] | None

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            for item in scored_items(analysis.document):
                item.score = calibrated(item.score or 0, self.curve)
            if analysis.overridden:
                _restore_certainty(analysis)


def _restore_certainty(analysis: Analysis) -> None:
    """The curve is of the model's errors, and says nothing of a user's own codes."""
    mentions = [mention for span, mention in analysis.mentions.items() if span in analysis.overridden]
    codes, certain = analysis.document.codes, {mention.code for mention in mentions}
    for mention in mentions:
        mention.score = 1.0
    for code in codes:
        code.score = 1.0 if code.code in certain else code.score
    codes.sort(key=lambda code: code.code not in certain)
