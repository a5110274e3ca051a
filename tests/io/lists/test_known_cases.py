import json

import openpyxl
import pytest

from codifica.core.errors import CodificaError
from codifica.io.lists.known_cases import KnownCase, read_known_cases


@pytest.fixture
def read(tmp_path):
    def cases(*lines, name="cases.csv", encoding="utf-8"):
        (path := tmp_path / name).write_text("\n".join(lines), encoding)
        return list(read_known_cases(path))

    return cases


@pytest.mark.parametrize(
    "header",
    [
        "Nº de caso;NHC;Fecha de incidencia;Topografía (CIE-O-3);Morfología;Lateralidad;Sexo;F. nacimiento;Paciente",
        "id;historia;fecha_diagnostico;cod_localizacion;histologia;lado;genero;fecha_nac;nombre",
        "Case ID;Patient ID;Date of diagnosis;Primary site;Morphology code;Side;Gender;Date of birth;Name",
    ],
)
def test_the_usual_headings_are_found(read, tmp_path, header):
    cases = read("Informe anual;;;;;;;;", "", header, "R-12;0041;3/4/2019;C504;M-85003;Izda.;Mujer;2/1/1950;Ana Ruiz")
    fields = "0041", "R-12", "2019-04-03", "C50.4", "8500/3", "left", "female", "1950-01-02", "Ana Ruiz"
    assert cases == [KnownCase(f"{tmp_path / 'cases.csv'}:4", *fields)]


def test_canreg5s_export_is_read_without_its_deleted_cases(read):
    rows = [
        "RegNo FamN FirstN Sex BirthD InciD Top Mor Beh RecS TumourID",
        "20190007 Muñoz José 1 19480230 20190305 619 8140 3 1 201900070101",
        "20190008 Peña Inés 2 19519999 20190399 19 8070 2 0 201900080101",
        "20190009 Ibáñez Luz 9 19600102 20189999 809 8000 6 1 201900090101",
        "20190010 Gil Eva 2 99999999 99999999 509 8500 3 1 201900100101",
        "20190011 Gil Eva 2 19600102 20190101 509 8500 3 2 201900110101",
    ]
    cases = read(*(row.replace(" ", "\t") for row in rows), name="export.txt", encoding="cp1252")
    assert [case[1:] for case in cases] == [
        ("20190007", "201900070101", "2019-03-05", "C61.9", "8140/3", None, "male", None, "Muñoz José"),
        ("20190008", "201900080101", "2019-03-15", "C01.9", "8070/2", None, "female", None, "Peña Inés"),
        ("20190009", "201900090101", "2018-07-01", "C80.9", "8000/3", None, None, "1960-01-02", "Ibáñez Luz"),
        ("20190010", "201900100101", None, "C50.9", "8500/3", None, "female", None, "Gil Eva"),
    ]


def test_the_hospitals_number_wins_over_the_registrys(read, caplog):
    cases = read("RegNo,NHC,Top,Mor,Beh", "20190007,845.0,619,8140,3", "20190008,NULL,619,8140,3")
    assert [case.patient for case in cases] == ["845"] and "cases.csv:3: a case with no patient's id" in caplog.text


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("C50;8500;2;2019;desconocida", ("C50.9", "8500/2", "2019-07-01", None)),
        ("C34.1 - Lóbulo superior;8070/3 Escamoso;;03/2019;Dcha", ("C34.1", "8070/3", "2019-03-15", "right")),
        ("180.0;8140.0;3.0;2019.0;9.0", ("C18.0", "8140/3", "2019-07-01", None)),
        ("c56.9;8441;3 Maligno;;ambos", ("C56.9", "8441/3", None, "bilateral")),
    ],
)
def test_cells_as_clerks_fill_them(read, cells, expected):
    [case] = read("nhc;topografía;morfología;comportamiento;fecha;lateralidad", f"7;{cells}")
    assert (case.topography, case.morphology, case.date, case.laterality) == expected


def test_a_column_of_descriptions_does_not_hide_that_of_codes(read):
    [case] = read("nhc;localización;topografía;histología;morfología", "7;Mama;C50.4;Ductal;8500/3")
    assert (case.topography, case.morphology) == ("C50.4", "8500/3")


def test_a_whole_column_tells_the_order_of_dates_and_what_m_means(read):
    cases = read("nhc,sexo,fecha,top,mor", "1,M,03/04/2019,187,8140/3", "2,H,12/25/2019,187,8140/3")
    assert [(case.sex, case.date) for case in cases] == [("female", "2019-03-04"), ("male", "2019-12-25")]


def test_every_bad_row_is_named_and_none_is_quoted(read):
    rows = ["1;mama;8500/3;", "2;C50.4;8500/3;", "3;C43.5;8720/3;", "4;C50.4;8500;", "5;C50.4;8500/3;ayer", "6;a;b;c;d"]
    with pytest.raises(CodificaError) as raised:
        read("nhc;topografia;morfologia;fecha", *rows)
    assert [fault.split(":")[1] for fault in raised.value.args] == ["2", "4", "5", "6", "7"]
    assert "ayer" not in str(raised.value)


@pytest.mark.parametrize(("header", "cause"), [("nhc,morfologia", "the topography"), ("top,mor", "the patient")])
def test_a_missing_column_is_named(read, header, cause):
    with pytest.raises(CodificaError, match=rf"cases\.csv: no column for {cause}"):
        read(header, "1,2")


def test_every_sheet_of_cases_is_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Registro de tumores"])
    for year in (2018, 2019):
        sheet = book.create_sheet(str(year))
        sheet.append(["NHC", "Año", "Topo", "Morfo"])
        sheet.append([year - 2000, year, "C187", 81403])
    book.save(tmp_path / "cases.xlsx")
    cases = read_known_cases(tmp_path / "cases.xlsx")
    assert [(case.patient, case.date) for case in cases] == [("18", "2018-07-01"), ("19", "2019-07-01")]


def test_json_lines_and_a_given_encoding(read, tmp_path):
    row = {"patient": 7, "topography": "C18.7", "morphology": "8140/3", "date": None}
    assert [case.patient for case in read(json.dumps(row), name="cases.jsonl")] == ["7"]
    (path := tmp_path / "mac.csv").write_text("nhc,apellidos,top,mor\n7,Muñoz,187,8140/3", "mac_roman")
    assert [case.name for case in read_known_cases(path, "mac_roman")] == ["Muñoz"]
