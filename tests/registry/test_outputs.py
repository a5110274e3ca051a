import csv
import io
import json
import re

import openpyxl
import pytest
from fastapi.testclient import TestClient

from codifica.batch.options import PipelineOptions
from codifica.server.app import create_app
from codifica.server.guard import Limits

GOLD = """Informe;Topografía;Morfología;Lateralidad;Grado
B24-0312;C504;M-8500/3;Izquierda;G2
B24-0587;C50.4;85003;2;2
B23-2210;187;8140/3;;3
B24-0901;C44.5;8090/3|8097/3;;
B25-0140;C20.9;8140/6;;9
B24-1433;;;;
"""
MEASURES = ("found", "cleared", "morphology", "site", "subsite", "laterality", "grade", "tnm", "metastatic")
WITH_FACTS = "Mama derecha: carcinoma ductal infiltrante de 12 mm. Márgenes libres. Ki-67: 30 %."


@pytest.fixture
def export(root):
    return root / "examples/pathology.csv"


def test_a_row_is_a_tumour_or_a_report_that_needs_review(cli, tmp_path):
    texts = ["Sigma: adenocarcinoma G1.", "Gastritis crónica.", "Diagnóstico: ver hoja adjunta.", "Cuello: lipoma."]
    (table := tmp_path / "in.csv").write_text(
        "id,nhc,texto\n" + "".join(f"{n},0{n},{t}\n" for n, t in enumerate(texts)), "utf-8"
    )
    rows = list(csv.DictReader(io.StringIO(cli("annotate", table, "-f", "csv", "--rows", "tumours").out)))
    assert [
        [row[name] for name in ("nhc", "reportable", "morphology", "topography", "needs_review")] for row in rows
    ] == [
        ["00", "True", "8140/3", "C18.7", "False"],
        ["02", "False", "", "", "True"],
        ["03", "False", "8850/0", "C49.0", "False"],
    ]
    assert "topography: Sigma; grade: G1" in rows[0]["evidence"] and "parece un diagnóstico" in rows[1]["reasons"]
    assert cli("annotate", table, "--rows", "tumours", "-m", "meddoprof").status == 2


def test_the_screen_the_workbook_and_the_service_show_the_tumour(cli, export, tmp_path):
    for rows in ("mentions", "tumours"):
        shown = cli("annotate", export, "--rows", rows).out
        assert "C50.4" in shown and "not reportable" in shown and ("span" in shown) == (rows == "mentions")
        assert "C50.9 8500/3: size_mm 16, nodes_positive 0" in shown
    cli("annotate", export, "-o", tmp_path / "out.xlsx")
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["mentions", "documents", "tumours"] and book["tumours"]["C2"].value == "C50.4"
    client = TestClient(
        create_app(PipelineOptions().build(), Limits("t", 1000, 1), "es"), headers={"authorization": "Bearer t"}
    )
    assert (
        client.post("/annotate", json={"text": "Ciego: adenocarcinoma."}).json()["tumours"][0]["topography"] == "C18.0"
    )


@pytest.mark.parametrize("predictions", ["records.jsonl", "tumours.csv"])
def test_tumours_are_scored_against_a_registrys_table(cli, export, tmp_path, predictions):
    (gold := tmp_path / "gold.csv").write_text(GOLD, encoding="cp1252")
    cli("annotate", export, "-o", tmp_path / predictions, "--rows", "tumours")
    scores = json.loads(cli("evaluate", "--gold", gold, "--pred", tmp_path / predictions, "--json").out)
    counts = {name: f"{score['right']}/{score['of']}" for name, score in scores.items() if name in MEASURES}
    expected = {"found": "5/5", "cleared": "1/1", "morphology": "5/5", "site": "4/5", "subsite": "3/5"}
    assert counts == expected | {"laterality": "5/5", "grade": "4/5"}
    gold.write_text(GOLD.replace("C504", "mama"), encoding="utf-8")
    result = cli("evaluate", "--gold", gold, "--pred", tmp_path / predictions)
    assert result.status == 2 and "gold.csv:2: 'topography' is not a code" in result.err


@pytest.mark.parametrize("command", ["annotate", "primaries"])
@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx"])
def test_the_facts_are_in_each_table_of_tumours(cli, tmp_path, command, suffix):
    (table := tmp_path / "in.csv").write_text(f"id,nhc,fecha,texto\n1,7,3/4/21,{WITH_FACTS}\n", "utf-8")
    options = ("--rows", "tumours") if command == "annotate" else ("--patient-column", "nhc", "--date-column", "fecha")
    cli(command, table, *options, "-o", output := tmp_path / f"out.{suffix}")
    if suffix == "jsonl":
        record = json.loads(output.read_bytes())
        row = record.get("tumours", [record])[0]
        row = row.get("facts", row)
    elif suffix == "csv":
        [row] = csv.DictReader(io.StringIO(output.read_text("utf-8-sig")))
    else:
        row = dict(zip(*openpyxl.load_workbook(output).worksheets[0].values, strict=True))
    assert (float(row["size_mm"]), row["margins"], float(row["ki67"])) == (12, "free", 30)


def test_the_facts_are_a_fhir_conditions_evidence(cli, tmp_path):
    from fhir.resources.R4B.bundle import Bundle

    (table := tmp_path / "in.csv").write_text(f"nhc,fecha,texto\n7,3/4/21,{WITH_FACTS}\n", "utf-8")
    shown = cli("primaries", table, "--patient-column", "nhc", "--date-column", "fecha", "-f", "fhir").out
    evidence = Bundle.model_validate_json(shown).entry[0].resource.evidence
    assert [entry.code[0].text for entry in evidence] == ["size_mm: 12", "margins: free", "ki67: 30"]


def test_facts_and_whole_rows_are_scored(cli, tmp_path):
    (table := tmp_path / "in.csv").write_text(f"id,texto\n1,{WITH_FACTS}\n2,Sigma: adenocarcinoma.\n", "utf-8")
    cli("annotate", table, "-o", pred := tmp_path / "pred.jsonl")
    rows = ["id,morphology,topography,laterality,size_mm,margins,ki67,er", "1,8500/3,C50.9,left,12,free,20,positive"]
    (gold := tmp_path / "gold.csv").write_text("\n".join([*rows, "2,,,,,,,"]))
    scores = json.loads(cli("evaluate", "--gold", gold, "--pred", pred, "--json").out)
    expected = {
        "facts, precision": "2/3",
        "facts, recall": "2/4",
        "unflagged and right": "1/1",
        "unflagged and whole row right": "0/1",
        "benign called cancer, unflagged": "1/1",
    }
    assert {name: f"{scores[name]['right']}/{scores[name]['of']}" for name in expected} == expected


def test_primaries_are_scored_by_patient(cli, export, tmp_path):
    cli("primaries", export, "--patient-column", "nhc", "--date-column", "fecha", "-o", pred := tmp_path / "pred.jsonl")
    rows = ["nhc,fecha,top,mor,beh", "0041,5/2/2024,509,8500,3", "0107,20/11/2023,187,8140,3", "0263,,,,"]
    (gold := tmp_path / "gold.csv").write_text("\n".join(rows))
    scores = json.loads(cli("evaluate", "--gold", gold, "--pred", pred, "--json").out)
    assert scores == {"patients": {"per cent": 66.7, "right": 2, "of": 3}}


def test_the_readmes_report_gives_the_readmes_row(cli, root):
    text, header, _, row = re.search(
        r"^> (.*)\n\n(.*)\n(.*)\n(.*)", (root / "README.md").read_text("utf-8"), re.M
    ).groups()
    [tumour] = json.loads(cli("annotate", "-", "-f", "jsonl", stdin=text.encode()).out)["tumours"]
    assert [str(tumour[name]).lower() for name in header.split()[1::2]] == row.lower().split()[1::2]


def test_a_documents_row_shows_that_a_suspected_cancer_needs_review(cli):
    shown = cli("annotate", "-", "-f", "csv", "--rows", "documents", stdin=b"Colon: posible adenocarcinoma.").out
    [row] = csv.DictReader(io.StringIO(shown))
    assert (row["reportable"], row["report_needs_review"]) == ("False", "True")


@pytest.mark.parametrize("name", ["mentions.parquet", "mentions.csv"])
def test_a_table_of_results_is_not_taken_for_the_reports(cli, export, tmp_path, name):
    cli("annotate", export, "-o", tmp_path / name)
    result = cli("primaries", tmp_path / name, "--patient-column", "nhc", "--date-column", "fecha")
    assert (result.status, result.out) == (2, "") and "give the .jsonl records" in result.err
