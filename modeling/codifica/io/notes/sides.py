"""The text on one side of a gutter, and what its wording shows: a column of its own, or cells of a table's rows."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import pairwise, product

from codifica.core.task import NO_LOCAL_RULES
from codifica.io.notes.printed import (
    NARROWEST_GUTTER,
    Line,
    Word,
    distance,
    find_lines,
    paragraph_gap,
)
from codifica.text.labels import fields_named
from codifica.text.lines import Lexicon

#: A field that says whose report this is. Text never moves across one.
IDENTITY = re.compile(
    r"(?i)(?:^|\t)(?:(?:n[º°o.]*|n[uú]m\w*\.?|id|nombre|datos) (?:del? )?)?"
    r"(?:(?:pacient|nombre|apellidos|cognoms|n\.?h\.?c|cipa?\b|nuhsa|dni)[^\t: ]*(?: y \w+)? ?(?::|\t|$| \d{3})"
    r"|(?:hist[oò]ria|h\.?c|expediente|informe|biopsia|estudio)(?: cl[ií]nica)?(?: n[º°o.]+)?[:\s]+\w{0,3}-?\d\d[\d/-])"
)
FIELD = re.compile(r"[^:\t]{2,40}:\s*\S")
_FULL_STOP = re.compile(r"(?:[^\W\d]{4}|[\d)%]| [cm]m)\.(?:\s|$)")
#: The sections that never head a column of a table.
NARRATIVES = ("clinical_data", "history", "family_history", "macroscopy", "microscopy")
#: Lines of one paragraph are no more ems apart than this.
USUAL_LEADING = 1.55


@cache
def _lexicon() -> Lexicon:
    """Return the lexicon of headings without any local rules, which a reader of files does not have."""
    return Lexicon(NO_LOCAL_RULES)


def section_of(text: str) -> str | None:
    """Return the kind of section that a line heads, as a whole or before its colon."""
    return _lexicon().heading(re.findall(r"[^\W\d_]+|\d+|\S", re.split("[:\t]", text)[0]))


class Side:
    """The lines on one side of a gutter."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines

    @cached_property
    def column(self) -> list[Line]:
        """The lines as far as the next gutter, if there is one."""
        words = sorted((word for line in self.lines for word in line.words), key=lambda word: word.left)
        reach = words[0].left + 6 * words[0].size if words else 0
        for index, word in enumerate(words):
            if word.left - reach > NARROWEST_GUTTER * word.size:
                return find_lines(words[:index])
            reach = max(reach, word.right)
        return self.lines

    @cached_property
    def paragraphs(self) -> list[list[Line]]:
        """The column's lines, with those together that were wrapped in mid-sentence."""
        gap, edge = paragraph_gap(self.column), max((line.right for line in self.column), default=0)
        paragraphs = [[line] for line in self.column[:1]]
        for above, line in pairwise(self.column):
            if distance(above, line) <= gap and _is_wrapped(above, line, edge):
                paragraphs[-1].append(line)
            else:
                paragraphs.append([line])
        return paragraphs

    @cached_property
    def prose(self) -> list[list[Line]]:
        """The paragraphs that are wrapped sentences, and not a table's values that begin with small letters."""
        return [
            lines
            for lines in self.paragraphs
            if len(lines) > 1
            if any(_FULL_STOP.search(line.text) for line in lines)
            or (len(lines) > 2 and lines[0].text[0].isupper() and lines[1].text[0].islower())
        ]

    @cached_property
    def headings(self) -> list[Line]:
        return [lines[0] for lines in self.paragraphs if section_of(lines[0].text)]

    @cached_property
    def titles(self) -> list[Line]:
        """The headings that have a line to themselves."""
        return [line for line in self.headings if not FIELD.match(line.text)]

    @cached_property
    def names_patient(self) -> bool:
        return any(IDENTITY.search(line.text) and FIELD.match(line.text) for line in self.column)

    @cached_property
    def _body(self) -> list[list[Line]]:
        sentences = [line for line in self.column if line.text.endswith(".") and not FIELD.match(line.text)]
        return self.prose + [[line] for line in self.headings + sentences]

    def has_body_at(self, row: Line) -> bool:
        """Return whether this side has a heading or a sentence at the height of a row."""
        return any(_reaches(lines, row) for lines in self._body)

    def is_in_mid_sentence_at(self, row: Line) -> bool:
        return any(_is_beside(row, lines) for lines in self.prose)


Sides = tuple[Side, Side]


def split_sides(lines: Sequence[Line], x: float) -> Sides:
    """Return the text to the left of `x`, and that to its right."""
    words = [word for line in lines for word in line.words]
    left, right = (find_lines(word for word in words if (word.left >= x) is side) for side in (False, True))
    return Side(left), Side(right)


def _is_wrapped(above: Line, line: Line, edge: float) -> bool:
    """Return whether a line goes on with the one above, in a column that reaches to `edge`."""
    if above.text[-1] in ".:" or len(above.text) < 12:
        return False
    if line.text[0].islower():
        return True
    first = line.words[0]
    lacks_room = above.right + line.size + first.right - first.left > edge
    # A short line is a table's value. Capitals are wider, so fewer of them fill a line.
    longest_value = 14 if above.text.isupper() and above.text.count(" ") > 1 else 24
    is_full = lacks_room and len(above.text) > longest_value
    return is_full and line.text[0].isalnum() and not FIELD.match(line.text) and not section_of(above.text)


def _reaches(paragraph: list[Line], line: Line) -> bool:
    """Return whether a paragraph has some of its height in common with a line."""
    return distance(line, paragraph[0]) < 0.7 and distance(paragraph[-1], line) < 0.7


def _is_beside(line: Line, paragraph: list[Line]) -> bool:
    """Return whether a line is beside a paragraph, below its first line."""
    return distance(paragraph[0], line) > 0.45 and distance(paragraph[-1], line) < 0.45


def are_columns(left: Side, right: Side) -> bool:
    """Return whether the two sides are texts of their own, and not the cells of a table's rows."""
    if len(left.lines) < 2 or len(right.lines) < 2 or _are_labels(left):
        return False
    # A table may have "Diagnóstico" at its top, but not further down, nor beside "Datos clínicos".
    for pair in product(left.headings, right.headings):
        if abs(distance(*pair)) < 0.8 and any(section_of(line.text) in NARRATIVES for line in pair):
            return True
    if left.prose and any(line is not right.column[0] for line in right.titles):
        return True
    if any(side.names_patient and (other.prose or other.headings) for side, other in ((left, right), (right, left))):
        return True
    if right.titles and (all(FIELD.match(line.text) for line in left.lines) or _has_stacked_fields(left)):
        return True
    if left.prose and right.prose:
        return not _are_cells(left, right)
    return _is_side_bar(left, right) or _is_side_bar(right, left)


def _are_labels(side: Side) -> bool:
    """Return whether a side has only the names of sections or fields, so that their contents are on the other."""
    is_named = [line.text.endswith(":") or bool(section_of(line.text)) for line in side.lines]
    has_contents = side.prose or any(FIELD.match(line.text) or _FULL_STOP.search(line.text) for line in side.lines)
    return not has_contents and sum(is_named) > len(is_named) / 2


def _has_stacked_fields(side: Side) -> bool:
    """Return whether several of a side's lines are a field's label, with a number or a date in the line below."""
    pairs = pairwise(line.text for line in side.lines)
    return (
        sum(
            bool(fields_named(label) and re.search(r"\d{3}", value)) and not FIELD.match(label)
            for label, value in pairs
        )
        > 2
    )


def _are_cells(left: Side, right: Side) -> bool:
    """Return whether several short paragraphs on the left each begin level with one on the right."""
    cells = [lines for lines in left.paragraphs if len(lines) > 1 or not section_of(lines[0].text)]
    return len(cells) > 1 and all(
        (len(cell) <= 3 or not cell[-1].text.endswith("."))
        and any(cell[0].is_level_with(lines[0]) for lines in right.paragraphs)
        for cell in cells
    )


def _is_side_bar(bar: Side, body: Side) -> bool:
    """Return whether several of one side's entries begin in the middle of a single sentence of the other."""
    return any(
        sum(_is_beside(entry[0], lines) for entry in bar.paragraphs) > 1
        for lines in body.prose
        if not lines[0].text[0].islower()
    )


def is_grid(left: Side, right: Side) -> bool:
    """Return whether a block is rows of fields or of short values, with no sentence and no section's heading."""
    if left.titles or right.prose or any(len(lines) > 1 for lines in left.paragraphs):
        return False
    if all(any(len(line.text) > 24 and not FIELD.match(line.text) for line in side.column) for side in (left, right)):
        return False
    return not any(line.text.endswith(".") and not FIELD.match(line.text) for line in left.lines + right.lines)


def table_lines(left: Side, right: Side) -> list[Line]:
    """Return a table's lines with each cell of its first column whole, at the top of the text that it is beside."""
    gap = paragraph_gap(right.lines)
    starts = [index for index, pair in enumerate(pairwise(right.lines), 1) if distance(*pair) > gap]
    blocks = [right.lines[start:stop] for start, stop in pairwise([0, *starts, len(right.lines)])]
    words = [word for line in right.lines for word in line.words]
    cells = first_cells(left, right)
    for cell in cells:
        top, middle = cell[0], (cell[0].baseline + cell[-1].baseline) / 2
        for lines in right.prose + blocks:
            is_centred = abs((lines[0].baseline + lines[-1].baseline) / 2 - middle) < 0.3 * top.size
            if is_centred and sum(_reaches(lines, other[0]) for other in cells) == 1:
                top = lines[0]
        text = " ".join(line.text for line in cell)
        words.append(Word(text, cell[0].left, cell[0].right, top.baseline, top.size))
    return find_lines(words)


def first_cells(left: Side, right: Side) -> list[list[Line]]:
    """Return the cells of a table's first column, each of which may have been wrapped."""
    cells = [[left.lines[0]]]
    for above, line in pairwise(left.lines):
        starts_row = any(line.is_level_with(lines[0]) for lines in right.paragraphs)
        # A marker's name may begin with a small letter too, as "p53" and "c-kit" do.
        goes_on = (
            line.text[0].islower() and re.match(r"[^\W\d]+(?:[ ,.]|$)", line.text) and not cells[-1][0].text.islower()
        )
        is_one_heading = section_of(f"{above.text} {line.text}") and not (starts_row and section_of(line.text))
        if distance(above, line) < USUAL_LEADING and above.text[-1] not in ".:" and (goes_on or is_one_heading):
            cells[-1].append(line)
        else:
            cells.append([line])
    return cells
