import datetime
import json

import openpyxl
import pyarrow.parquet
import pytest

from codifica.io.reading import Reading
from codifica.io.sources import find_sources, read_notes

FIRST, SECOND = "Biopsia: carcinoma ductal, grado 2; sin más.", 'Línea uno, "entre comillas".\nLínea dos del informe.'
QUOTED = '"' + SECOND.replace('"', '""') + '"'


def read(path, content=None, encoding="utf-8", **settings):
    if content is not None:
        path.write_bytes(content.encode(encoding))
    reading = Reading(**settings)
    return [(note.id, note.text, note.columns) for note in read_notes(find_sources([path], reading), reading)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize(
    "title", ["", "Informes de 2024\r\n\r\n", "Informe||\r\nHospital|Norte|\r\n||\r\n", "sep=|\r\n"]
)
def test_delimited_files_as_spreadsheets_save_them(tmp_path, encoding, separator, title):
    rows = f'NHC|Año|Texto\r\n007|2024|"{FIRST}"\r\n\r\n007||{QUOTED}\r\n008|2023|\r\n'
    assert read(tmp_path / "notas.csv", (title + rows).replace("|", separator), encoding) == [
        ("007", FIRST, {"Año": "2024"}),
        ("007", SECOND, {"Año": ""}),
        ("008", "", {"Año": "2023"}),
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"texto\n{FIRST}\nOtra, breve\n", [("n-2", FIRST), ("n-3", "Otra, breve")]),
        (f"caso\tresultado\nA\t{FIRST}\n", [("n-2", FIRST)]),
        (f"id_paciente\tid_informe\tfecha_informe\tinforme\n1\t2\thoy\t{FIRST}\n", [("2", FIRST)]),
        (
            'id\ttexto\n1\t"Masa" de 3 cm\n2\t"sin cerrar\n3\tbien\n',
            [("1", '"Masa" de 3 cm'), ("2", '"sin cerrar'), ("3", "bien")],
        ),
    ],
)
def test_columns_are_guessed_where_obvious(tmp_path, content, expected):
    assert [note[:2] for note in read(tmp_path / "n.csv", content)] == expected


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (f"id\tmacro\tmicro\n1\t{FIRST}\t{FIRST}\n", {}, "with --text-column; the columns are 'id', 'macro', 'micro'"),
        ("id\ttexto\n1\tx\n", {"text_column": "nota"}, "no column 'nota' for --text-column; the columns are"),
        ("id\n001\n002\n", {}, "with --text-column; the columns are 'id'"),
        ("id_a\tid_b\ttexto\n1\t2\tx\n", {}, "with --id-column"),
        (f"1\t{FIRST} {FIRST}\n2\t{FIRST}\n", {}, "has no header"),
        ("", {}, "the table is empty"),
    ],
)
def test_a_table_that_is_not_obvious_is_asked_about(tmp_path, capsys, content, settings, message):
    assert read(tmp_path / "n.tsv", content, **settings) == []
    error = capsys.readouterr().err
    assert message in error and "carcinoma" not in error


def test_a_broken_row_is_named_and_the_rest_are_read(tmp_path, capsys):
    content = f'id,texto\n1,"sin cerrar\n2,bien\n3,con, coma\n4,{"x" * 60}\n5,bien\n'
    assert [note[0] for note in read(tmp_path / "n.csv", content, max_characters=50)] == ["2", "5"]
    assert [line.split(": ")[1][-7:] for line in capsys.readouterr().err.splitlines()] == [
        "n.csv:2",
        "n.csv:4",
        "n.csv:5",
    ]


def test_a_workbook_with_a_cover_a_title_and_formatted_numbers(tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.append(["Notas"])
    book.active.append(["Exportado por el registro el día uno"])
    for title in ("2023", "2024"):
        sheet = book.create_sheet(title)
        for row in (["Informes"], [], [None, "ID", "Fecha", "Informe"], [None, 42, datetime.date(2024, 3, 1), SECOND]):
            sheet.append(row)
        sheet["B4"].number_format = "00000"
    book.save(tmp_path / "n.xlsx")
    assert read(tmp_path / "n.xlsx") == [("00042", SECOND, {"Fecha": "2024-03-01"})] * 2
    assert "a sheet was passed over" in capsys.readouterr().err


def test_json_lines_and_parquet(tmp_path, capsys):
    rows = [{"id": "007", "text": FIRST, "edad": 61}, {"id": "008", "text": None, "edad": None}]
    expected = [("007", FIRST, {"edad": 61}), ("008", "", {"edad": None})]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "n.parquet")
    assert read(tmp_path / "n.parquet") == expected
    assert read(tmp_path / "n.jsonl", "\ufeff" + "\r\n{oops\r\n".join(map(json.dumps, rows))) == expected
    assert "n.jsonl:2: not a JSON object" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["n.xlsx", "n.parquet", "n.docx", "n.pdf", "n.csv", "n.txt"])
def test_a_binary_file_is_refused_by_name(tmp_path, capsys, name):
    (tmp_path / name).write_bytes(b"\x89PNG\r\n" + bytes(range(256)) * 4)
    assert read(tmp_path / name) == []
    assert f"{name}: " in capsys.readouterr().err
