"""Reading a diagnosis as a morphology of ICD-O-3.2, by the terms of `terms.toml`, and the sites that it implies.

A term is a set of words, so their order plays no part (compare rule J). Only the words that are affirmed of the tumour
itself count: not those that are denied, nor those of a component or of what the tumour invades.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import NamedTuple

from codifica.core.resources import read_resource
from codifica.registry.codes import group_breadth, is_among, is_listed, rules
from codifica.text.phrases import Phrases, phrase_words, word_classes
from codifica.text.words import fold, memoized

#: The histologies that can be in situ: carcinomas and melanomas.
MAY_BE_IN_SITU = "8000-8579 8720-8790"
_ROMAN_NUMBERS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_GENDER_AND_NUMBER = re.compile(r"(?<=[a-z]{3})(?:[aeo]s?|s)$")
_SHORTEST_MISSPELT, _LONGEST_TERM_WORD = 7, 30


class Term(NamedTuple):
    """A name of a morphology. If `sites` is not empty, the name has this code only at those sites."""

    #: Empty for a lesion that is no tumour, though its name looks like one's.
    code: str
    stems: frozenset[str]
    sites: str

    def rank(self, places: Mapping[str, int]) -> tuple[float, bool, int, str]:
        """Rank highest the most specific term, then the one whose words come first, then the highest code (rule K)."""
        length = len(self.stems) + 0.5 * bool(self.sites) + 0.1 * ("adenocarcinom" in self.stems)
        is_specific = not self.code or not group_breadth(self.code)
        return length, is_specific, -sum(places.get(stem, 0) for stem in self.stems), self.code


@dataclass
class Description:
    """The stems of the words that describe one tumour, each with its place among the words that were read."""

    #: The stems that are affirmed of the tumour itself.
    affirmed: dict[str, int] = field(default_factory=dict)
    #: The stems that are said of a component, of what the tumour invades, or of the next tumour.
    aside: dict[str, int] = field(default_factory=dict)
    first_aside: str | None = None

    def morphology(self, term: Term) -> str:
        """Return a matching term's morphology. By rule F, a behaviour that is stated overrides the listed one."""
        stems = (self.affirmed | self.aside if self.first_aside in term.stems else self.affirmed).keys() - term.stems
        morphology = as_recorded(term.code)
        histology, behaviour, may_be_in_situ = morphology[:4], morphology[5], is_among(morphology, MAY_BE_IN_SITU)
        if may_be_in_situ and behaviour in "23":
            if "microinvasor" in stems or ("invasor" in stems and histology != "8077"):
                return as_invasive(morphology, "microinvasor" in stems)
            if "situ" in stems or "no invasor" in stems:
                return f"{histology}/2"
        if behaviour in "01" and "malign" in stems and "potencial" not in stems:
            return f"{histology}/3"
        return f"{histology}/0" if "benign" in stems and behaviour != "2" and not may_be_in_situ else morphology


@memoized
def _term_stem(word: str) -> str:
    """Return a folded word without its gender and number, or a Roman numeral as a digit."""
    return _ROMAN_NUMBERS.get(word) or _GENDER_AND_NUMBER.sub("", word)


class Terms:
    """The Spanish names of the morphologies, indexed for matching."""

    def __init__(self) -> None:
        tables = read_resource("registry/terms.toml")
        synonyms = tables["synonyms"]
        self.codes = frozenset(tables["terms"])
        self._classes, self._synonyms = word_classes(tables["words"]), Phrases(synonyms, {}, ())
        phrases = chain.from_iterable(phrase_words(listed, {}) for listed in synonyms.values())
        self._other_words = frozenset[str]().union(*chain.from_iterable(phrases), *self._classes.values())
        #: The words that may end a description or begin an aside, besides nouns and numbers.
        self._pivots = self._classes["denial"] | self._classes["resuming"] | self._classes["turning"]
        #: The stems of the nouns that name a tumour.
        self.nouns: set[str] = set()
        terms = []
        for code, listed in (*tables["terms"].items(), ("", tables["other"]["not_tumours"])):
            for words, _, sites in (term.partition("@") for term in listed.split(",") if term.strip()):
                stems = [stem for stem, _, _ in self._stems(words.split())]
                terms.append(Term(code, frozenset(stems), sites.strip()))
                self.nouns.update(stems[:1] if code else ())
        self._stem_counts = Counter(stem for term in terms for stem in term.stems)
        self._by_rarest_stem, self._by_opening = defaultdict(list), defaultdict(list)
        for term in terms:
            self._by_rarest_stem[min(term.stems, key=lambda stem: (self._stem_counts[stem], stem))].append(term)
        # A typing error is not looked for in a stem's first two letters.
        for stem in self._stem_counts:
            self._by_opening[stem[:2], len(stem)].append(stem)
        of_nouns = {words: listed for words, listed in synonyms.items() if _term_stem(words.split()[0]) in self.nouns}
        self._noun_synonyms = Phrases(of_nouns, {}, ())
        self.may_begin, self.respell = memoized(self._may_begin), memoized(self._respell)

    def _may_begin(self, word: str) -> bool:
        """Return whether a tumour's name may begin with a word."""
        return _term_stem(word) in self.nouns or self._noun_synonyms.begins_with(word) or word == "ca"

    def is_qualifier(self, word: str) -> bool:
        """Return whether a word can only go on with a tumour's name, as "lobulillar" does."""
        return len(word) > 3 and self.is_known(word) and not (self.may_begin(word) or word in self._classes["turning"])

    def is_known(self, word: str) -> bool:
        return _term_stem(word) in self._stem_counts or word in self._other_words

    def _respell(self, word: str) -> str:
        """Return the only listed word that is one typing error from a word, or else the word itself."""
        stem = _term_stem(word)
        if not _SHORTEST_MISSPELT <= len(stem) <= _LONGEST_TERM_WORD or self.is_known(word):
            return word
        similar = (self._by_opening.get((stem[:2], len(stem) + change), ()) for change in (-1, 0, 1))
        near = [listed for listed in chain.from_iterable(similar) if _is_one_typo_apart(stem, listed)]
        return f"{near[0]}a" if len(near) == 1 else word

    def _stems(self, words: Sequence[str]) -> list[tuple[str, str, int]]:
        """Return the stem, the word and the place of each word that counts, with synonyms replaced."""
        places: Sequence[int] = range(len(words))
        if matches := self._synonyms.find(words, bool):
            words, places = list(words), list(places)
            for match in reversed(matches):
                words[match.start : match.stop] = synonym = match.kind.split()
                places[match.start : match.stop] = [match.stop - 1] * len(synonym)
        stems: list[tuple[str, str, int]] = []
        ignored, follows_no = self._classes["ignored"], False
        for word, place in zip(words, places, strict=True):
            if word in ignored:
                continue
            stem = _term_stem(word)
            # "No" is joined to the next word, so that "no escamoso" is never read as "escamoso".
            if follows_no and word.isalpha() and word not in self._classes["after_a_denial"]:
                stems[-1], follows_no = (f"no {stem}", f"no {word}", place), False
            else:
                stems.append((stem, word, place))
                follows_no = stem == "no"
        return stems

    def describe(self, forms: Sequence[str], respelt_words: int = 0) -> Description:
        """Read the words from a tumour's noun on, and allow a typing error in the first `respelt_words`."""
        words = list(map(fold, forms))
        words[:respelt_words] = map(self.respell, words[:respelt_words])
        description, classes, nouns, pivots = Description(), self._classes, self.nouns, self._pivots
        current, previous = description.affirmed, ""
        for number, (stem, word, place) in enumerate(self._stems(words)):
            # Most words are plain, and this branch spares them the tests below.
            if stem not in nouns and word not in pivots and not stem.isdigit():
                current.setdefault(previous := stem, place)
                continue
            is_noun = number > 0 and stem in nouns
            is_next_tumour = is_noun and (stem in description.affirmed or words[place - 1] in ("y", "e", "o"))
            if word in classes["denial"] or is_next_tumour:
                break
            if word in classes["resuming"]:
                current = description.affirmed if words[place - 1] == "," else current
                continue
            if is_noun or word in classes["turning"]:
                current, description.first_aside = description.aside, description.first_aside or stem
            # A number is part of a name only straight after one of its words: "grado 2", but not "de 2 cm".
            following = words[place + 1 : place + 4]
            if stem.isdigit() and (previous not in self._stem_counts or not classes["unit"].isdisjoint(following)):
                previous = ""
            else:
                current.setdefault(previous := stem, place)
        return description

    def matching(self, description: Description) -> list[Term]:
        """Return the terms that a description has all the words of, best first."""
        if not description.affirmed:
            return []
        noun, affirmed = next(iter(description.affirmed)), set(description.affirmed)
        # An adenocarcinoma is a carcinoma, and "cáncer" stands for one in "cáncer escamoso".
        if is_carcinoma := noun in ("adenocarcinom", "cancer", "microcarcinom"):
            affirmed.add("carcinom")
        places = description.aside | description.affirmed
        stems, terms = affirmed.union(places), []
        for stem in self._by_rarest_stem.keys() & stems:
            for term in self._by_rarest_stem[stem]:
                # A term may take words from the aside only if it has the first, as "extensión superficial" does.
                if term.stems <= affirmed or (description.first_aside in term.stems and term.stems <= stems):
                    is_narrower = term.sites or (len(term.stems) > 1 and (noun == "cancer" or term.code >= "8140"))
                    if noun in term.stems or (is_carcinoma and "carcinom" in term.stems and is_narrower):
                        terms.append(term)
        return sorted(terms, key=lambda term: term.rank(places), reverse=True) if len(terms) > 1 else terms


def _is_one_typo_apart(typed: str, listed: str) -> bool:
    """Return whether one letter was dropped, added, changed or swapped with the next, short of the word's very end."""
    cut = next((place for place, pair in enumerate(zip(typed, listed, strict=False)) if pair[0] != pair[1]), None)
    if cut is None:
        # One word begins the other. A letter that is missing at the end counts only if it is a doubled one.
        return len(typed) > len(listed) or listed[-1] == listed[-2]
    rest, wanted = typed[cut:], listed[cut:]
    is_swap = rest[1:2] + rest[0] + rest[2:] == wanted
    return is_swap or rest[1:] == wanted or ("a" <= wanted[0] <= "z" and wanted[1:] in (rest, rest[1:]))


bundled_terms = cache(Terms)


def as_recorded(code: str) -> str:
    """Return a morphology without its grade, and with /3 for /6 and /9, which registries do not use."""
    return code[:5] + ("3" if code[5] in "69" else code[5])


@cache
def in_current_edition(code: str) -> str:
    """Return the ICD-O-3.2 morphology of a model's code, which may be of an earlier edition."""
    morphology, listed = as_recorded(code), bundled_terms().codes
    histology, behaviour = morphology[:4], morphology[5]
    if moved := rules()["moved"].get(morphology) or rules()["moved"].get(histology):
        return str(moved)
    if morphology in listed or (behaviour == "2" and f"{histology}/3" in listed and is_among(code, MAY_BE_IN_SITU)):
        return morphology
    # Take the same histology with the nearest behaviour, or else the least specific of its family.
    behaviours = {"0": "013", "1": "130"}.get(behaviour, "310")
    nearest = (f"{digits}/{digit}" for digits in (histology, f"{histology[:3]}0", "8000") for digit in behaviours)
    return next(candidate for candidate in nearest if candidate in listed)


def as_invasive(morphology: str, is_microinvasive: bool) -> str:
    """Return a morphology with /3. The squamous lesions in situ have no such code, and become squamous carcinoma."""
    if is_among(morphology, "8077 8080-8081") or (morphology[:4] == "8070" and is_microinvasive):
        return "8076/3" if is_microinvasive else "8070/3"
    return f"{morphology[:4]}/3"


@cache
def usual_sites(morphology: str) -> list[str]:
    """Return the sites at which a morphology is usual. The first is coded where the text states none (rule H)."""
    return next((sites.split() for types, sites in rules()["sites"].items() if is_among(morphology, types)), [])


@cache
def site_of_origin(morphology: str, site: str) -> str:
    """Return the part of a stated site that gives rise to a morphology. A leukaemia's is the marrow (rule E)."""
    if is_listed(morphology, "marrow"):
        return "C42.1"
    for stated, origin in _origin_rules(morphology):
        if is_among(site, stated):
            return origin
    return site


@cache
def _origin_rules(morphology: str) -> list[tuple[str, str]]:
    """Return each list of stated sites for which a morphology is coded elsewhere, with the site that it is coded to."""
    return [(rule["stated"], rule["site"]) for rule in rules()["origins"] if is_among(morphology, rule["types"])]
