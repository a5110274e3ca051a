"""Setting the parts of a formatted document as plain text, in the same way for every format.

A reader leaves marks where it drops or moves text, and `plain_text` resolves them. The marks are Unicode's
noncharacters, which are reserved for such use.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

#: Warnings about what a note's plain text lacks.
PICTURES = "any text inside its pictures was not read"
HIDDEN = "its hidden text was left out"
STRUCK = "its struck-out or deleted text was left out"
COMMENTS = "its comments were not read"

#: Marks for text that was left out. A cut may fall inside a word, whereas a gap parts the words on either side.
CUT, GAP = "\ufdd0", "\ufdd1"
_ASIDE_EDGE, _ASIDE_BREAK = "\ufdd2", "\ufdd3"
#: The instruction of a field that shows a page's number. Its stored value is that of one page, or of none.
PAGE_NUMBER_FIELD = re.compile(r"(?i)\s*(?:PAGE|NUMPAGES|SECTIONPAGES)\b")
#: A small file could otherwise fill the memory with one long header over many sections.
MOST_REPEATED_CHARACTERS = 20_000_000

_OMISSION = re.compile(f"(?<! ) *+[{CUT}{GAP}][ {CUT}{GAP}]*")
_OMITTED_LINE = re.compile(rf"(?m)(?:^|(?<=\f))[ \t]*+[{CUT}{GAP}][ \t{CUT}{GAP}]*+(?:\n|\Z)")
_LINE_WITH_ASIDE = re.compile(rf"(?m)(?:^|(?<=\f))[^\n\f{_ASIDE_EDGE}]*+{_ASIDE_EDGE}[^\n\f]*")


class ExpansionError(ValueError):
    """A file repeats more than is allowed. Whoever knows the file's name adds it to the message."""


class Section(NamedTuple):
    """A run of pages with the page headers and footers that they show, each list beginning with the first page's."""

    headers: Sequence[str]
    body: str
    footers: Sequence[str]
    #: It begins on the page where the section before it ends, as after a change in the number of columns.
    is_continuous: bool = False


def struck_out(text: str) -> str:
    """Return the marks that stand for a struck-out text. Its tabs and line breaks still lay out the page."""
    return re.sub(r"[^\t\n\f]+", lambda words: CUT if words[0].isalnum() else GAP, text)


def aside(text: str) -> str:
    """Mark a footnote or a text box, which will follow its line so that it does not break a sentence."""
    lines = plain_text(text).replace("\f", "").strip().replace("\n", _ASIDE_BREAK)
    return f"{_ASIDE_EDGE}{lines}{_ASIDE_EDGE}" if lines else ""


def table_row(cells: Sequence[str]) -> str:
    """Return a row as one line with tabs between its cells or, if a cell has several lines, as cell after cell."""
    texts = [close_gaps(cell).strip() for cell in cells]
    page_break = "\f" if cells and cells[0].lstrip("\n ").startswith("\f") else ""
    if not any(texts):
        return page_break
    if any("\n" in text for text in texts):
        return page_break + "".join(f"{text}\n" for text in texts if text)
    return page_break + "\t".join(texts) + "\n"


def close_gaps(text: str) -> str:
    """Remove the marks of text that was left out, with any space or line that only that text needed."""

    def spacing(omission: re.Match[str]) -> str:
        start, end = omission.span()
        before, after = omission.string[start - 1 : start], omission.string[end : end + 1]
        is_spaced = " " in omission[0] or (GAP in omission[0] and before not in "-/")
        # At either end of the text the neighbour is "", which is in any string.
        return " " if is_spaced and before not in "\t\n\f(" and after not in "\t\n\f.,;:)" else ""

    return _OMISSION.sub(spacing, _OMITTED_LINE.sub("", text)) if CUT in text or GAP in text else text


def plain_text(text: str) -> str:
    """Resolve all the marks in a text."""

    def with_asides_apart(line: re.Match[str]) -> str:
        pieces = line[0].split(_ASIDE_EDGE)
        # A box that is anchored at the start of a line, as a patient's label often is, stays before that line.
        leading = next((index for index, words in enumerate(pieces[::2]) if words.strip()), len(pieces))
        asides = pieces[1::2]
        lines = [*asides[:leading], "".join(pieces[::2]), *asides[leading:]]
        return "\n".join(filter(str.strip, lines)).replace(_ASIDE_BREAK, "\n")

    if _ASIDE_EDGE in text:
        text = _LINE_WITH_ASIDE.sub(with_asides_apart, text)
    return re.sub(r"\n?\f[\n\f]*", "\n\f", close_gaps(text)) if "\f" in text else close_gaps(text)


def join_sections(sections: Iterable[Section]) -> str:
    """Return each section's body between its headers and its footers, with a form feed before each new page."""
    pieces: list[str] = []
    margins: set[str] = set()
    closing, repeated = "", 0
    for headers, body, footers, is_continuous in sections:
        repeated += sum(map(len, (*headers, *footers)))
        if repeated > MOST_REPEATED_CHARACTERS:
            raise ExpansionError(f"its page headers and footers come to over {MOST_REPEATED_CHARACTERS:,} characters")
        # A mail merge ends in an empty section, which is no further report.
        if pieces and margins.issuperset(filter(None, (*headers, *footers))) and (is_continuous or not body.strip()):
            pieces.append(body)
            continue
        # Only the first page's header is sure to be shown, so it is the one next to the body.
        pieces += [closing, "\f", *reversed(_distinct_blocks(headers)), body.lstrip("\f")]
        margins, closing = {*headers, *footers}, "".join(_distinct_blocks(footers))
        closing = f"\n{closing}" if closing else ""
    return plain_text("".join([*pieces, closing]).strip("\f"))


def _distinct_blocks(texts: Sequence[str]) -> list[str]:
    blocks = (plain_text(text).replace("\f", "").strip("\n ") for text in texts)
    return [f"{block}\n" for block in dict.fromkeys(blocks) if block.strip()]
