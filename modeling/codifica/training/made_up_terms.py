"""Terms that are made up from known ones, so that a linker copes with other words and with slips of the pen."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations

from codifica.text.words import wording

#: Two words mean the same if they stand in for each other in the terms of so many codes.
_FEWEST_CODES = 3
_COMMON_LETTERS = "aeiosrnltcd"
_Term = tuple[str, str]


def with_synonyms_swapped(terms: Sequence[_Term], count: int, generator: random.Random) -> list[_Term]:
    """Return up to `count` new terms, each a known one with a word replaced by a synonym that the terms reveal.

    This is how a linker learns that the Greek and the Latin root mean the same, as in "escamoso" and "epidermoide".
    """
    split = [(wording(term).split(), code) for term, code in terms] if count else []
    fillers: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for words, code in split:
        for place, word in enumerate(words):
            fillers[(code, *sorted(words[:place] + words[place + 1 :]))].add(word)
    codes_of_pair: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for (code, *_), alike in fillers.items():
        for pair in permutations(alike, 2):
            codes_of_pair[pair].add(code)
    synonyms = defaultdict(list)
    for (word, other), codes in codes_of_pair.items():
        if len(codes) >= _FEWEST_CODES:
            synonyms[word].append(other)
    swapped = {
        (" ".join([*words[:place], other, *words[place + 1 :]]), code)
        for words, code in split
        for place, word in enumerate(words)
        for other in synonyms.get(word, ())
    }
    known = {" ".join(words) for words, _ in split}
    new = sorted(term for term in swapped if term[0] not in known)
    return generator.sample(new, min(count, len(new)))


def misspelt(terms: Sequence[_Term], count: int, generator: random.Random) -> list[_Term]:
    """Return `count` of the terms, each with one letter left out, moved, changed or added."""
    made = []
    for term, code in generator.choices(terms, k=count) if terms else ():
        place, letter = generator.randrange(1, max(len(term), 2)), generator.choice(_COMMON_LETTERS)
        here, following, rest = term[place : place + 1], term[place + 1 : place + 2], term[place + 2 :]
        slips = following, following + here, letter + following, letter + here + following
        made.append((term[:place] + generator.choices(slips, (8, 5, 4, 3))[0] + rest, code))
    return made
