"""Whether the text denies a mention, doubts it, or gives it to a relative. It needs no training."""

from collections.abc import Sequence

from .cues import DEFINITE_ARTICLES, LINKING_WORDS, PREPOSITIONS, PRESUPPOSING
from .document import Mention
from .scopes import Passage, Scope
from .words import Words

_WORDS_BEFORE, _WORDS_AFTER = 40, 8


def set_flags(words: Words, mentions: Sequence[Mention], spans: Sequence[range]) -> None:
    """Set `negated`, `uncertain` and `family` on mentions in text order. Only the words near them are read."""
    masked = {word for span in spans for word in span}
    for mention, span in zip(mentions, spans, strict=True):
        start = span.start
        while start > max(span.start - _WORDS_BEFORE, 0) and not _is_sentence_start(words, start):
            start -= 1
        passage = Passage(words, range(start, min(span.stop + _WORDS_AFTER, len(words))), masked)
        tokens = range(passage.places[span[0]], passage.places[span[-1]] + 1)
        flags = {scope.flag for scope in passage.scopes() if _governs(scope, tokens, passage.tokens)}
        # A model that says whose mention it is knows better than the cues.
        whose = mention.attributes.get("class")
        mention.attributes |= {
            "negated": "negated" in flags and "uncertain" not in flags,
            "uncertain": "uncertain" in flags,
            "family": "family" in flags if whose is None else whose == "FAMILIAR",
        }


def _is_sentence_start(words: Words, word: int) -> bool:
    return words.forms[word - 1] == "." and words.ends[word - 1] < words.starts[word]


def _governs(scope: Scope, mention: range, tokens: Sequence[str]) -> bool:
    if scope.backward:
        # In "adenocarcinoma EGFR negativo" it is not the tumour that is negative.
        return mention[-1] in scope.tokens and set(tokens[mention.stop : scope.tokens.stop]) <= LINKING_WORDS
    if scope.flag == "family":
        return mention[0] in scope.tokens or mention[-1] in scope.tokens
    *_, second_last, last = ["", "", *tokens[scope.tokens.start : mention.start]]
    is_presupposed = last in PRESUPPOSING or (second_last in PREPOSITIONS and last in DEFINITE_ARTICLES)
    return mention[0] in scope.tokens and not is_presupposed


def is_affirmed(mention: Mention) -> bool:
    """Whether the text says that the patient has it."""
    flagged = any(mention.attributes.get(flag) for flag in ("negated", "uncertain", "family"))
    return not flagged and mention.attributes.get("class", "PACIENTE") == "PACIENTE"
