"""The words of a printed page, and the lines that they form. Distances are measured in ems, which are font sizes."""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from statistics import median
from typing import NamedTuple

#: Letters that are closer than this are one word.
_SPACE = 0.12
#: A gap of this width may separate two cells, and one of the second width always does, even in justified text.
NARROWEST_GUTTER, _WIDEST_SPACE = 0.7, 2.5
#: A gutter is this many times as wide as a space. Typists put two spaces after a full stop.
GUTTER_IN_SPACES = 2.1
#: Baselines that are further apart than this always have a blank line between them, even in double spacing.
_WIDEST_LEADING = 2.6


class Word(NamedTuple):
    """A word or a part of one. Its place is given with the page turned to make it level, and y grows downwards."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    #: The direction of the writing, in degrees clockwise.
    angle: int = 0

    @property
    def middle(self) -> float:
        """The height of the middle of its small letters."""
        return self.baseline - 0.3 * self.size

    @property
    def centre(self) -> complex:
        """Its centre on the page as displayed."""
        centre = complex((self.left + self.right) / 2, self.middle)
        return centre * direction(self.angle) if self.angle else centre


class Box(NamedTuple):
    """An upright rectangle. Its methods take points as complex numbers, which multiplying turns."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: Sequence[complex]) -> "Box":
        xs, ys = [point.real for point in points], [point.imag for point in points]
        return cls(min(xs), min(ys), max(xs), max(ys))

    @property
    def area(self) -> float:
        return (self.right - self.left) * (self.bottom - self.top)

    @property
    def thickness(self) -> float:
        return min(self.right - self.left, self.bottom - self.top)

    def holds(self, point: complex) -> bool:
        return self.left <= point.real <= self.right and self.top <= point.imag <= self.bottom

    def turned(self, angle: int) -> "Box":
        """Return the box as it lies when writing at this angle is level."""
        if not angle:
            return self
        turn = direction(angle)
        return Box.around([complex(x, y) / turn for x in (self.left, self.right) for y in (self.top, self.bottom)])


def direction(angle: float) -> complex:
    """Return the factor that turns a point clockwise by this many degrees."""
    return cmath.rect(1, math.radians(angle))


class Line:
    """The words that share a baseline, from left to right."""

    def __init__(self, words: Iterable[Word]) -> None:
        self.words = sorted(words, key=attrgetter("left"))
        longest = max(self.words, key=lambda word: len(word.text))
        self.baseline, self.size = longest.baseline, longest.size
        self.left, self.right = self.words[0].left, max(word.right for word in self.words)

    @cached_property
    def gaps(self) -> list[float]:
        """The room after each word but the last."""
        return [(after.left - word.right) / max(word.size, after.size) for word, after in pairwise(self.words)]

    @cached_property
    def spaces(self) -> list[float]:
        """The gaps that are between words, and not between the parts of one."""
        return [gap for gap in self.gaps if gap >= _SPACE]

    @cached_property
    def text(self) -> str:
        """The words, with a tab for each wide gap."""
        tab = min(_WIDEST_SPACE, max(NARROWEST_GUTTER, GUTTER_IN_SPACES * min(self.spaces, default=0)))
        # A negative gap is text that runs over its neighbour, as a long name does over the next field.
        separators = ("\t" if gap >= tab else "" if -0.5 < gap < _SPACE else " " for gap in self.gaps)
        return "".join(separator + word.text for separator, word in zip(("", *separators), self.words, strict=True))

    def is_level_with(self, other: "Line") -> bool:
        return abs(self.baseline - other.baseline) < 0.45 * max(self.size, other.size)


def find_lines(words: Iterable[Word]) -> list[Line]:
    """Return the lines from top to bottom. A superscript or a subscript belongs to its line."""
    by_baseline: dict[float, list[Word]] = defaultdict(list)
    for word in words:
        by_baseline[round(word.baseline, 1)].append(word)
    groups: list[list[Word]] = []
    # The words of the last group's main baseline.
    main: list[Word] = []
    for baseline, level in sorted(by_baseline.items()):
        small, large = sorted((level[0].size, (main or level)[0].size))
        if main and baseline - main[0].baseline <= min(0.45 * large, 0.8 * small):
            groups[-1] += level
            main = max(main, level, key=lambda words: (round(words[0].size), len(words)))
        else:
            groups.append([*level])
            main = level
    return [Line(_without_overprints(group)) for group in groups]


def _without_overprints(words: list[Word]) -> list[Word]:
    """Keep one of each word that is drawn several times in nearly one place, for boldness or a shadow."""
    kept: dict[str, Word] = {}
    distinct = []
    for word in sorted(words, key=attrgetter("left")):
        twin = kept.get(word.text)
        if twin is None or word.left - twin.left > min(0.5 * (word.right - word.left), 0.3 * word.size):
            kept[word.text] = word
            distinct.append(word)
    return distinct


def paragraph_gap(lines: Sequence[Line]) -> float:
    """Return the distance between baselines from which these lines have a paragraph's end between them."""
    leadings = sorted(leading for above, line in pairwise(lines) if (leading := distance(above, line)) > 0.9)
    usual = leadings[len(leadings) // 4] if leadings else 1.2
    return max(1.35 * usual, 1.55) if usual < _WIDEST_LEADING else _WIDEST_LEADING


def distance(above: Line, below: Line) -> float:
    """Return how many ems the second baseline is below the first."""
    return (below.baseline - above.baseline) / max(above.size, below.size)


def straightened(words: Sequence[Word]) -> list[Word]:
    """Return the words of a scan, given in the order in which they were read, without the slant of the sheet."""
    slopes = [
        (after.baseline - word.baseline) / (after.left - word.left)
        for word, after in zip(words, words[2:], strict=False)
        if after.left > word.right and abs(after.baseline - word.baseline) < 0.1 * (after.left - word.left)
    ]
    slope = median(slopes or [0])
    return [
        word._replace(
            left=word.left + slope * word.baseline,
            right=word.right + slope * word.baseline,
            baseline=word.baseline - slope * word.left,
        )
        for word in words
    ]
