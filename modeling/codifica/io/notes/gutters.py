"""The gutters of a printed page, and the bands of lines in which each may separate two columns.

A gutter is a white strip down successive lines. It may separate columns, header fields, a table's cells, or labels from
their paragraphs, and one strip often does several of these in turn. So its lines are cut into bands, at patients'
headers, rules, footers and tables.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median

from codifica.io.notes.printed import GUTTER_IN_SPACES, NARROWEST_GUTTER, Box, Line, distance, paragraph_gap
from codifica.io.notes.sides import (
    FIELD,
    IDENTITY,
    NARRATIVES,
    USUAL_LEADING,
    Side,
    Sides,
    is_grid,
    section_of,
    split_sides,
)

#: No column goes on past a blank of this many ems across the page.
_WIDEST_BLANK = 4.5
_MOST_GUTTERS_TRIED = 40


def _cells(line: Line) -> list[tuple[float, float]]:
    """Return the left and right edges of the parts of a line that are far enough apart to have a gutter between."""
    starts = [0, *(index for index, gap in enumerate(line.gaps, 1) if gap >= NARROWEST_GUTTER), len(line.words)]
    return [(line.words[start].left, line.words[stop - 1].right) for start, stop in pairwise(starts)]


def find_gutters(lines: list[Line]) -> Iterator[tuple[float, range]]:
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


def is_river(page: list[Line], rows: range, x: float) -> bool:
    """Return whether a strip is only spaces that happen to be in line."""
    lines, above = page[rows.start : rows.stop], page[max(0, rows.start - 1)]
    is_under_wide_line = above.left < x < above.right and "\t" not in above.text and above.text[-1].isalpha()
    if is_under_wide_line and 0 < distance(above, lines[0]) < 2 and lines[0].text[0].islower() and lines[0].left < x:
        return True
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


def cut_bands(lines: list[Line], run: range, x: float, rules: list[Box]) -> Iterator[range]:
    """Yield the parts of a gutter's run that lie between headers, rules and wide blanks, and may be columns."""
    sides = split_sides(lines[run.start : run.stop], x)
    gap = min(paragraph_gap(side.lines) for side in sides)
    blanks = {index for index in run[1:] if distance(lines[index - 1], lines[index]) > gap}
    cuts = {run.start, run.stop, *_find_ruled_rows(lines, run, x, rules, sides)}
    for index in blanks:
        if distance(lines[index - 1], lines[index]) > _WIDEST_BLANK or _is_row_of_fields(lines[index], sides):
            cuts.add(index)
    header_rows: set[int] = set()
    for header in _find_headers(lines, run, sides, blanks):
        cuts |= {header.start, header.stop}
        header_rows.update(header)
    for start, stop in pairwise(sorted(cuts)):
        while stop - start > 1 and _is_row_of_fields(lines[start], sides):
            start += 1
        # Columns have two lines at least, so most rows of a ruled table need no closer look.
        if stop - start < 2 or start in header_rows:
            continue
        # A table or a section may follow the columns with no blank line before it.
        breaks = [row for row in range(start + 1, stop) if row in blanks or _starts_block(lines[row], *sides, gap)]
        if blocks := _trimmed(lines, [range(*pair) for pair in pairwise([start, *breaks, stop])], x):
            yield range(blocks[0].start, blocks[-1].stop)


def _find_ruled_rows(lines: list[Line], run: range, x: float, rules: list[Box], sides: Sides) -> Iterator[int]:
    """Yield each row that has a rule above it on both sides of the gutter, unless that underlines two headings."""
    margin = min(line.right for line in sides[0].lines)
    heights = sorted(rule.top for rule in rules if rule.left < margin and rule.right > x + 2 * lines[run.start].size)
    for index in run[1:]:
        above, row = lines[index - 1], lines[index]
        is_ruled = bisect(heights, above.baseline) < bisect(heights, row.baseline - row.size / 2)
        is_title = above.text.isupper() and not FIELD.match(above.text) and "\t" in above.text
        if is_ruled and not is_title and not all(any(map(above.is_level_with, side.titles)) for side in sides):
            yield index


def _is_row_of_fields(row: Line, sides: Sides) -> bool:
    return all(
        any(line.is_level_with(row) and FIELD.match(line.text) for line in side.lines) and not side.has_body_at(row)
        for side in sides
    )


def _starts_block(row: Line, left: Side, right: Side, gap: float) -> bool:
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


def _find_headers(lines: list[Line], run: range, sides: Sides, blanks: set[int]) -> Iterator[range]:
    """Yield the lines of each patient's header. For one in a side bar, yield the empty range at its top."""

    def is_body(index: int) -> bool:
        return any(side.has_body_at(lines[index]) for side in sides)

    first_label, stop = None, run.start
    for index in run:
        if index < stop or not (field := IDENTITY.search((row := lines[index]).text)):
            continue
        label = field[0].strip()[:3]
        first_label = first_label or label
        start = stop = index
        # The field's own line may look like a sentence or a heading, so only the other side counts there.
        others = [
            side
            for side in sides
            if not any(line.is_level_with(row) and IDENTITY.search(line.text) for line in side.lines)
        ]
        if not any(side.has_body_at(row) for side in others):
            stop += 1
            while start > run.start and start not in blanks and not is_body(start - 1):
                start -= 1
            while stop < run.stop and stop not in blanks and not is_body(stop):
                stop += 1
            yield range(start, stop)
        elif label == first_label:
            start = max((blanks | {run.start}).intersection(range(index - 3, index + 1)), default=index)
            if not any(side.is_in_mid_sentence_at(lines[start]) for side in others):
                yield range(start, start)


def _trimmed(lines: list[Line], blocks: list[range], x: float) -> list[range]:
    """Return the blocks without the titles, fields and tables above and below any columns."""
    sides = {block: split_sides(lines[block.start : block.stop], x) for block in blocks}
    shared = [block for block in blocks if all(side.lines for side in sides[block]) and not is_grid(*sides[block])]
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
        opens_wide_text = distance(bottom, lines[stop]) < min(distance(above, top), 2 * USUAL_LEADING)
        if opens_wide_text or (top is bottom and section_of(top.text) and distance(top, lines[stop]) < USUAL_LEADING):
            return True
    is_letterhead = not section_of(top.text) and not bottom.text.endswith(".") and stop - block.start <= 3
    if is_letterhead and any(IDENTITY.search(line.text) for line in lines[stop : stop + 3]):
        return True
    if is_flowing and above.text.split("\t")[0].endswith("."):
        return False
    is_whole = bottom.text.endswith(".") or FIELD.match(bottom.text) or (is_flowing and top is not bottom)
    return bool(is_whole) and stop - block.start <= 5 and section_of(top.text) not in (None, *NARRATIVES)
