import pytest

from codifica.core.schemes import SCHEMES, code_of_reference


@pytest.mark.parametrize(
    ("scheme", "code", "expected"),
    [
        (
            "icdo",
            "8140/32/H",
            {"histology": "8140", "behaviour_code": "3", "behaviour": "3", "grade": "2", "modifier": "H"},
        ),
        ("icdo", "8000/6", {"histology": "8000", "behaviour_code": "6", "behaviour": "6"}),
        ("icdo", "1234/5", {}),
        ("esco", "2211.1.3", {"isco_group": "2211"}),
        ("esco", "310.2", {"isco_group": "0310"}),
        ("esco", "011", {"isco_group": "011"}),
        ("esco", "SCTID: 1", {}),
        ("flat", "2211.1", {}),
    ],
)
def test_the_columns_of_a_code(scheme, code, expected):
    assert SCHEMES[scheme].column_values(code) == expected


@pytest.mark.parametrize(
    ("reference", "code"), [("ICDO:8140/3", "8140/3"), ("sctid:73438004", "SCTID: 73438004"), ("C50", "C50")]
)
def test_a_reference_keeps_its_database_only_for_snomed(reference, code):
    assert code_of_reference(reference) == code
