import tomllib
from itertools import permutations
from pathlib import Path
from string import ascii_lowercase

import pytest

from codifica import Tumour
from codifica.core.record import Evidence
from codifica.registry.primaries import ReportedTumour, group_tumours, primary_row

HISTORIES = tomllib.loads(Path(__file__).with_name("histories.toml").read_text(encoding="utf-8"))


def reported(name, line):
    date, morphology, site, *words = line.split()
    values = dict(word.split("=") for word in words if "=" in word)
    is_metastasis, since = "metastasis" in words, values.pop("since", None)
    tumour = Tumour(
        morphology,
        site,
        grade=next((word[1] for word in words if word[0] == "G"), None),
        laterality=next((word for word in words if word in ("left", "right")), None),
        tnm=next((word for word in words if "T" in word), None),
        metastatic=is_metastasis,
        facts=values,
    )
    sample = {
        "basis": 5 if "cytology" in words else 6 if is_metastasis else 7,
        "resection": "resection" in words,
        "known_from": "recurrence" if "recurrence" in words else None,
        "earlier_year": since and int(since),
    }
    return ReportedTumour(name, None if date == "-" else date, tumour, sample=sample)


def history(name):
    return list(map(reported, ascii_lowercase, HISTORIES[name]["reports"]))


def rows_of(tumours):
    groups = group_tumours(tumours)
    return [primary_row("7", group, [other for other in groups if other is not group]) for group in groups]


def summary(row):
    words = [row["date"] or "-", row["morphology"], row["topography"], row.get("laterality")]
    words += [row.get("grade") and f"G{row['grade']}", row.get("tnm"), row["metastatic"] and "metastatic"]
    words += [f"{name}={value}" for name, value in row.get("facts", {}).items()]
    words += [f"basis={row['basis']}", "".join(row["reports"]), not row["incident"] and f"from={row['known_from']}"]
    return " ".join(filter(None, [*words, row["needs_review"] and "review"]))


@pytest.mark.parametrize("name", HISTORIES)
def test_a_history_gives_its_rows_in_any_order(name):
    first, *others = map(rows_of, permutations(history(name)))
    assert list(map(summary, first)) == HISTORIES[name]["rows"]
    assert all(rows == first for rows in others)


def test_each_field_names_its_report_and_has_that_reports_evidence():
    biopsy, resection = history("a resection beats a biopsy")
    biopsy.tumour.evidence = [Evidence("grade", 1, 2), Evidence("er", 3, 4)]
    resection.tumour.evidence = [Evidence("grade", 5, 6)]
    [row] = rows_of([biopsy, resection])
    from_biopsy = dict.fromkeys(["date", "laterality", "metastatic", "basis", "er"], "a")
    assert row["sources"] == from_biopsy | dict.fromkeys(["morphology", "topography", "grade", "tnm", "size_mm"], "b")
    assert [(span["report"], span["field"], span["start"]) for span in row["evidence"]] == [
        ("b", "grade", 5),
        ("a", "er", 3),
    ]
    assert row["icd10"] == "C50.4"


def test_a_coder_may_merge_an_invasive_tumour_with_its_old_precursor():
    row = primary_row("7", history("invasive long after in situ is a row of its own")[::-1], [])
    assert summary(row) == "2015-01-10 8070/3 C53.0 G2 basis=7 abc"


def test_a_coder_may_merge_unrelated_tumours():
    row = primary_row("7", [reported("a", "2020-01-01 8140/3 C18.7"), reported("b", "2020-01-01 8070/3 C34.1")], [])
    assert row["omop"] == "8140/3-C18.7"


def test_reports_with_one_id_give_the_same_row_in_any_order():
    tumours = [reported("a", f"2020-01-01 8140/3 C18.7 size_mm={size}") for size in (10, 20)]
    assert rows_of(tumours) == rows_of(tumours[::-1])
    assert {id(entry) for entry in group_tumours(tumours)[0]} == set(map(id, tumours))
