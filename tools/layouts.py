"""Printing a labelled report in other ways that change nothing of what it says, for the fit and for the tests."""

import random
import re
import textwrap
from itertools import groupby, pairwise
from typing import NamedTuple

FURNITURE_PARTS = ("furniture", "header")


class Printout(NamedTuple):
    text: str
    #: The part of each character.
    parts: list[str]

    @classmethod
    def of(cls, row) -> "Printout":
        """Read a row of benchmarks/data, whose `parts` give the offset at which each part begins."""
        edges = [*row["parts"], [len(row["text"]), ""]]
        return cls(row["text"], [part for (start, part), (end, _) in pairwise(edges) for _ in range(start, end)])

    @classmethod
    def plain(cls, text: str, part: str) -> "Printout":
        return cls(text, [part] * len(text))

    @classmethod
    def joined(cls, *pieces: "Printout") -> "Printout":
        return cls("".join(piece.text for piece in pieces), [part for piece in pieces for part in piece.parts])

    def between(self, start: int, end: int | None = None) -> "Printout":
        return Printout(self.text[start:end], self.parts[start:end])

    def runs(self) -> list[tuple[str, int, int]]:
        """Return each part with the offsets at which it begins and ends."""
        runs, start = [], 0
        for part, characters in groupby(self.parts):
            runs.append((part, start, start := start + len([*characters])))
        return runs

    def only(self, *parts: str) -> list[str]:
        return [self.text[start:end].strip() for part, start, end in self.runs() if part in parts]


def in_capitals(report: Printout) -> Printout:
    return report._replace(text="".join(c.upper() if len(c.upper()) == 1 else c for c in report.text))


def wrapped(report: Printout, width: int) -> Printout:
    """Break the lines that are longer than `width` at spaces."""
    characters = list(report.text)
    options = dict.fromkeys(("expand_tabs", "replace_whitespace", "drop_whitespace", "break_on_hyphens"), False)
    for line in re.finditer(r"[^\n]+", report.text):
        end = line.start()
        for piece in textwrap.wrap(line[0], width, break_long_words=False, **options)[:-1]:
            end += len(piece)
            if " " in (characters[end - 1], characters[end]):
                characters[end - (characters[end - 1] == " ")] = "\n"
    return report._replace(text="".join(characters))


def with_furniture(report: Printout, above: str, below: str) -> Printout:
    above_it, below_it = Printout.plain(f"{above}\n\n", "furniture"), Printout.plain(f"\n\n{below}", "furniture")
    return Printout.joined(above_it, report, below_it)


def with_page_break(report: Printout, furniture: str, chance: random.Random) -> Printout:
    """End a page between two words, in the diagnosis where it has two."""
    spaces = [found.start() for found in re.finditer(r"(?<=[^\W\d]{2}) (?=[^\W\d]{2})", report.text)]
    spaces = [at for at in spaces if report.parts[at] == "diagnosis"] or spaces
    if not spaces:
        return report
    at = chance.choice(spaces)
    gap = chance.choice(["\n", "\n\n"])
    page_break = Printout.plain(f"{gap}{furniture}{gap}", "furniture")
    return Printout.joined(report.between(0, at), page_break, report.between(at + 1))


def diagnosis_first(report: Printout) -> Printout:
    """Move a diagnosis that opens with a heading to the top, under any letterhead."""
    runs = report.runs()
    own = [(start, end) for part, start, end in runs if part == "diagnosis"]
    if len(own) != 1 or not re.match(r"(?i)\W*(diagn[oó]stic|conclusi|dx)", report.text[own[0][0] :]):
        return report
    [(start, end)] = own
    top = next(start for part, start, _ in runs if part not in FURNITURE_PARTS)
    diagnosis = Printout.plain(report.text[start:end].strip() + "\n", "diagnosis")
    return Printout.joined(report.between(0, top), diagnosis, report.between(top, start), report.between(end))
