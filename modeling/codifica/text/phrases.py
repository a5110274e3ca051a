"""Finding the phrases of the package's word lists in a text.

In a list, commas separate phrases, which have no capitals, and no accents but those of sí and mamá:

    de/del          a choice of words
    posible(s|mente)  a word, bare or with one of these endings
    observ~         the finite forms and the gerund of a regular verb in -ar
    [la/el]         a choice that may be left out
    @verb           any word of the list's class of that name
    #, yyyy         a number other than 0; a year
    .               at the end: the phrase must end a clause, and something must come before it
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, count, product

from codifica.text.words import Words, clean, fold, memoized

_VERB_ENDINGS = "a|an|o|aron|aba|aban|amos|ando|andose"
#: Without their accents, these are other words.
_ACCENTED = ("sí", "mamá")
_YEAR = re.compile(r"(19|20)\d\d")


@memoized
def token(word: str) -> str:
    """Return the form in which a word is looked up in a list."""
    if word.isascii() and word.isalpha():
        return word.lower()
    if word.isdigit():
        return "0" if word in ("0", "00") else "yyyy" if _YEAR.fullmatch(word) else "#"
    if (lower := clean(word).lower()) in _ACCENTED:
        return lower
    return "'" if word in "’´`" else fold(word)


def lookup_tokens(text: str) -> list[str]:
    return [token(word) for word in Words.from_text(text).forms]


def word_classes(lists: Mapping[str, str]) -> dict[str, frozenset[str]]:
    """Return the words of each named class. A class may include an earlier one as `@name`."""
    classes = {"slash": frozenset("/")}
    for name, listed in lists.items():
        classes[name] = frozenset().union(*(_choices(word, classes) for word in listed.replace(",", " ").split()))
    return classes


def _choices(slot: str, classes: Mapping[str, frozenset[str]]) -> frozenset[str]:
    """Return the words that one slot of a phrase allows, such as `de/del` or `observ~`."""
    words: set[str] = set()
    for choice in slot.strip("[]").split("/"):
        if choice.startswith("@"):
            words |= classes[choice[1:]]
        elif choice.endswith("~"):
            words |= {choice[:-1] + ending for ending in _VERB_ENDINGS.split("|")}
        else:
            stem, _, endings = choice.removesuffix(")").partition("(")
            words |= {stem, *(stem + ending for ending in endings.split("|"))}
    return frozenset(words)


def phrase_words(listed: str, classes: Mapping[str, frozenset[str]]) -> list[list[frozenset[str]]]:
    """Return, for each phrase of a list, the choices for each word that cannot be left out."""
    phrases = ([slot for slot in phrase.split() if slot[0] not in "[.-"] for phrase in listed.split(","))
    return [[_choices(slot, classes) for slot in slots] for slots in phrases if slots]


@dataclass(slots=True, unsafe_hash=True)
class Match:
    """A phrase that was found in a text: its kind, and the range of its tokens."""

    kind: str
    start: int
    stop: int


@dataclass(slots=True)
class _Phrase:
    kind: str
    #: The choices for each word after the first.
    rest: Sequence[frozenset[str]]
    ends_clause: bool


class Phrases:
    """A matcher of phrases. Where several start at a word, the longest wins, and then the one that is listed first."""

    def __init__(
        self, lists: Mapping[str, str], classes: Mapping[str, frozenset[str]], literal: Iterable[tuple[str, list[str]]]
    ) -> None:
        """Index the `literal` phrases, each a kind and its tokens, and then the patterns of each kind in `lists`."""
        self._by_first: dict[str, list[_Phrase]] = {}
        # Dozens of phrases begin with "no" or "de", and the second word rules out nearly all.
        self._by_second = memoized(self._index)
        for kind, words in literal:
            self._add(kind, [frozenset([word]) for word in words], ends_clause=False)
        for kind, listed in lists.items():
            for pattern in map(str.strip, listed.split(",")):
                options = []
                for slot in pattern.removesuffix(" .").split():
                    options.append([_choices(slot, classes), None] if slot[0] == "[" else [_choices(slot, classes)])
                for chosen in product(*options):
                    self._add(kind, [*filter(None, chosen)], pattern.endswith(" ."))

    def _add(self, kind: str, slots: Sequence[frozenset[str]], ends_clause: bool) -> None:
        if slots:
            phrase = _Phrase(kind, slots[1:], ends_clause)
            for first in slots[0]:
                self._by_first.setdefault(first, []).append(phrase)

    def _index(self, first: str) -> tuple[dict[str, list[_Phrase]], list[_Phrase]]:
        """Return the phrases to try at a word, best first: by the word after it, and for any other word after it."""
        phrases = sorted(self._by_first[first], key=lambda phrase: (-len(phrase.rest), not phrase.ends_clause))
        single = [phrase for phrase in phrases if not phrase.rest]
        by_second: dict[str, list[_Phrase]] = {}
        for phrase in phrases[: len(phrases) - len(single)]:
            for second in phrase.rest[0]:
                by_second.setdefault(second, []).append(phrase)
        return {second: longer + single for second, longer in by_second.items()}, single

    def begins_with(self, word: str) -> bool:
        return word in self._by_first

    def find(self, tokens: Sequence[str], is_end: Callable[[int], bool]) -> list[Match]:
        """Return matches from left to right, without overlaps. `is_end` says whether a clause ends before a token."""
        matches, stop, last, index = [], 0, len(tokens) - 1, self._by_second
        # Most tokens begin no phrase, and `compress` skips those without running Python code.
        for start in compress(count(), map(self._by_first.__contains__, tokens)):
            if start >= stop:
                by_second, single = index(tokens[start])
                phrases = by_second.get(tokens[start + 1], single) if start < last else single
                if phrases and (match := _first_fit(phrases, tokens, start, is_end)):
                    matches.append(match)
                    stop = match.stop
        return matches


def _first_fit(
    phrases: list[_Phrase], tokens: Sequence[str], start: int, is_end: Callable[[int], bool]
) -> Match | None:
    for phrase in phrases:
        stop = start + 1
        for choices in phrase.rest:
            if stop == len(tokens) or tokens[stop] not in choices:
                break
            stop += 1
        else:
            if not phrase.ends_clause or (start > 0 and is_end(stop)):
                return Match(phrase.kind, start, stop)
    return None
