"""Gold mentions as one target a word, for each head."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from codifica.core.record import Document, Mention
from codifica.models.axis_heads import IGNORED
from codifica.models.tagger import Tagger
from codifica.pipeline.tags import Span
from codifica.text.words import Words


def encode_targets(model: Tagger, document: Document, words: Words, lost: Counter[str]) -> dict[str, np.ndarray]:
    """The tagger's label arguments for a whole text. Counts in `lost`, by cause, what they cannot represent."""
    kept: dict[range, Mention] = {}
    taken = np.zeros(len(words), bool)
    for mention in sorted(document.mentions, key=lambda mention: mention.start - mention.end):
        span = words.touching(mention.start, mention.end)
        if mention.label not in model.task.labels:
            lost["a label that is not the task's"] += 1
        elif not span:
            lost["no word in the span"] += 1
        elif taken[span.start : span.stop].any():
            lost["a longer mention over it"] += 1
        else:
            # These two are still learned, as the nearest thing that can be said.
            if mention.fragments:
                lost["a gap in the span"] += 1
            elif words.offsets(span) != (mention.start, mention.end):
                lost["an edge that is not a word's"] += 1
            taken[span.start : span.stop] = True
            kept[span] = mention

    targets = {"labels": model.tag_set.encode([Span(span, m.label) for span, m in kept.items()], len(words))}
    if model.layers:
        layers = [
            tags.encode(_layer_spans(name, tags.labels, kept, document, words), len(words))
            for name, tags in model.layers.items()
        ]
        targets["layer_targets"] = np.stack(layers, 1)
    if model.code_heads is not None:
        targets["code_targets"] = np.tile(model.code_heads.outside, (len(words), 1))
        for span, mention in kept.items():
            fits = mention.code and model.task.scheme.fits(mention.code)
            encoded = model.code_heads.encode(str(mention.code)) if fits else None
            targets["code_targets"][span.start : span.stop] = encoded or IGNORED
            if mention.code and not encoded:
                lost["a code outside the scheme"] += 1
    return targets


def _layer_spans(
    name: str, values: list[str], mentions: dict[range, Mention], document: Document, words: Words
) -> Iterable[Span]:
    spans = [Span(span, str(mention.attributes.get(name))) for span, mention in mentions.items()]
    spans += [Span(words.touching(e.start, e.end), e.label) for e in document.entities if e.label == name]
    return [span for span in spans if span.words and span.label in values]
