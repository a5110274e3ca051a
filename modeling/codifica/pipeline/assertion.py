"""Whether the text denies a mention, doubts it, or gives it to a relative. It needs no training."""

from collections.abc import Sequence

from codifica.pipeline.analysis import Analysis
from codifica.pipeline.scopes import RULES, Passage, Scope
from codifica.text.sentences import enclosing

_WORDS_BEFORE, _WORDS_AFTER = 40, 8
_WORDS = {name: frozenset(listed) for name, listed in RULES["words"].items()}


def assert_mentions(analyses: Sequence[Analysis]) -> None:
    """The stage that sets `negated`, `uncertain` and `family`. Only the words near a mention are read."""
    for analysis in analyses:
        masked = {word for span in analysis.mentions for word in span.words}
        for (span, _), mention in analysis.mentions.items():
            sentence = enclosing(analysis.sentences, span)
            within = range(
                max(span.start - _WORDS_BEFORE, sentence.start), min(span.stop + _WORDS_AFTER, sentence.stop)
            )
            passage = Passage(analysis.words, within, masked)
            tokens = range(passage.places[span[0]], passage.places[span[-1]] + 1)
            flags = {scope.flag for scope in passage.scopes() if _governs(scope, tokens, passage.tokens)}
            # A model that says whose mention it is knows better than the cues.
            whose = mention.attributes.get("class")
            mention.attributes |= {
                "negated": "negated" in flags and "uncertain" not in flags,
                "uncertain": "uncertain" in flags,
                "family": "family" in flags if whose is None else whose == "FAMILIAR",
            }


def _governs(scope: Scope, mention: range, tokens: Sequence[str]) -> bool:
    if scope.backward:
        # In "adenocarcinoma EGFR negativo" it is not the tumour that is negative.
        return mention[-1] in scope.tokens and set(tokens[mention.stop : scope.tokens.stop]) <= _WORDS["linking"]
    if scope.flag == "family":
        return mention[0] in scope.tokens or mention[-1] in scope.tokens
    *_, second_last, last = ["", "", *tokens[scope.tokens.start : mention.start]]
    is_presupposed = last in _WORDS["presupposing"] or (
        second_last in _WORDS["prepositions"] and last in _WORDS["definite_articles"]
    )
    return mention[0] in scope.tokens and not is_presupposed
