"""Finding the assertion cues of `cues.toml` in a sentence, and the words that each cue governs."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from codifica.core.resources import read_resource
from codifica.core.task import LocalRules
from codifica.text.phrases import Match, Phrases, lookup_tokens, token, word_classes
from codifica.text.segmentation import Segment
from codifica.text.words import Words

#: The token for each word of a mention, so that none is taken for a cue.
MASK = "_"
#: The tokens for a dash or a bar, and for a slash, between two phrases rather than inside a word.
DASH, SLASH = "–", "\u2215"
FULL_STOPS = frozenset(".;!")
CLAUSE_MARKS = FULL_STOPS | frozenset(f",:()?{DASH}{SLASH}")
#: The marks that a passage leaves out, so that "s'observa", "no-Hodgkin" and "T.A.C." read as their words.
_UNREAD_MARKS = frozenset(".'-")
_BOX_OPENING = re.compile(r"[\[(☐□☒☑](?:(?<![\[(])|[ \]xX])")
_BOX = re.compile(
    r"(?i)(?:(?P<empty>\[ *\]|\( +\)|[☐□])(?P<answer> *(s[ií]|no|presente|ausente)\b(?! se))?|[\[(] ?x ?[\])]|[☒☑])"
)
_ADJUNCT_OPENERS = ("en", "con", "por", "tras", "mediante", "segun")
#: A list's header is read with each item, and so only its end.
_LONGEST_HEADER = 30
_LONGEST_SCOPE = 24
_LONGEST_LIST_ITEM = 5
_LONGEST_ASIDE = 10
#: How far a cue reaches back over a noun phrase, and over a field's label.
_LONGEST_SUBJECT, _LONGEST_LABEL = 6, 14
_CONJUNCTIONS = frozenset({"ni", "o", "u"})
_DENIALS = ("negation", "cessation")
_DOUBTS = ("uncertainty", "differential")
#: The kinds of cue that end the scope of each flag.
_ENDED_BY = {
    "negated": (*_DENIALS, *_DOUBTS, "termination"),
    "uncertain": (*_DENIALS, "termination"),
    "historical": ("termination", "present", "family", "suggestion", *_DOUBTS),
    "hypothetical": (*_DENIALS, "termination", "suggestion", *_DOUBTS),
}
_BACKWARD_FLAGS = {
    "post_negation": "negated",
    "post_negative": "negated",
    "post_uncertainty": "uncertain",
    "post_suggestion": "uncertain",
    "post_confirmation": "confirmed",
    "post_historical": "historical",
}
_Cues = tuple[dict[str, frozenset[str]], Phrases]


@lru_cache(maxsize=8)
def cues_with(rules: LocalRules) -> _Cues:
    """Return the word classes and the cue phrases of `cues.toml`, with a user's own cues."""
    lists = read_resource("pipeline/cues.toml")
    classes = word_classes(lists["words"])
    local = [(kind, [word for word in lookup_tokens(cue) if word not in _UNREAD_MARKS]) for kind, cue in rules.cues]
    return classes, Phrases(lists["cues"], classes, local)


class Passage:
    """A sentence as plain tokens, with their cues. Each segment but the last is read as the label of the next."""

    def __init__(self, words: Words, segments: Sequence[Segment], masked: Container[int], cues: _Cues) -> None:
        self.classes, phrases = cues
        self.tokens: list[str] = []
        #: The same tokens, with the mentions' words in place of their masks.
        self.unmasked: list[str] = []
        #: Each word's place among the tokens.
        self.places: dict[int, int] = {}
        for segment in segments[:-1]:
            self._read(words, segment.body[-_LONGEST_HEADER:], segment.values, masked)
            self._separate()
        self._read(words, segments[-1].body, segments[-1].values, masked)
        self._add(".")
        self.cues = {cue.start: cue for cue in phrases.find(self.tokens, self._ends_clause)}

    def is_any(self, word: str, *class_names: str) -> bool:
        return any(word in self.classes[name] for name in class_names)

    def has_cue(self, place: int, *kinds: str) -> bool:
        return place in self.cues and self.cues[place].kind in kinds

    def _add(self, mark: str) -> None:
        self.tokens.append(mark)
        self.unmasked.append(mark)

    def _separate(self) -> None:
        if self.tokens[-1:] != [":"]:
            self._add(":")

    def _read(self, words: Words, span: range, values: Iterable[int], masked: Container[int]) -> None:
        values, boxes = set(values), _check_boxes(words, span)
        tokens, unmasked, places = self.tokens, self.unmasked, self.places
        for word, plain in enumerate(map(token, words.forms[span.start : span.stop]), span.start):
            if values:
                if ":" in tokens[-5:-1] and self._opens_next_field(words, word, values):
                    self._add(DASH)
                elif word in values:
                    self._separate()
            places[word] = len(tokens)
            if word in masked:
                tokens.append(MASK)
                unmasked.append(plain)
            elif word in boxes:
                tokens += boxes[word]
                unmasked += boxes[word]
            elif plain.isalnum() or (plain := _mark(words, word, plain)):
                tokens.append(plain)
                unmasked.append(plain)

    def _opens_next_field(self, words: Words, word: int, values: Container[int]) -> bool:
        """Return whether a word begins another field, as "Metástasis" does in "Necrosis: no Metástasis: sí"."""
        follows_no = words.forms[word].istitle() and self.tokens[-2:] == [":", "no"] and len(self.tokens) > 2
        return self.tokens[-1] != ":" and (word in values or follows_no)

    def _ends_clause(self, place: int) -> bool:
        """Return whether a clause ends at a token, or only an adjunct is left: "no se identifica en los cortes"."""
        word = self.tokens[place]
        if word == "," and self.tokens[place - 1] in self.classes["verb"]:
            return self.tokens[place + 1] not in (*_ADJUNCT_OPENERS, "a", "ni")
        if word not in _ADJUNCT_OPENERS:
            # A colon opens what follows: "no se observa: atipia".
            return word in CLAUSE_MARKS and word != ":"
        for word in self.tokens[place + 1 : place + 10]:
            if word in CLAUSE_MARKS:
                return word not in ":,"
            if word == MASK or self.is_any(word, "other_subject", "evidence", "earlier"):
                break
        return False


def _check_boxes(words: Words, span: range) -> dict[int, tuple[str, ...]]:
    """Return the tokens for the words of a form's boxes. An unticked answer is left out, and a finding is denied."""
    readings: dict[int, tuple[str, ...]] = {}
    # The search for an opening is much faster, and most sentences have none.
    if span and _BOX_OPENING.search(words.text, *words.offsets(span)):
        for match in _BOX.finditer(words.text, *words.offsets(span)):
            box = words.touching(*match.span())
            readings |= dict.fromkeys(box, ())
            if not match["answer"]:
                readings[box.start] = (DASH, "sin") if match["empty"] else (DASH,)
    return readings


def _mark(words: Words, word: int, plain: str) -> str:
    """Return the token for a number or a punctuation mark, or an empty one for a mark that plays no part."""
    start = words.starts[word]
    if plain == "(" and words.text[start + 1 : start + 3] in ("-)", "−)") and words.forms[word - 1] == ":":
        # The sign is a field's whole answer.
        return ""
    if plain in ("#", ")", "(", "%"):
        return plain
    before, after = words.text[start - 1 : start], words.text[start + 1 : start + 2]
    if plain in ("...", "_", "=", "*", "[", "]") or (plain in ",:" and before.isdigit() and after.isdigit()):
        return ""
    if plain in "-−" and before + after == "()":
        return "negativo"
    is_spaced = before.isspace() and after.isspace()
    if plain == "/" and is_spaced and not words.forms[word - 1].isdigit():
        return SLASH
    if plain in "|—" or (plain in "-–" and is_spaced):
        return DASH
    return "" if plain in _UNREAD_MARKS else plain


class Scope(NamedTuple):
    """The tokens that a cue governs. `flag` is one of the record's, or `confirmed`, which takes a doubt back."""

    flag: str
    tokens: range
    cue: Match

    @property
    def is_backward(self) -> bool:
        return self.tokens.start < self.cue.start


def find_scopes(passage: Passage) -> Iterator[Scope]:
    """Yield the scope of each cue that has one, in order, and then those of the counts of zero."""
    denied_until = confirmed_until = 0
    for cue in passage.cues.values():
        kind = cue.kind
        if kind in _DENIALS:
            scope = _forward(passage, cue, "negated")
            denied_until = scope.tokens.stop
            yield scope
        elif kind == "confirmation":
            confirmed_until = cue.stop + 5
        elif kind in ("suggestion", "post_suggestion") and cue.start < max(denied_until, confirmed_until):
            continue
        elif kind in _DOUBTS or (kind == "suggestion" and not _is_plan(passage, cue)):
            yield _forward(passage, cue, "uncertain")
        elif kind == "versus" and _has_rival(passage, cue):
            yield from (_backward(passage, cue, "uncertain"), _forward(passage, cue, "uncertain"))
        elif kind in _BACKWARD_FLAGS:
            yield _backward(passage, cue, _BACKWARD_FLAGS[kind])
        elif kind in ("historical", "hypothetical"):
            yield _forward(passage, cue, kind)
        elif kind == "family":
            yield from _family(passage, cue)
        elif kind == "date":
            yield from _dated(passage, cue)
    if "0" in passage.tokens or "cero" in passage.tokens or "ninguno" in passage.tokens:
        yield from _counted_none(passage)


def _is_plan(passage: Passage, cue: Match) -> bool:
    """Return whether a suggestion proposes a procedure, as in "se sugiere biopsia", rather than a diagnosis."""
    words = [word for word in passage.tokens[cue.stop : cue.stop + 3] if word not in passage.classes["determiner"]]
    is_proposal = not passage.classes["proposal"].isdisjoint(passage.tokens[cue.start : cue.stop])
    return is_proposal and not passage.classes["procedure"].isdisjoint(words[:1])


def _has_rival(passage: Passage, cue: Match) -> bool:
    """Return whether a cue weighs two diagnoses, which "frente a" does only after a diagnosis."""
    before = passage.tokens[max(cue.start - 4, 0) : cue.start]
    return passage.tokens[cue.start] != "frente" or any(word == MASK or word.endswith("oma") for word in before)


def _forward(passage: Passage, cue: Match, flag: str) -> Scope:
    """Return the scope that runs from a cue to the end of its clause or its list."""
    tokens, classes, start = passage.tokens, passage.classes, cue.stop
    is_list = cue.kind in ("differential", "historical") or tokens[start - 1] == ":"
    # Until the cue has its object, a colon or an aside does not end it. Before its verb, nor does a verb.
    lacks_object = lacks_verb = True
    in_adjunct = False
    place, limit = start, min(start + _LONGEST_SCOPE, len(tokens))
    while place < limit:
        word = tokens[place]
        after_verb = place > start and lacks_verb and tokens[place - 1] in classes["verb"]
        if word in CLAUSE_MARKS:
            is_awaited = place == start or in_adjunct or cue.kind == "differential"
            expects_aside = after_verb or (word == "(" and place == start)
            if word == ":" and (is_awaited or _is_open(passage, place, lacks_object)):
                is_list, lacks_object, in_adjunct, lacks_verb = True, False, False, False
                limit = min(place + 2 * _LONGEST_SCOPE, len(tokens))
            elif word in ",(" and lacks_object and (end := _aside_end(passage, place, expects_aside)):
                place = end
            elif not _joins_items(passage, cue, place, is_list, flag):
                break
        elif place > start and not (after_verb and word == "en") and _ends(passage, place, flag, is_list, lacks_verb):
            break
        else:
            in_adjunct = (in_adjunct or (after_verb and word == "en")) and word != MASK
            lacks_verb = lacks_verb and passage.is_any(word, "auxiliary", "verb", "participle")
            if lacks_object and not lacks_verb:
                is_frame = word in ("de", "d", "para") or word in classes["evidence"] or word in classes["determiner"]
                lacks_object = is_frame or place in passage.cues
        place += 1
    return Scope(flag, range(start, min(place, limit)), cue)


def _is_open(passage: Passage, colon: int, lacks_object: bool) -> bool:
    """Return whether what a cue governs is still to come after a colon."""
    classes, before = passage.classes, passage.tokens[max(colon - 2, 0) : colon]
    is_closed = before[-1] in classes["evidence"] and classes["incomplete"].isdisjoint(before)
    return before[-1] in classes["preposition"] or (lacks_object and not is_closed)


def _joins_items(passage: Passage, cue: Match, place: int, is_list: bool, flag: str) -> bool:
    mark = passage.tokens[place]
    if is_list or (mark == SLASH and flag == "uncertain"):
        return mark in (",", DASH, SLASH)
    return mark == "," and _list_goes_on(passage, cue, place)


def _ends(passage: Passage, place: int, flag: str, is_list: bool, lacks_verb: bool) -> bool:
    """Return whether a word ends a scope, as some cues do, and the verb of another statement."""
    tokens, classes = passage.tokens, passage.classes
    word, cue = tokens[place], passage.cues.get(place)
    if cue and cue.kind in _ENDED_BY[flag]:
        before = tokens[max(place - 3, 0) : place]
        if word == "por" and cue.stop == place + 1:
            return flag == "negated" and not classes["involvement"].intersection(before)
        if word == "con":
            return not ((is_list and flag == "uncertain") or tokens[place + 1] in classes["article"])
        return word != "ni" and not (is_list and word == "y" and flag == "uncertain" and tokens[place + 1] != "se")
    may_be_verb = word in classes["verb"] or word in classes["predicate"]
    if lacks_verb or not may_be_verb or tokens[place - 1] in (*_CONJUNCTIONS, "que", "si"):
        return False
    is_noun = passage.is_any(tokens[place - 1], "determiner", "preposition") or tokens[place + 1] in ("de", "d")
    is_verb = word in classes["verb"] and not is_noun and not (is_list and flag == "uncertain")
    return is_verb or (word in classes["predicate"] and flag != "historical")


def _aside_end(passage: Passage, opening: int, awaits_object: bool) -> int | None:
    """Return the place of the mark that closes an aside, as in "no se observan, en estos cortes, metástasis"."""
    tokens = passage.tokens
    for place in range(opening + 2, min(opening + _LONGEST_ASIDE, len(tokens) - 1)):
        if tokens[place] in CLAUSE_MARKS or tokens[place] == MASK:
            is_closed = tokens[place] == ("," if tokens[opening] == "," else ")")
            return place if is_closed and (awaits_object or tokens[place + 1] == "de") else None
    return None


def _list_goes_on(passage: Passage, cue: Match, comma: int) -> bool:
    """Return whether a comma is in a list that a conjunction closes. After a bare "no" or "sin", "y" closes none."""
    tokens, length = passage.tokens, 0
    takes_and = cue.stop - cue.start > 1 or tokens[cue.start] not in ("no", "sin", "ni")
    for place in range(comma + 1, len(tokens))[: 2 * _LONGEST_SCOPE]:
        word = tokens[place]
        if word in _CONJUNCTIONS or (takes_and and word in ("y", "e") and place not in passage.cues):
            return True
        length = 0 if word == "," else length + 1
        if word in FULL_STOPS or word == ":" or place in passage.cues or length > _LONGEST_LIST_ITEM:
            break
    return False


def _backward(passage: Passage, cue: Match, flag: str) -> Scope:
    """Return the scope over the noun phrase before a cue, or over the whole label of the field that it answers."""
    tokens, stop = passage.tokens, cue.start
    while stop and tokens[stop - 1] in passage.classes["linking"]:
        stop -= 1
    # "Una metástasis que no se veía" is there.
    if tokens[cue.start - 1 : cue.start + 1] == ["que", "no"] and flag == "negated":
        return Scope(flag, range(0), cue)
    is_answer = ":" in tokens[stop : cue.start + 1]
    # "Melanoma, a descartar" and "melanoma (probable)", but not "melanoma, negativo".
    if stop and not is_answer and tokens[stop - 1] in ("(" if cue.kind == "post_negative" else ",("):
        stop -= 1
    start, depth = stop, 0
    while start > max(stop - (_LONGEST_LABEL if is_answer else _LONGEST_SUBJECT), 0):
        word, earlier = tokens[start - 1], passage.cues.get(start - 1)
        depth += (word == ")") - (word == "(")
        is_mark = word in CLAUSE_MARKS and word not in "()" and not depth and not (word == SLASH and is_answer)
        if depth < 0 or is_mark or (earlier and earlier.kind != "pseudo" and not is_answer):
            break
        start -= 1
    return Scope(flag, range(start, stop), cue)


def _family(passage: Passage, cue: Match) -> Iterator[Scope]:
    """Yield the scope after the name of a relative, and the scope before it if the relative is named last."""
    tokens = passage.tokens
    # "Hija de madre diabética" is the patient.
    if tokens[cue.start] in ("hijo", "hija") and tokens[cue.stop] == "de" and passage.has_cue(cue.stop + 1, "family"):
        return
    link = cue.start - 1
    while link >= 0 and passage.is_any(tokens[link], "determiner", "number", "possessive"):
        link -= 1
    before = tokens[link] if link >= 0 else "."
    stop = _family_end(passage, cue, is_subject=before in CLAUSE_MARKS or before in ("y", "que"))
    yield Scope("family", range(cue.stop, stop), cue)
    # "Melanoma en su madre", "melanoma (madre)" and "melanoma: madre".
    if before in ("en", "(") or (before in (":", DASH) and MASK not in tokens[cue.stop : stop]):
        start = link
        while start > max(link - _LONGEST_LABEL, 0):
            if tokens[start - 1] in CLAUSE_MARKS or passage.has_cue(start - 1, "patient", "present"):
                break
            start -= 1
        yield Scope("family", range(start, link), cue)


def _family_end(passage: Passage, cue: Match, is_subject: bool) -> int:
    """Return where a sentence turns to the patient. A relative who is its subject first gets one statement."""
    tokens, has_statement = passage.tokens, False
    places = range(cue.stop, len(tokens))[: 3 * _LONGEST_SCOPE]
    for place in places:
        word = tokens[place]
        # As in "la madre de la paciente".
        is_owner = word == "paciente" and not {"de", "del"}.isdisjoint(tokens[max(place - 2, 0) : place])
        if word in ("personal", "personales") or (passage.has_cue(place, "patient") and not is_owner):
            return place
        is_predicate = word in passage.classes["predicate"] and tokens[place - 1] in (",", "es", "fue")
        is_new = passage.has_cue(place, "present") or word == "presenta" or (is_predicate and not is_subject)
        if is_new and (has_statement or (not is_subject and place > cue.stop + 1)):
            return place
        has_statement |= word in (MASK, "con")
    return places.stop


def _dated(passage: Passage, cue: Match) -> Iterator[Scope]:
    """Yield a scope over the mention before a date, or else the one after it, unless the present comes between."""
    tokens = passage.tokens
    # A bare year dates only what it stands beside. In "(OMS 2016)" it is an edition.
    is_beside = tokens[cue.start - 1] in ("(", ",", MASK)
    if tokens[cue.start] == "yyyy" and (not is_beside or tokens[cue.start - 2] in passage.classes["classification"]):
        return
    for places in (range(cue.start - 1, -1, -1), range(cue.stop, len(tokens))):
        for place in places[:_LONGEST_LABEL]:
            if tokens[place] == MASK:
                yield Scope("historical", range(place, place + 1), cue)
                return
            is_present = tokens[place] in passage.classes["verb"] and tokens[place].endswith(("a", "an", "e", "en"))
            if tokens[place] in FULL_STOPS or is_present or passage.has_cue(place, "present"):
                break


def _counted_none(passage: Passage) -> Iterator[Scope]:
    """Yield the scopes of counts such as "0/12" and "0 de 15", which deny what they count and nothing else."""
    tokens, classes = passage.tokens, passage.classes
    for place, word in enumerate(tokens[:-2]):
        if word not in ("0", "cero", "ninguno") or tokens[place - 1] in ("n", "pn", "m", "t", "#"):
            continue
        if tokens[place + 1] not in ("/", "de", *classes["node"]):
            continue
        cue = Match("count", place, place + 1)
        limit = place + 1 + _LONGEST_SCOPE
        stop = next(at for at in range(place + 1, len(tokens)) if tokens[at] in CLAUSE_MARKS or at == limit)
        names_nodes = bool(classes["node"].intersection(tokens[place:stop]))
        if names_nodes:
            stop = next((at for at in range(place, stop) if tokens[at] in ("y", "en", "pero")), stop)
            yield Scope("negated", range(place + 1, stop), cue)
        link = tokens[place - 1] if place else ""
        label = _backward(passage, Match("count", place - (link == "en"), place + 1), "negated").tokens
        counted = [at for at in label if passage.unmasked[at] in classes["counted"]]
        if counted and link != ",":
            yield Scope("negated", range(counted[0], label.stop), cue)
        elif link == "en" or (link == ":" and not names_nodes):
            yield Scope("negated", label, cue)
