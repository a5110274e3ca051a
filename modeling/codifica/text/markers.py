"""What opens a list item or a specimen: a bullet, a number or a letter."""

import re
from bisect import bisect_left
from typing import NamedTuple

from codifica.text.words import Words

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
