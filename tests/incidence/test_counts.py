import pytest

from codifica.core.resources import read_resource
from tests.incidence.invented import find, primary, summarise


def test_only_incident_primaries_with_a_date_count():
    rows = [primary(), primary(incident=False), primary(incident=False, date=None), primary(date=None)]
    summary = summarise(rows)
    assert find(summary, "by_sex", Site="Breast") == [
        {"ICD-10": "C50", "Site": "Breast", "Males": 0, "Females": 1, "Total": 1}
    ]
    assert summary.notes[0].endswith("a history): 2. For having no date: 1.")


@pytest.mark.parametrize(
    ("codes", "site", "malignant", "but_skin"),
    [
        (("C19", "C19.9", "8140/3"), "Rectum", 1, 1),
        (("C43.5", "C44.5", "8720/3"), "Melanoma of skin", 1, 1),
        (("C44.3", "C44.3", "8090/3"), "Non-melanoma skin", 1, 0),
        (("C88.4", "C16.9", "9699/3"), "Immunoproliferative diseases", 1, 1),
        (("C96.2", "C42.1", "9741/3"), "Non-Hodgkin lymphoma", 1, 1),
        (("D46.9", "C42.1", "9989/3"), "Myelodysplastic syndromes", 1, 1),
        (("C48.0", "C48.0", "8850/3"), "Other and unspecified", 1, 1),
        (("D05.1", "C50.9", "8500/2"), "Breast, in situ", 0, 0),
        (("D09.0", "C67.9", "8130/2"), "Bladder, non-invasive", 0, 0),
        (("D09.1", "C66.9", "8130/2"), "Other in situ", 0, 0),
        (("D35.2", "C75.1", "8272/0"), "Nervous system, benign or uncertain", 0, 0),
        (("D39.1", "C56.9", "8442/1"), "Other benign or uncertain", 0, 0),
    ],
)
def test_a_tumour_is_in_one_group_and_only_a_malignant_one_is_in_the_totals(codes, site, malignant, but_skin):
    totals = {row["Site"]: row["Total"] for row in find(summarise([primary(*codes)]), "by_sex")}
    assert totals == {site: 1, "All malignant": malignant, "All malignant but C44": but_skin}


def test_cases_by_age_sex_and_year():
    rows = [primary(age=age) for age in (0, 4, 5, 84, 85, 104, None)] + [primary(sex=None, date="2025-01-09")]
    summary = summarise(rows)
    [women] = find(summary, "by_age", Site="Breast", Sex="Females")
    counted = {heading: count for heading, count in women.items() if isinstance(count, int) and count}
    assert counted == {"0–4": 2, "5–9": 1, "80–84": 1, "85+": 2, "No age": 1, "Total": 7}
    years = [(row["Sex"], row["2024"], row["2025*"]) for row in find(summary, "by_year", Site="Breast")]
    assert years == [("Females", 7, 0), ("Unknown sex", 0, 1)]
    assert "no report: 2025." in summary.notes[1]
    assert find(summarise(rows, years=[2025]), "by_sex", Site="Breast")[0]["Total"] == 1


def test_the_leading_sites_are_ten_without_skin_or_unspecified():
    sites = [f"C{number}" for number in (15, 16, 17, 18, 20, 21, 22, 23, 25, 32, 34, 44, 80)]
    rows = [primary(site, f"{site}.9") for count, site in enumerate(sites, 1) for _ in range(count)]
    leading = find(summarise(rows), "leading")
    assert [row["Cases"] for row in leading] == list(range(11, 1, -1))
    assert (leading[0]["ICD-10"], leading[0]["%"]) == ("C33–C34", pytest.approx(100 * 11 / (91 - 12)))


def test_quality_indicators():
    rows = [
        primary("C80.9", "C80.9", "8000/3", basis=6, needs_review=True),
        primary("C26.9", "C26.9", "8010/3", basis=5, age=None, review="corrected"),
        primary(sex=None, basis=9, needs_review=True, review="confirmed"),
        primary(),
        primary(date="2023-05-05"),
    ]
    assert {
        row["Indicator"]: (row["2024"], row["% 2024"], row["Total"]) for row in find(summarise(rows), "quality")
    } == {
        "Incident cases": (4, 100, 5),
        "Unknown or ill-defined site": (2, 50, 2),
        "Unspecific morphology": (1, 25, 1),
        "Unknown age": (1, 25, 1),
        "Unknown sex": (1, 25, 1),
        "Unreviewed": (2, 50, 3),
        "Flagged and unreviewed": (1, 25, 1),
        "Basis: histology of the primary": (1, 25, 2),
        "Basis: histology of a metastasis": (1, 25, 1),
        "Basis: cytology": (1, 25, 1),
        "Basis: other or unknown": (1, 25, 1),
    }


def test_both_languages_have_every_phrase():
    assert read_resource("incidence/locales/es.toml").keys() == read_resource("incidence/locales/en.toml").keys()
