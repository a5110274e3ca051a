"""Giving each span its codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from codifica.core.record import ScoredCode
from codifica.core.schemes import Scheme
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.protocols import Linker, Query
from codifica.pipeline.rankings import Ranking, add_rankings, scaled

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
