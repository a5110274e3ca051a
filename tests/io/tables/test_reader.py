import datetime
import gzip
import json
import zipfile

import openpyxl
import pyarrow.parquet
import pytest

from codifica.io.reading import Reading
from codifica.io.sources import find_sources, read_notes
from tests.exports import write_zip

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
        ("007", FIRST, {"NHC": "007", "Año": "2024"}),
        ("007", SECOND, {"NHC": "007", "Año": ""}),
        ("008", "", {"NHC": "008", "Año": "2023"}),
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
        (f"id\tantes\tahora\n1\t{FIRST}\t{FIRST}\n", {}, "with --text-column; the columns are 'id', 'antes', 'ahora'"),
        ("id\ttexto\n1\tx\n", {"text_columns": ["nota"]}, "no column 'nota' for --text-column; the columns are"),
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


@pytest.mark.parametrize(
    ("content", "settings", "text", "said"),
    [
        (
            "id;Macroscopía;Diagnóstico\n1;Un cilindro pardo de 2 cm de largo;Nevus",
            {},
            "MACROSCOPIA:\nUn cilindro pardo de 2 cm de largo\n\nDIAGNOSTICO:\nNevus",
            "'Macroscopía', 'Diagnóstico'",
        ),
        ("id;texto;texto_2;texto3\n1;Uno.;Dos.;", {}, "Uno.\nDos.", "'texto', 'texto_2', 'texto3'"),
        (f"id;informe1;informe2\n1;{'a ' * 125}mela;noma", {}, f"{'a ' * 125}melanoma", "'informe1', 'informe2'"),
        ("id;texto;diagnostico\n1;Uno.;Nevus", {}, "TEXTO:\nUno.\n\nDIAGNOSTICO:\nNevus", "'texto', 'diagnostico'"),
        ("id;texto;diagnostico\n1;Uno.;NULL", {}, "Uno.", ""),
        ("id;texto;organo\n1;Uno.;Piel", {}, "MUESTRA:\nPiel\n\nTEXTO:\nUno.", "'organo', 'texto'"),
        ("id;texto;organo\n1;Uno.;Piel", {"text_columns": ["texto"]}, "Uno.", "'texto' and not 'organo'"),
        ("id;informe;diagnostico\n1;Nevus;C44.3", {}, "Nevus", "reading column 'informe'\n"),
        ("id;a;b;c\n1;x;y;z", {"text_columns": ["c", "A"]}, "C:\nz\n\nA:\nx", ""),
        (
            "id;linea;texto\n1;1;Sin signos de\n1;2;melanoma.\n;3;Fin.",
            {"join_rows": True},
            "Sin signos de\nmelanoma.\nFin.",
            "",
        ),
    ],
)
def test_a_report_in_parts_is_read_whole_and_its_columns_are_named(tmp_path, capsys, content, settings, text, said):
    assert [note[1] for note in read(tmp_path / "n.csv", content, **settings)] == [text]
    assert said in capsys.readouterr().err


def test_rows_that_may_be_one_report_are_pointed_out(tmp_path, capsys):
    assert len(read(tmp_path / "n.csv", "id;texto\n1;Sin signos de\n1;melanoma.")) == 2
    assert "n.csv:3: a row has the id of the one above" in capsys.readouterr().err


@pytest.mark.parametrize("odd", ["Sin informe", "Informe", "VIH según informe", "texto"])
@pytest.mark.parametrize("place", range(3))
def test_no_row_of_data_is_taken_for_the_header(tmp_path, odd, place):
    cells = ["Melanoma nodular en la espalda, de 2 mm.", "Nevus"]
    cells.insert(place, odd)
    content = "caso;hallazgo\n" + "".join(f"A{number};{cell}\n" for number, cell in enumerate(cells))
    assert [note[1] for note in read(tmp_path / "n.csv", content)] == cells


@pytest.mark.parametrize(
    "content",
    [
        "A1;VIH según informe\nA2;Nevus",
        "B1;VIH, grado 2\nB2;Nevus de la espalda\nB3;Nevus",
        "B-A;Informe: VIH\nB-B;Nevus",
        "García;VIH según informe;x\nLópez;Nevus;y",
    ],
)
def test_a_first_row_that_may_be_a_patients_is_never_quoted(tmp_path, capsys, content):
    read(tmp_path / "n.csv", content)
    assert "VIH" not in (said := capsys.readouterr().err) and ("no header" in said or "taken for the header" in said)


@pytest.mark.parametrize(
    ("content", "ids", "message"),
    [
        (
            "id,servicio,texto\nB1,Mama,Nevus\nB2,Melanoma\nB3,Piel,Nevus",
            ["B1", "B3"],
            ":3: the text's cell is missing",
        ),
        (
            "id,texto\nB1,Uno\nB2,Dolor\nSe ven dos metástasis, grandes\nB3,Tres",
            ["B1", "B2", "B3"],
            ":4: the id's cell holds",
        ),
        ('id,texto\nB1,"Uno\nB2,Dos\nB3,Aguja de 2"', ["B2", "B3"], ":2: a quotation mark"),
        ('id\tmuestra\ttexto\na\t"colon\tUno\nb\tde 2"\tDos', ["a", "b"], ""),
        ('id,texto\n1,"Muestras:\n2, ganglio\n3, piel"', ["1"], ""),
    ],
)
def test_ragged_rows_and_stray_quotes_are_read_or_named(tmp_path, capsys, content, ids, message):
    assert [note[0] for note in read(tmp_path / "n.csv", content)] == ids
    assert message in capsys.readouterr().err


ROWS = [{"id": "007", "texto": FIRST}, {"id": "008", "texto": "Lesión <2 mm"}]
TABBED = "id\ttexto\r\n" + "".join(f"{row['id']}\t{row['texto']}\r\n" for row in ROWS)
CELLS = "".join(f"<tr><td>{row['id']}<td>{row['texto'].replace('<', '&lt;')}</tr>" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n.txt", TABBED.encode("utf-16")),
        ("n.xls", TABBED.encode("cp1252")),
        ("n.xls", f"<html><table><tr><th>id<th>texto</tr>{CELLS}</table></html>".encode("cp1252")),
        ("n.tsv.gz", gzip.compress(TABBED.encode())),
        ("n.json", json.dumps(ROWS).encode()),
        ("n.json", json.dumps(ROWS, indent=1, ensure_ascii=False).encode("utf-8-sig")),
        ("n.json", json.dumps({"total": 2, "informes": ROWS}, indent=1).encode()),
        ("n.json", ("[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]").encode()),
        ("n.json", "\n".join(map(json.dumps, ROWS)).encode()),
        ("n.json", json.dumps({"biopsias": ROWS[:1], "citologias": ROWS[1:]}).encode()),
        ("n.json", json.dumps({name: {str(n): row[name] for n, row in enumerate(ROWS)} for name in ROWS[0]}).encode()),
        ("n.json", json.dumps({row["id"]: {"texto": row["texto"]} for row in ROWS}).encode()),
    ],
    ids=range(12),
)
def test_other_forms_of_a_table(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    expected = [(row["id"], row["texto"], {}) for row in ROWS]
    assert read(tmp_path / name) == read(write_zip(tmp_path / "n.zip", {name: content})) == expected


def test_a_list_that_is_cut_short_gives_its_whole_items(tmp_path, capsys):
    assert len(read(tmp_path / "n.json", json.dumps(ROWS * 2000)[:-9])) == 3999
    assert "n.json:4000: the JSON is damaged" in capsys.readouterr().err


def write_workbook(path, rows, hidden=False):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if hidden:
        book.create_sheet("oculta").sheet_state = "hidden"
    book.save(path)
    return path


def test_a_workbook_says_which_cells_and_sheets_it_does_not_give(tmp_path, capsys):
    rows = [["id", "texto"], [1, "=A1&A1"], [2, "Uno_x000D_\nDos"], [3, "#REF!"], [None, "=A1"]]
    assert [note[:2] for note in read(write_workbook(tmp_path / "n.xlsx", rows, hidden=True), repair=False)] == [
        ("2", "Uno\r\nDos")
    ]
    said = capsys.readouterr().err
    assert all(
        part in said
        for part in (":2: the text's cell is a formula", ":4: the text's cell holds", ":5: the", "[oculta]")
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"<fill><patternFill/></fill>", b"<fill/>"),
        (
            b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
            b"http://purl.oclc.org/ooxml/spreadsheetml/main",
        ),
    ],
)
def test_odd_and_strict_workbooks(tmp_path, old, new):
    with zipfile.ZipFile(write_workbook(tmp_path / "plain.xlsx", [["id", "texto"], [1, FIRST]])) as plain:
        parts = {name: plain.read(name).replace(b" />", b"/>") for name in plain.namelist()}
    assert any(old in part for part in parts.values())
    odd = write_zip(tmp_path / "odd.xlsx", {name: part.replace(old, new) for name, part in parts.items()})
    assert read(odd) == [("1", FIRST, {})]


def test_an_opendocument_spreadsheet(tmp_path):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>"
        for row in (("id", "texto"), ("007", FIRST))
    )
    sheet = f'<office:spreadsheet><table:table table:name="a">{rows}</table:table></office:spreadsheet>'
    parts = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<manifest/>"}
    parts["content.xml"] = (
        f"<office:document-content {spaces}><office:body>{sheet}</office:body></office:document-content>"
    )
    assert read(write_zip(tmp_path / "n.ods", parts)) == [("007", FIRST, {})]


@pytest.mark.parametrize(
    "content",
    ['"id"\t"texto"\n"1"\t"B1"\t"Uno"\n"2"\t"B2"\t"Dos"', "Datos;;Informe\nid;fecha;texto\nB1;hoy;Uno\nB2;hoy;Dos"],
)
def test_row_numbers_without_a_heading_and_headings_in_groups(tmp_path, content):
    assert [note[:2] for note in read(tmp_path / "n.csv", content)] == [("B1", "Uno"), ("B2", "Dos")]


def test_text_inside_a_nested_field_is_pointed_out(tmp_path, capsys):
    read(tmp_path / "n.jsonl", json.dumps({"texto": "Nevus.", "anexos": [{"t": "Se corrige a melanoma nodular."}]}))
    assert "reading column 'texto' and not 'anexos'" in capsys.readouterr().err
