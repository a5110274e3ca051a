"""Taking out of a printout what a coder does not read: its furniture, and the options of a form that are not ticked.

What is taken out becomes spaces, so every offset stays where it was.
"""

import re
from collections.abc import Iterator, Sequence

from codifica.registry.cues import cue_words
from codifica.registry.parts import line_units
from codifica.registry.sequence import SequenceModel
from codifica.registry.terms import bundled_terms
from codifica.text.lines import Line, split_lines
from codifica.text.phrases import token
from codifica.text.words import Words

#: A line of a diagnosis that is lost costs more than a letterhead that is kept.
_SURE_FURNITURE, _SURE_DESPITE_A_TUMOUR = 0.7, 0.95
_TICK_BOX = re.compile(
    r"(?P<empty>\[[ _]*\]|\([ _]+\)|[☐□◻❑○]|(?<!\S)_{2,5}(?!\S))|[\[(] ?[xX✓✔] ?[\])]|[☒☑■✅●]|(?<!\S)_+[xX✓✔]_+"
)
#: Without a ticked box somewhere, a circle, a square or a row of underscores is only a bullet or a blank.
_PLAIN_BOXES = ("[", "(", "☐")
_LONGEST_BOX_LABEL = 5
_LINE = re.compile(r"[^\r\n\f]+")
_NEXT_WORDS = re.compile(r"\s*[^\r\n\f\[(☐□☒☑]*")


def readable_text(words: Words, model: SequenceModel) -> str:
    """Return the text without its unticked options, and without the lines that the model takes for furniture."""
    if not (lines := split_lines(words)):
        return words.text
    units = line_units(words, lines)
    furniture = model.probabilities(units, model.scores(units))[:, model.labels.index("furniture")]
    floors = [_SURE_DESPITE_A_TUMOUR if "term tumour" in unit.features else _SURE_FURNITURE for unit in units]
    return without_unticked(without_lines(words, lines, (furniture > floors).tolist()))


def without_lines(words: Words, lines: Sequence[Line], is_dropped: Sequence[bool]) -> str:
    """Close up the lines that are kept, so that a sentence goes on across a page break."""
    text, pieces, end, is_gap = words.text, [], 0, False
    previous: Line | None = None
    for line, dropped in zip(lines, is_dropped, strict=True):
        if not dropped:
            start, stop = words.offsets(line.words)
            margin = text[end:start]
            # After a hyphenated word, the rest of its line may follow with no margin.
            if previous and margin and _goes_on(words, previous, line):
                margin = "\u200b" * (len(margin) - 1) + " "
            elif is_gap:
                indent = len(margin) - len(margin.rstrip(" \t"))
                margin = "\n".rjust(len(margin) - indent) + margin[len(margin) - indent :]
            pieces += [margin, text[start:stop]]
            end, previous = stop, line
        is_gap = dropped
    return "".join(pieces) + (" " * (len(text) - end) if is_gap else text[end:])


def _goes_on(words: Words, previous: Line, line: Line) -> bool:
    """Return whether a line break plainly falls inside a phrase, which capitals or a blank line would hide."""
    last, first = token(words.forms[previous.words[-1]]), token(words.forms[line.words.start])
    cues, terms = cue_words(), bundled_terms()
    if line.marker or not last.replace("#", "0").isalnum():
        return False
    if (
        last == "se"
        or (last == "no" and first in cues["after_no"])
        or (last in "#x" and first in cues["after_a_number"])
    ):
        return last != "#" or first != "#"
    if ":" in words.forms[line.words.start : line.words.stop][:_LONGEST_BOX_LABEL]:
        return False
    is_in_a_name = (
        terms.is_qualifier(first)
        or first in cues["link"]
        or (len(first) < 3 and terms.is_known(first) and first != "no")
    )
    return (
        (is_in_a_name and (terms.may_open(last) or terms.is_qualifier(last)))
        or last in cues["link"]
        or first in cues["predicate"]
    )


def without_unticked(text: str) -> str:
    boxes = [*_TICK_BOX.finditer(text)]
    if all(box["empty"] and not box[0].startswith(_PLAIN_BOXES) for box in boxes) or not any(
        box["empty"] for box in boxes
    ):
        return text
    characters = list(text)
    for start, end, mark in _box_edits(text):
        characters[start:end] = mark.ljust(end - start)
    return "".join(characters)


def _box_edits(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield each span to blank, with the mark that takes its place. A ticked option that opens a line gets a bullet."""
    for line in _LINE.finditer(text):
        if not (boxes := [*_TICK_BOX.finditer(text, *line.span())]):
            continue
        lead, tail = text[line.start() : boxes[0].start()], text[boxes[-1].end() : line.end()]
        # In "Sí ( ) No (X)", each box follows its option.
        are_after = any(map(str.isalnum, lead.rpartition(":")[2])) and not any(map(str.isalnum, tail))
        are_after |= len(boxes) == 1 and any(map(str.isalnum, lead)) and not tail.strip()
        if are_after:
            first = line.start() + (lead.rstrip(": ").rfind(":") + 1)
            edges = [first, *(box.end() for box in boxes)]
        else:
            edges = [*(box.start() for box in boxes), line.end()]
            # The last option may be wrapped onto the next line.
            wrapped = _NEXT_WORDS.match(text, line.end())
            if wrapped and (not tail.strip() or (wrapped[0].strip()[:1].islower() and ":" not in wrapped[0])):
                edges[-1] = wrapped.end()
        for box, start, end in zip(boxes, edges, edges[1:], strict=False):
            if box["empty"]:
                yield start, end, ""
            else:
                yield *box.span(), "" if text[line.start() : box.start()].strip() else "•"
