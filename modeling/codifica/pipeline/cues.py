"""Reading a sentence as plain tokens, and finding the assertion cues of `cues.toml` among them."""

import re
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

from codifica.core.local_rules import LocalRules
from codifica.core.resources import read_resource
from codifica.text.phrases import Phrases, lookup_tokens, token, word_classes
from codifica.text.sections import Segment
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


class Cues:
    """The word classes and the cue phrases of `cues.toml`, with a user's own cues, ready for look-up."""

    def __init__(self, rules: LocalRules) -> None:
        lists = read_resource("pipeline/cues.toml")
        self.words = word_classes(lists["words"])
        local = [(kind, [word for word in lookup_tokens(cue) if word not in _UNREAD_MARKS]) for kind, cue in rules.cues]
        self.phrases = Phrases(lists["cues"], self.words, local)


cues_with = lru_cache(maxsize=8)(Cues)


class Passage:
    """A sentence as plain tokens, with their cues. Each segment but the last is read as the label of the next."""

    def __init__(self, words: Words, segments: Sequence[Segment], masked: Container[int], cues: Cues) -> None:
        self.classes = cues.words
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
        self.cues = {cue.start: cue for cue in cues.phrases.find(self.tokens, self._ends_clause)}

    def is_any(self, word: str, *class_names: str) -> bool:
        """Return whether a token is in any of the named word classes."""
        return any(word in self.classes[name] for name in class_names)

    def has_cue(self, place: int, *kinds: str) -> bool:
        """Return whether a cue of one of these kinds begins at a token."""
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
