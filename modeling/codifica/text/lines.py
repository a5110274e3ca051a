"""Splitting a text into logical lines: telling a line that starts something new from one that was only wrapped."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from codifica.core.local_rules import LocalRules
from codifica.core.resources import read_resource
from codifica.text.phrases import Phrases, token, tokens_of, word_classes
from codifica.text.words import Words, matches_at

# MERGED The word lists of `layout.toml`, with a user's own, ready for look-up.

#: Nouns such as carcinoma, linfoma and sarcomas.
_TUMOUR_NOUN = re.compile(r"\w{3,}omas?")
LONGEST_HEADING = 26


class Lexicon:
    def __init__(self, rules: LocalRules) -> None:
        lists = read_resource("text/layout.toml")
        self.words = word_classes(lists["words"])
        own = {word for abbreviation in rules.abbreviations for word in tokens_of(abbreviation) if word.isalpha()}
        self.words["abbreviation"] |= own
        headings = [(kind, _heading_words(tokens_of(heading))) for kind, heading in rules.headings]
        self._headings = Phrases(lists["headings"], self.words, headings)
        self._cached_heading = lru_cache(maxsize=4096)(self._heading)

    def opens_statement(self, word: str) -> bool:
        return token(word) in self.words["opening"] or _TUMOUR_NOUN.fullmatch(token(word)) is not None

    def may_be_heading(self, forms: Iterable[str]) -> bool:
        """A quick test of the first word alone."""
        first = token(next(filter(str.isalpha, forms), ""))
        return len(first) == 1 or self._headings.begins_with(first)

    def heading(self, forms: Sequence[str]) -> str | None:
        """The kind of section that these words head, if they are a heading and nothing more."""
        return self._cached_heading(*forms) if self.may_be_heading(forms) else None

    def _heading(self, *forms: str) -> str | None:
        # "Historia clínica 0098123" is a record's number.
        if sum(map(str.isalnum, forms)) > LONGEST_HEADING or any(len(form) > 4 and form.isdigit() for form in forms):
            return None
        if not (words := _heading_words(map(token, forms))):
            return None
        if len(letters := "".join(words)) == len(words) > 4:
            # Spaced out, as in "D A T O S  C L I N I C O S".
            splits = ([*filter(None, (letters[:cut], letters[cut:]))] for cut in range(len(letters)))
            return next(filter(None, map(self._kind, splits)), None)
        return self._kind(words)

    def _kind(self, words: Sequence[str]) -> str | None:
        found = self._headings.match(words, 0)
        return found.kind if found and self.words["qualifier"].issuperset(words[found.stop :]) else None


def _heading_words(tokens: Iterable[str]) -> list[str]:
    """Without numbers, dates, ornaments, and a remark in brackets."""
    words: list[str] = []
    depth = 0
    for word in tokens:
        depth += (word == "(" and bool(words)) - (word == ")" and depth > 0)
        if word.isalpha() and word != "yyyy" and not depth:
            words.append(word)
    return words


@lru_cache(maxsize=8)
def lexicon_with(rules: LocalRules) -> Lexicon:
    return Lexicon(rules)


# MERGED What opens a list item or a specimen: a bullet, a number or a letter.

BULLETS = "•●▪■◦○‣⁃\uf0b7\uf0a7➢►✓"
_MARKER = re.compile(
    rf"(?P<bullet>[{BULLETS}]|[-–—*·>»+](?![-–—*=>+,.;)\d/])|o(?=\t| {{2}}))"
    r"|\(?(?:(?P<number>\d{1,2})(?:\.\d{1,2}(?=[.)]\s))?|(?P<roman>[IVX]{2,4}|I(?=\.))|(?P<letter>[A-Za-z])\d?)"
    r"(?:\)|\.-|\.(?!\d|[A-Za-z]\.)|(?<=[A-Z])(?::|-(?=\s)| [-–](?=\s))|(?<=\d)-(?=\s))"
)


class Marker(NamedTuple):
    #: `number`, `roman`, `letter`, `small letter`, or the bullet itself. The items of one list share it.
    style: str
    #: The number or the letter.
    label: str
    #: The first word after it.
    stop: int

    @property
    def is_bullet(self) -> bool:
        return not self.label

    @property
    def rank(self) -> int:
        """Its place in a sequence, give or take a constant."""
        return int(self.label) if self.style == "number" else ord(self.label[-1:] or " ")


def marker_at(words: Words, word: int) -> Marker | None:
    if words.forms[word][1:2].islower() or not (found := _MARKER.match(words.text, words.starts[word])):
        return None
    stop = bisect_left(words.starts, found.end())
    if found["bullet"]:
        return Marker(found["bullet"], "", stop)
    style = next(name for name in ("number", "roman", "letter") if found[name])
    # "H. pylori" is a name.
    if style == "letter" and found[style] not in "ABCDabcd" and found[0].endswith("."):
        following = words.forms[stop] if stop < len(words) else ""
        if following.islower():
            return None
    return Marker("small letter" if found[style].islower() else style, found[style], stop)


# MERGED Telling a line that starts something new from one that a hard wrap has cut off the line before.

_BREAKS = "\r\n\x0b\x0c\x85\u2028\u2029"
LINE_BREAK = re.compile(f"\r\n|[{_BREAKS}]")
#: No text is wrapped at fewer columns.
_NARROWEST_WRAP = 24
_SHORTEST_UNPROVEN_WRAP = 34
#: Proportional fonts make full lines differ in length.
_FULL_SHARE = 0.85
#: A line this much longer than the wrapped ones was never wrapped.
_OVERLONG_SHARE = 1.6
#: A text is wrapped throughout if it has so many plain wraps, or if every line is this near the longest.
_SURE_WRAP_COUNT, _BLOCK_SHARE = 3, 0.7
_LONGEST_FIELD_NAME = 8


@dataclass(slots=True)
class Line:
    words: range
    indent: int
    length: int
    follows_blank: bool
    marker: Marker | None


def split_lines(words: Words) -> list[Line]:
    """The lines that hold a word. A word that was hyphenated stays in the line where it begins."""
    edges = [0, *(found.end() for found in matches_at(LINE_BREAK, _BREAKS, words.text)), len(words.text)]
    lines, follows_blank, first = [], False, 0
    for start, end in pairwise(edges):
        stop = bisect_left(words.starts, end, first)
        if first < stop:
            margin = words.text[start : words.starts[first]]
            indent = len(margin.lstrip("\ufeff").expandtabs(4)) if margin else 0
            length = min(words.ends[stop - 1], end) - start
            lines.append(Line(range(first, stop), indent, length, follows_blank, marker_at(words, first)))
        follows_blank, first = first == stop and not words.text[start:end].strip(), stop
    return lines


class LineJoiner:
    """Some breaks are plainly wraps. They show how wide the text is, which settles the others."""

    def __init__(self, words: Words, lexicon: Lexicon) -> None:
        self._words, self._lexicon, self._lines = words, lexicon, split_lines(words)
        lengths = [line.length for line in self._lines]
        wrapped = [line.length for line, after in pairwise(self._lines) if self._is_plain_wrap(line, after)]
        self._longest = max(lengths, default=0)
        self._width = median_low(wrapped) if wrapped and median_low(wrapped) >= _NARROWEST_WRAP else None
        is_block = len(lengths) > _SURE_WRAP_COUNT and min(lengths[:-1]) >= _BLOCK_SHARE * self._longest
        self._is_wrapped_throughout = self._width is not None and (len(wrapped) >= _SURE_WRAP_COUNT or is_block)
        self._markers = {(line.marker.style, line.marker.rank) for line in self._lines if line.marker}

    def logical_lines(self) -> list[Line]:
        """Each with the lines that were wrapped off it."""
        joined = self._lines[:1]
        for line, after in pairwise(self._lines):
            if self._is_wrap(line, after, joined[-1]):
                joined[-1] = replace(joined[-1], words=range(joined[-1].words.start, after.words.stop))
            else:
                joined.append(after)
        return joined

    def _is_plain_wrap(self, line: Line, after: Line) -> bool:
        if after.follows_blank or after.marker or self._is_answered(line):
            return False
        starts_small = self._words.forms[after.words[0]].islower()
        return (starts_small and not self._words.quote(line.words).islower()) or self._is_unfinished(line)

    def _is_wrap(self, line: Line, after: Line, whole: Line) -> bool:
        """The signs in order of strength. `whole` is the logical line so far, of which `line` is the last part."""
        forms = self._words.forms
        last, first = forms[line.words[-1]], forms[after.words[0]]
        is_paragraph_end = last == "." and self._width is None and not first.islower() and first not in ",.;:)"
        if after.follows_blank or is_paragraph_end or not any(map(str.isalnum, self._words.quote(line.words))):
            return False
        opens_statement, is_full = self._lexicon.opens_statement(first), self._is_full(line, after)

        # Markers and the last word.
        if after.marker:
            # As in "de células⏎B. Se inicia": a lone number or letter opens no list, nor does a sign in prose.
            style, rank = after.marker.style, after.marker.rank
            is_sign = style in "+>" and self._is_wrapped_throughout
            is_listed = (
                not is_sign
                if after.marker.is_bullet
                else not self._markers.isdisjoint({(style, rank - 1), (style, rank + 1)})
            )
            return (is_full or self._is_unfinished(line)) and not is_listed and last not in ".:"
        if self._is_answered(line):
            return first == "se" or (is_full and (first.islower() or token(first) == "se"))
        if self._is_unfinished(line):
            # "Fumador no⏎Carcinoma" is two statements, and "la médula no⏎presenta" one.
            is_verb = token(first) == "se" or token(first) in self._lexicon.words["transitive"]
            return token(last) != "no" or is_verb or first.islower() or not opens_statement

        # Headings, on either side.
        label = self._label(after)
        if self._is_heading(whole, line.words.stop) and not (
            is_full and self._is_wrapped_throughout and first.islower()
        ):
            return False
        if self._lexicon.heading(label) or (not first.islower() and self._is_heading(after, after.words.stop)):
            return False

        # The letter case, the indent and the punctuation.
        opening = forms[min(whole.marker.stop if whole.marker else whole.words.start, line.words[-1])]
        is_hanging = whole.marker is not None and after.indent > whole.indent and not label and not opens_statement
        if (first.islower() and not opening.islower()) or (is_hanging and not first.istitle() and last not in ".:"):
            return True
        if label and self._label(whole) and (whole.words == line.words or not is_full):
            return False
        if last == "," or first in ",.;:)" or (first == "(" and last.isalpha() and self._opens_aside(after)):
            return True
        if opens_statement and last != "." and (first.istitle() or not self._is_wrapped_throughout):
            return False

        # The length. With no plain wrap to show a width, it counts only where the letter case says nothing.
        if self._width is not None:
            return is_full
        text = self._words.quote(line.words) + first
        is_long = self._length_with_next(line, after) >= max(_FULL_SHARE * self._longest, _SHORTEST_UNPROVEN_WRAP)
        return is_long and (text.isupper() or text.islower()) and last not in ".:"

    def _opens_aside(self, line: Line) -> bool:
        """Of a line that starts with a bracket: that it is no box of a form."""
        return self._words.forms[line.words.start + 1 : line.words.start + 2] not in ([")"], ["x"], ["X"])

    def _length_with_next(self, line: Line, after: Line) -> int:
        """A word is wrapped with whatever clings to it."""
        start = self._words.starts[after.words[0]]
        return line.length + 1 + len(self._words.text[start : start + 40].split()[0])

    def _is_full(self, line: Line, after: Line) -> bool:
        if self._width is None or line.length > _OVERLONG_SHARE * self._width:
            return False
        return self._length_with_next(line, after) >= _FULL_SHARE * self._width

    def _is_unfinished(self, line: Line) -> bool:
        last = self._words.forms[line.words[-1]]
        # As in "hepatitis A".
        if not last.isalpha() or (len(last) == 1 and last.isupper() and not self._words.quote(line.words).isupper()):
            return False
        follows_no = len(line.words) > 1 and token(self._words.forms[line.words[-2]]) == "no"
        lists = ("unfinished", "transitive", "verb_after_no") if follows_no else ("unfinished", "transitive")
        return any(token(last) in self._lexicon.words[name] for name in lists)

    def _is_answered(self, line: Line) -> bool:
        """Whether it ends in a field's short answer, as in "Fumador: no" or "Necrosis .... no se observa"."""
        if not self._words.forms[line.words[-1]].isalpha():
            return False
        tail = [token(form) for form in self._words.forms[max(line.words.stop - 3, line.words.start) : line.words.stop]]
        if tail[-1] in ("no", "ninguna"):
            start = line.words[-1]
        elif tail[-1] in self._lexicon.words["transitive"] and "no" in tail:
            start = line.words.stop - len(tail) + tail.index("no")
        else:
            return False
        if start == line.words.start:
            return tail == ["no"] or (start > 0 and self._words.forms[start - 1] == ":")
        gap = self._words.text[self._words.ends[start - 1] : self._words.starts[start]]
        before = self._words.text[max(self._words.ends[start - 1] - 2, 0) : self._words.ends[start - 1]]
        return before[-1] in ":=…?|]☒☑" or before in ("..", "__", "--", " -") or "\t" in gap or len(gap) > 2

    def _label(self, line: Line) -> Sequence[str]:
        """The words before the colon, or the leader dots, of a `field: value` line."""
        forms = self._words.forms[line.words.start : min(line.words.stop, line.words.start + _LONGEST_FIELD_NAME + 1)]
        leader = next((at for at in range(1, len(forms) - 1) if forms[at] == forms[at + 1] == "."), 0)
        label = forms[: leader or forms.index(":")] if leader or ":" in forms else []
        return [] if "." in label else label

    def _is_heading(self, line: Line, stop: int) -> bool:
        start = line.marker.stop if line.marker else line.words.start
        return stop - start <= LONGEST_HEADING and self._lexicon.heading(self._words.forms[start:stop]) is not None
