"""A printed page's text in reading order: columns of prose one after the other, and all else row by row."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from codifica.io.notes.gutters import cut_bands, find_gutters, is_river
from codifica.io.notes.printed import Box, Line, Word, distance, find_lines, paragraph_gap
from codifica.io.notes.sides import Sides, are_columns, first_cells, split_sides, table_lines

#: Writing of this many times the usual size is a watermark or a stamp.
_WATERMARK_SIZE = 3.5
#: The most points between the borders of two cells.
_CELL_SPACING = 4
_MOST_COLUMNS = 6


class _Band(NamedTuple):
    """Successive lines that are not simply read as they stand."""

    rows: range
    sides: Sides
    is_table: bool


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
    """Return the text of some lines. Each side of a band of columns is read in the same way, and may divide again."""
    gap = paragraph_gap(lines)
    blocks, done = [], 0
    for band in _find_bands(lines, rules) if most_columns > 1 else ():
        blocks.append(_row_by_row(lines[done : band.rows.start], gap))
        if band.is_table:
            blocks.append(_row_by_row(table_lines(*band.sides), gap))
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


def _find_bands(lines: list[Line], rules: list[Box]) -> list[_Band]:
    """Return the bands from top to bottom. Of two that overlap, columns win over a table, and then the longer."""
    found = []
    for x, run in find_gutters(lines):
        for rows in cut_bands(lines, run, x, rules):
            left, right = sides = split_sides(lines[rows.start : rows.stop], x)
            if len(rows) < 2 or not left.lines or not right.lines or is_river(lines, rows, x):
                continue
            if are_columns(left, right):
                found.append(_Band(rows, sides, is_table=False))
            elif left.column is left.lines and (right.prose or len(first_cells(left, right)) < len(left.lines)):
                found.append(_Band(rows, sides, is_table=True))
    bands: list[_Band] = []
    for band in sorted(found, key=lambda band: (band.is_table, -len(band.rows))):
        if all(band.rows.stop <= other.rows.start or other.rows.stop <= band.rows.start for other in bands):
            bands.append(band)
    return sorted(bands, key=lambda band: band.rows.start)
