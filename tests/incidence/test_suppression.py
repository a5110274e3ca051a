from collections import Counter

import numpy as np
import pytest
from scipy.optimize import milp

from codifica.incidence.page import render_page
from codifica.incidence.suppression import hidden_cells
from codifica.incidence.wording import HIDDEN
from codifica.incidence.workbook import flat_rows
from tests.incidence.invented import find, primaries, primary, summarise, write_population


def cells_of(row, column):
    return [(row, column), (row, "total"), ("total", column), ("total", "total")]


def suppressed(table, threshold=5):
    counts = Counter()
    for place, count in np.ndenumerate(table):
        counts.update(dict.fromkeys(cells_of(*place), int(count)))
    return counts, hidden_cells(
        dict((+counts).most_common()), [cells_of(*place) for place in np.argwhere(table).tolist()], threshold
    )


def test_a_small_cell_takes_the_smallest_rectangle_with_it():
    assert suppressed([[3, 9, 50], [8, 7, 60], [40, 30, 70]])[1] == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert not suppressed([[5, 9], [0, 7]])[1]


def test_two_ones_do_not_protect_each_other():
    # With only the four ones hidden, each row's total would leave 2 for two cells that are not 0.
    assert {(0, 2), (1, 2)} <= suppressed([[1, 1, 20], [1, 1, 30], [40, 50, 60]])[1]


@pytest.mark.parametrize("seed", range(8))
def test_each_small_cell_could_have_another_value_given_all_that_is_shown(seed):
    table = np.random.default_rng(seed).choice([0, 1, 1, 2, 4, 6, 12, 30], (4, 5))
    counts, hidden = suppressed(table)
    vectors = {cell: [cell in cells_of(*place) for place in np.ndindex(table.shape)] for cell in counts}
    least = [1 if cell in hidden else count for cell, count in counts.items()]
    most = [1000 if cell in hidden else count for cell, count in counts.items()]
    known = np.array(list(vectors.values()), float), least, most
    for cell in (cell for cell, count in counts.items() if 0 < count < 5):
        ends = (milp(sign * np.array(vectors[cell]), constraints=known, integrality=1).fun for sign in (1, -1))
        assert len({round(abs(end)) for end in ends}) == 2


def test_no_table_has_a_small_count_or_a_line_with_only_one_hidden(tmp_path):
    rows = list(primaries(900, (2023, 2024, 2025)))
    population = write_population(tmp_path / "population.csv")
    summary, whole = summarise(rows, population, suppress=5), summarise(rows, population)
    for table, whole_table in zip(summary.tables, whole.tables, strict=True):
        assert not [n for row in table.rows for n in row.figures if isinstance(n, int) and 0 < n < 5]
        if table.name in ("by_sex", "by_age", "by_year"):
            for row, whole_row in zip(table.rows, whole_table.rows, strict=True):
                assert row.figures.count(HIDDEN) != 1
                assert all(shown in (true, HIDDEN) for shown, true in zip(row.figures, whole_row.figures, strict=True))
    assert find(summary, "by_sex", Site="All malignant")[0]["Females"] > 350


def test_a_case_of_unknown_sex_does_not_hide_a_leading_site():
    summary = summarise([primary()] * 40 + [primary("D05.1", "C50.9", "8500/2")] * 6 + [primary(sex=None)], suppress=5)
    assert [(row["Site"], row["Cases"]) for row in find(summary, "leading")] == [("Breast", 40)]
    assert find(summary, "by_sex", Site="Breast")[0]["Total"] == HIDDEN


def crossed_register(aged_40, aged_70, aged_55=30):
    breast = [primary(age=40)] * aged_40 + [primary(age=70)] * aged_70 + [primary(age=55)] * aged_55
    return breast + [primary("C73", "C73.9", age=40)] * aged_70 + [primary("C73", "C73.9", age=70)] * aged_40


def test_registers_that_differ_only_in_hidden_counts_give_the_same_page():
    first, second = (summarise(crossed_register(*ages), suppress=5) for ages in ((2, 4), (4, 2)))
    assert render_page(first) == render_page(second)


def test_a_standardised_rate_is_within_one_case_and_does_not_tell_the_hidden_ones(tmp_path):
    population = write_population(tmp_path / "population.csv")
    errors = set()
    for aged_55 in range(20, 40):
        [row] = find(summarise(crossed_register(2, 4, aged_55), population, suppress=5), "rates", Site="Breast ≈")
        errors.add(round(row["ASR, World"] - (0.6 * 2 + 0.2 * 4 + 0.4 * aged_55), 6))
    # A case adds 0.6 at 40 and 0.2 at 70.
    assert errors == {-0.4, 0, 0.4}


def test_a_register_of_three_cases_shows_no_count_and_no_plot(tmp_path):
    rows = [primary(), primary(age=70), primary(sex="male"), primary(incident=False)]
    summary = summarise(rows, write_population(tmp_path / "population.csv"), suppress=5)
    for table in summary.tables[:5]:
        figures = {row[heading] for row in flat_rows(table, summary.words) for heading in table.figure_headings}
        assert figures <= {0, HIDDEN}
    assert {figure for row in find(summary, "rates", Site="Breast") for figure in list(row.values())[3:]} == {HIDDEN}
    assert "a history): ×." in summary.notes[0]
    assert "<svg" not in render_page(summary)
