"""Reading the words of a diagnosis as a morphology of ICD-O-3.2."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from operator import itemgetter
from string import ascii_lowercase
from typing import Any, NamedTuple

from codifica.core.memo import memoized
from codifica.core.resources import read_resource
from codifica.registry.codes import group_breadth, is_among
from codifica.text.phrases import Phrases, phrase_words, word_classes
from codifica.text.words import fold

# MERGED Reading the words of a diagnosis as a morphology of ICD-O-3.2, by the terms of `terms.toml`.
# MERGED A term is a set of words, so their order plays no part and no term comes before another. Only the words that are
# MERGED affirmed of the tumour itself count: not those that are denied, nor those of a component or of what it invades.

#: The code of a lesion that is no tumour, though its name may look like one's.
NO_TUMOUR = ""
_ROMAN_NUMBERS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_ENDING = re.compile(r"(?<=[a-z]{3})(?:[aeo]s?|s)$")
_SHORTEST_MISSPELT, _LONGEST_TERM_WORD = 7, 30


class Term(NamedTuple):
    code: str
    stems: frozenset[str]
    #: The sites at which it has this code. Empty for all.
    sites: str

    def rank(self, places: Mapping[str, int]) -> tuple[float, bool, int, str]:
        """The most specific term wins. Then the one whose words come first, and the highest code (ICD-O's rule K)."""
        length = len(self.stems) + 0.5 * bool(self.sites) + 0.1 * ("adenocarcinom" in self.stems)
        is_specific = not self.code or not group_breadth(self.code)
        return length, is_specific, -sum(places.get(stem, 0) for stem in self.stems), self.code


@dataclass
class Description:
    """The words that describe one tumour, as stems, each with its place among the words that were read."""

    #: Those that are affirmed of the tumour itself.
    own: dict[str, int] = field(default_factory=dict)
    #: Those of a component, of what it invades, or of the next tumour, and the first of them.
    aside: dict[str, int] = field(default_factory=dict)
    turn: str | None = None


@memoized
def stem_of(word: str) -> str:
    """Return a folded word without its gender and number."""
    return _ROMAN_NUMBERS.get(word) or _ENDING.sub("", word)


class Terms:
    def __init__(self) -> None:
        tables = read_resource("registry/terms.toml")
        self._words = word_classes(tables["words"])
        self._synonyms = Phrases(tables["synonyms"], {}, ())
        phrases = (words for listed in tables["synonyms"].values() for words in phrase_words(listed, {}))
        self._synonym_words = frozenset[str]().union(*chain.from_iterable(phrases), *self._words.values())
        self.codes = frozenset(tables["terms"])
        terms, heads = [], set()
        for code, listed in (*tables["terms"].items(), (NO_TUMOUR, tables["other"]["not_tumours"])):
            for words, _, sites in (term.partition("@") for term in listed.split(",") if term.strip()):
                stems = [stem for stem, _, _ in self._stems(words.split())]
                terms.append(Term(code, frozenset(stems), sites.strip()))
                heads |= {stems[0]} if code else set()
        #: The stems of the nouns that name a tumour.
        self._heads = frozenset(heads)
        counts = Counter(stem for term in terms for stem in term.stems)
        self._vocabulary = frozenset(counts)
        #: By their first two letters, which no slip changes, and their length.
        self._by_opening = defaultdict(list)
        for stem in self._vocabulary:
            self._by_opening[stem[:2], len(stem)].append(stem)
        #: The words that may end or turn a description, besides nouns and numbers.
        self._pivots = self._words["denial"] | self._words["resuming"] | self._words["turning"]
        self._by_rarest = defaultdict(list)
        for term in terms:
            self._by_rarest[min(term.stems, key=lambda stem: (counts[stem], stem))].append(term)
        self._openings = Phrases(
            {k: v for k, v in tables["synonyms"].items() if stem_of(k.split()[0]) in heads}, {}, ()
        )
        self.may_open = memoized(self._may_open)
        self.respelt = memoized(self._respelt)

    def _may_open(self, word: str) -> bool:
        """Return whether a term may begin with this token."""
        return stem_of(word) in self._heads or self._openings.begins_with(word) or word == "ca"

    def is_qualifier(self, word: str) -> bool:
        """Return whether a token can only go on with a tumour's name, as "lobulillar" does."""
        return len(word) > 3 and self.is_known(word) and not self.may_open(word) and word not in self._words["turning"]

    def is_noun(self, stem: str) -> bool:
        return stem in self._heads

    def is_known(self, word: str) -> bool:
        return stem_of(word) in self._vocabulary or word in self._synonym_words

    def _respelt(self, word: str) -> str:
        """Return the one listed stem that is a single slip of the keyboard from a word, or else the word."""
        stem = stem_of(word)
        if not _SHORTEST_MISSPELT <= len(stem) <= _LONGEST_TERM_WORD or self.is_known(word):
            return word
        rivals = (self._by_opening.get((stem[:2], len(stem) + change), ()) for change in (-1, 0, 1))
        near = [listed for listed in chain.from_iterable(rivals) if _is_one_slip_apart(stem, listed)]
        return f"{min(near)}a" if len(near) == 1 else word

    def _stems(self, words: Sequence[str]) -> list[tuple[str, str, int]]:
        """Return the stem, the word and the place of each word that counts, with synonyms replaced.

        "No" is joined to the next word, so that "no escamoso" is never read as "escamoso".
        """
        placed, ignored = [*zip(map(stem_of, words), words, count(), strict=False)], self._words["ignored"]
        for match in reversed(self._synonyms.find(words, bool)):
            placed[match.start : match.stop] = [(stem_of(word), word, match.stop - 1) for word in match.kind.split()]
        stems = [entry for entry in placed if entry[1] not in ignored]
        for number in range(len(stems) - 1) if "no" in map(itemgetter(0), stems) else ():
            if number + 1 < len(stems) and stems[number][0] == "no":
                stem, word, place = stems[number + 1]
                if word.isalpha() and word not in self._words["after_a_denial"]:
                    stems[number : number + 2] = [(f"no {stem}", f"no {word}", place)]
        return stems

    def describe(self, forms: Sequence[str], respelt: int = 0) -> Description:
        """Read the words from a tumour's noun on. The first `respelt` of them are allowed a slip of the keyboard."""
        words = [*map(fold, forms)]
        words[:respelt] = map(self.respelt, words[:respelt])
        description, classes, previous = Description(), self._words, ""
        heads, pivots, is_own, current = self._heads, self._pivots, True, description.own
        for number, (stem, word, place) in enumerate(self._stems(words)):
            if stem not in heads and word not in pivots and not stem.isdigit():
                current.setdefault(previous := stem, place)
                continue
            is_noun = number > 0 and stem in heads
            is_next_tumour = is_noun and (stem in description.own or words[place - 1] in ("y", "e", "o"))
            if word in classes["denial"] or is_next_tumour:
                break
            if word in classes["resuming"]:
                is_own |= words[place - 1] == ","
                current = description.own if is_own else description.aside
                continue
            if is_own and (is_noun or word in classes["turning"]):
                is_own, current, description.turn = False, description.aside, description.turn or stem
            # A number is part of a name only straight after one of its words: "grado 2", but not "de 2 cm".
            is_measure = stem.isdigit() and (
                previous not in self._vocabulary or not classes["unit"].isdisjoint(words[place + 1 : place + 4])
            )
            previous = "" if is_measure else stem
            if not is_measure:
                current.setdefault(stem, place)
        return description

    def matching(self, description: Description) -> list[Term]:
        """Return the terms that a description has all the words of, best first.

        A term may take words from the aside only if it names the turn, as "extensión superficial" does.
        """
        if not description.own:
            return []
        noun, own = next(iter(description.own)), set(description.own)
        # An adenocarcinoma is a carcinoma, and "cáncer" stands for one in "cáncer escamoso".
        broader = {"carcinom"} if noun in ("adenocarcinom", "cancer", "microcarcinom") else set()
        own |= broader
        places = description.aside | description.own
        stems, found = own.union(places), []
        for stem in self._by_rarest.keys() & stems:
            for term in self._by_rarest[stem]:
                if term.stems <= own or (description.turn in term.stems and term.stems <= stems):
                    is_narrower = len(term.stems) > 1 and (noun == "cancer" or term.code >= "8140")
                    if noun in term.stems or (broader <= term.stems and broader and (is_narrower or term.sites)):
                        found.append(term)
        return sorted(found, key=lambda term: term.rank(places), reverse=True)


def best_at(terms: Sequence[Term], site: str) -> Term | None:
    return next((term for term in terms if not term.sites or is_among(site, term.sites)), None)


def _is_one_slip_apart(typed: str, listed: str) -> bool:
    """Return whether one letter was dropped, added, changed or swapped with the next, short of the word's very end."""
    cut = next((place for place, pair in enumerate(zip(typed, listed, strict=False)) if pair[0] != pair[1]), None)
    if cut is None:
        # One word begins the other. A letter that is missing at the end counts only if it is a doubled one.
        return len(typed) > len(listed) or listed[-1] == listed[-2]
    rest, wanted = typed[cut:], listed[cut:]
    is_swap = rest[1:2] + rest[0] + rest[2:] == wanted
    return is_swap or rest[1:] == wanted or (wanted[0] in ascii_lowercase and wanted[1:] in (rest, rest[1:]))


@cache
def bundled_terms() -> Terms:
    return Terms()


# MERGED A mention's code as a registry records it.


def tables() -> Mapping[str, Any]:
    return read_resource("registry/morphology.toml")


def recorded(code: str) -> str:
    """Without the grade. A metastasis has the behaviour of its primary."""
    return code[:5] + ("3" if code[5] in "69" else code[5])


@cache
def usual_sites(morphology: str) -> list[str]:
    """The site that the type implies comes first."""
    return next((sites.split() for types, sites in tables()["sites"].items() if is_among(morphology, types)), [])


@cache
def site_of_origin(morphology: str, site: str) -> str:
    if is_among(morphology, tables()["marrow"]):
        return "C42.1"
    return next((its["site"] for its in _origins(morphology) if is_among(site, its["stated"])), site)


@cache
def _origins(morphology: str) -> list[dict[str, str]]:
    return [its for its in tables()["origins"] if is_among(morphology, its["types"])]


@cache
def in_current_edition(code: str) -> str:
    """Return the ICD-O-3.2 morphology of a model's code, which may be of an earlier edition."""
    morphology, listed = recorded(code), bundled_terms().codes
    if moved := tables()["moved"].get(morphology) or tables()["moved"].get(morphology[:4]):
        return str(moved)
    if morphology in listed or (
        morphology[5] == "2" and f"{morphology[:4]}/3" in listed and may_be_in_situ(morphology)
    ):
        return morphology
    # The same histology with the nearest behaviour, or else the least specific of its family.
    histologies = (morphology[:4], f"{morphology[:3]}0", "8000")
    behaviours = {"0": "013", "1": "130"}.get(morphology[5], "310")
    return next(code for histology in histologies for its in behaviours if (code := f"{histology}/{its}") in listed)


def may_be_in_situ(morphology: str) -> bool:
    return is_among(morphology, "8000-8579 8720-8790")


def with_stated_behaviour(morphology: str, stems: Collection[str]) -> str:
    """Apply rule F of ICD-O: the behaviour that the report states overrides the listed one."""
    histology, behaviour = morphology[:4], morphology[5]
    if may_be_in_situ(morphology) and behaviour in "23":
        if "microinvasor" in stems or ("invasor" in stems and histology != "8077"):
            return as_invasive(morphology, "microinvasor" in stems)
        if "situ" in stems or "no invasor" in stems:
            return f"{histology}/2"
    if behaviour in "01" and "malign" in stems and "potencial" not in stems:
        return f"{histology}/3"
    return f"{histology}/0" if "benign" in stems and behaviour != "2" and not may_be_in_situ(morphology) else morphology


def as_invasive(morphology: str, is_microinvasive: bool) -> str:
    """Any invasion makes a tumour /3. The names of squamous lesions in situ have no such code of their own."""
    if is_among(morphology, "8077 8080-8081") or (morphology[:4] == "8070" and is_microinvasive):
        return "8076/3" if is_microinvasive else "8070/3"
    return f"{morphology[:4]}/3"
