import csv
import datetime
import io
import json
from itertools import permutations

import openpyxl
import pyarrow.parquet
import pytest

import codifica
from codifica import CodificaError, Document, Tumour
from codifica.io.dates import read_date
from codifica.io.tables.parquet import record_schema, record_table
from codifica.registry.codes import is_reportable

COLUMNS = ("--patient-column", "nhc", "--date-column", "fecha")
EXAMPLE = [
    ("0041", "2024-02-05", "8500/3-C50.4", ["B24-0312", "B24-0587"]),
    ("0107", "2023-11-20", "8140/3-C18.7", ["B23-2210", "B25-0140"]),
    ("0107", "2024-05-02", "8097/3-C44.5", ["B24-0901"]),
]


def reports(history):
    """One a year, from tumours such as "8140/3 C18.7 met left"."""
    documents = []
    for number, (morphology, site, *others) in enumerate(map(str.split, history.split("; "))):
        side = next((word for word in others if word != "met"), None)
        tumour = Tumour(morphology, site, laterality=side, metastatic="met" in others, score=0.9, needs_review=False)
        columns = {"nhc": "7", "fecha": f"1/2/{2010 + number}"}
        reportable = is_reportable(morphology, site)
        documents.append(Document(f"r{number}", "", columns=columns, reportable=reportable, tumours=[tumour]))
    return documents


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("8140/3 C18.9; 8480/3 C18.2; 8140/3 C18.7", "2010 8140/3-C18.9"),
        ("8140/3 C18.7; 8140/3 C20.9", "2010 8140/3-C18.7; 2011 8140/3-C20.9"),
        ("8140/3 C19.9; 8140/3 C20.9", "2010 8140/3-C19.9"),
        ("8120/3 C65.9; 8130/2 C67.2", "2010 8120/3-C65.9"),
        ("8130/2 C67.2; 8120/3 C67.9", "2010 8130/2-C67.2; 2011 8120/3-C67.9"),
        ("8090/3 C44.3; 8070/3 C44.6; 8091/3 C44.5", "2010 8090/3-C44.3; 2011 8070/3-C44.6"),
        ("8046/3 C34.1; 8140/3 C34.1; 8041/3 C34.3", "2010 8140/3-C34.1; 2012 8041/3-C34.3"),
        ("8010/3 C34.9; 8070/3 C34.1; 8140/3 C34.3", "2010 8070/3-C34.9; 2012 8140/3-C34.3"),
        ("8000/3 C16.9; 9699/3 C16.2", "2010 9699/3-C16.9"),
        ("9590/3 C77.0; 9690/3 C77.4; 9680/3 C16.9; 9650/3 C77.0", "2010 9690/3-C77.0; 2013 9650/3-C77.0"),
        ("8140/3 C18.7; 8144/3 C18.9 met", "2010 8140/3-C18.7"),
        ("8140/3 C80.9 met; 8140/3 C16.3", "2010 8140/3-C16.3"),
        ("8720/3 C80.9 met; 8140/3 C16.3", "2010 8720/3-C80.9; 2011 8140/3-C16.3"),
        ("8211/0 C18.7; 9530/0 C70.0", "2011 9530/0-C70.0"),
    ],
)
def test_the_iarc_rules_hold_in_any_order(history, expected):
    first, *others = (
        codifica.primaries(order, patient="nhc", date="fecha") for order in permutations(reports(history))
    )
    assert "; ".join(f"{row['date'][:4]} {row['omop']}" for row in first) == expected
    assert all(rows == first for rows in others)


def test_sites_of_one_group_found_together_take_the_groups_code():
    documents = reports("8120/3 C65.9; 8120/3 C67.2")
    documents[1].columns = documents[0].columns
    assert [row["topography"] for row in codifica.primaries(documents, "nhc", "fecha")] == ["C68.9"]


@pytest.mark.parametrize(
    ("history", "reason"),
    [("8500/3 C50.9 left; 8500/3 C50.9 right", "both sides"), ("8140/3 C16.3; 8140/3 C80.9 met", "no primary site")],
)
def test_a_merge_that_may_be_wrong_needs_review(history, reason):
    [row] = codifica.primaries(reports(history), "nhc", "fecha")
    assert row["needs_review"] and reason in row["reasons"][0]


def test_python_says_what_a_report_lacks():
    with pytest.raises(CodificaError, match="report 1: no column 'historia'"):
        codifica.primaries(reports("8140/3 C18.7"), "historia", "fecha")
    with pytest.raises(CodificaError, match="annotate it"):
        codifica.primaries([Document("", "Melanoma.")], "nhc", "fecha")


@pytest.mark.parametrize(
    "cell",
    [
        *("3/4/2021", "03-04-21", "3.4.2021", " 03 / 04 / 2021 ", "2021-04-03", "2021/4/3", "20210403", "03042021"),
        *(
            "3 de abril de 2021",
            "3-ABR-21",
            "03APR2021",
            "sábado, 3 de abril del 2021",
            "abril 3, 2021",
            "3 d'abril de 2021",
        ),
        *(
            "03/04/2021 9:15",
            "2021-04-03T09:15:00Z",
            "3 abr. 2021",
            "44289",
            44289.4,
            datetime.datetime(2021, 4, 3, 9, 15),
        ),
    ],
)
def test_a_date_is_read_day_first(cell):
    assert read_date(cell) == datetime.date(2021, 4, 3)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *((cell, "ambiguous") for cell in ("2021", "04/2021", "abril de 2021", "030421", "30421")),
        *((cell, "no past day") for cell in ("04/13/2021", "31/02/2021", "1/1/2150", "3 de nunca de 2021")),
        *(("ayer", "cannot be read"), (" ", "empty"), (None, "empty")),
    ],
)
def test_a_date_in_doubt_is_refused(cell, cause):
    with pytest.raises(CodificaError, match=cause):
        read_date(cell)


@pytest.fixture
def export(root):
    return root / "examples/pathology.csv"


def brief(lines):
    return [(row["patient"], row["date"], row["omop"], row["reports"]) for row in map(json.loads, lines.splitlines())]


def test_notes_records_and_a_ray_runs_parts_give_the_same_primaries(cli, export, tmp_path):
    from_notes = cli("primaries", export, *COLUMNS, "-f", "jsonl")
    assert (from_notes.status, brief(from_notes.out)) == (0, EXAMPLE)
    cli("annotate", export, "-o", records := tmp_path / "records.jsonl")
    documents = [Document.from_dict(json.loads(line)) for line in records.read_bytes().splitlines()]
    (parts := tmp_path / "parts").mkdir()
    for number, document in enumerate(reversed(documents)):
        pyarrow.parquet.write_table(
            record_table([document], record_schema(codifica.load().task)), parts / f"{number}.parquet"
        )
    for finished in (records, parts):
        # Finished records need no model.
        assert cli("primaries", finished, *COLUMNS, "-f", "jsonl", "-m", "missing").out == from_notes.out
    assert codifica.primaries(documents, "nhc", "fecha") == [*map(json.loads, from_notes.out.splitlines())]


def test_a_patients_number_that_served_as_the_id_still_groups_the_records(cli, tmp_path):
    (table := tmp_path / "in.csv").write_text("NHC,Fecha,texto\n007,1/2/2020,Sigma: adenocarcinoma.\n")
    cli("annotate", table, "-o", tmp_path / "records.jsonl")
    assert brief(cli("primaries", tmp_path / "records.jsonl", *COLUMNS, "-f", "jsonl").out)[0][0] == "007"
    assert brief(cli("primaries", table, *COLUMNS, "-f", "jsonl").out)[0][3] == ["in-2"]


def test_bad_rows_are_reported_by_line_and_no_tumour_is_lost_for_its_date(cli, tmp_path):
    rows = ["nhc,fecha,texto", "1,13/13/2020,Sigma: adenocarcinoma.", ",1/2/2020,Piel: melanoma.", "2,2020,Sin tumor."]
    (table := tmp_path / "in.csv").write_text("\n".join(rows))
    result = cli("primaries", table, *COLUMNS, "-f", "jsonl")
    expected = [("1", None, "8140/3-C18.7", ["in-2"]), (None, "2020-02-01", "8720/3-C44.9", ["in-3"])]
    assert (result.status, brief(result.out)) == (1, expected)
    assert json.loads(result.out.splitlines()[0])["reasons"] == ["a report has no readable date"]
    assert [f"in.csv:{line}:" in result.err for line in (2, 3, 4)] == [True] * 3 and "13/13" not in result.err


def test_a_wrong_call_writes_nothing(cli, export, tmp_path):
    (out := tmp_path / "out.csv").write_text("old")
    calls = {
        "already exists": (export, *COLUMNS, "-o", out),
        "write over the inputs": (out, *COLUMNS, "-o", out, "--overwrite"),
        "no column 'historia'": (export, "--patient-column", "historia", *COLUMNS[2:], "-o", out, "--overwrite"),
        "no tumour model": (export, *COLUMNS, "-m", "meddoprof"),
    }
    for message, arguments in calls.items():
        result = cli("primaries", *arguments)
        assert (result.status, result.err.count(message), out.read_text()) == (2, 1, "old")


def test_the_tables_keep_codes_and_ids_as_text(cli, export, tmp_path):
    cli("primaries", export, *COLUMNS, "-o", tmp_path / "out.xlsx")
    header, *cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    from_csv = list(csv.DictReader(io.StringIO(cli("primaries", export, *COLUMNS, "-f", "csv").out)))
    for rows in (from_csv, [dict(zip(header, row, strict=True)) for row in cells]):
        assert [(row["patient"], row["date"], row["omop"], row["reports"].split("; ")) for row in rows] == EXAMPLE
        assert [rows[0][name] for name in ("grade", "laterality", "tnm")] == ["2", "left", "pT1cN0"]
