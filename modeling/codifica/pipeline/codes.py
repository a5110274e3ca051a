"""The stages that give codes to spans and to documents, and calibrate their scores."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from codifica.core.record import Document, Mention, ScoredCode, is_affirmed, scored_items
from codifica.core.schemes import Scheme
from codifica.pipeline.analysis import Analysis, Linker, Query, Ranking, Stage, add_rankings, scale_ranking
from codifica.pipeline.tags import MIN_PROBABILITY, Span

_ALTERNATIVES = 3
#: The most characters of a term that are linked. A linker's memory grows with them, and one word may have any number.
_LONGEST_TERM = 1000
_CACHED_TERMS = 20_000
#: A term whose best code is less likely than this is linked again, in its context.
_SURE_CODE = 0.8
#: No single span makes a document's code likelier than this, so that further spans still raise its rank.
_SUREST = 0.9999
#: How near to 0 or 1 a probability may be when it becomes log-odds.
_EDGE = 1e-7


def scored_code(scheme: Scheme, code: str, score: float) -> ScoredCode:
    fields: dict[str, Any] = scheme.record_values(code)
    return ScoredCode(code, score, **fields)


class TermCache:
    """A linker that links each distinct term once, and again in its context only if that leaves its code in doubt."""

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
        doubtful = [number for number, ranking in enumerate(rankings) if ranking and ranking[0][1] < _SURE_CODE]
        if self.reads_context and doubtful:
            in_context = self._linker.rank_codes([queries[number] for number in doubtful], top_k)
            for number, ranking in zip(doubtful, in_context, strict=True):
                rankings[number] = ranking
        return rankings


def link_spans(analyses: Sequence[Analysis], scheme: Scheme, linker: Linker | None, floor: float = 0) -> None:
    """Give each span its codes, each scored as the sum of what the tagger's code heads and the linker give it.

    A mention whose span and code together are less likely than `floor` is dropped. Its codes may still be suggested.
    """
    spans = [(analysis, span) for analysis in analyses for span in analysis.spans if span.words]
    linked: list[Ranking] = [[]] * len(spans)
    if linker is not None and spans:
        queries = [Query(_spelt_out(a, s)[:_LONGEST_TERM], s.label or None, a.words, s.words) for a, s in spans]
        linked = linker.rank_codes(queries, max(analysis.top_k for analysis in analyses))
    for (analysis, span), links in zip(spans, linked, strict=True):
        heads = analysis.head_codes.get(span) or (analysis.scores.span_codes(span.words) if analysis.scores else [])
        # The heads' probabilities already allow for a word being in no mention; a linker's do not.
        ranking = add_rankings([heads, scale_ranking(links, analysis.spans[span])])
        analysis.rankings[span] = ranking
        if ranking and (mention := analysis.mentions.get(span)):
            mention.code, mention.score = ranking[0]
            for name, value in scheme.record_values(ranking[0][0]).items():
                setattr(mention, name, value)
            mention.alternatives = [scored_code(scheme, *item) for item in ranking[1 : 1 + _ALTERNATIVES]]
    if floor:
        for analysis in analyses:
            analysis.mentions = {span: m for span, m in analysis.mentions.items() if (m.score or 0) >= floor}
            analysis.document.mentions = list(analysis.mentions.values())


def _spelt_out(analysis: Analysis, span: Span) -> str:
    """Return a span's text, with the long form of each abbreviation that the span itself does not explain."""
    term = span.quote(analysis.words)
    for short, long in analysis.abbreviations.items():
        if short in term and long not in term:
            term = long.join(re.split(rf"\b{short}\b", term))
    return term


def rank_given_mentions(stages: Iterable[Stage], documents: Sequence[Document], top_k: int) -> list[list[Ranking]]:
    """Return the best codes of the mentions that each document already has, from the tagger and linker stages."""
    analyses, given = [Analysis.from_document(document, top_k=top_k) for document in documents], []
    for analysis, document in zip(analyses, documents, strict=True):
        spans = [Span(analysis.words.touching(m.start, m.end), m.label) for m in document.mentions]
        analysis.spans = dict.fromkeys(spans, 1.0)
        given.append((analysis, spans))
    for stage in stages:
        stage(analyses)
    return [[analysis.rankings.get(span, [])[:top_k] for span in spans] for analysis, spans in given]


def term_document(term: str, label: str | None = None) -> Document:
    """Return a document whose whole text is one mention."""
    return Document("", term, [Mention(0, len(term), term, label or "")])


def add_further_codes(analyses: Sequence[Analysis]) -> None:
    """Give a span each code that is more likely than not. As in BRAT, each code is a mention of its own."""
    for analysis in analyses:
        analysis.document.mentions = []
        for span, mention in analysis.mentions.items():
            further = [code for code in mention.alternatives if (code.score or 0) > analysis.spans.get(span, 1) / 2]
            mention.alternatives = mention.alternatives[len(further) :]
            analysis.document.mentions.append(mention)
            for code in further:
                twin = replace(mention, attributes=dict(mention.attributes), alternatives=[])
                twin.code, twin.score, twin.isco_group = code.code, code.score, code.isco_group
                analysis.document.mentions.append(twin)


def rank_document_codes(analyses: Sequence[Analysis], scheme: Scheme, rule: str, suggest: bool, by_class: bool) -> None:
    """List the mentions' codes and then, to `suggest` more, the runners-up and the codes of spans that fell short.

    By its `rule`, a code scores as its "best" span, or as the probability that "any" of its spans is right.
    """
    for analysis in analyses:
        # Codes are ranked by the probability of being wrong, which keeps its precision where a score would round to 1.
        errors: dict[str, float] = defaultdict(lambda: 1.0)
        for ranking in analysis.rankings.values():
            for code, score in ranking if suggest else ranking[:1]:
                if rule == "any":
                    errors[code] *= 1 - score if score < _SUREST else 1 - _SUREST
                else:
                    errors[code] = min(errors[code], 1 - score)
        carried = {mention.code for mention in analysis.document.mentions}
        affirmed = {mention.code for mention in analysis.document.mentions if is_affirmed(mention, by_class)}
        kept = [code for code, error in errors.items() if 1 - error >= MIN_PROBABILITY or code in carried]
        analysis.document.codes, ceiling = [], 1.0
        for is_suggested, error, code in sorted((code not in carried, errors[code], code) for code in kept):
            # A suggested code never outscores a mention's.
            ceiling = min(ceiling, 1 - error)
            scored = scored_code(scheme, code, ceiling)
            scored.affirmed, scored.suggested = code in affirmed, is_suggested
            analysis.document.codes.append(scored)


def log_odds(probability: float) -> float:
    if not _EDGE < probability < 1 - _EDGE:
        probability = min(max(probability, _EDGE), 1 - _EDGE)
    return math.log(probability / (1 - probability))


def calibrated(score: float, calibration: Sequence[float] | None) -> float:
    """Round a score, after any Platt scaling by a slope and an intercept, which keeps the order of scores."""
    if calibration is not None:
        slope, intercept = calibration
        score = 1 / (1 + math.exp(-slope * log_odds(score) - intercept))
    return round(score, 6)


def calibrate_scores(analyses: Sequence[Analysis], curve: Sequence[float] | None) -> None:
    """Turn each raw score into the probability that the span and the code are both right."""
    for analysis in analyses:
        for item in scored_items(analysis.document):
            item.score = calibrated(item.score or 0, curve)
        if analysis.overridden:
            # The curve describes the model's errors, and says nothing of a user's own codes.
            mentions = [mention for span, mention in analysis.mentions.items() if span in analysis.overridden]
            certain = {mention.code for mention in mentions}
            for mention in mentions:
                mention.score = 1.0
            for code in analysis.document.codes:
                code.score = 1.0 if code.code in certain else code.score
            analysis.document.codes.sort(key=lambda code: code.code not in certain)
