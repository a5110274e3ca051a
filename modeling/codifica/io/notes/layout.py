"""A printed page's text in reading order: columns of prose one after the other, and all else row by row.

A gutter is a white strip down successive lines. It may separate columns, header fields, a table's cells, or labels from
their paragraphs, and one strip often does several of these in turn. So its lines are first cut into bands, at patients'
headers, footers and tables. Then the wording on both sides shows what each band is.
"""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import groupby, pairwise, product
from statistics import median
from typing import NamedTuple

from codifica.core.task import LocalRules
from codifica.io.notes.printed import (
    GUTTER_IN_SPACES,
    NARROWEST_GUTTER,
    Box,
    Line,
    Word,
    distance,
    find_lines,
    paragraph_gap,
)
from codifica.text.lines import Lexicon

#: A field that says whose report this is. Text never moves across one.
_IDENTITY = re.compile(
    r"(?i)(?:^|\t)(?:(?:n[º°o.]*|n[uú]m\w*\.?|id|nombre|datos) (?:del? )?)?"
    r"(?:(?:pacient|nombre|apellidos|cognoms|n\.?h\.?c|cipa?\b|nuhsa|dni)[^\t: ]*(?: y \w+)? ?(?::|\t|$| \d{3})"
    r"|(?:hist[oò]ria|h\.?c|expediente|informe|biopsia|estudio)(?: cl[ií]nica)?(?: n[º°o.]+)?[:\s]+\w{0,3}-?\d\d[\d/-])"
)
_FIELD = re.compile(r"[^:\t]{2,40}:\s*\S")
_FULL_STOP = re.compile(r"(?:[^\W\d]{4}|[\d)%]| [cm]m)\.(?:\s|$)")
#: The sections that never head a column of a table.
_NARRATIVES = ("clinical_data", "history", "family_history", "macroscopy", "microscopy")
#: No column goes on past a blank of this many ems across the page.
_WIDEST_BLANK = 4.5
#: Lines of one paragraph are no more ems apart than this.
_USUAL_LEADING = 1.55
#: Writing of this many times the usual size is a watermark or a stamp.
_WATERMARK_SIZE = 3.5
#: The most points between the borders of two cells.
_CELL_SPACING = 4
_MOST_COLUMNS, _MOST_GUTTERS_TRIED = 6, 40


def page_text(words: Sequence[Word], rules: Sequence[Box] = ()) -> str:
    """Return a page's text. What is written in another direction, or across the rest, comes last."""
    usual_size = median([word.size for word in words] or [0])
    layers: dict[tuple[int, bool], list[Word]] = defaultdict(list)
    for word in sorted(words):
        layers[word.angle, word.size > _WATERMARK_SIZE * usual_size].append(word)
    order = sorted(layers, key=lambda layer: (layer != (0, False), -len(layers[layer]), layer))
    return "\n\n".join(
        _read(find_lines(layers[layer]), _level_rules(rules, layer[0]), _MOST_COLUMNS) for layer in order
    )


def _level_rules(rules: Sequence[Box], angle: int) -> list[Box]:
    """Return the rules that are level with writing at an angle. Those that are drawn cell by cell are joined."""
    level = (box for rule in rules if (box := rule.turned(angle)).right - box.left > 3 * (box.bottom - box.top))
    joined: list[Box] = []
    for box in sorted(level, key=lambda box: (round(box.top), box.left)):
        if joined and round(box.top) == round(joined[-1].top) and box.left < joined[-1].right + _CELL_SPACING:
            joined[-1] = joined[-1]._replace(right=max(box.right, joined[-1].right))
        else:
            joined.append(box)
    return joined


def _read(lines: list[Line], rules: list[Box], most_columns: int) -> str:
    gap = paragraph_gap(lines)
    blocks, done = [], 0
    for band in _find_bands(lines, rules) if most_columns > 1 else ():
        blocks.append(_row_by_row(lines[done : band.rows.start], gap))
        if band.is_table:
            blocks.append(_row_by_row(_table_rows(*band.sides), gap))
        else:
            # A side bar with the patient's fields comes before the text that it is about.
            left, right = band.sides
            sides = (right, left) if right.names_patient and not left.names_patient and not right.prose else band.sides
            blocks += [_read(side.lines, rules, most_columns - 1) for side in sides]
        done = band.rows.stop
    return "\n\n".join(filter(None, [*blocks, _row_by_row(lines[done:], gap)]))


def _row_by_row(lines: Sequence[Line], gap: float) -> str:
    breaks = ["", *("\n\n" if distance(above, line) > gap else "\n" for above, line in pairwise(lines))]
    return "".join(before + line.text for before, line in zip(breaks, lines, strict=False))


@cache
def _lexicon() -> Lexicon:
    return Lexicon(LocalRules())


def _section(text: str) -> str | None:
    """Return the kind of section that a line heads, as a whole or before its colon."""
    return _lexicon().heading(re.findall(r"[^\W\d_]+|\d+|\S", re.split("[:\t]", text)[0]))


class _Side:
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
        return [lines[0] for lines in self.paragraphs if _section(lines[0].text)]

    @cached_property
    def titles(self) -> list[Line]:
        """The headings that have a line to themselves."""
        return [line for line in self.headings if not _FIELD.match(line.text)]

    @cached_property
    def names_patient(self) -> bool:
        return any(_IDENTITY.search(line.text) and _FIELD.match(line.text) for line in self.column)

    def has_body_at(self, row: Line) -> bool:
        """Return whether this side has a heading or a sentence at the height of a row."""
        sentences = [line for line in self.column if line.text.endswith(".") and not _FIELD.match(line.text)]
        return any(_reaches(lines, row) for lines in (*self.prose, *([line] for line in self.headings + sentences)))

    def is_in_mid_sentence_at(self, row: Line) -> bool:
        return any(_is_beside(row, lines) for lines in self.prose)


_Sides = tuple[_Side, _Side]


def _is_wrapped(above: Line, line: Line, edge: float) -> bool:
    """Return whether a line goes on with the one above, in a column that reaches to `edge`."""
    if above.text[-1] in ".:" or len(above.text) < 12:
        return False
    if line.text[0].islower():
        return True
    first = line.words[0]
    is_full = above.right + line.size + first.right - first.left > edge and len(above.text) > (
        14 if above.text.isupper() and above.text.count(" ") > 1 else 24
    )
    return is_full and line.text[0].isalnum() and not _FIELD.match(line.text) and not _section(above.text)


def _reaches(paragraph: list[Line], line: Line) -> bool:
    """Return whether a paragraph has some of its height in common with a line."""
    return distance(line, paragraph[0]) < 0.7 and distance(paragraph[-1], line) < 0.7


def _is_beside(line: Line, paragraph: list[Line]) -> bool:
    """Return whether a line is beside a paragraph, below its first line."""
    return distance(paragraph[0], line) > 0.45 and distance(paragraph[-1], line) < 0.45


class _Band(NamedTuple):
    """Successive lines that are not simply read as they stand."""

    rows: range
    sides: _Sides
    is_table: bool


def _split(lines: Sequence[Line], x: float) -> _Sides:
    words = [word for line in lines for word in line.words]
    left, right = (find_lines(word for word in words if (word.left >= x) is side) for side in (False, True))
    return _Side(left), _Side(right)


def _find_bands(lines: list[Line], rules: list[Box]) -> list[_Band]:
    """Return the bands from top to bottom. Of two that overlap, columns win over a table, and then the longer."""
    found = []
    for x, run in _find_gutters(lines):
        for rows in _cut(lines, run, x, rules):
            left, right = sides = _split(lines[rows.start : rows.stop], x)
            if len(rows) < 2 or not left.lines or not right.lines or _is_river(lines[rows.start : rows.stop], x):
                continue
            if _are_columns(left, right):
                found.append(_Band(rows, sides, is_table=False))
            elif left.column is left.lines and (right.prose or len(_first_cells(left, right)) < len(left.lines)):
                found.append(_Band(rows, sides, is_table=True))
    bands: list[_Band] = []
    for band in sorted(found, key=lambda band: (band.is_table, -len(band.rows))):
        if all(band.rows.stop <= other.rows.start or other.rows.stop <= band.rows.start for other in bands):
            bands.append(band)
    return sorted(bands, key=lambda band: band.rows.start)


def _cells(line: Line) -> list[tuple[float, float]]:
    """Return the left and right edges of the parts of a line that are far enough apart to have a gutter between."""
    starts = [0, *(index for index, gap in enumerate(line.gaps, 1) if gap >= NARROWEST_GUTTER), len(line.words)]
    return [(line.words[start].left, line.words[stop - 1].right) for start, stop in pairwise(starts)]


def _find_gutters(lines: list[Line]) -> Iterator[tuple[float, range]]:
    """Yield the place of each white strip, just left of where some text begins, and the lines that it runs down."""
    cells = [_cells(line) for line in lines]
    size = median(line.size for line in lines)
    narrowest = min(row[0][1] for row in cells)
    edges = Counter(round(3 * left / size) for row in cells for left, _ in row if left > narrowest)
    seen = set()
    for edge in sorted(edge for edge, _ in edges.most_common(_MOST_GUTTERS_TRIED)):
        x = edge * size / 3 - NARROWEST_GUTTER * size / 2
        is_clear = [not any(left < x < right for left, right in row) for row in cells]
        for clear, group in groupby(range(len(lines)), is_clear.__getitem__):
            run = list(group)
            on_right = [left >= x for index in run for left, _ in cells[index]]
            if clear and 2 <= sum(on_right) < len(on_right) and (key := (run[0], *on_right)) not in seen:
                seen.add(key)
                yield x, range(run[0], run[-1] + 1)


def _is_river(lines: Sequence[Line], x: float) -> bool:
    """Return whether a strip is only spaces that happen to be in line."""
    widths, stretched = [], 0
    for line in lines:
        if 0 <= (index := sum(word.left < x for word in line.words) - 1) < len(line.gaps):
            widths.append(line.gaps[index])
            # All the spaces of a justified line are equally wide.
            equal = sum(abs(gap - widths[-1]) < 0.03 for gap in line.gaps[max(0, index - 1) : index + 2])
            stretched += equal > 1 or (len(line.words) == 2 and line.words[1].text.islower())
    spaces = sorted(space for line in lines for space in line.spaces) or [0]
    narrowest = min(2, GUTTER_IN_SPACES * spaces[len(spaces) // 4])
    return stretched > len(widths) / 2 or (len(widths) == len(lines) and median(widths) < narrowest)


def _cut(lines: list[Line], run: range, x: float, rules: list[Box]) -> Iterator[range]:
    """Yield the parts of a gutter's run that lie between headers, rules and wide blanks, and may be columns."""
    sides = _split(lines[run.start : run.stop], x)
    gap = min(paragraph_gap(side.lines) for side in sides)
    blanks = {index for index in run[1:] if distance(lines[index - 1], lines[index]) > gap}
    cuts = {run.start, run.stop} | {
        index for index in blanks if distance(*lines[index - 1 : index + 1]) > _WIDEST_BLANK
    }
    cuts.update(_find_ruled_rows(lines, run, x, rules, sides))
    # A table or a section may follow the columns with no blank line before it.
    breaks = blanks | {index for index in run[1:] if _starts_block(lines[index], *sides, gap)}
    header_rows: set[int] = set()
    for header in _find_headers(lines, run, sides, blanks):
        cuts |= {header.start, header.stop}
        header_rows.update(header)
    for start, stop in pairwise(sorted(cuts)):
        while start < stop and _is_row_of_fields(lines[start], sides):
            start += 1
        if start < stop and start not in header_rows:
            edges = [start, *sorted(index for index in breaks if start < index < stop), stop]
            if blocks := _trimmed(lines, [range(*pair) for pair in pairwise(edges)], x):
                yield range(blocks[0].start, blocks[-1].stop)


def _find_ruled_rows(lines: list[Line], run: range, x: float, rules: list[Box], sides: _Sides) -> Iterator[int]:
    """Yield each row that has a rule above it on both sides of the gutter, unless that underlines two headings."""
    margin = min(line.right for line in sides[0].lines)
    heights = sorted(rule.top for rule in rules if rule.left < margin and rule.right > x + 2 * lines[run.start].size)
    for index in run[1:]:
        above, row = lines[index - 1], lines[index]
        is_ruled = bisect(heights, above.baseline) < bisect(heights, row.baseline - row.size / 2)
        is_title = above.text.isupper() and not _FIELD.match(above.text) and "\t" in above.text
        if is_ruled and not is_title and not all(any(map(above.is_level_with, side.titles)) for side in sides):
            yield index


def _is_row_of_fields(row: Line, sides: _Sides) -> bool:
    return all(
        any(line.is_level_with(row) and _FIELD.match(line.text) for line in side.lines) and not side.has_body_at(row)
        for side in sides
    )


def _starts_block(row: Line, left: _Side, right: _Side, gap: float) -> bool:
    """Return whether a row is a heading on the left, or begins something on both sides after a blank on one."""
    if left.is_in_mid_sentence_at(row) or right.is_in_mid_sentence_at(row):
        return False
    blanks = [
        distance(above, line) > gap
        for side in (left, right)
        for above, line in pairwise(side.lines)
        if line.is_level_with(row)
    ]
    return (len(blanks) == 2 and any(blanks)) or any(map(row.is_level_with, left.titles))


def _find_headers(lines: list[Line], run: range, sides: _Sides, blanks: set[int]) -> Iterator[range]:
    """Yield the lines of each patient's header. For one in a side bar, yield the empty range at its top."""

    def is_body(index: int) -> bool:
        return any(side.has_body_at(lines[index]) for side in sides)

    first_label = None
    for index in run:
        if not (field := _IDENTITY.search((row := lines[index]).text)):
            continue
        label = field[0].strip()[:3]
        first_label = first_label or label
        start = stop = index
        # The field's own line may look like a sentence or a heading, so only the other side counts there.
        others = [
            side
            for side in sides
            if not any(line.is_level_with(row) and _IDENTITY.search(line.text) for line in side.lines)
        ]
        if not any(side.has_body_at(row) for side in others):
            stop += 1
            while start > run.start and start not in blanks and not is_body(start - 1):
                start -= 1
            while stop < run.stop and stop not in blanks and not is_body(stop):
                stop += 1
            yield range(start, stop)
        elif label == first_label:
            start = next(
                (above for above in range(index, index - 4, -1) if above in blanks or above == run.start), index
            )
            if not any(side.is_in_mid_sentence_at(lines[start]) for side in others):
                yield range(start, start)


def _trimmed(lines: list[Line], blocks: list[range], x: float) -> list[range]:
    """Return the blocks without the titles, fields and tables above and below any columns."""
    sides = {block: _split(lines[block.start : block.stop], x) for block in blocks}
    shared = [block for block in blocks if all(side.lines for side in sides[block]) and not _is_grid(*sides[block])]
    if not shared:
        return []
    first, last = blocks.index(shared[0]), blocks.index(shared[-1])
    # The right column may begin higher than the left one.
    for index in reversed(range(first)):
        left, right = sides[blocks[index]]
        if right.lines and (left.lines or not right.has_body_at(right.lines[-1])):
            break
        first = index if right.lines else first
    is_flowing = sides[blocks[first]][1].lines[0].text[0].islower()
    for block in blocks[last + 1 :]:
        left, right = sides[block]
        if left.lines and (right.lines or _follows_columns(lines, block, blocks[-1].stop, is_flowing)):
            break
        last += 1
    return blocks[first : last + 1]


def _follows_columns(lines: list[Line], block: range, stop: int, is_flowing: bool) -> bool:
    """Return whether a block under the left column, with nothing on its right, is no part of that column.

    The band ends at `stop`. `is_flowing` says that the right column begins in mid-sentence.
    """
    above, top, bottom = lines[block.start - 1], lines[block.start], lines[stop - 1]
    if block.stop == stop < len(lines) and abs(lines[stop].left - top.left) < top.size / 2:
        opens_wide_text = distance(bottom, lines[stop]) < min(distance(above, top), 2 * _USUAL_LEADING)
        if opens_wide_text or (top is bottom and _section(top.text) and distance(top, lines[stop]) < _USUAL_LEADING):
            return True
    is_letterhead = not _section(top.text) and not bottom.text.endswith(".") and stop - block.start <= 3
    if is_letterhead and any(_IDENTITY.search(line.text) for line in lines[stop : stop + 3]):
        return True
    if is_flowing and above.text.split("\t")[0].endswith("."):
        return False
    is_whole = bottom.text.endswith(".") or _FIELD.match(bottom.text) or (is_flowing and top is not bottom)
    return bool(is_whole) and stop - block.start <= 5 and _section(top.text) not in (None, *_NARRATIVES)


def _is_grid(left: _Side, right: _Side) -> bool:
    """Return whether a block is rows of fields or of short values, with no sentence and no section's heading."""
    if left.titles or right.prose or any(len(lines) > 1 for lines in left.paragraphs):
        return False
    if all(any(len(line.text) > 24 and not _FIELD.match(line.text) for line in side.column) for side in (left, right)):
        return False
    return not any(line.text.endswith(".") and not _FIELD.match(line.text) for line in left.lines + right.lines)


def _are_columns(left: _Side, right: _Side) -> bool:
    """Return whether the two sides are texts of their own, and not the cells of a table's rows."""
    if len(left.lines) < 2 or len(right.lines) < 2 or _are_labels(left):
        return False
    # A table may have "Diagnóstico" at its top, but not further down, nor beside "Datos clínicos".
    for pair in product(left.headings, right.headings):
        if abs(distance(*pair)) < 0.8 and any(_section(line.text) in _NARRATIVES for line in pair):
            return True
    if left.prose and any(line is not right.column[0] for line in right.titles):
        return True
    if any(side.names_patient and (other.prose or other.headings) for side, other in ((left, right), (right, left))):
        return True
    if right.titles and all(_FIELD.match(line.text) for line in left.lines):
        return True
    if left.prose and right.prose:
        return not _are_cells(left, right)
    return _is_side_bar(left, right) or _is_side_bar(right, left)


def _are_labels(side: _Side) -> bool:
    """Return whether a side has only the names of sections or fields, so that their contents are on the other."""
    is_named = [line.text.endswith(":") or bool(_section(line.text)) for line in side.lines]
    has_contents = side.prose or any(_FIELD.match(line.text) or _FULL_STOP.search(line.text) for line in side.lines)
    return not has_contents and sum(is_named) > len(is_named) / 2


def _are_cells(left: _Side, right: _Side) -> bool:
    """Return whether several short paragraphs on the left each begin level with one on the right."""
    cells = [lines for lines in left.paragraphs if len(lines) > 1 or not _section(lines[0].text)]
    return len(cells) > 1 and all(
        (len(cell) <= 3 or not cell[-1].text.endswith("."))
        and any(cell[0].is_level_with(lines[0]) for lines in right.paragraphs)
        for cell in cells
    )


def _is_side_bar(bar: _Side, body: _Side) -> bool:
    """Return whether several of one side's entries begin in the middle of a single sentence of the other."""
    return any(
        sum(_is_beside(entry[0], lines) for entry in bar.paragraphs) > 1
        for lines in body.prose
        if not lines[0].text[0].islower()
    )


def _table_rows(left: _Side, right: _Side) -> list[Line]:
    """Return a table's lines with each cell of its first column whole, at the top of the text that it is beside."""
    gap = paragraph_gap(right.lines)
    starts = [index for index, pair in enumerate(pairwise(right.lines), 1) if distance(*pair) > gap]
    blocks = [right.lines[start:stop] for start, stop in pairwise([0, *starts, len(right.lines)])]
    words = [word for line in right.lines for word in line.words]
    cells = _first_cells(left, right)
    for cell in cells:
        top, middle = cell[0], (cell[0].baseline + cell[-1].baseline) / 2
        for lines in right.prose + blocks:
            is_centred = abs((lines[0].baseline + lines[-1].baseline) / 2 - middle) < 0.3 * top.size
            if is_centred and sum(_reaches(lines, other[0]) for other in cells) == 1:
                top = lines[0]
        text = " ".join(line.text for line in cell)
        words.append(Word(text, cell[0].left, cell[0].right, top.baseline, top.size))
    return find_lines(words)


def _first_cells(left: _Side, right: _Side) -> list[list[Line]]:
    """Return the cells of a table's first column, each of which may have been wrapped."""
    cells = [[left.lines[0]]]
    for above, line in pairwise(left.lines):
        starts_row = any(line.is_level_with(lines[0]) for lines in right.paragraphs)
        # A marker's name may begin with a small letter too, as "p53" and "c-kit" do.
        goes_on = (
            line.text[0].islower() and re.match(r"[^\W\d]+(?:[ ,.]|$)", line.text) and not cells[-1][0].text.islower()
        )
        is_one_heading = _section(f"{above.text} {line.text}") and not (starts_row and _section(line.text))
        if distance(above, line) < _USUAL_LEADING and above.text[-1] not in ".:" and (goes_on or is_one_heading):
            cells[-1].append(line)
        else:
            cells.append([line])
    return cells
