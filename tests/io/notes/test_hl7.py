import base64
from itertools import permutations

import pytest

from codifica.io.notes.hl7 import is_hl7, read_hl7
from codifica.io.reading import SilentReading
from tests.exports import write_pdf

GROSS, DIAGNOSIS, COMMENT = "22634-0^Macroscopia^LN", "22637-3^Diagnóstico^LN", "22638-1^Comentario^LN"
ADDENDUM = "35265-8^Path report.addendum^LN"


def segment(name, **fields):
    """`f3="x"` fills the third field."""
    values = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(values.get(number, "") for number in range(1, max(values) + 1))])


def msh(day=1, kind="ORU^R01", charset="", sender="LAB"):
    return f"MSH|^~\\&|{sender}|H1|||202403{day:02}1000||{kind}|{day}|P|2.5||||||{charset}"


def obx(text, name=DIAGNOSIS, status="F", kind="FT", number="", sub_id=""):
    return segment("OBX", f1=str(number), f2=kind, f3=name, f4=sub_id, f5=text, f11=status)


def message(*results, patient="71", number="B1", status="F", day=1, year=2024, request=None, **header):
    fields = {"f3": number, "f4": "AP", "f7": f"{year}0220", "f25": status} | (request or {})
    lines = [result if result[3:4] == "|" else obx(result) for result in results]
    return "\r".join([msh(day, **header), f"PID|||{patient}", segment("OBR", **fields), *lines]) + "\r"


def read(*messages, encoding=None):
    data = b"".join(part if isinstance(part, bytes) else part.encode() for part in messages)
    reading = SilentReading(encoding=encoding)
    return list(read_hl7(data, "lote", "lote.hl7", reading)), reading


def summary(*messages):
    """Each report's patient, status and last word. Every message must be accounted for."""
    notes, reading = read(*messages)
    assert not reading.errors and len(notes) + reading.replaced == len(messages)
    return sorted((n.columns.get("patient"), n.columns["status"], n.text.rpartition(" ")[2]) for n in notes)


def text_of(*messages, **options):
    [note], reading = read(*messages, **options)
    assert not reading.errors
    return note.text


def test_a_report_has_its_sections_and_its_columns():
    lines = [
        msh(9),
        "PID|1||999X^^^MI^NNESP~00712^^^H1^MR||Sanz^Ana^Luz|Peña|19510304|F",
        "NTE|1||Avisar por teléfono",
        "ORC|RE||B24-7",
        segment("OBR", f2="P5", f7="20240301", f13="Rectorragia", f14="202403020800+0100", f22="20240308", f25="F"),
        obx("Dos fragmentos", "22634-0^Path report.gross observation^LN"),
        obx("de 3 mm.", "22634-0^Path report.gross observation^LN"),
        obx("Adenocarcinoma ", "DX^Diagnóstico final").removesuffix("||||||F"),
        "ADD|invasor.||||||F",
        obx("Linfoma.", status="W"),
        "NTE|1||Del linfoma",
        segment("OBX", f2="NM", f3="K^Ki-67", f5="30", f6="%", f11="F"),
        "NTE|1||Visto en sesión.",
        obx("M-81403^Adenocarcinoma^SNM~C187^Sigma^ICDO3~C12^Caja^L", "59847-4", kind="CWE"),
        "ZPA|1|x",
        segment("SPM", f4="BX^Biopsia", f8="60184004^Colon sigmoide^SCT", f17="20240229^20240301"),
    ]
    [note], reading = read("\r".join(lines))
    assert note.id == "B24-7" and not reading.errors
    assert note.text.split("\n\n") == [
        "MUESTRA: Biopsia, Colon sigmoide",
        "DATOS CLÍNICOS: Rectorragia",
        "MACROSCOPIA:\nDos fragmentos\nde 3 mm.",
        "DIAGNÓSTICO FINAL: Adenocarcinoma invasor.",
        "KI-67: 30 %",
        "COMENTARIO: Visto en sesión.",
    ]
    assert note.columns == {
        "patient": "00712",
        "patient_name": "Sanz Peña, Ana Luz",
        "birth_date": "1951-03-04",
        "sex": "female",
        "report_number": "B24-7",
        "sampling_date": "2024-02-29",
        "reception_date": "2024-03-02",
        "signing_date": "2024-03-08",
        "specimen": "Biopsia, Colon sigmoide",
        "laboratory_codes": "M-81403 C187",
        "status": "final",
    }


def test_a_report_without_a_number_or_prose_is_still_read():
    request = {"f7": "20241340", "f15": "TISS&Tejido&HL70070^^^&Mama^Izquierda"}
    results = obx("8500/3^Carcinoma ductal^ICDO", kind="CE"), obx("Dra. Gil", "^Firma", kind="ST")
    [note], _ = read(message(*results, number="", request=request))
    assert (note.id, note.columns["sampling_date"]) == ("lote-1", "20241340")
    assert note.text == "MUESTRA: Tejido, Mama, Izquierda\n\nDIAGNÓSTICO: Carcinoma ductal\n\nFIRMA: Dra. Gil"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"a\.br\b\.sp 99999999999\c~d\X0D\\X0A\e", "a\nb\nc\nd\ne"),
        (r"\H\H\T\E\N\ \F\\S\\R\\E\ \.in+4\x", "H&E |^~\\ x"),
        (r"10^3 H&E, sí\no hay", r"10^3 H&E, sí\no hay"),
        (r"ri\XF1F3\n ri\XC3\\XB1\\XC3B3\n ri\X00F1\ón", "riñón riñón riñón"),
        ("uno\ndos\r\nTNM\ntres", "uno\ndos\nTNM\ntres"),
        (r"{\E\rtf1 ri\E\'f1\E\'f3n}", "riñón"),
    ],
)
def test_escapes_and_stray_delimiters(written, meant):
    assert text_of(message(obx(written, ""))) == meant


@pytest.mark.parametrize(
    ("declared", "actual", "given"),
    [
        ("8859/1", "cp1252", None),
        ("8859/15", "iso8859_15", None),
        ("UNICODE UTF-8", "utf-8", None),
        ("UNICODE UTF-8", "cp1252", None),
        ("8859/1", "utf-8-sig", None),
        ("", "cp1252", None),
        ("", "utf-16", None),
        ("", "utf-16-be", None),
        ("8859/1", "mac_roman", "mac_roman"),
    ],
)
def test_character_sets(declared, actual, given):
    data = message("Riñón, 5 €", charset=declared).encode(actual)
    assert is_hl7(data[:200]) and text_of(data, encoding=given) == "DIAGNÓSTICO: Riñón, 5 €"


def test_each_message_has_its_own_character_set():
    first = message(r"\XA4\ ñ", charset="8859/15").encode("iso8859_15")
    notes, _ = read(first, message("€ ñ", number="B2", charset="UNICODE UTF-8"))
    assert [note.text for note in notes] == ["DIAGNÓSTICO: € ñ"] * 2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: text.replace("\r", "\n"),
        lambda text: text.replace("\r", "\r\n\r\n"),
        lambda text: f"\x0b{text}\x1c\r",
        lambda text: f"\ufeff{text.rstrip()}",
        lambda text: f"2024-03-01 10:00:01 recibido: {text}\n2024-03-01 10:00:02 aceptado\n",
        lambda text: f"FHS|^~\\&|LAB\rBHS|^~\\&|LAB\r{text}BTS|1\rFTS|1\r",
        lambda text: text.translate(str.maketrans("|^~\\&", "#$*!@")),
        lambda text: text.replace("^~\\&", "^~\\&#"),
    ],
)
def test_framing_changes_nothing(wrap):
    messages = [message(r"a\.br\b", "NTE|||c"), message("d", patient="72^^^H^MR", number="B2")]
    notes, reading = read(*map(wrap, messages))
    assert is_hl7(wrap(messages[0]).encode()) and not reading.errors and notes == read(*messages)[0]


@pytest.mark.parametrize("text", ["MSH2 y MSH6 conservados", "MSH|positivo|", 'id,texto\n1,"MSH|^~\\&|LAB"', ""])
def test_other_files_are_not_taken_for_hl7(text):
    assert not is_hl7(text.encode())


def test_a_message_may_hold_several_patients_and_orders():
    lines = [
        msh(),
        "PID|||71",
        "OBR|1||B1|AP",
        obx("uno"),
        "OBR|2||B1|IHQ",
        obx("dos", "^IHQ"),
        "OBR|3||B2",
        obx("tres"),
    ]
    notes, _ = read("\r".join([*lines, "PID|||72", "ORC|RE", "OBR|1||B3", obx("cuatro")]))
    assert [(note.id, note.columns["patient"], note.text) for note in notes] == [
        ("B1", "71", "DIAGNÓSTICO: uno\n\nIHQ: dos"),
        ("B2", "71", "DIAGNÓSTICO: tres"),
        ("B3", "72", "DIAGNÓSTICO: cuatro"),
    ]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace("MSH|^~\\&", "MSH|Pérez"), "header (MSH) is missing or damaged"),
        (lambda text: text.replace("^~\\&", "^^\\&"), "cannot be parsed"),
        (lambda text: "\x1c" + text.partition("\r")[2], "header (MSH) is missing or damaged"),
        (lambda text: text.replace("PID|", "ID|"), "a line that is no segment"),
        (lambda text: text.replace("OBX|", "BX|"), "a line that is no segment"),
        (lambda text: text.replace("OBR|", "ZBR|"), "belongs to no order"),
        (lambda text: text.partition("OBR")[0], "has no order"),
        (lambda text: text.partition("OBX")[0], "has no text"),
        (lambda text: text.partition("rez")[0], "cut short"),
        (lambda text: text.replace("Pérez", "^" * 500_001), "more than 500,000 fields"),
    ],
)
def test_a_damaged_message_is_refused_by_line_and_the_rest_is_read(damage, cause, caplog):
    notes, reading = read(message("a"), damage(message("Pérez", patient="72", number="B2")), message("c", number="B3"))
    [error] = reading.errors
    assert [(note.id, note.text) for note in notes] == [("B1", "DIAGNÓSTICO: a"), ("B3", "DIAGNÓSTICO: c")]
    assert error.startswith("lote.hl7:5: ") and cause in error and "Pé" not in error + caplog.text


def test_a_message_without_a_patient_does_not_get_the_one_before():
    notes, _ = read(message("a"), message("b", number="B2").replace("PID|||71\r", ""))
    assert [note.columns.get("patient") for note in notes] == ["71", None]


def test_what_is_passed_over_or_missing_gets_a_remark():
    others = message(kind="ADT^A08"), message(number="B2", status="I")
    notes, reading = read("FHS|^~\\&|\rBHS|^~\\&|\r", message("a"), *others, "BTS|4\r")
    remarks = " ".join(remark for _, remark, _ in reading.remarks)
    assert len(notes) == 1 and not reading.errors
    assert all(words in remarks for words in ("type ADT", "no result yet", "4 messages, and has 3", "cut short"))


def test_an_attached_document_is_read_where_there_is_no_other_text(tmp_path):
    def attached(data):
        return obx(f"^application^pdf^Base64^{base64.b64encode(data).decode()}", "", kind="ED")

    pdf = attached(write_pdf(tmp_path / "a.pdf", "Sigma: adenocarcinoma.").read_bytes())
    assert text_of(message(pdf)) == "Sigma: adenocarcinoma."
    assert text_of(message(attached(rb"{\rtf1 Nevus.}"))) == "Nevus."
    assert text_of(message("Ver adjunto.", pdf)).endswith("Sigma: adenocarcinoma.")
    assert text_of(message("Nevus.", pdf)) == "DIAGNÓSTICO: Nevus."
    notes, reading = read(message("Melanoma."), message(attached(b"%PDF-1.4 roto"), status="C", day=2))
    assert not notes and "lote.hl7:5: the HL7 result is an attached" in reading.errors[0]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([message("melanoma"), message("nevus", status="C", day=2), message("melanoma", day=3)], "71 corrected nevus"),
        ([message("melanoma"), message(obx("nevus", status="C"), status="")], "71 corrected nevus"),
        ([message("a"), message("b", status="C", day=2), message("c", status="C", day=3)], "71 corrected c"),
        ([message("a"), message("a", patient="72", status="C")], "72 corrected a"),
        ([message("a", year=2023), message("b", status="C")], "71 corrected b"),
        ([message("linfoma", status="P", day=5), message("nevus", day=2)], "71 final nevus"),
        ([message("a"), message("a", day=2), message("a")], "71 final a"),
        ([message("a", number=""), message("a", number="")], "71 final a"),
        ([message("a"), message("b", status="C", day=2), message(status="X", day=3)], "71 cancelled "),
        ([message("a"), message(obx("a", status="W"), status="C")], "71 cancelled "),
        ([message("a"), f"{msh(2)}\rORC|CA||B1\r"], "71 cancelled "),
        ([message("a"), message(status="X", day=2), message("b", day=3)], "71 final b"),
        ([message("a"), message(status="X", day=2, request={"f4": "IHQ"})], "71 final a"),
        ([message("a"), message(status="X", day=2), message("a", patient="72", day=3)], "71 cancelled ,72 final a"),
        ([message("a"), message("b", patient="72")], "71 final a,72 final b"),
        ([message("a", number="0"), message("b", patient="72", number="0", status="C")], "71 final a,72 corrected b"),
        ([message("a", patient="0^^^H^MR~71", status="P"), message("b", patient="071")], "071 final b"),
        ([message("a"), message("b", year=2023)], "71 final a,71 final b"),
        ([message("a"), message("b", status="C", sender="OTRO")], "71 corrected b,71 final a"),
        ([message("a"), message("b", patient="72"), message("c", status="C")], "71 corrected c,72 final b"),
    ],
)
def test_the_latest_version_counts_whatever_the_order(messages, expected):
    for ordered in permutations(messages):
        assert ",".join(map(" ".join, summary(*ordered))) == expected
    assert all(note.text.count("DIAGNÓSTICO") <= 1 and "\n" not in note.text for note in read(*messages)[0])


ORIGINAL = [obx("Huso.", GROSS, number=1), obx("Piel:", number=2), obx("melanoma.", number=3), obx("Ver.", COMMENT)]


@pytest.mark.parametrize(
    ("results", "status", "words"),
    [
        ([obx("Nevus.", status="C")], "C", "Huso. Nevus. Ver."),
        ([obx("nevus.", status="C", number=3)], "C", "Huso. Piel: nevus. Ver."),
        ([obx("Piel:"), obx("nevus.")], "C", "Huso. Piel: nevus. Ver."),
        ([obx("Cuña.", GROSS, status="C")], "C", "Cuña. Piel: melanoma. Ver."),
        ([obx("", COMMENT, status="D")], "C", "Huso. Piel: melanoma."),
        ([obx("Huso.", GROSS), obx("Nevus.")], "C", "Huso. Nevus."),
        ([obx("Nevus.", "^Informe corregido")], "C", "Huso. Nevus. Ver."),
        ([obx("Mutado.", ADDENDUM, status="C")], "C", "Huso. Piel: melanoma. Ver. Mutado."),
        ([obx("Adenda:"), obx("mutado.")], "C", "Huso. Piel: melanoma. Ver. Adenda: mutado."),
        ([obx("Mutado.")], "F", "Huso. Piel: melanoma. Ver. Mutado."),
        ([*ORIGINAL, obx("Mutado.", ADDENDUM)], "F", "Huso. Piel: melanoma. Ver. Mutado."),
    ],
)
def test_a_later_message_changes_only_what_it_carries(results, status, words):
    text = text_of(message(*results, status=status, day=2), message(*ORIGINAL))
    assert " ".join(word for word in text.split() if not word.isupper()) == words


def test_a_correction_may_name_one_specimens_result():
    first = message(obx("A: nevus", sub_id="1"), obx("B: nevus", sub_id="2"))
    assert text_of(first, message(obx("B: melanoma", sub_id="2"), status="C")) == "DIAGNÓSTICO:\nA: nevus\nB: melanoma"


def test_a_second_specimen_is_added_and_a_corrected_one_is_replaced():
    left, right = {"f15": "Mama izquierda"}, {"f15": "Mama derecha"}
    for status, specimen in ("F", "Mama izquierda; Mama derecha"), ("C", "Mama derecha"):
        [note], _ = read(message("a", request=left), message("b", request=right, status=status, day=2))
        assert note.columns["specimen"] == specimen


def test_an_addendum_alone_is_no_correction_and_keeps_the_reports_dates():
    addendum = message(obx("Mutado.", ADDENDUM), status="C", day=9, year=2025)
    assert summary(addendum) == [("71", "final", "Mutado.")]
    [note], _ = read(message("a"), addendum)
    assert (note.columns["sampling_date"], note.columns["signing_date"]) == ("2024-02-20", "2024-03-01")


def test_a_report_of_endless_versions_is_refused():
    notes, reading = read(*(message(f"v{number}", status="C") for number in range(101)))
    assert not notes and "more than 100 different versions" in reading.errors[0]
