import csv
import io
import json

import openpyxl
import pytest

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.io.exports import canreg
from codifica.io.exports.primaries import write_primaries
from codifica.io.lists.known_cases import read_known_cases
from codifica.registry.primaries import Primary

ROW = {"id": "TAAAAAAAA2", "patient": "0041", "date": "2021-04-03", "topography": "C50.4", "morphology": "8500/3"}
ROW |= {"grade": "2", "laterality": "left", "tnm": "pT1cN0", "needs_review": False, "omop": "8500/3-C50.4"}
ROW |= {"sex": "female", "birth_date": "1960-11-04", "age": 60, "basis": 7, "icd10": "C50.4", "incident": True}
ROW |= {"known_from": None, "case": "new", "known_case": None, "review": None, "reports": ["B1", "B2"]}
ROW |= {"sources": {"date": "B1", "morphology": "B2", "tnm": "B2"}}
UNKNOWN = {"patient": None, "date": None, "sex": None, "birth_date": None, "age": None, "basis": 9}
DELIMITED = {"canreg": ("cp1252", "\t"), "encr": ("utf-8", ";"), "csv": ("utf-8-sig", ",")}


def primary(number=1, total=1, details=None, **fields):
    return Primary(ROW | fields, number, total, details or {})


@pytest.fixture
def export(tmp_path):
    def written(format, *primaries):
        write_primaries(iter(primaries), format, path := tmp_path / f"out.{format}", "es")
        if format not in DELIMITED:
            return path.read_text("utf-8")
        encoding, separator = DELIMITED[format]
        return list(csv.DictReader(io.StringIO(path.read_text(encoding)), delimiter=separator))

    return written


def cells(row, names):
    return [row[name] for name in names.split()]


def test_canreg_has_its_variables_in_windows_1252_with_tabs(export, tmp_path):
    export("canreg", primary(details={"surnames": "Muñoz Peña", "given_names": "Inés", "address": "28079"}))
    assert (tmp_path / "out.canreg").read_bytes().replace(b"\t", b"|").split(b"\r\n") == [
        b"RegNo|FamN|FirstN|Sex|Age|BirthD|Addr|InciD|Top|Mor|Beh|Bas|MPSeq|MPTot|MPcode|RecS"
        b"|patient|id|address|needs_review|reasons",
        b"41|Mu\xf1oz Pe\xf1a|In\xe9s|2|60|19601104|28079|20210403|504|8500|3|7|1|1|41|1|0041|TAAAAAAAA2|28079|False|",
        b"",
    ]


def test_canreg_on_a_pipe_is_the_same_file(export, tmp_path, capsysbinary):
    export("canreg", named := primary(details={"name": "Inés Muñoz"}))
    write_primaries([named], "canreg", None, "es")
    assert capsysbinary.readouterr().out == (tmp_path / "out.canreg").read_bytes()


def test_a_registry_number_is_short_distinct_and_the_same_in_every_export(export):
    ids = ["280000000001", "280000000002", "AB-12", "ñ 7", "12345678", "123456789"]
    primaries = [primary(patient=id) for id in ids] + [primary(patient=None, id=id) for id in ("TA", "TB")]
    numbers = [row["RegNo"] for row in export("canreg", *primaries)]
    assert len(set(numbers)) == len(primaries) and max(map(len, numbers)) == 8
    assert numbers == [export("canreg", one)[0]["RegNo"] for one in primaries]
    assert numbers[:5] == ["QYMIVBgq", numbers[1], "AB12", numbers[3], "12345678"]
    assert export("canreg", primary(patient="0280000000001"))[0]["RegNo"] == numbers[0]


def test_two_patients_with_one_registry_number_are_refused(export, monkeypatch, tmp_path):
    monkeypatch.setattr(canreg, "registry_number", lambda key: "A")
    with pytest.raises(CodificaError, match="the primary TB has the RegNo of another patient"):
        export("canreg", primary(), primary(patient="9", id="TB"))
    assert not (tmp_path / "out.canreg").exists()


def test_a_patients_rows_share_an_mpcode_and_review_is_carried_over(export):
    flagged = primary(2, 2, needs_review=True, reasons=["a report has no readable date"])
    rows = export("canreg", primary(1, 2), flagged)
    assert [cells(row, "MPcode MPSeq MPTot RecS needs_review") for row in rows] == [
        ["41", "1", "2", "1", "False"],
        ["41", "2", "2", "0", "True"],
    ]
    assert "fecha" in rows[1]["reasons"]


def test_canregs_unknown_values(export):
    rows = export("canreg", primary(details={"address": "Soria"}, **UNKNOWN), primary(incident=False), primary(age=101))
    assert [cells(row, "Sex Age BirthD InciD Bas Addr address") for row in rows] == [
        ["9", "99", "99999999", "99999999", "9", "", "Soria"],
        ["2", "99", "19601104", "99999999", "7", "", ""],
        ["2", "98", "19601104", "20210403", "7", "", ""],
    ]


def test_no_cell_of_canreg_is_a_formula_or_breaks_its_line(export, caplog):
    details = {"surnames": "Ștefănescu\tŁoś\r\n李", "given_names": '=Jose\u0301 "Pepe"\x00\\'}
    [row] = export("canreg", primary(details=details))
    assert cells(row, "FamN FirstN") == ["Stefanescu Los ?", "'=José 'Pepe'/"]
    assert "windows-1252 lacks, written without marks or as ?: 1" in caplog.text


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"apellido2": "Gil", "apellido1": "Ruiz", "nombre": "Ana"}, {"surnames": "Ruiz Gil", "given_names": "Ana"}),
        ({"Segundo apellido": "NULL", "Primer apellido": "Ruiz"}, {"surnames": "Ruiz", "given_names": ""}),
        ({"APELLIDO_MATERNO": "Gil", "APELLIDO_PATERNO": "Ruiz"}, {"surnames": "Ruiz Gil", "given_names": ""}),
        ({"patient_name": "Ruiz Gil, Ana Luz"}, {"surnames": "Ruiz Gil", "given_names": "Ana Luz"}),
        ({"Apellidos y nombre": "RUIZ GIL ANA"}, {"name": "RUIZ GIL ANA"}),
        ({"paciente": "4021", "nombre": "Ana Ruiz", "nombre_medico": "Luis Paz"}, {"name": "Ana Ruiz"}),
        ({"nacionalidad": "1999", "municipio": "Soria", "cod_municipio": 42173}, {"address": "42173"}),
    ],
)
def test_a_patients_names_and_address(columns, expected):
    assert canreg.patient_details(Document("1", "", columns=columns)) == expected


def test_encr_has_its_variables_and_no_name(export, tmp_path):
    export(
        "encr", primary(details={"surnames": "Ruiz", "address": "ES417"}), primary(2, grade=None, tnm=None, **UNKNOWN)
    )
    header, known, unknown = (tmp_path / "out.encr").read_text().splitlines()
    assert header == "PAT;MoB;YoB;Age;Sex;Geo_code;TUM;MoI;YoI;BoD;Topo;Morpho;Beh;Grade;cT;cN;cM;pT;pN;pM"
    assert known == "41;11;1960;60;2;ES417;1;4;2021;7;C504;8500;3;2;9;9;9;1c;0;9"
    assert unknown[8:] == ";99;9999;999;9;99;2;99;9999;9;C504;8500;3;9;9;9;9;9;9;9"
    assert cells(export("encr", primary(incident=False))[0], "MoI YoI Age") == ["99", "9999", "999"]


@pytest.mark.parametrize(
    ("tnm", "expected"),
    [
        ("pT1b1(m)N1mi(sn)M0", "9 9 0 1b1 1mi 9"),
        ("pT4aNXM1b", "9 9 9 4a X 1b"),
        ("pTis", "9 9 9 is 9 9"),
        ("cT2N1M0", "2 1 0 9 9 9"),
        ("TaN0", "a 0 9 9 9 9"),
        ("ypT2N0", "9 9 9 9 9 9"),
        ("rpT3", "9 9 9 9 9 9"),
    ],
)
def test_encr_has_the_categories_of_the_stage_at_diagnosis(export, tnm, expected):
    assert cells(export("encr", primary(tnm=tnm))[0], "cT cN cM pT pN pM") == expected.split()


def test_withdrawn_and_known_primaries_are_left_out_and_counted(export, caplog):
    primaries = primary(1, withdrawn=True), primary(2, case="known"), primary(3, case="doubt")
    assert [row["MPSeq"] for row in export("canreg", *primaries)] == ["3"]
    [message] = caplog.messages
    assert "1 that the registry already has" in message and "1 withdrawn" in message
    assert [row["TUM"] for row in export("encr", *primaries)] == ["2", "3"]


@pytest.fixture
def bundle(export):
    from fhir.resources.R4B.bundle import Bundle

    def resources(*primaries):
        """Return the bundle's conditions, each with the patient whom its reference leads to."""
        Bundle.model_validate_json(text := export("fhir", *primaries))
        entries = json.loads(text)["entry"]
        by_url = {entry["fullUrl"]: entry["resource"] for entry in entries}
        assert len(by_url) == len(entries)
        return [
            (resource, by_url[f"{url.rsplit('/', 2)[0]}/{resource['subject']['reference']}"])
            for url, resource in by_url.items()
            if resource["resourceType"] == "Condition"
        ]

    return resources


def codes(concept):
    return [coding["code"] for coding in concept["coding"]]


def test_a_condition_has_its_rows_id_a_patient_and_the_stage(bundle):
    (condition, patient), (second, same) = bundle(primary(), primary(id="TB", tnm="T2N0", review="corrected"))
    assert (condition["id"], codes(condition["code"])) == ("TAAAAAAAA2", ["363346000", "C50.4"])
    expected = {"id": "0041", "gender": "female", "birthDate": "1960-11-04", "identifier": [{"value": "0041"}]}
    assert patient == same == {"resourceType": "Patient", **expected}
    stages = [(stage["summary"]["text"], *codes(stage["type"])) for stage in condition["stage"] + second["stage"]]
    assert stages == [("pT1cN0", "261023001"), ("T2N0", "260998006")]
    assert codes(second["verificationStatus"]) == ["confirmed"]


def test_any_patient_has_a_valid_id_of_their_own(bundle):
    primaries = [primary(id=f"T{n}", patient=id) for n, id in enumerate(["a b", "12/3", "7" * 70, None, None])]
    ids = [patient["id"] for _, patient in bundle(*primaries)]
    assert len(set(ids)) == 5 and ids == [bundle(one)[0][1]["id"] for one in primaries]


@pytest.mark.parametrize(
    ("morphology", "disorder"),
    [
        ("8720/3", "363346000"),
        ("8742/2", "189758001"),
        ("8500/2", "109355002"),
        ("9064/2", "55342001"),
        ("9539/1", "118616009"),
        ("9530/0", "20376005"),
    ],
)
def test_the_disorder_fits_the_behaviour(bundle, morphology, disorder):
    assert codes(bundle(primary(morphology=morphology))[0][0]["code"])[0] == disorder


def test_a_withdrawn_condition_is_an_error_and_a_prevalent_one_has_no_date_of_diagnosis(bundle):
    (withdrawn, _), (prevalent, _) = bundle(primary(withdrawn=True), primary(id="TB", incident=False))
    assert codes(withdrawn["verificationStatus"]) == ["entered-in-error"] and "clinicalStatus" not in withdrawn
    assert "assertedDate" in str(withdrawn) and "assertedDate" not in str(prevalent)


def test_tables_have_the_new_columns_after_the_old(export, tmp_path):
    [row] = export("csv", primary())
    assert list(row)[:3] == ["patient", "date", "topography"] and list(row)[list(row).index("id") - 1] == "ki67"
    assert cells(row, "sex age basis icd10 incident case") == ["female", "60", "7", "C50.4", "True", "new"]
    assert row["sources"] == "B1: date; B2: morphology, tnm" and "withdrawn" not in row
    write_primaries([primary(withdrawn=True)], "xlsx", tmp_path / "out.xlsx", "es")
    row = dict(zip(*openpyxl.load_workbook(tmp_path / "out.xlsx").active.values, strict=True))
    assert cells(row, "patient age withdrawn") == ["0041", 60, True]


def test_the_screen_has_a_status_and_the_details_below(export):
    shown = export("table", primary(case="known", incident=False, facts={"size_mm": 12}))
    assert "known, not incident" in shown and max(map(len, shown.splitlines())) <= 120
    assert "0041 C50.4 8500/3: size_mm 12, id TAAAAAAAA2, sex female, age 60, basis 7, icd10 C50.4" in shown


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("csv", ("0041", "TAAAAAAAA2", "2021-04-03", "C01.9", "8500/3", "left", "female", "1960-11-04")),
        ("jsonl", ("0041", "TAAAAAAAA2", "2021-04-03", "C01.9", "8500/3", "left", "female", "1960-11-04")),
        ("canreg", ("0041", "TAAAAAAAA2", "2021-04-03", "C01.9", "8500/3", None, "female", "1960-11-04")),
        ("encr", ("41", None, "2021-04-15", "C01.9", "8500/3", None, "female", None)),
    ],
)
def test_an_export_is_read_back_as_known_cases(export, tmp_path, format, expected):
    kept = (
        primary(topography="C01.9", withdrawn=False),
        primary(patient="280000000001", incident=False, withdrawn=False),
    )
    export(format, *kept, primary(withdrawn=True))
    first, prevalent = read_known_cases(tmp_path / f"out.{format}")
    assert first[1:-1] == expected and (prevalent.patient, prevalent.date) == ("280000000001", None)


def test_a_hospitals_table_reaches_canreg(cli, tmp_path):
    lines = [
        "nhc;fecha;apellido1;nombre;sexo;nacionalidad;fecha_nac;texto",
        "280000000001;3/4/2021;Peña;Inés;M;1/1/2001;5/3/25;PAAF de parótida: carcinoma adenoide quístico.",
        "7;3/4/2021;Gil;José;H;1/1/2001;4/4/60;Biopsia de sigma: adenocarcinoma.",
    ]
    (table := tmp_path / "in.csv").write_text("\n".join(lines), "utf-8")
    cli("primaries", table, "-f", "canreg", "-o", out := tmp_path / "canreg.txt")
    rows = csv.DictReader(io.StringIO(out.read_text("cp1252")), delimiter="\t")
    assert [cells(row, "FamN FirstN Sex Age BirthD InciD Top Bas") for row in rows] == [
        ["Peña", "Inés", "2", "96", "19250305", "20210403", "079", "5"],
        ["Gil", "José", "1", "60", "19600404", "20210403", "187", "7"],
    ]
