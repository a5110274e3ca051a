"""Ranking a document's codes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codifica.core.record import Mention, ScoredCode, is_affirmed
from codifica.core.schemes import Scheme
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.linking import scored_code
from codifica.pipeline.rankings import Ranking
from codifica.pipeline.tags import MIN_PROBABILITY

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
