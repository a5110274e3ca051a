"""Choosing the counts to hide, so that no small one is shown or follows from those that are.

This is suppression by Gaussian elimination. A cell is a vector over the kinds of case, and it can be worked out by
adding and subtracting other cells exactly when it lies in their span. Cells are published in order of worth, except
any that would bring a small cell into the span of the published ones. All the tables are treated as one.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from scipy import sparse

_Cell = TypeVar("_Cell", bound=Hashable)
#: A vector whose squared distance from a span is less than this lies in it.
_TOLERANCE = 1e-7


def hidden_cells(counts: Mapping[_Cell, int], cells_by_kind: Sequence[Sequence[_Cell]], threshold: int) -> set[_Cell]:
    """Return the cells under the threshold, and those that must be hidden with them.

    `counts` has every cell that is not zero, the most worth showing first. `cells_by_kind` has, for each kind of case,
    the cells that count it.
    """
    cells = sorted(counts, key=lambda cell: counts[cell] < threshold)
    first_small = sum(count >= threshold for count in counts.values())
    hidden = set(cells[first_small:])
    if not hidden:
        return hidden
    vectors = _vectors(cells, counts, cells_by_kind)
    products = (vectors @ vectors.T).tocsr()
    # Each cell's coordinates in an orthonormal basis of the published span, and its squared distance from that span.
    coordinates = np.zeros((len(cells), first_small))
    distances = products.diagonal()
    rank = 0
    for index, cell in enumerate(cells[:first_small]):
        if distances[index] < _TOLERANCE:
            continue
        overlaps = products[[index]].toarray()[0, index:] - coordinates[index:, :rank] @ coordinates[index, :rank]
        new_coordinates = overlaps / np.sqrt(distances[index])
        new_distances = distances[index:] - new_coordinates**2
        if new_distances[first_small - index :].min() < _TOLERANCE:
            hidden.add(cell)
        else:
            coordinates[index:, rank], distances[index:] = new_coordinates, new_distances
            rank += 1
    return hidden


def _vectors(
    cells: Sequence[_Cell], counts: Mapping[_Cell, int], cells_by_kind: Sequence[Sequence[_Cell]]
) -> sparse.csr_array:
    """Return a row for each cell, with a column for each kind of case that it counts."""
    row_of = {cell: row for row, cell in enumerate(cells)}
    rows, columns = [], []
    for column, its_cells in enumerate(cells_by_kind, 1):
        # Zeros are shown, so two hidden cells that add up to 2 are both 1. To protect every such sum, the cases
        # that are alone in some cell share one column.
        is_alone = any(counts[cell] == 1 for cell in its_cells)
        rows += [row_of[cell] for cell in its_cells]
        columns += [0 if is_alone else column] * len(its_cells)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)))
