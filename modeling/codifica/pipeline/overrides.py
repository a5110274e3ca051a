"""Putting a user's decisions in place of the model's, however they were found."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from codifica.core.record import Mention
from codifica.core.schemes import Scheme
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.tags import Span


class Override(NamedTuple):
    span: Span
    #: None where the words are no mention.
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
    taken = {word for override in overrides for word in override.span.words}
    for span in {*analysis.spans, *analysis.mentions}:
        if not taken.isdisjoint(span.words) and span not in spared:
            analysis.spans.pop(span, None)
            analysis.rankings.pop(span, None)
            analysis.mentions.pop(span, None)
    for span, code, attributes in overrides:
        analysis.overridden.add(span)
        if code is not None:
            start, end = analysis.words.offsets(span.words)
            mention = Mention(start, end, analysis.words.text[start:end], span.label, code, 1.0, dict(attributes))
            vars(mention).update(scheme.record_values(code))
            analysis.mentions[span], analysis.spans[span], analysis.rankings[span] = mention, 1.0, [(code, 1.0)]
    analysis.mentions = dict(sorted(analysis.mentions.items(), key=lambda item: (item[1].start, item[1].end)))
    analysis.document.mentions = list(analysis.mentions.values())
