"""Finding rare marks in a text. `str.find` passes over the characters between them far faster than a pattern does."""

import re
from collections.abc import Iterable, Iterator


def places_of(marks: Iterable[str], text: str) -> list[int]:
    """In order."""
    places = []
    for mark in marks:
        place = text.find(mark)
        while place >= 0:
            places.append(place)
            place = text.find(mark, place + 1)
    return sorted(places)


def matches_at(pattern: re.Pattern[str], openings: Iterable[str], text: str) -> Iterator[re.Match[str]]:
    """As `finditer`, for a pattern whose matches all begin with one of `openings`."""
    end = 0
    for place in places_of(openings, text):
        if place >= end and (found := pattern.match(text, place)):
            end = found.end()
            yield found
