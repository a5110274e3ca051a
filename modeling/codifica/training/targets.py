"""Gold mentions as one target a word, for each head."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from codifica.core.record import Document, Mention
from codifica.core.task import DISCONTINUOUS, NESTED, SEVERAL_CODES
from codifica.models.base import BaseTagger
from codifica.pipeline.spans import LONGEST_GAP, MOST_FRAGMENTS
from codifica.pipeline.tags import FIRST_FRAGMENT, IGNORED, LATER_FRAGMENT, NESTED_MENTION, Span
from codifica.text.words import Words


def span_of(mention: Mention, words: Words) -> Span:
    return Span.of(filter(None, (words.touching(*piece) for piece in sorted(mention.offsets))), mention.label)


def overlaps_of(documents: Iterable[Document]) -> list[str]:
    """The ways in which the mentions of a corpus overlap."""
    found = set()
    for document in documents:
        whole = sorted({(m.start, m.end, m.label) for m in document.mentions if not m.fragments})
        coded = {(m.offsets, m.label, m.code) for m in document.mentions if m.code}
        found |= {DISCONTINUOUS for mention in document.mentions if mention.fragments}
        found |= {NESTED for first, second in pairwise(whole) if second[0] < first[1]}
        found |= {SEVERAL_CODES} if len({its[:2] for its in coded}) < len(coded) else set()
    return sorted(found)


class _Layers:
    """The spans of each layer of tags. The outer one is named by an empty string."""

    def __init__(self, names: Iterable[str], length: int) -> None:
        self.spans: dict[str, set[Span]] = {name: set() for name in ("", *names)}
        self._taken = {name: np.zeros(length, bool) for name in self.spans}

    def add(self, *placed: tuple[str, Span]) -> bool:
        """All of them or none. Mentions may share a fragment."""
        new = [(name, span) for name, span in placed if span not in self.spans.get(name, ())]
        if any(name not in self.spans or self._taken[name][span.words].any() for name, span in new):
            return False
        for name, span in new:
            self.spans[name].add(span)
            self._taken[name][span.words] = True
        return True

    def cause_of_loss(self, span: Span) -> str | None:
        """Adds a mention's span, or says why it cannot. Longer ones must come first."""
        if not span.gaps:
            return None if self.add(("", span)) or self.add((NESTED_MENTION, span)) else "a longer mention over it"
        if FIRST_FRAGMENT not in self.spans:
            return "a gap in the span"
        if len(span.fragments) > MOST_FRAGMENTS or max(map(len, span.gaps)) > LONGEST_GAP:
            return f"over {MOST_FRAGMENTS} fragments, or a gap of over {LONGEST_GAP} words"
        first, *later = (Span(fragment, span.label) for fragment in span.fragments)
        is_added = self.add((FIRST_FRAGMENT, first), *((LATER_FRAGMENT, its) for its in later))
        return None if is_added else "a fragment that overlaps another's"


def encode_targets(model: BaseTagger, document: Document, words: Words, lost: Counter[str]) -> dict[str, np.ndarray]:
    """The tagger's label arguments for a whole text. Counts in `lost`, by cause, what they cannot represent."""
    kept: dict[Span, Mention] = {}
    layers = _Layers(model.layers, len(words))
    pairs = ((span_of(mention, words), mention) for mention in document.mentions)
    for span, mention in sorted(
        pairs, key=lambda pair: pair[1].start - pair[1].end if not pair[0].gaps else -len(pair[0].own_words)
    ):
        cause: str | None
        if mention.label not in model.task.labels:
            cause = "a label that is not the task's"
        elif not span.words:
            cause = "no word in the span"
        elif span in kept:
            cause = None if SEVERAL_CODES in model.task.overlaps else "a second code"
        elif not (cause := layers.cause_of_loss(span)):
            kept[span] = mention
            # It is still learned, as the nearest thing that can be said.
            cause = (
                None if words.offsets(span.words) == (mention.start, mention.end) else "an edge that is not a word's"
            )
        lost.update([cause] if cause else [])

    targets = {"labels": model.tag_set.encode(layers.spans[""], len(words))}
    if model.layers:
        spans = {name: layers.spans[name] or _layer_spans(name, kept, document, words) for name in model.layers}
        encoded_layers = [
            tags.encode([its for its in spans[name] if its.words and its.label in tags.labels], len(words))
            for name, tags in model.layers.items()
        ]
        targets["layer_targets"] = np.stack(encoded_layers, 1)
    if (codes := model.layout.codes) is not None:
        targets["code_targets"] = np.tile(codes.outside, (len(words), 1))
        for span, mention in kept.items():
            fits = mention.code and model.task.scheme.fits(mention.code)
            encoded = codes.encode(str(mention.code)) if fits else None
            targets["code_targets"][span.own_words] = encoded or IGNORED
            if mention.code and not encoded:
                lost["a code outside the scheme"] += 1
    return targets


def _layer_spans(name: str, mentions: dict[Span, Mention], document: Document, words: Words) -> list[Span]:
    """Of an attribute or an entity type."""
    spans = [Span(its, str(m.attributes.get(name))) for span, m in mentions.items() for its in span.fragments]
    return spans + [Span(words.touching(e.start, e.end), e.label) for e in document.entities if e.label == name]
