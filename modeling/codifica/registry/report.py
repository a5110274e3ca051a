"""A text as the registry rules read it: its words, and the part that each sentence plays."""

import re
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import compress, count, takewhile

from codifica.core.resources import read_resource
from codifica.text.markers import marker_at
from codifica.text.phrases import token, word_classes
from codifica.text.searching import matches_at
from codifica.text.segments import Segmentation
from codifica.text.words import clean, fold

BACKGROUND_SECTIONS = ("clinical_data", "history", "family_history")
CONCLUDING_SECTIONS = ("diagnosis", "addendum")
_STORY_WORDS = 3
#: An option of a form, up to the next box.
_UNTICKED = re.compile(r"[\[(☐□](?:(?<=\[) *\]|(?<=\() +\)|(?<=[☐□]))[^\[(☐□☒☑\r\n]*")
_SPECIMEN_NOUNS = "tumor lesion rotulado rotulada muestra frasco pieza biopsia fragmento polipo nodulo"
_SPECIMEN = re.compile(
    rf"(?:{_SPECIMEN_NOUNS.replace(' ', '|')}) (?:(?:n|no|#) (?:[.°o] )?)?"
    r"([1-9]|[a-f]) [,:(.)-](?! \d)|([a-f1-9]) (?:[y,-] [b-g2-9] [.):]|[/|] [a-z])"
)
_LONGEST_VALUE = 10
_CLAUSE_ENDS = frozenset(".;:")


@cache
def cue_words() -> Mapping[str, frozenset[str]]:
    return word_classes(read_resource("registry/cues.toml")["words"])


def _clause(tokens: list[str]) -> list[str]:
    """Up to the first mark that ends one."""
    if _CLAUSE_ENDS.isdisjoint(tokens):
        return tokens
    return tokens[: tokens.index(next(filter(_CLAUSE_ENDS.__contains__, tokens)))]


class Report:
    def __init__(self, segmentation: Segmentation) -> None:
        self.segmentation, self.words, self.segments = segmentation, segmentation.words, segmentation.segments
        self._forms = list(self.words.forms)
        for option in matches_at(_UNTICKED, ("[", "( ", "☐", "□"), self.words.text):
            words = self.words.touching(*option.span())
            self._forms[words.start : words.stop] = ["no", *"_" * (len(words) - 1)]
        self.tokens = [*map(token, self._forms)]
        self.cues = cue_words()
        rare = self.cues["story"].union(["ano"]).intersection(self.tokens)
        for word in compress(count(), map({"ano"}.__contains__, self.tokens)) if "ano" in rare else ():
            # Without its tilde, a year is a site.
            self.tokens[word] = "año" if clean(self._forms[word]).lower() == "año" else "ano"
        #: A case tells a patient's story, in which a past cancer is still one of the patient's primaries.
        self.genre = "case" if len(rare - {"ano"}) >= _STORY_WORDS else "report"
        self._vocabularies: dict[int, frozenset[str]] = {}
        #: By segment, the TNM categories that `stage_of` has found in it.
        self.categories: dict[int, list[tuple[re.Match[str], int]]] = {}

    @cached_property
    def sections(self) -> list[str | None]:
        """Each segment's. All that follows an addendum's heading is the addendum."""
        sections = [segment.section for segment in self.segments]
        if "addendum" in sections:
            first = sections.index("addendum")
            sections[first:] = ["addendum"] * (len(sections) - first)
        if self.genre == "report":
            self._end_background(sections)
        return sections

    def _end_background(self, sections: list[str | None]) -> None:
        """Where no heading opens the diagnosis, the clinical data end with their line, or else their sentence."""
        last = max((n for n, its in enumerate(self.segments) if its.heading in BACKGROUND_SECTIONS), default=None)
        if last is None or "diagnosis" in sections[last:]:
            return
        first = last + (not self.segments[last].values)
        following = range(first + 1, len(sections))
        end = next((number for number in following if self.segments[number].opens_item), first + 1)
        for number in takewhile(lambda number: sections[number] in BACKGROUND_SECTIONS, range(end, len(sections))):
            sections[number] = None

    @cached_property
    def specimens(self) -> list[str | None]:
        """Each segment's letter or number. A number may also be no more than an item of a list."""
        labels, label = [], None
        for segment in self.segments:
            start = segment.values[0] if segment.heading and segment.values else segment.words.start
            first = fold(self._forms[start])
            marker = None if len(first) > 4 and first.isalpha() else marker_at(self.words, start)
            is_possible = len(first) < 2 or first in _SPECIMEN_NOUNS
            if is_possible and (found := _SPECIMEN.match(self.plain(range(start, start + 5)))):
                label = found[1] or found[2]
            elif marker and marker.label and not (segment.heading and not segment.values):
                # Numbered findings may be listed under a lettered specimen.
                label = None if segment.specimen and marker.style != "letter" else marker.label.lower()
            elif segment.heading and not (segment.marker and segment.marker.is_bullet):
                label = None
            labels.append(label or (segment.specimen and segment.specimen.lower()))
        return labels

    def has(self, segment: int, cue: str) -> bool:
        return not self.cues[cue].isdisjoint(self._vocabularies.get(segment) or self.vocabulary(segment))

    def vocabulary(self, segment: int) -> frozenset[str]:
        if segment not in self._vocabularies:
            words = self.segments[segment].words
            self._vocabularies[segment] = frozenset(self.tokens[words.start : words.stop])
        return self._vocabularies[segment]

    def before(self, word: int, reach: int) -> list[str]:
        """The tokens of its clause that come before a word, nearest first."""
        return _clause(self.tokens[max(word - reach, 0) : word][::-1])

    def after(self, stop: int, reach: int) -> list[str]:
        return _clause(self.tokens[stop : stop + reach])

    def label_before(self, word: int) -> list[str]:
        """The last tokens of the label of the field that a word is in."""
        colon = word - len(self.before(word, _LONGEST_VALUE)) - 1
        return self.before(colon, 3) if colon > 0 and self.tokens[colon] == ":" else []

    def any_of(self, cue: str, tokens: list[str]) -> bool:
        return not self.cues[cue].isdisjoint(tokens)

    def plain(self, words: range) -> str:
        """Without capitals or accents, and with a space between any two words."""
        return " ".join(map(fold, self._forms[words.start : words.stop]))
