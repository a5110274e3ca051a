import pytest
from scipy.stats import chi2

from codifica.incidence.rates import STANDARDS, crude_rate, standardised_rate
from tests.incidence.invented import find, primary, summarise, write_population

#: 10,000 women in each age group, but 20,000 aged 40-44 and 5,000 aged 70-74: 185,000 in all.
PEOPLE = [20_000 if age == 40 else 5_000 if age == 70 else 10_000 for age in range(0, 90, 5)]
#: 4 cases aged 40-44 and 6 aged 70-74.
CASES = [primary(age=42)] * 4 + [primary(age=71)] * 6


@pytest.fixture
def population(tmp_path):
    return write_population(tmp_path / "population.csv", PEOPLE)


def limits(row, rate):
    return row[rate], row[f"{rate}: lower limit"], row[f"{rate}: upper limit"]


def test_each_standard_has_18_weights_that_add_up_to_100():
    assert {(len(weights), sum(weights)) for weights in STANDARDS.values()} == {(18, 100)}


def test_the_rates_equal_a_hand_calculation(population):
    summary = summarise(CASES, population)
    [by_age], [row] = find(summary, "rates_by_age", Site="Breast"), find(summary, "rates", Site="Breast")

    # 4 / 20,000 and 6 / 5,000 are 20 and 120 per 100,000.
    assert (by_age["40–44"], by_age["70–74"], by_age["85+"]) == (20, 120, 0)

    # The Poisson limits of 10 events are 4.7954 and 18.3904.
    assert limits(row, "Crude rate") == pytest.approx((10 / 1.85, 4.7954 / 1.85, 18.3904 / 1.85), abs=1e-4)

    # World: 0.06 * 20 + 0.02 * 120 = 3.6. One case adds 0.3 at 40-44 and 0.4 at 70-74, so the variance is
    # 4 * 0.3² + 6 * 0.4² = 1.32. The most that one more case could add is 0.12 * 10 = 1.2, at 0-4, which gives
    # the upper limit a mean of 4.8 and a variance of 1.32 + 1.2² = 2.76.
    low = 1.32 / (2 * 3.6) * chi2.ppf(0.025, 2 * 3.6**2 / 1.32)
    high = 2.76 / (2 * 4.8) * chi2.ppf(0.975, 2 * 4.8**2 / 2.76)
    assert limits(row, "ASR, World") == pytest.approx((3.6, low, high))

    # Europe: 0.07 * 20 + 0.05 * 120 = 7.4. One case adds 0.35 and 1.0, so the variance is 4 * 0.35² + 6 = 6.49.
    # The most that one more could add is 1.0, which gives a mean of 8.4 and a variance of 7.49.
    low = 6.49 / (2 * 7.4) * chi2.ppf(0.025, 2 * 7.4**2 / 6.49)
    high = 7.49 / (2 * 8.4) * chi2.ppf(0.975, 2 * 8.4**2 / 7.49)
    assert limits(row, "ASR, Europe 2013") == pytest.approx((7.4, low, high))


def test_cases_of_unknown_age_scale_the_standardised_rate(population):
    [row] = find(summarise(CASES + [primary(age=None)] * 2, population), "rates", Site="Breast")
    assert (row["Crude rate"], row["ASR, World"]) == pytest.approx((12 / 1.85, 3.6 * 12 / 10))
    assert standardised_rate([0] * 18, 3, PEOPLE, "world") is None


def test_no_cases_have_only_an_upper_limit():
    assert crude_rate(0, 100_000) == pytest.approx((0, 0, 3.6889), abs=1e-4)
    assert standardised_rate([0] * 18, 0, PEOPLE, "world") == pytest.approx((0, 0, 1.2 * 3.6889), abs=1e-4)


def test_person_years_add_up_over_whole_years_and_leave_out_a_partial_one(population):
    rows = [*CASES, primary(age=42, date="2023-02-02"), primary(age=42, date="2019-01-01")]
    summary = summarise(rows, population)
    [row] = find(summary, "rates", Site="Breast")
    assert (row["Cases"], row["Crude rate"], row["ASR, World"]) == pytest.approx((11, 11 / 3.7, (3.6 + 0.3) / 2))
    by_year = {row["Year"]: row["ASR, World"] for row in find(summary, "rates_by_year", Sex="Females")}
    assert by_year == pytest.approx({"2023": 0.3, "2024": 3.6})
    assert "2023–2024" in summary.rate_notes[0] and "leave out the partial years" in summary.rate_notes[0]


def test_rates_of_only_partial_years_are_said_to_be_too_low(population):
    summary = summarise(CASES, population, whole_years=())
    assert find(summary, "rates", Site="Breast")[0]["ASR, World"] == pytest.approx(3.6)
    assert "too low" in summary.rate_notes[0]
