import csv
import json

import openpyxl
import pyarrow.parquet
import pytest

from tests import loopback


@pytest.fixture
def notes(tmp_path):
    rows = [
        {"id": "011", "text": "Buen estado. =Sin metástasis\x0b hepáticas. Fin.", "code": "=1+1"},
        {"id": "../../fuera", "text": "La biopsia muestra un adenocarcinoma bien diferenciado.", "code": None},
        {"id": "011", "text": "Nada.", "code": "x"},
    ]
    (tmp_path / "notas.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return tmp_path / "notas.jsonl"


def test_xlsx_keeps_text_as_text_and_has_both_views(cli, notes, tmp_path):
    assert cli("annotate", notes, "-o", tmp_path / "out.xlsx", "--language", "en", "--min-score", 1).status == 0
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    header, *rows = book["mentions"].values
    first, second = (dict(zip(header, row, strict=True)) for row in rows)
    expected = {"id": "011", "code": "8000/6", "negated": True, "needs_review": True, "input_code": "=1+1"}
    assert {key: first[key] for key in expected} == expected
    assert first["sentence"] == "=Sin metástasis hepáticas."
    assert header[header.index("model") :][:4] == ("model", "section", "historical", "hypothetical")
    assert (second["histology"], second["behaviour"], second["grade"]) == ("8140", "malignant, primary", "1")
    assert [row[:2] for row in book["documents"].values][1:] == [("011", 1), ("../../fuera", 1), ("011", 0)]


def test_csv_cells_are_no_formulas_and_parquet_has_types(cli, notes, tmp_path):
    cli("annotate", notes, "-o", tmp_path / "out.csv")
    first = next(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (first["input_code"], first["sentence"][:5], first["behaviour"]) == (
        "'=1+1",
        "'=Sin",
        "maligno, metastásico",
    )
    cli("annotate", notes, "-o", tmp_path / "out.parquet", "--rows", "documents")
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert (table["codes"], table["affirmed_codes"]) == (["8000/6", "8140/31", ""], ["", "8140/31", ""])


def test_brat_has_its_configuration_and_flags_and_ids_stay_inside(cli, notes, tmp_path):
    cli("annotate", notes, "-f", "brat", "-o", tmp_path / "a/b/out")
    written = sorted(path.relative_to(tmp_path / "a/b/out").as_posix() for path in tmp_path.rglob("*.ann"))
    assert written == ["011.ann", "011~2.ann", "__/__/fuera.ann"]
    assert "\tnegated T1\n" in (tmp_path / "a/b/out/011.ann").read_text(encoding="utf-8")
    configuration = (tmp_path / "a/b/out/annotation.conf").read_text(encoding="utf-8")
    assert "[entities]\nMORFOLOGIA_NEOPLASIA\n" in configuration and "negated\tArg:<ENTITY>" in configuration


def test_once_the_lists_are_downloaded_every_output_has_descriptions(cli, data, notes, tmp_path, monkeypatch):
    from codifica.io.lists.terminology import OFFICIAL_LISTS

    monkeypatch.setenv("CODIFICA_HOME", str(tmp_path / "home"))
    assert cli("annotate", notes).err.count("codifica terminology") == 1
    lists = {"icdo": data.tumour_codes, "esco": data.occupation_codes}
    files = {f"/{OFFICIAL_LISTS[name]}": path.read_bytes() for name, path in lists.items()}
    with loopback.serving(loopback.files_handler(files)) as address:
        monkeypatch.setenv("CODIFICA_GITHUB_URL", address)
        assert cli("terminology").status == 0
        files.update(dict.fromkeys(files, b"<html>Proxy login</html>"))
        assert "this is not a code list" in cli("terminology").err
    for form in ("table", "jsonl", "csv", "html"):
        result = cli("annotate", notes, "-f", form)
        assert "Adenocarcinoma bien diferenciado, SAI" in result.out and "terminology" not in result.err


def test_a_list_can_be_stored_from_a_file(cli, data, tmp_path, monkeypatch):
    monkeypatch.setenv("CODIFICA_HOME", str(tmp_path))
    assert cli("terminology", data.occupation_codes).status == 0
    assert json.loads(cli("link", "albañil", "-m", "meddoprof", "--json").out)["codes"][0]["description"] == "albañil"
