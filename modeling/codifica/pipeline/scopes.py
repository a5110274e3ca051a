"""Cues, and the words that each of them governs."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from codifica.core.resources import read_resource
from codifica.text.words import Words, fold

RULES = read_resource("pipeline/cues.toml")
#: Stands in the tokens where a sentence ends.
SENTENCE_END = "¶"
_FULL_STOPS = frozenset({".", ";", "!", SENTENCE_END})
_CLAUSE_MARKS = frozenset({",", ":", "(", ")", "?"})
_LONGEST_SCOPE = 24
_LONGEST_BACKWARD_SCOPE = 5
_LONGEST_LIST_ITEM = 5


class Cue(NamedTuple):
    kind: str
    start: int
    stop: int


class Scope(NamedTuple):
    #: `negated`, `uncertain` or `family`.
    flag: str
    tokens: range
    #: Whether the cue comes after it.
    backward: bool = False


class Passage:
    """Some words of one sentence, as folded tokens."""

    def __init__(self, words: Words, within: range, masked: Collection[int] = ()) -> None:
        """The `masked` words are parts of mentions, and so are never cues."""
        self.tokens: list[str] = []
        #: Each word's place among the tokens.
        self.places: dict[int, int] = {}
        for word in within:
            self.places[word] = len(self.tokens)
            is_decimal = words.forms[word] in ".," and _between_digits(words, word)
            self.tokens.append("_" if word in masked or is_decimal else fold(words.forms[word]))
        self.tokens.append(SENTENCE_END)
        self._cues = {cue.start: cue for cue in _find_cues(self.tokens)}

    def scopes(self) -> Iterator[Scope]:
        denied_until = 0
        for kind, start, stop in self._cues.values():
            if kind == "negates":
                denied_until = self._reach(stop, ("doubts", "ends", "negates"), ("ni",))
                yield Scope("negated", range(stop, denied_until))
            elif kind == "doubts" or (kind == "suggests" and start >= denied_until):
                yield Scope("uncertain", range(stop, self._reach(stop, ("negates", "ends"), ("por",))))
            elif kind in ("negates_before", "doubts_before"):
                flag = "negated" if kind == "negates_before" else "uncertain"
                yield Scope(flag, range(self._reach_back(start), start), backward=True)
            elif kind == "relative":
                yield Scope("family", range(stop, self._clause_end(stop)))
                if before := self._owner_phrase(start):
                    yield Scope("family", range(self._reach_back(start - before), start - before))

    def _reach(self, start: int, enders: Sequence[str], passed_over: Sequence[str]) -> int:
        limit = min(start + _LONGEST_SCOPE, len(self.tokens))
        for place in range(start, limit):
            token, cue = self.tokens[place], self._cues.get(place)
            if token in _FULL_STOPS or (cue and cue.kind in enders and place > start and token not in passed_over):
                return place
            opens_scope = token == ":" and place == start
            if token in _CLAUSE_MARKS and not opens_scope and not (token == "," and self._list_goes_on(place)):
                return place
        return limit

    def _list_goes_on(self, comma: int) -> bool:
        length = 0
        for place in range(comma + 1, len(self.tokens)):
            token = self.tokens[place]
            if token in RULES["words"]["conjunctions"]:
                return True
            length = 0 if token == "," else length + 1
            if token in _FULL_STOPS or token == ":" or place in self._cues or length > _LONGEST_LIST_ITEM:
                break
        return False

    def _reach_back(self, stop: int) -> int:
        start = stop - 1 if stop and self.tokens[stop - 1] == ":" else stop
        while start > max(stop - _LONGEST_BACKWARD_SCOPE, 0):
            if self.tokens[start - 1] in _FULL_STOPS | _CLAUSE_MARKS or start - 1 in self._cues:
                break
            start -= 1
        return start

    def _clause_end(self, start: int) -> int:
        for place in range(start, len(self.tokens)):
            cue = self._cues.get(place)
            if self.tokens[place] in (".", SENTENCE_END) or (cue and cue.kind == "patient"):
                return place
        return len(self.tokens)

    def _owner_phrase(self, relative: int) -> int:
        """How many tokens tie a relative to what came before, as in "melanoma en su madre" or "melanoma (madre)"."""
        before = self.tokens[max(relative - 2, 0) : relative]
        return 1 if before[-1:] in (["en"], ["("]) else 2 if before[:1] == ["en"] else 0


def _between_digits(words: Words, word: int) -> bool:
    start = words.starts[word]
    return start > 0 and words.text[start - 1].isdigit() and words.text[start + 1 : start + 2].isdigit()


def _find_cues(tokens: Sequence[str]) -> Iterator[Cue]:
    phrases, place = _phrases(), 0
    while place < len(tokens):
        for phrase, kind in phrases.get(tokens[place], ()):
            if tuple(tokens[place : place + len(phrase)]) == phrase:
                if kind != "nothing":
                    yield Cue(kind, place, place + len(phrase))
                place += len(phrase) - 1
                break
        place += 1


@cache
def _phrases() -> dict[str, list[tuple[tuple[str, ...], str]]]:
    """By first word, longest first."""
    phrases: dict[str, list[tuple[tuple[str, ...], str]]] = {}
    for kind, listed in RULES["cues"].items():
        for pattern in listed.split(","):
            for phrase in product(*map(_choices, pattern.split())):
                phrases.setdefault(phrase[0], []).append((phrase, kind))
    return {first: sorted(its, key=lambda item: -len(item[0])) for first, its in phrases.items()}


def _choices(pattern: str) -> list[str]:
    if pattern == ".":
        return [".", ",", ";", ")", SENTENCE_END]
    parts = (choice.rstrip(")").partition("(") for choice in pattern.split("/"))
    return [stem + ending for stem, _, endings in parts for ending in {"", *endings.split("|")}]
