"""Putting a user's decisions in place of the model's, however they were found."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from codifica.core.schemes import Scheme
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.spans import mention_at
from codifica.pipeline.tags import Span


class Override(NamedTuple):
    span: Span
    #: None where the words are no mention, and empty for a mention without a code.
    code: str | None
    attributes: Mapping[str, str | bool] = {}


def apply_overrides(
    analysis: Analysis, overrides: Sequence[Override], scheme: Scheme, spared: Collection[Span] = ()
) -> None:
    """Each takes the place of every span that shares a word with it, except the `spared`. They may overlap one another.

    The spans that fell short go too, or their codes would come back as suggestions.
    """
    if not overrides:
        return
    taken = {word for override in overrides for word in override.span.own_words}
    for span in {*analysis.spans, *analysis.mentions}:
        if not taken.isdisjoint(span.own_words) and span not in spared:
            analysis.spans.pop(span, None)
            analysis.rankings.pop(span, None)
            analysis.mentions.pop(span, None)
    for span, code, attributes in overrides:
        analysis.overridden.add(span)
        if code is not None:
            mention = analysis.mentions[span] = mention_at(analysis.words, span, 1.0)
            vars(mention).update(scheme.record_values(code), code=code or None, attributes=dict(attributes))
            analysis.spans[span], analysis.rankings[span] = 1.0, [(code, 1.0)] if code else []
    analysis.mentions = dict(sorted(analysis.mentions.items(), key=lambda item: (item[1].start, item[1].end)))
    analysis.document.mentions = list(analysis.mentions.values())
