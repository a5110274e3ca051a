"""The wordings of the training mentions and of the terminology, as hashes, with how each was annotated."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from codifica.pipeline.tags import Span
from codifica.text.hashes import extended_hash, word_hash

#: In words. A known wording is also found with one gap, up to this long.
_LONGEST_KNOWN_GAP = 10


class WordingCounts(NamedTuple):
    """All are 0 for what only begins a wording."""

    #: The number of its usual label, from 1.
    label: float = 0
    #: How often it is in the training texts, and how often it is a mention there: whole, and then with a gap.
    seen: float = 0
    annotated: float = 0
    seen_with_gap: float = 0
    annotated_with_gap: float = 0
    #: Of its mentions, those that have its usual code.
    code_share: float = 0
    is_term: float = 0

    def rate(self, span: Span, prior: float) -> float:
        """How likely the span is to be a mention. The prior counts as one more occurrence."""
        seen, annotated = (self.seen_with_gap, self.annotated_with_gap) if span.gaps else (self.seen, self.annotated)
        return (annotated + prior) / (max(seen, annotated) + 1)


class KnownWordings(dict[int, WordingCounts]):
    @classmethod
    def of(cls, hashes: np.ndarray, counts: np.ndarray) -> "KnownWordings":
        return cls(zip(hashes.tolist(), map(WordingCounts._make, counts.tolist()), strict=True))

    def find(self, forms: Sequence[str], labels: Sequence[str]) -> Iterator[tuple[Span, int]]:
        """Every match, nested ones too, with its wording's hash."""
        hashes = [*map(word_hash, forms)]

        def matches(start: int, word: int, so_far: int, gaps: tuple[range, ...]) -> Iterator[tuple[Span, int]]:
            while word < len(hashes) and (known := self.get(so_far := extended_hash(so_far, hashes[word]))):
                word += 1
                if known.label:
                    yield Span(range(start, word), labels[int(known.label) - 1], gaps), so_far
                for later in range(word + 1, min(word + 1 + _LONGEST_KNOWN_GAP, len(hashes))) if not gaps else ():
                    if extended_hash(so_far, hashes[later]) in self:
                        yield from matches(start, later, so_far, (range(word, later),))

        for start, first in enumerate(hashes):
            if first + 1 in self:
                yield from matches(start, start, 0, ())
