"""Whose each report is, and which version of it counts."""

import json
import sqlite3

import pytest

import codifica
from codifica.io.dates import is_placeholder_date
from codifica.io.identifiers import id_key

COLON, BREAST = "Sigma, biopsia: adenocarcinoma.", "Mama izquierda, BAG: carcinoma ductal infiltrante."
MELANOMA, BASAL = "Piel de espalda: melanoma maligno.", "Piel de espalda: carcinoma basocelular."
NAEVUS = "Piel de espalda: nevus melanocítico intradérmico."


@pytest.fixture
def primaries(cli, tmp_path):
    """Run the command on a table's lines. Each row is "patient date code", with a "!" if it needs review."""

    def run(*lines, flags=()):
        (table := tmp_path / "in.csv").write_text("\n".join(lines), encoding="utf-8")
        result = cli("primaries", table, *flags, "-f", "jsonl")
        result.full = [json.loads(line) for line in result.out.splitlines()]
        result.rows = [f"{r['patient']} {r['date']} {r['omop']}{'!' * r['needs_review']}" for r in result.full]
        return result

    return run


@pytest.mark.parametrize(
    "spellings",
    [
        ("845", "845.0", "000845", " 845 ", "'0845", '="0845"', 845.0),
        ("ab12", "AB-12", "Ab 12"),
        ("1.230", "1230", "1,230E+3"),
    ],
)
def test_an_id_has_one_key_however_it_is_written(spellings):
    assert len(set(map(id_key, spellings))) == 1 and id_key(spellings[0])


def test_placeholders_are_nobodys_id_and_no_date():
    nobody = ["NULL", "#N/A", "#¡REF!", "0", "000", "2,8E+11", "2.81E+11", "280000000000", "-", "S/N", "sin NHC", None]
    assert not any(map(id_key, [*nobody, "999999", "Desconocido", "-1", "nan", ""]))
    assert len(set(map(id_key, ["123", "1230", "12-3", "1-23", "12E3", "2.80000012345E+11"])) - {None}) == 6
    no_dates = [
        "01/01/1900",
        "1899-12-30 00:00:00",
        "0000-00-00",
        "31/12/9999",
        "1/1/1970",
        "  /  /  ",
        "NULL",
        "19000101",
    ]
    assert all(map(is_placeholder_date, no_dates))
    assert not any(map(is_placeholder_date, ["09/09/99", "9/9/2009", "01/01/2000", "3/4/2021 19:00", "ayer"]))


def test_the_usual_columns_need_no_flags(primaries):
    result = primaries(
        "N_BIOPSIA;PACIENTE;NUMHIST;F_NAC;F_INFORME;FECHA_EXPORTACION;F_TOMA;ORGANO;MACRO;DIAGNOSTICO",
        "B24-001;Ríos, Eva;007;1/1/50;9/2/24;1/6/24;2/2/24;Laringe;Un fragmento pardo.;Carcinoma escamoso infiltrante.",
        "B24-002;Sanz, Luis;008;1/1/51;9/2/24;1/6/24;NULL;Estómago;NULL;Adenocarcinoma.",
    )
    assert result.rows == ["007 2024-02-02 8070/3-C32.9", "008 2024-02-09 8140/3-C16.9"]
    assert result.full[0]["reports"] == ["B24-001"]
    assert "patients are from 'NUMHIST' and dates from 'F_TOMA', else 'F_INFORME';" in result.err


def test_a_header_in_the_text_gives_the_patient_or_disputes_the_column(primaries):
    text = f'"NHC: 5521\nFecha: 3/4/2024\nDIAGNÓSTICO: {COLON}"'
    assert (
        primaries("nhc;fecha;texto", f"5521;3/4/2024;{text.replace('Fecha: 3/4/2024', 'Edad: 61')}").full[0]["age"]
        == 61
    )
    assert primaries("id;texto", f"1;{text}").rows == ["5521 2024-04-03 8140/3-C18.7"]
    assert primaries("nhc;fecha;texto", f"7730;3/4/2024;{text}").rows == ["7730 2024-04-03 8140/3-C18.7!"]


def test_ids_join_their_spellings_and_placeholders_join_nothing(primaries):
    ids = ["00123", "123.0", "NULL", "NULL", "2,8E+11", "2,8E+11"]
    result = primaries("nhc;fecha;texto", *(f"{cell};{day}/3/2024;{COLON}" for day, cell in enumerate(ids, 1)))
    assert result.rows == ["123 2024-03-01 8140/3-C18.7", *(f"None 2024-03-0{day} 8140/3-C18.7!" for day in "3456")]
    assert result.status == 0 and "in.csv:4: the patient's id is missing" in result.err and "rounded" in result.err


@pytest.mark.parametrize(
    ("column", "first", "second", "count"),
    [
        ("sexo", "H", "M", 2),
        ("sexo", "M", "F", 2),
        ("sexo", "Mujer", "F", 1),
        ("nacimiento", "1/2/1950", "3/4/1961", 2),
        ("nacimiento", "1/2/1950", "1950-02-01", 1),
        ("nacimiento", "1/2/1950", "01/01/1900", 1),
        ("nombre", "Eva Ríos Lago", "Luis Sanz Prado", 2),
        ("nombre", "Eva Ríos Lago", "RIOS, EVA", 1),
    ],
)
def test_two_people_with_one_id_are_kept_apart_and_flagged(primaries, column, first, second, count):
    rows = primaries(f"nhc;fecha;{column};texto", f"7;1/3/24;{first};{COLON}", f"7;2/3/24;{second};{COLON}").rows
    assert [row.endswith("!") for row in rows] == [count > 1] * count


def test_a_column_is_month_first_if_any_row_proves_it(cli, primaries, tmp_path):
    lines = ["nhc;fecha;texto", f"1;03/04/2024;{COLON}", *["2;05/06/2024;Gastritis."] * 40, "3;11/18/2024;Gastritis."]
    assert primaries(*lines).rows == ["1 2024-03-04 8140/3-C18.7"]
    cli("annotate", tmp_path / "in.csv", "-o", records := tmp_path / "records.jsonl")
    documents = [json.loads(line) for line in records.read_bytes().splitlines()]
    assert (
        documents[0]["columns"]["fecha"] == "03/04/2024"
        and codifica.primaries(documents[:1])[0]["date"] == "2024-03-04"
    )
    for document in documents:
        del document["columns"]["fecha (as read)"]
    assert codifica.primaries(iter(documents))[0]["date"] == "2024-03-04"
    mixed = primaries(*lines, "4;25/01/2024;Gastritis.")
    assert (mixed.status, mixed.rows) == (1, ["1 2024-04-03 8140/3-C18.7"]) and "in.csv:43: the date is no" in mixed.err


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (f"7;20/4/24;;INFORME RECTIFICADO. {BASAL}", ["7 2024-04-10 8090/3-C44.5"]),
        (f"7;10/4/24;Corregido;{BASAL}", ["7 2024-04-10 8090/3-C44.5"]),
        (f"7;20/4/24;;Sustituye al informe anterior. {NAEVUS}", []),
        ("7;20/4/24;Anulado;", []),
        (f"9;20/4/24;;Informe rectificado por error de paciente. {MELANOMA}", ["9 2024-04-10 8720/3-C44.5"]),
        (f"7;10/4/24;;{MELANOMA}", ["7 2024-04-10 8720/3-C44.5"]),
        ("7;20/4/24;;Informe complementario: BRAF no mutado.", ["7 2024-04-10 8720/3-C44.5"]),
        ("7;20/4/24;;Rectificación: donde dice espalda debe decir hombro.", ["7 2024-04-10 8720/3-C44.5!"]),
        ("7;20/4/24;;Informe corregido: se añade que los márgenes están libres.", ["7 2024-04-10 8720/3-C44.5!"]),
        ("7;20/4/24;;Informe corregido. Piel: dermatitis crónica.", []),
        (f"7;10/4/24;Anulado;{MELANOMA} Muestra de otro.", []),
        (f"7;20/4/24;;{BASAL}", ["7 2024-04-10 8090/3-C44.5!"]),
        (f"7;20/4/24;;{NAEVUS}", ["7 2024-04-10 8720/3-C44.5!"]),
        (f"7;10/4/24;;{COLON}", ["7 2024-04-10 8140/3-C18.7", "7 2024-04-10 8720/3-C44.5"]),
        (f"9;20/4/24;;{COLON}", ["7 2024-04-10 8720/3-C44.5", "9 2024-04-20 8140/3-C18.7"]),
        (f"9;20/4/25;;Informe rectificado. {COLON}", ["7 2024-04-10 8720/3-C44.5", "9 2025-04-20 8140/3-C18.7"]),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_later_text_with_a_reports_number(primaries, later, expected, order):
    lines = [f"B-23011;7;10/4/24;;{MELANOMA}", f"B-23011;{later}"][::order]
    assert primaries("biopsia;nhc;fecha;estado;texto", *lines).rows == expected


@pytest.mark.parametrize(
    ("number", "words"),
    [("B24/104", "Informe rectificado"), ("B24-0104/2", "Informe rectificado"), ("B24-0900", "Sustituye al B24-0104")],
)
def test_an_amendment_may_write_the_number_another_way(primaries, number, words):
    rows = primaries("id;nhc;fecha;texto", f"B24-0104;7;1/4/24;{MELANOMA}", f"{number};7;9/4/24;{words}. {BASAL}").rows
    assert rows == ["7 2024-04-01 8090/3-C44.5"]


def test_a_joined_export_may_change_its_columns_order_and_mark_rows_as_cancelled(primaries):
    lines = ["nhc;num;fecha;anulado;texto", f"7;101;1/3/24;N;{COLON}", "num;nhc;fecha;anulado;texto"]
    lines += [f"102;8;1/3/24;N;{COLON}", f"103;9;1/3/24;S;{COLON}", f"104;PARTICULAR;1/3/24;;{COLON}"]
    assert [row.split()[0] for row in primaries(*lines).rows] == ["7", "8", "None"]


def test_days_and_months_that_a_spreadsheet_swapped_are_swapped_back(primaries):
    dates = ["2024-04-03", "2024-11-03", "2024-12-03", "14/03/2024", "21/03/2024", "25/03/2024"]
    rows = primaries("nhc;fecha;texto", *(f"{n};{date};{COLON}" for n, date in enumerate(dates, 1))).rows
    assert [row.split()[1][5:] for row in rows] == ["03-04", "03-11", "03-12", "03-14", "03-21", "03-25"]


def test_dates_that_may_be_swapped_in_a_table_too_small_to_tell_need_review(primaries):
    dates = ["2024-04-03", "2024-03-03", "14/03/2024"]
    result = primaries("nhc;fecha;texto", *(f"{n};{date};{COLON}" for n, date in enumerate(dates, 1)))
    assert [(row["date"][5:], row["needs_review"]) for row in result.full] == [("04-03", 1), ("03-03", 0), ("03-14", 0)]
    assert result.full[0]["reasons"] == ["a spreadsheet may have swapped a date's day and month"]


def test_an_addendum_that_cancels_a_diagnosis_cancels_no_report(primaries):
    text = f"{NAEVUS} Adenda: se anula el diagnóstico de nevus y se emite el de melanoma maligno."
    assert primaries("nhc;fecha;texto", f"7;1/4/24;{text}").rows[0].startswith("7 2024-04-01 8720/3")


def test_a_birth_year_of_two_digits_is_before_the_report(primaries):
    [row] = primaries("nhc;nacimiento;fecha;texto", f"7;05/03/25;1/4/24;{COLON}").full
    assert (row["birth_date"], row["age"]) == ("1925-03-05", 99)


def test_an_amendment_with_a_mere_row_number_takes_no_other_patients_report(primaries):
    rows = primaries("id;nhc;fecha;texto", f"5;7;10/4/24;{MELANOMA}", f"5;9;20/4/24;Informe rectificado. {COLON}").rows
    assert rows == ["7 2024-04-10 8720/3-C44.5", "9 2024-04-20 8140/3-C18.7"]


def test_the_account_adds_up(primaries):
    result = primaries(
        "id;nhc;fecha;texto",
        *[f"B24-101;1;1/3/24;{MELANOMA}"] * 2,
        f"B24-101;1;9/3/24;Informe rectificado. {BASAL}",
        "B24-102;2;1/3/24;NULL",
        "B24-103;3;1/3/24;Informe anulado.",
        "B24-104;4;1/3/24;una; celda; de más",
        f"B24-105;;1/3/24;{COLON}",
        "B24-106;6;1/3/24;Vesícula: colecistitis crónica.",
    )
    *_, account = result.err.splitlines()
    assert account == (
        "8 read: 3 counted, 1 replaced, 4 left out (1 cancelled, 1 that repeat another, 1 with no text, 1 that could"
        " not be read). Of those counted: 2 reportable, 1 flagged for review. Primaries: 2, of which 1 flagged"
    )


def test_joined_rows_are_one_patients(primaries):
    lines = ["1187;7;1/3/23;Sigma, biopsia:", "1187;9;1/3/24;Mama izquierda, BAG:", "1187;7;1/3/23;adenocarcinoma."]
    lines += ["1187;9;1/3/24;carcinoma ductal", ";;;infiltrante.", f";11;2/3/24;{BASAL}"]
    assert primaries("informe_num;nhc;fecha;texto", *lines, flags=["--join-rows"]).rows == [
        "11 2024-03-02 8090/3-C44.5",
        "7 2023-03-01 8140/3-C18.7",
        "9 2024-03-01 8500/3-C50.9",
    ]


@pytest.mark.parametrize(
    ("column", "cell", "text", "reason"),
    [
        ("snomed", "T-67700 M-81403", COLON, None),
        ("morfologia", "8010/3", COLON, None),
        ("cie10", "C43.5", MELANOMA, None),
        ("topografia", "C22.0", "Hígado: metástasis de adenocarcinoma de sigma.", None),
        ("topografia", "C44.5", NAEVUS, None),
        ("snomed", "M-80703", COLON, "another morphology"),
        ("cod_morfo", "82110", COLON, "another morphology"),
        ("CIE-10", "C16.9", COLON, "another site"),
        ("snomed", "M87203", NAEVUS, "coded a cancer"),
        ("cie10", "C435", NAEVUS, "coded a cancer"),
    ],
)
def test_the_laboratorys_codes_are_a_second_opinion(column, cell, text, reason):
    record = codifica.load().annotate(codifica.Document("B1", text, columns={column: cell}))
    said = [doubt for doubt in record.reasons if "laboratory" in doubt]
    assert [reason in doubt for doubt in said] == [True] * bool(reason) and (record.needs_review or not reason)


@pytest.mark.parametrize("order", [1, -1])
def test_the_raw_table_does_not_bring_back_what_a_coder_removed(cli, primaries, tmp_path, order):
    primaries("nhc;fecha;texto", f"7;1/3/24;{COLON}", f"9;1/3/24;{BREAST}")
    cli("annotate", tmp_path / "in.csv", "-o", reviewed := tmp_path / "reviewed.jsonl")
    first, second = map(json.loads, reviewed.read_bytes().splitlines())
    first |= {"tumours": [], "reportable": False, "review": "done"}
    reviewed.write_text(f"{json.dumps(first)}\n{json.dumps(second | {'review': 'pending'})}\n")
    result = cli("primaries", *[reviewed, tmp_path / "in.csv"][::order], "-f", "jsonl")
    assert [json.loads(line)["patient"] for line in result.out.splitlines()] == ["9"]


def test_a_folder_of_reports_a_table_and_a_read_me(cli, tmp_path):
    (folder := tmp_path / "junio").mkdir()
    (folder / "LÉEME.txt").write_text("Incluye los carcinomas de colon de junio.", encoding="utf-8")
    (folder / "a.txt").write_text(f"NHC: 1001\nFecha: 3/6/24\nDIAGNÓSTICO: {COLON}", encoding="utf-8")
    (folder / "tabla.csv").write_text(f"nhc;fecha;texto\n1002;4/6/24;{BREAST}", encoding="utf-8")
    (folder / "indice.csv").write_text("fichero;nhc\na.txt;1001")
    result = cli("primaries", folder, "-f", "jsonl")
    assert [json.loads(line)["patient"] for line in result.out.splitlines()] == ["1001", "1002"]
    assert result.status == 0 and "indice.csv: not read" in result.err and "LÉEME.txt: not read" in result.err


def test_a_stopped_run_resumes_without_coding_again(cli, primaries, tmp_path, monkeypatch):
    whole = primaries("nhc;fecha;texto", f"7;1/3/24;{COLON}", f"9;1/3/24;{BREAST}").out
    command = ("primaries", tmp_path / "in.csv", "-o", out := tmp_path / "out.jsonl")

    def fail(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("codifica.register.register.Register.refresh", fail)
        stopped = cli(*command)
    assert stopped.status == 2 and "set TMPDIR" in stopped.err and not out.exists()
    monkeypatch.setattr("codifica.pipeline.pipeline.Pipeline.code", fail)
    assert cli(*command, "--resume").status == 0 and out.read_text() == whole
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.jsonl"]


@pytest.mark.slow
def test_the_shared_deliveries(cli, corpora):
    folder = corpora.parent / "intake"
    if not folder.is_dir():
        pytest.skip("the sample deliveries are not here")
    for name, case in json.loads((folder / "expected.json").read_bytes()).items():
        rows = map(json.loads, cli("primaries", folder / name, *case["args"], "-f", "jsonl").out.splitlines())
        given = [[row["patient"], row["topography"][:3], row["morphology"], row["date"]] for row in rows]
        assert sorted(given, key=str) == sorted(case["primaries"], key=str), name
