"""Spans with several codes. As in BRAT, each code is a mention of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from codifica.core.record import Mention
from codifica.pipeline.analysis import Analysis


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
