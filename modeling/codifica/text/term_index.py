"""Finding a user's terms in a text. The time does not grow with their number."""

from collections.abc import Iterable, Set
from itertools import accumulate, compress, count

from codifica.core.local_terms import LocalTerm
from codifica.text.words import Words, fold, wording


def term_wording(written: str) -> str:
    """Without a last full stop, which a text may leave out or share with its sentence."""
    return wording(written).rstrip(" .,;:")


class TermIndex:
    def __init__(self, terms: Iterable[LocalTerm]) -> None:
        self._terms = {term.wording: term for term in terms}
        self._openings = {its for whole in self._terms for its in accumulate(whole.split(" "), "{} {}".format)}

    def find(self, words: Words, barriers: Set[int] = frozenset()) -> list[tuple[range, LocalTerm]]:
        """The longest first, without overlaps. None holds one of the `barriers`."""
        folded, found = [*map(fold, words.forms)], []
        for start in compress(count(), map(self._openings.__contains__, folded)):
            opening, stop = folded[start], start + 1
            while opening in self._openings and stop - 1 not in barriers:
                if opening in self._terms and not (_is_glued(words, start) or _is_glued(words, stop)):
                    found.append((range(start, stop), self._terms[opening]))
                if stop == len(folded):
                    break
                opening, stop = f"{opening} {folded[stop]}", stop + 1
        taken: set[int] = set()
        kept = []
        for place, term in sorted(found, key=lambda match: (-len(match[0]), -len(match[1].wording))):
            if taken.isdisjoint(place):
                taken.update(place)
                kept.append((place, term))
        return kept


def _is_glued(words: Words, word: int) -> bool:
    """Whether it and the word before it are one to a reader, as in "CA125" and "5mm"."""
    touches = 0 < word < len(words) and words.ends[word - 1] == words.starts[word]
    return touches and words.forms[word - 1][0].isalnum() and words.forms[word][0].isalnum()
