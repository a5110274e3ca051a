"""Offsets as other tools count them, converted to code points."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import combinations

#: What a tool may miscount, and how many code points more there are than it counts.
_HABITS = {
    "count CRLF as one character": (re.compile("\r\n"), 1),
    "count UTF-16 units": (re.compile("[\U00010000-\U0010ffff]"), -1),
    "leave out the BOM": (re.compile("^\ufeff"), 1),
}


def other_readings(text: str) -> Iterator[tuple[str, Callable[[int], int]]]:
    """Each way to miscount this text, simplest first: its description, and the function that converts an offset."""
    possible = [name for name, (pattern, _) in _HABITS.items() if pattern.search(text)]
    for count in range(1, len(possible) + 1):
        for names in combinations(possible, count):
            yield " and ".join(names), _converter(text, names)


def _converter(text: str, names: tuple[str, ...]) -> Callable[[int], int]:
    # The BOM shifts even an offset of 0, so it counts as lying before the text.
    found = [(m.start() - (m[0] == "\ufeff"), _HABITS[n][1]) for n in names for m in _HABITS[n][0].finditer(text)]
    places, shifts = [], [0]
    for position, shift in sorted(found):
        places.append(position - shifts[-1])
        shifts.append(shifts[-1] + shift)
    return lambda offset: offset + shifts[bisect_left(places, offset)]
