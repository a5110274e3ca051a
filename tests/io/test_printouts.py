"""A report's header, and the division of a file at its headers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codifica.io.printouts import find_reports
from codifica.io.reading import SilentReading
from codifica.io.sources import find_sources, read_notes

BODY = "\nMACROSCOPÍA\nPieza quirúrgica de 5 cm.\n\nDIAGNÓSTICO\nSigma, biopsia: adenocarcinoma.\n"
BENIGN = "\nDIAGNÓSTICO\nApéndice: apendicitis aguda.\n"


def notes(path, text, **settings):
    path.write_bytes(text.encode())
    reading = SilentReading(**settings)
    return list(read_notes(find_sources([path], reading), reading)), reading


def divided(text, **pages):
    """Each report's patient, and whether it has the cancer."""
    return [
        (
            report.fields["patient"].value if "patient" in report.fields else None,
            "carcinoma" in text[report.start : report.end],
        )
        for report in find_reports(text, **pages)
    ]


@pytest.mark.parametrize(
    "header",
    [
        "Paciente: Ríos Lago, Eva\nNHC: 70415\nNº de informe: B24-0881\nSexo: Mujer\nFecha: 03/04/2024",
        "PACIENTE: Ríos Lago, Eva N.H.C.: 70415 Sexo: Mujer\nNº Biopsia: B24-0881 Cama: 12 F. toma: 3-4-24 09:15",
        "Nombre\tRíos Lago, Eva\tHª clínica\t70415\nEstudio\tB24-0881\tSexo\tMujer\nRecepción\t3 de abril de 2024",
        "Paciente\tServicio\tNHC\tSexo\nRíos Lago, Eva\tCirugía\t70415\tMujer\nInforme\tFecha\nB24-0881\t2024-04-03",
        "Paciente          Historia   Sexo\n-----------------------------\nRíos Lago, Eva    70415      Mujer\n"
        "Biopsia nº B24-0881\nRecibido el 03.04.2024",
        "NOMBRE.......: Ríos Lago, Eva\nEXPEDIENTE...: 70415\nFOLIO........: B24-0881\nGÉNERO.......: Mujer\n"
        "FECHA DE IMPRESIÓN: 09/09/2024\nFECHA DE REPORTE: 03/ABR/2024",
        "Paciente: Ríos Lago, Eva (70415) | Sexo: Mujer | Ref.: B24-0881\nLugo, a 3 de abril de 2024",
        "NHC\n70415\nPaciente\nRíos Lago, Eva\nSexo\nMujer\nNº informe\nB24-0881\nFecha\n03/04/2024",
        "Cognoms i nom: Ríos Lago, Eva\nCIP: RILA1 600101 00 2\nNúm. història: 70415\nSexe: Mujer\n"
        "Núm. estudi: B24-0881\nData de l'informe: 12/04/2024\nData d'obtenció: 03/04/2024",
        "Paciente: Ríos Lago, Eva   NHC 70415   Mujer\nSexo: Mujer   Episodio: 991   Nº estudio: B24-0881\n"
        "Fecha de toma: 01/01/1900   Fecha de entrada: 03/04/2024   Fecha de firma: 10/04/2024",
    ],
)
def test_a_header_gives_columns_with_their_evidence(tmp_path, header):
    [note], _ = notes(tmp_path / "informe.txt", f"HOSPITAL DEL VALLE, C/ Mayor nº 12\n{header}\n{BODY}")
    expected = {"patient": "70415", "patient_name": "Ríos Lago, Eva", "report_number": "B24-0881", "sex": "Mujer"}
    assert (note.id, {name: note.columns.get(name) for name in expected}) == ("informe", expected)
    assert note.columns["date"] == "2024-04-03" and "specimen" not in note.columns
    quotes = {span.field: note.text[span.start : span.end] for span in note.evidence}
    assert quotes.keys() == note.columns.keys() and expected.items() <= quotes.items()


def test_the_other_fields_of_a_header(tmp_path):
    header = (
        "NHC: 70415\nF. nac.: 02/01/1960   Edad: 64 años\nMuestra: Colon sigmoide\nToma: 1/4/24  Recepción: 2/4/24\n"
    )
    [note], _ = notes(tmp_path / "a.txt", f"{header}{BODY}SNOMED: T-67700 M-81403\nValidado el 5/4/24\n")
    assert note.columns == {
        **{"patient": "70415", "birth_date": "1960-01-02", "age": "64", "specimen": "Colon sigmoide"},
        **{"sampling_date": "2024-04-01", "reception_date": "2024-04-02", "signing_date": "2024-04-05"},
        **{"date": "2024-04-01", "laboratory_codes": "T-67700 M-81403"},
    }


@pytest.mark.parametrize(
    "text",
    [
        "Paciente de 45 años que consulta por dolor.\nEdad: 45\nFecha: 3/4/2024",
        "Paciente: mujer de 45 años con astenia.\nHistoria clínica: 3 meses de dolor abdominal y fiebre.",
        "Biopsia: 12 cilindros.\nInforme: sin malignidad.",
    ],
)
def test_a_text_that_identifies_nobody_has_no_columns(tmp_path, text):
    [note], _ = notes(tmp_path / "caso.txt", text)
    assert (note.text, note.columns, note.evidence) == (text, {}, [])


@pytest.mark.parametrize(
    "cited",
    [
        "Biopsia: B19-0042\nFecha: 03/02/2019",
        "Biopsia previa B19-0042 del 03/02/2019. Madre (NHC 33120) operada.",
        "Médico solicitante\nNombre: Luis Prado Sanz\nDNI: 11222333A",
        "Madre estudiada aquí:\nNombre: Lago Paz, Rosa\nNHC: 33120",
        "\fPaciente: Ríos L., E.   NHC: 0070415   Fecha: 09/09/2024",
    ],
)
def test_what_a_report_cites_or_repeats_does_not_divide_it(tmp_path, cited):
    header = "Paciente: Ríos Lago, Eva\nNHC: 70415\nNº informe: B24-0881\nFecha: 03/04/2024\n"
    [note], _ = notes(tmp_path / "a.txt", f"{header}\nDATOS CLÍNICOS\nRectorragia.\n{cited}\n{BODY}")
    assert [note.columns[name] for name in ("patient", "report_number", "date")] == ["70415", "B24-0881", "2024-04-03"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"NHC: 1001\n{BODY}NHC: 1002\n{BENIGN}", [("1001", True), ("1002", False)]),
        # The first report's diagnosis is on the page where the second begins.
        (f"NHC: 1001\nMACRO\nUn pólipo.\n\f{BODY}HOSPITAL\nNHC: 1002\n{BENIGN}", [("1001", True), ("1002", False)]),
        (f"NHC: 1001\n{BENIGN}Paciente: Eva Ríos\nNHC:\n{BODY}", [("1001", False), (None, True)]),
        (f"NHC: 1001\n{BENIGN}NHC: NULL\n{BODY}", [("1001", False), ("NULL", True)]),
        (f"NHC: 1001\n{BENIGN}CIP: RILA16001\n{BODY}", [("1001", False), ("RILA16001", True)]),
        (f"NHC: 1001\nInforme: B24-101\n{BENIGN}Informe: B24-102\n{BODY}", [("1001", False), (None, True)]),
        (f"NHC: 1001\n{BENIGN}\f{BODY}Página 1 de 1", [("1001", False), (None, True)]),
        (f"NHC: 1001\n{BENIGN}Fdo.: Dra. Prado\nSra. Eva Ríos\n{BODY}", [("1001", False), (None, True)]),
        (f"NHC: 1001\n{BENIGN}Fdo.: Dra. Prado\nADENDA\n{BODY}", [("1001", True)]),
        (f"NHC: 1001\n{BODY.strip()}\x1eNHC: 1002\n{BENIGN}", [("1001", True), ("1002", False)]),
        (f"DNI: 1001\n{BODY}Dr. Prado\nCédula: 7777\nDNI: 1002\n{BENIGN}", [("1001", True), ("1002", False)]),
        (
            f"Informe: B24-101\n{BODY}NHC: 1001\n======\nInforme: B24-102\n{BENIGN}NHC: 1002\n======",
            [("1001", True), ("1002", False)],
        ),
        ("NHC\tDiagnóstico\n1001\tSigma: adenocarcinoma.\n1002\tApendicitis.", [("1001", True), ("1002", False)]),
        (f"Paciente: Eva Ríos\n{BODY}Informe\tPatología, cédula 7777777", [(None, True)]),
        # A PDF does not show which cell is empty.
        (f"Paciente\tCIP\tNHC\tEpisodio\nEva Ríos\t1001\t8899\n{BODY}", [(None, True)]),
        (f"Toma\tRecepción\tNHC\tEpisodio\n3/4/24\t1001\t8899\n{BODY}", [("1001", True)]),
        (f"{BODY}NHC: 1001\n\f{BENIGN}NHC: 1002", [("1001", True), ("1002", False)]),
        (f"NHC: 1001\nFecha: 1/2/24\n{BENIGN}NHC: 1001\nFecha: 9/2/24\n{BODY}", [("1001", False), ("1001", True)]),
        (
            f"NHC\tInforme\tHallazgo\n1002\tB24-101\tcarcinoma\n1001\tB24-102\tnada\n"
            f"\nNHC: 1001\n{BENIGN}NHC: 1002\n{BODY}",
            [(None, True), ("1001", False), ("1002", True)],
        ),
    ],
)
def test_no_patient_gets_anothers_cancer(text, expected):
    assert divided(text) == [(None if patient == "NULL" else patient, has) for patient, has in expected]


def test_a_report_does_not_go_on_across_a_page_that_could_not_be_read():
    first = "NHC: 1001\nMACRO\nUn pólipo.\n"
    assert divided(first + BODY, page_starts=[0, len(first)]) == [("1001", True)]
    assert divided(first + BODY, page_starts=[0, len(first)], gaps=[len(first)]) == [("1001", False), (None, True)]


def test_the_date_at_one_reports_foot_is_not_the_next_ones(tmp_path):
    report = "LABORATORIO\nRef.: H-{0}/24\nNHC: {0}\n" + BODY + "Lugo, a {1} de abril de 2024\n"
    read, _ = notes(tmp_path / "mes.txt", report.format(1001, 3) + report.format(1002, 9))
    assert [(note.id, note.columns["date"], note.text[:11]) for note in read] == [
        ("H-1001/24", "2024-04-03", "LABORATORIO"),
        ("H-1002/24", "2024-04-09", "LABORATORIO"),
    ]


@pytest.mark.parametrize(
    "header",
    [
        "Formato AP-3   Versión: 2   Fecha: 10/01/2019\nH.C. Nº 70415\nFecha: 03/04/2024",
        "N.º H.ª C.ª: 70415\nNacimiento\nFecha: 02/02/1950\nMuestra\nFecha: 03/04/2024",
    ],
)
def test_a_bare_date_may_be_of_something_else(tmp_path, header):
    [note], _ = notes(tmp_path / "a.txt", f"{header}\n{BODY}")
    assert (note.columns["patient"], note.columns["date"]) == ("70415", "2024-04-03")


def test_the_limit_is_on_each_report_and_a_file_with_gold_offsets_stays_whole(tmp_path):
    text = f"NHC: 1001\n{BODY}NHC: 1002\n{BODY * 9}NHC: 1003\n{BODY}"
    read, reading = notes(tmp_path / "mes.txt", text, max_characters=300)
    assert [note.id for note in read] == ["mes-1", "mes-3"] and "mes.txt:8: longer than 300" in reading.errors[0]
    (tmp_path / "mes.ann").touch()
    assert [note.text for note in notes(tmp_path / "mes.txt", text)[0]] == [text]


PIECES = ["NHC", "Paciente", "Fecha", "Informe", "DIAGNÓSTICO", "Ana Ruiz", "1001", "1002", "B24-101", "3/4/24", "de"]
PIECES += [":", ": ", " ", "  ", "\t", "\n", "\n", "\r\n", "\f", "=====", "(", "|", "...", "Página 1 de 2", "carcinoma"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.lists(st.integers(0, 200), max_size=2))
def test_the_reports_cover_the_text_and_hold_their_fields(text, gaps):
    reports = find_reports(text, gaps=gaps)
    assert "".join(text[report.start : report.end] for report in reports) == text
    assert all(r.start <= field.start <= field.end <= r.end for r in reports for field in r.fields.values())
