"""The lines of a report: the words that show its layout, the markers of lists, and which lines were only wrapped."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from codifica.core.resources import read_resource
from codifica.core.task import LocalRules
from codifica.text.phrases import Phrases, lookup_tokens, token, word_classes
from codifica.text.words import Words, matches_at

#: Nouns such as carcinoma, linfoma and sarcomas.
_TUMOUR_NOUN = re.compile(r"\w{3,}omas?")
#: The most words in a heading, and in the name of a field.
LONGEST_HEADING, _LONGEST_FIELD_NAME = 26, 8
BULLETS = "•●▪■◦○‣⁃\uf0b7\uf0a7➢►✓"
_MARKER = re.compile(
    rf"(?P<bullet>[{BULLETS}]|[-–—*·>»+](?![-–—*=>+,.;)\d/])|o(?=\t| {{2}}))"
    r"|\(?(?:(?P<number>\d{1,2})(?:\.\d{1,2}(?=[.)]\s))?|(?P<roman>[IVX]{2,4}|I(?=\.))|(?P<letter>[A-Za-z])\d?)"
    r"(?:\)|\.-|\.(?!\d|[A-Za-z]\.)|(?<=[A-Z])(?::|-(?=\s)| [-–](?=\s))|(?<=\d)-(?=\s))"
)
_BREAKS = "\r\n\x0b\x0c\x85\u2028\u2029"
LINE_BREAK = re.compile(f"\r\n|[{_BREAKS}]")
#: The fewest columns at which a text is wrapped, and the fewest to assume where no line is plainly wrapped.
_NARROWEST_WRAP, _SHORTEST_UNPROVEN_WRAP = 24, 34
#: A line counts as full from this share of the width, since proportional fonts make full lines differ in length.
_FULL_SHARE = 0.85
#: A line this much longer than the wrapped ones was never wrapped.
_OVERLONG_SHARE = 1.6
#: A text is wrapped throughout if it has so many plain wraps, or if every line is this near the longest.
_SURE_WRAP_COUNT, _BLOCK_SHARE = 3, 0.7


class Lexicon:
    """The word classes and the headings of `layout.toml`, with a hospital's own abbreviations and headings."""

    def __init__(self, rules: LocalRules) -> None:
        lists = read_resource("text/layout.toml")
        self.words = word_classes(lists["words"])
        self.words["abbreviation"] |= set(filter(str.isalpha, lookup_tokens(" ".join(rules.abbreviations))))
        headings = [(kind, _heading_words(lookup_tokens(heading))) for kind, heading in rules.headings]
        self._headings = Phrases(lists["headings"], self.words, headings)
        self._cached_heading = lru_cache(maxsize=4096)(self._heading)

    def opens_statement(self, word: str) -> bool:
        return token(word) in self.words["opening"] or _TUMOUR_NOUN.fullmatch(token(word)) is not None

    def may_be_heading(self, forms: Iterable[str]) -> bool:
        """Return whether a heading can begin with the first of these words, which rules most lines out quickly."""
        first = token(next(filter(str.isalpha, forms), ""))
        return len(first) == 1 or self._headings.begins_with(first)

    def heading(self, forms: Sequence[str]) -> str | None:
        """Return the kind of section that these words head, if they are a heading and nothing more."""
        return self._cached_heading(*forms) if self.may_be_heading(forms) else None

    def _heading(self, *forms: str) -> str | None:
        # "Historia clínica 0098123" is a record's number.
        if sum(map(str.isalnum, forms)) > LONGEST_HEADING or any(len(form) > 4 and form.isdigit() for form in forms):
            return None
        words = _heading_words(map(token, forms))
        letters, readings = "".join(words), [words]
        if len(letters) == len(words) > 4:
            # The letters of one word or two are spaced out, as in "D A T O S  C L I N I C O S".
            readings = [[letters], *([letters[:cut], letters[cut:]] for cut in range(1, len(letters)))]
        for reading in readings:
            for match in self._headings.find(reading, bool):
                if match.start == 0 and self.words["qualifier"].issuperset(reading[match.stop :]):
                    return match.kind
        return None


def _heading_words(tokens: Iterable[str]) -> list[str]:
    """Return a heading's words without its numbers, dates and ornaments, and without a remark in brackets."""
    words: list[str] = []
    depth = 0
    for word in tokens:
        depth += (word == "(" and bool(words)) - (word == ")" and depth > 0)
        if word.isalpha() and word != "yyyy" and not depth:
            words.append(word)
    return words


class Marker(NamedTuple):
    """The bullet, number or letter that opens a list item or a specimen."""

    #: `number`, `roman`, `letter`, `small letter`, or the bullet itself. The items of one list share it.
    style: str
    #: The number or the letter, which is empty for a bullet.
    label: str
    #: The first word after the marker.
    stop: int

    @property
    def is_bullet(self) -> bool:
        return not self.label

    @property
    def rank(self) -> int:
        """A number that rises by one from each marker of a list to the next."""
        return int(self.label) if self.style == "number" else ord(self.label[-1:] or " ")


def marker_at(words: Words, word: int) -> Marker | None:
    if words.forms[word][1:2].islower() or not (match := _MARKER.match(words.text, words.starts[word])):
        return None
    stop = bisect_left(words.starts, match.end())
    if match["bullet"]:
        return Marker(match["bullet"], "", stop)
    style = next(name for name in ("number", "roman", "letter") if match[name])
    may_be_initial = style == "letter" and match[style] not in "ABCDabcd" and match[0].endswith(".")
    # "H. pylori" is a name.
    if may_be_initial and stop < len(words) and words.forms[stop].islower():
        return None
    return Marker("small letter" if match[style].islower() else style, match[style], stop)


@dataclass(slots=True)
class Line:
    """A line of a text. Its indent and its length are in characters."""

    words: range
    indent: int
    length: int
    follows_blank: bool
    marker: Marker | None


def split_lines(words: Words) -> list[Line]:
    """Return the lines that hold a word. A word that was hyphenated stays in the line where it begins."""
    edges = [0, *(match.end() for match in matches_at(LINE_BREAK, _BREAKS, words.text)), len(words.text)]
    lines, follows_blank, first = [], False, 0
    for start, end in pairwise(edges):
        stop = bisect_left(words.starts, end, first)
        if first < stop:
            margin = words.text[start : words.starts[first]]
            indent = len(margin.lstrip("\ufeff").expandtabs(4)) if margin else 0
            length = min(words.ends[stop - 1], end) - start
            lines.append(Line(range(first, stop), indent, length, follows_blank, marker_at(words, first)))
        follows_blank = first == stop and not words.text[start:end].strip()
        first = stop
    return lines


class LineJoiner:
    """Decides which line breaks are only wraps. The plain wraps show the text's width, which settles the rest."""

    def __init__(self, words: Words, lines: list[Line], lexicon: Lexicon) -> None:
        self._words, self._forms, self._lines, self._lexicon = words, words.forms, lines, lexicon
        lengths = [line.length for line in self._lines]
        wrapped = [line.length for line, after in pairwise(self._lines) if self._is_plain_wrap(line, after)]
        self._longest = max(lengths, default=0)
        self._width = median_low(wrapped) if wrapped and median_low(wrapped) >= _NARROWEST_WRAP else None
        is_block = len(lengths) > _SURE_WRAP_COUNT and min(lengths[:-1]) >= _BLOCK_SHARE * self._longest
        self._is_wrapped_throughout = self._width is not None and (len(wrapped) >= _SURE_WRAP_COUNT or is_block)
        self._markers = {(line.marker.style, line.marker.rank) for line in self._lines if line.marker}

    def logical_lines(self) -> list[Line]:
        """Return the lines as the writer meant them, each joined with the lines that were wrapped off it."""
        joined = self._lines[:1]
        for line, after in pairwise(self._lines):
            if self._is_wrap(line, after, joined[-1]):
                joined[-1] = replace(joined[-1], words=range(joined[-1].words.start, after.words.stop))
            else:
                joined.append(after)
        return joined

    def _is_plain_wrap(self, line: Line, after: Line) -> bool:
        if after.follows_blank or after.marker:
            return False
        runs_on = self._forms[after.words[0]].islower() and not self._words.quote(line.words).islower()
        return (runs_on or self._is_unfinished(line)) and not self._is_answered(line)

    def _is_wrap(self, line: Line, after: Line, whole: Line) -> bool:
        """Return whether `after` continues `line`, which ends the logical line `whole`. Stronger signs come first."""
        forms = self._forms
        last, first = forms[line.words[-1]], forms[after.words[0]]
        is_paragraph_end = last == "." and self._width is None and not first.islower() and first not in ",.;:)"
        if after.follows_blank or is_paragraph_end or not any(map(str.isalnum, self._words.quote(line.words))):
            return False
        opens_statement, is_full = self._lexicon.opens_statement(first), self._is_full(line, after)

        # Markers and the last word.
        if after.marker:
            # A lone number or letter, as in "de células⏎B. Se inicia", opens no list. Nor does a sign in prose.
            style, rank = after.marker.style, after.marker.rank
            if after.marker.is_bullet:
                is_listed = not (style in "+>" and self._is_wrapped_throughout)
            else:
                is_listed = (style, rank - 1) in self._markers or (style, rank + 1) in self._markers
            return (is_full or self._is_unfinished(line)) and not is_listed and last not in ".:"
        if self._is_answered(line):
            return first == "se" or (is_full and (first.islower() or token(first) == "se"))
        if self._is_unfinished(line):
            # "Fumador no⏎Carcinoma" is two statements, and "la médula no⏎presenta" one.
            is_verb = token(first) == "se" or token(first) in self._lexicon.words["transitive"]
            return token(last) != "no" or is_verb or first.islower() or not opens_statement

        # Headings, on either side.
        field_name = self._field_name(after)
        runs_on = is_full and self._is_wrapped_throughout and first.islower()
        if not runs_on and self._is_heading(whole):
            return False
        if self._lexicon.heading(field_name) or (not first.islower() and self._is_heading(after)):
            return False

        # The letter case, the indent and the punctuation.
        opening = forms[min(whole.marker.stop if whole.marker else whole.words.start, line.words[-1])]
        is_hanging = whole.marker is not None and after.indent > whole.indent and not field_name and not opens_statement
        if (first.islower() and not opening.islower()) or (is_hanging and not first.istitle() and last not in ".:"):
            return True
        if field_name and self._field_name(whole) and (whole.words == line.words or not is_full):
            return False
        # A bracket opens an aside, unless it is the box of a form.
        is_aside = first == "(" and forms[after.words.start + 1 : after.words.start + 2] not in ([")"], ["x"], ["X"])
        if last == "," or first in ",.;:)" or (is_aside and last.isalpha()):
            return True
        if opens_statement and last != "." and (first.istitle() or not self._is_wrapped_throughout):
            return False

        # The length. With no plain wrap to show a width, it counts only where the letter case says nothing.
        if self._width is not None:
            return is_full
        text = self._words.quote(line.words) + first
        is_long = self._length_with_next(line, after) >= max(_FULL_SHARE * self._longest, _SHORTEST_UNPROVEN_WRAP)
        return is_long and (text.isupper() or text.islower()) and last not in ".:"

    def _length_with_next(self, line: Line, after: Line) -> int:
        """Return how long a line would be with the next line's first word, and whatever clings to that word."""
        start = self._words.starts[after.words[0]]
        return line.length + 1 + len(self._words.text[start : start + 40].split()[0])

    def _is_full(self, line: Line, after: Line) -> bool:
        if self._width is None or line.length > _OVERLONG_SHARE * self._width:
            return False
        return self._length_with_next(line, after) >= _FULL_SHARE * self._width

    def _is_unfinished(self, line: Line) -> bool:
        """Return whether a line ends in mid-phrase, such as after a preposition or a transitive verb."""
        last = self._forms[line.words[-1]]
        # The A of "hepatitis A" is no preposition.
        if not last.isalpha() or (len(last) == 1 and last.isupper() and not self._words.quote(line.words).isupper()):
            return False
        word, classes = token(last), self._lexicon.words
        if word in classes["unfinished"] or word in classes["transitive"]:
            return True
        return word in classes["verb_after_no"] and len(line.words) > 1 and token(self._forms[line.words[-2]]) == "no"

    def _is_answered(self, line: Line) -> bool:
        """Return whether a line ends in a field's answer, as in "Fumador: no" or "Necrosis .... no se observa"."""
        last = self._forms[line.words[-1]]
        is_verb = token(last) in self._lexicon.words["transitive"]
        if not last.isalpha() or not (is_verb or token(last) in ("no", "ninguna")):
            return False
        tail = [token(form) for form in self._forms[max(line.words.stop - 3, line.words.start) : line.words.stop]]
        if tail[-1] in ("no", "ninguna"):
            start = line.words[-1]
        elif "no" in tail:
            start = line.words.stop - len(tail) + tail.index("no")
        else:
            return False
        if start == line.words.start:
            return tail == ["no"] or (start > 0 and self._forms[start - 1] == ":")
        gap = self._words.text[self._words.ends[start - 1] : self._words.starts[start]]
        before = self._words.text[max(self._words.ends[start - 1] - 2, 0) : self._words.ends[start - 1]]
        return before[-1] in ":=…?|]☒☑" or before in ("..", "__", "--", " -") or "\t" in gap or len(gap) > 2

    def _field_name(self, line: Line) -> Sequence[str]:
        """Return the words before the colon, or the leader dots, of a `field: value` line."""
        forms = self._forms[line.words.start : min(line.words.stop, line.words.start + _LONGEST_FIELD_NAME + 1)]
        leader = next((at for at in range(1, len(forms) - 1) if forms[at] == forms[at + 1] == "."), 0)
        name = forms[: leader or forms.index(":")] if leader or ":" in forms else []
        return [] if "." in name else name

    def _is_heading(self, line: Line) -> bool:
        start, stop = line.marker.stop if line.marker else line.words.start, line.words.stop
        return stop - start <= LONGEST_HEADING and self._lexicon.heading(self._forms[start:stop]) is not None
