"""What retraining remembers of a user's corrections: phrases, as hashes, and the mentions that each must have."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from codifica.core.schemes import Scheme
from codifica.pipeline.analysis import Analysis
from codifica.pipeline.overrides import Override, apply_overrides
from codifica.pipeline.tags import Span
from codifica.text.hashes import word_hash, wording_hash


class Correction(NamedTuple):
    """A config holds it as a list. Places count from the first word of the phrase."""

    first_word: int
    length: int
    phrase: int
    #: The words that it decides. The others are their context.
    start: int
    stop: int
    #: Each is its fragments' starts and stops, its label, its code and its attributes.
    mentions: Sequence[Any]

    def overrides(self, first: int) -> list[Override]:
        found = [Override(Span(range(first + self.start, first + self.stop), ""), None)]
        for fragments, label, code, attributes in self.mentions:
            pieces = (range(first + start, first + stop) for start, stop in fragments)
            found.append(Override(Span.of(pieces, label), code or "", attributes))
        return found


def is_apart(words: range, spans: Iterable[Span]) -> bool:
    """Whether no span reaches across an end of the words."""
    inside = ((word in words for word in span.own_words) for span in spans)
    return all(len({*its}) == 1 for its in inside)


class Corrections:
    def __init__(self, stored: Iterable[Sequence[Any]], scheme: Scheme) -> None:
        self._scheme = scheme
        self._by_first: dict[int, dict[int, dict[int, Correction]]] = defaultdict(lambda: defaultdict(dict))
        for its in map(Correction._make, stored):
            self._by_first[its.first_word][its.length][its.phrase] = its

    def matches(self, analysis: Analysis) -> Iterator[tuple[int, Correction]]:
        """Each with its first word. Inside a longer mention, a phrase is not the one that was corrected."""
        forms = analysis.words.forms
        for first, word in enumerate(map(word_hash, forms)):
            for length, by_phrase in self._by_first[word].items() if word in self._by_first else ():
                its = by_phrase.get(wording_hash(forms[first : first + length]))
                if its and is_apart(range(first + its.start, first + its.stop), analysis.mentions):
                    yield first, its

    def __call__(self, analyses: Sequence[Analysis]) -> None:
        for analysis in analyses:
            taken: set[int] = set()
            overrides = []
            for first, its in sorted(self.matches(analysis), key=lambda match: -match[1].length):
                if taken.isdisjoint(words := range(first + its.start, first + its.stop)):
                    taken.update(words)
                    overrides += its.overrides(first)
            apply_overrides(analysis, overrides, self._scheme)
