"""The text of an RTF document, as its reader sees it.

striprtf knows the format's destinations, characters and code pages. Its own walk keeps hidden and struck-out text,
drops page headers, text boxes and footnotes, and does not tell where a cell begins, so the groups are walked here.
"""

import codecs
import re
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from striprtf.striprtf import charset_map, destinations, specialchars

from codifica.io.layout import (
    CUT,
    GAP,
    PAGE_NUMBER_FIELD,
    ExpansionError,
    Section,
    aside,
    join_sections,
    struck_out,
    table_row,
)

_TOKEN = re.compile(
    r"(?P<optional>\\\*\s*)?\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?|(?P<bytes>(?:\\'[\da-fA-F]{2})+)"
    r"|\\(?P<symbol>[^a-zA-Z])|(?P<brace>[{}])|(?P<text>[^\\{}\r\n]+)"
)
_MARGINS = {kind + pages for kind in ("header", "footer") for pages in ("", "f", "l", "r")}
_ASIDES = {"footnote", "shptxt", "dptxbxtext"}
#: The destinations that have no text of their own, but hold a text box or the end of a nested row.
_CONTAINERS = {"shp", "shpgrp", "shpinst", "do", "nesttableprops"}
_OMITTING = {"v", "deleted", "strike", "striked"}
_DEEPEST_TABLE, _DEEPEST_GROUP = 10, 10_000


class _Block(NamedTuple):
    text: str
    #: How many tables it is inside.
    depth: int
    is_cell: bool = False


@dataclass
class _Story:
    """A text that flows on its own: a section's body, a page header, a footnote or a field's instruction."""

    destination: str = ""
    blocks: list[_Block] = field(default_factory=list)
    paragraph: list[str] = field(default_factory=list)

    def end_paragraph(self, depth: int) -> None:
        self.blocks.append(_Block("".join(self.paragraph), depth))
        self.paragraph = []

    def end_cell(self, depth: int) -> None:
        self.end_paragraph(depth)
        self.blocks.append(_Block("".join(self._take(depth, is_cell=False)) + "\n", depth, is_cell=True))

    def end_row(self, depth: int) -> None:
        cells = self._take(depth, is_cell=True)
        # A writer may end a row without ending its last cell.
        if "".join(self.paragraph).strip():
            cells.append("".join(self.paragraph))
        self.paragraph = [table_row(cells)]
        self.end_paragraph(depth - 1)

    def _take(self, depth: int, is_cell: bool) -> list[str]:
        """Remove the last paragraphs or cells at a depth, and return their texts."""
        texts = []
        while self.blocks and (self.blocks[-1].depth, self.blocks[-1].is_cell) == (depth, is_cell):
            texts.append(self.blocks.pop().text)
        return texts[::-1]

    def text(self) -> str:
        text = "".join([*(block.text for block in self.blocks), *self.paragraph])
        # RTF spells a character beyond U+FFFF as two.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@dataclass
class _Group:
    """The settings that last until the closing brace."""

    story: _Story
    is_ignored: bool = False
    #: Those of `_OMITTING` that are switched on.
    omitting: frozenset[str] = frozenset()
    font: int | None = None
    table_depth: int = 0
    #: How many characters follow each Unicode character, for readers that do not know it.
    fallback_length: int = 1


def read_rtf(source: str, start: int) -> tuple[str, int]:
    """Return the text of the document whose opening brace is at `start`, and the offset at which the document ends."""
    document, position = _Document(), start + 1
    while document.groups and (token := _TOKEN.search(source, position)):
        position = token.end() + (max(int(token["number"] or 0), 0) if token["word"] == "bin" else 0)
        document.read(token)
    end = len(source) if document.groups else position
    while document.groups:
        document.close_group()
    document.end_section()
    return join_sections(document.sections), end


class _Document:
    """What has been read of a document so far."""

    def __init__(self) -> None:
        self.body = _Story()
        self.groups = [_Group(self.body)]
        self.sections: list[Section] = []
        #: The page headers and footers by destination. A section inherits each one that it does not replace.
        self.margins: dict[str, str] = {}
        self.has_even_pages = self.has_title_page = self.is_continuous = self.is_page_number = False
        #: The code page of each font. That of None is the document's.
        self.encodings: dict[int | None, str] = {None: "cp1252"}
        self.fallback_left = 0

    def read(self, token: re.Match[str]) -> None:
        group, skipped, self.fallback_left = self.groups[-1], self.fallback_left, 0
        if token["brace"] == "{":
            if len(self.groups) == _DEEPEST_GROUP:
                raise ExpansionError(f"its RTF is nested more than {_DEEPEST_GROUP:,} deep")
            self.groups.append(copy(group))
        elif token["brace"]:
            self.close_group()
        elif token["word"]:
            self.obey(token["word"], int(token["number"] or 1), bool(token["optional"]))
        elif token["symbol"] in ("\r", "\n"):
            self.lay_out("par")
        elif token["symbol"]:
            self.write(specialchars.get(token["symbol"], ""))
        elif token["text"]:
            self.write(token["text"][skipped:])
            self.fallback_left = max(skipped - len(token["text"]), 0)
        else:
            data = bytes.fromhex(token["bytes"].replace("\\'", ""))
            self.write(data[skipped:].decode(self.encodings.get(group.font, self.encodings[None]), "replace"))
            self.fallback_left = max(skipped - len(data), 0)

    def write(self, text: str) -> None:
        group = self.groups[-1]
        if text and not group.is_ignored:
            if group.omitting:
                text = CUT if group.omitting & {"v", "deleted"} else struck_out(text)
            group.story.paragraph.append(text)

    def obey(self, word: str, number: int, is_optional: bool) -> None:
        """Carry out a control word. Its number is 1 if it has none."""
        group = self.groups[-1]
        if word == "f":
            group.font = number
        elif word == "ansicpg" or (word == "fcharset" and number and number in charset_map):
            font, encoding = (None, f"cp{number}") if word == "ansicpg" else (group.font, charset_map[number])
            with suppress(LookupError):
                self.encodings[font] = codecs.lookup(encoding).name
        elif group.is_ignored or word in _CONTAINERS:
            pass
        elif word in _ASIDES and group.story.destination in _ASIDES:
            self.write(" ")
        elif word in _MARGINS or word in _ASIDES or word == "fldinst":
            group.is_ignored = word == "footnote" and bool(group.omitting)
            group.story, group.table_depth = _Story(word), 0
        elif is_optional or word in destinations or (word == "fldrslt" and self.is_page_number):
            group.is_ignored = True
        elif word in _OMITTING:
            # `\strike0` also ends a double line.
            ended = {word, "striked"} if word == "strike" else {word}
            group.omitting = group.omitting | {word} if number else group.omitting - ended
        elif word == "plain":
            group.omitting = frozenset()
        elif word == "uc":
            group.fallback_length = max(number, 0)
        elif word == "u":
            self.write(chr(number % 0x10000 if not 0 <= number <= 0x10FFFF else number))
            self.fallback_left = group.fallback_length
        elif word in ("pard", "intbl", "itap"):
            depths = {"pard": 0, "intbl": max(group.table_depth, 1), "itap": min(number, _DEEPEST_TABLE)}
            group.table_depth = depths[word]
        else:
            self.lay_out(word)

    def lay_out(self, word: str) -> None:
        """Carry out a control word that ends a part of the text, sets up the pages or stands for a character."""
        group = self.groups[-1]
        if group.is_ignored:
            return
        depth = max(group.table_depth, 2) if word.startswith("nest") else 1
        match word:
            case "par" if "deleted" in group.omitting:
                group.story.paragraph.append(GAP)
            case "par":
                group.story.paragraph.append("\n")
                group.story.end_paragraph(group.table_depth)
            case "cell" | "nestcell":
                group.story.end_cell(depth)
            case "row" | "nestrow":
                group.story.end_row(depth)
            case "page" | "pagebb":
                self.write("\f")
            case "sect":
                self.body.paragraph.append("\n" if self.body.paragraph else "")
                self.end_section()
            case "sectd":
                self.has_title_page = self.is_continuous = False
            case "titlepg":
                self.has_title_page = True
            case "sbknone" | "sbkcol" | "sbkpage" | "sbkeven" | "sbkodd":
                self.is_continuous = word in ("sbknone", "sbkcol")
            case "facingp":
                self.has_even_pages = True
            case "field":
                self.is_page_number = False
            case _:
                self.write(specialchars.get(word, ""))

    def close_group(self) -> None:
        story = self.groups.pop().story
        outer = self.groups[-1].story if self.groups else self.body
        if story is outer:
            return
        if story.destination in _ASIDES:
            outer.paragraph.append(aside(story.text()))
        elif story.destination in _MARGINS:
            # The header of right-hand pages is that of all pages, unless the left-hand ones have their own.
            self.margins[story.destination.ljust(len("headerr"), "r")] = story.text()
        else:
            self.is_page_number = bool(PAGE_NUMBER_FIELD.match(story.text()))

    def end_section(self) -> None:
        shown = {"f": self.has_title_page, "r": True, "l": self.has_even_pages}
        headers, footers = (
            [self.margins.get(kind + pages, "") for pages in shown if shown[pages]] for kind in ("header", "footer")
        )
        self.sections.append(Section(headers, self.body.text(), footers, self.is_continuous))
        self.body.blocks, self.body.paragraph = [], []
