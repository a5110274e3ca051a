import datetime

import pytest

from codifica.io.exports.rows import phrases
from codifica.registry.checks import check_tables, failed_checks, failed_row_checks
from codifica.registry.codes import is_among
from codifica.registry.morphology import bundled_terms
from codifica.registry.stage import age_in

UNUSUAL_SITE = "the morphology is unusual at this site"
UNUSUAL_AGE = "the age is unusual for this tumour"
BREAST_CANCER = {
    "morphology": "8500/3",
    "topography": "C50.4",
    "grade": "2",
    "laterality": "left",
    "tnm": "pT1cN0",
    "basis": 7,
    "sex": "female",
    "date": "2021-05-04",
    "birth_date": "1960-02-01",
    "age": 61,
}


@pytest.mark.parametrize(
    "pair",
    [
        *("8170/3 C61.9", "8170/3 C80.9", "8041/3 C67.9", "8120/3 C16.3", "8500/3 C18.7", "8240/3 C50.9"),
        *("8743/3 C34.1", "8936/3 C50.9", "9470/3 C71.1", "9861/3 C77.0", "8077/2 C44.5", "8272/0 C71.9"),
        *("8480/3 C41.2", "8890/3 C71.9", "8800/3 C77.0", "9140/3 C61.9", "9734/3 C41.2"),
    ],
)
def test_a_morphology_outside_its_familys_sites_is_flagged(pair):
    assert failed_checks(*pair.split()) == [UNUSUAL_SITE]


@pytest.mark.parametrize(
    "pair",
    [
        *("8140/3 C18.7", "8500/3 C25.0", "8041/3 C80.9", "8720/3 C80.9", "8890/3 C54.2", "9680/3 C16.2"),
        *("9930/3 C44.5", "9731/3 C41.2", "8000/3 C42.1", "9560/0 C72.4", "9131/0 C44.4"),
        *("8441/3 C54.1", "8461/3 C57.0", "9823/3 C77.0", "8265/3 C34.1", "8144/3 C24.1", "8148/2 C18.7"),
    ],
)
def test_a_tumour_at_its_everyday_site_passes(pair):
    assert failed_checks(*pair.split()) == []


def test_a_histology_has_at_most_one_family():
    families = [*check_tables()["only_at"].values(), *check_tables()["never_at"].values()]
    histologies = {code[:4] for code in bundled_terms().codes}
    assert [code for code in histologies if sum(is_among(code, family["types"]) for family in families) > 1] == []


@pytest.mark.parametrize(
    ("morphology", "site", "usual", "unusual"),
    [
        ("9510/3", "C69.2", 5, 6),
        ("8960/3", "C64.9", 8, 9),
        ("9500/3", "C74.9", 9, 10),
        ("8140/3", "C61.9", 40, 39),
        ("8140/3", "C18.7", 20, 19),
        ("8500/3", "C50.4", 20, 0),
    ],
)
def test_an_unusual_age_is_flagged(morphology, site, usual, unusual):
    assert failed_checks(morphology, site, age=usual) == []
    assert failed_checks(morphology, site, age=unusual) == [UNUSUAL_AGE]


@pytest.mark.parametrize("pair", ["8260/3 C73.9", "8240/3 C18.1", "8110/0 C44.3", "9180/3 C40.2", "9663/3 C77.0"])
def test_the_tumours_of_the_young_pass(pair):
    assert failed_checks(*pair.split(), age=15) == []


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"topography": "C62.9", "morphology": "8000/3"}, "the site does not fit the patient's sex"),
        ({"morphology": "8170/3"}, UNUSUAL_SITE),
        ({"tnm": "pTis"}, "the behaviour does not fit the stage"),
        ({"age": 12}, UNUSUAL_AGE),
        ({"age": 111}, "the age is too great to be right"),
        ({"date": "1960-01-31", "age": None}, "the date is before the patient's birth"),
        ({"birth_date": None, "age": -1}, "the date is before the patient's birth"),
        ({"date": f"{datetime.date.today().year + 2}-01-01"}, "the date is in the future"),
        ({"morphology": "8500/2", "tnm": None}, "only an invasive tumour has a grade"),
        ({"grade": "6"}, "the grade does not fit the morphology"),
        ({"morphology": "8020/3"}, "the grade does not fit the morphology"),
        ({"morphology": "9680/3"}, "the grade does not fit the morphology"),
        ({"basis": 0}, "this morphology needs a microscopic diagnosis"),
        ({"basis": 4}, "this morphology needs a microscopic diagnosis"),
        ({"topography": "C25.0"}, "this site has no left or right side"),
        ({"morphology": "8500/6"}, "a registry records only the behaviours 0 to 3"),
        *(({"morphology": code}, "the morphology is not a code of ICD-O-3") for code in ("8499/3", "8500", "x")),
        *(({"topography": code}, "the site is not a code of ICD-O-3") for code in ("C50.7", "C43.5", "C50")),
    ],
)
def test_each_fault_of_a_row_gives_one_reason_in_both_languages(changes, reason):
    assert failed_row_checks(BREAST_CANCER | changes) == [reason]
    assert reason in phrases("es")["reasons"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"age": 110},
        {"basis": 5},
        {"basis": 9},
        {"morphology": "8000/3", "basis": 2},
        {"morphology": "8500/2", "grade": "9", "tnm": "pTis"},
        {"morphology": "9680/3", "grade": "6"},
        {"morphology": "8575/2", "grade": None, "tnm": None},
        {"morphology": "9670/3", "grade": None},
    ],
)
def test_an_ordinary_row_passes(changes):
    assert failed_row_checks(BREAST_CANCER | changes) == []


def test_a_row_may_lack_any_field():
    assert failed_row_checks({}) == []
    for name in BREAST_CANCER:
        row = {key: value for key, value in BREAST_CANCER.items() if key != name}
        assert failed_row_checks(row) == failed_row_checks(row | {name: None}) == []


@pytest.mark.parametrize(
    ("columns", "age"),
    [
        ({"Edad": 7}, 7),
        ({"EDAD (años)": "58 años"}, 58),
        ({"edad_paciente": 58.0}, 58),
        ({"edad": "", "age": "0"}, 0),
        *(({"edad": cell}, None) for cell in (None, "999", "-1", "18 meses", "40-44")),
        ({"edad menarquia": 12, "grupo de edad": 9}, None),
    ],
)
def test_an_age_is_read_from_its_column(columns, age):
    assert age_in(columns) == age


def test_annotate_gives_the_checks_as_reasons(code):
    text = "Diagnóstico: Próstata, biopsia: adenocarcinoma acinar."
    assert code(text, edad="67").tumours[0].reasons == []
    assert code(text, edad="27").tumours[0].reasons == [UNUSUAL_AGE]
    assert UNUSUAL_SITE in code("Diagnóstico: Estómago, biopsia: carcinoma urotelial infiltrante.").tumours[0].reasons
