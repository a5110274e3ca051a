import openpyxl
import pytest

from codifica import CodificaError
from codifica.core.schemes import SCHEMES
from codifica.io.lists.terminology import read_terminology


def read(tmp_path, content, scheme="icdo", encoding="utf-8"):
    (tmp_path / "codes.csv").write_bytes(content.encode(encoding))
    return read_terminology(tmp_path / "codes.csv", SCHEMES[scheme])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        "8140/3\tCáncer, SAI\n8140/3/H\n",
        "Código;Descripción\r\nM-8140/3;Cáncer, SAI\r\n8140/3/h;\r\n",
        'Lista de 2020\ncode,term\nM8140/3,"Cáncer, SAI"\n8140/3/H,\n',
        "id;término;código\n1;Cáncer, SAI;8140/3\n2;;8140/3/H\n",
        "8140/3|Cáncer, SAI\n8140/3/H|\n",
    ],
)
def test_a_list_as_people_save_it(tmp_path, content, encoding):
    assert read(tmp_path, content, encoding=encoding).terms == {"8140/3": ["Cáncer, SAI"], "8140/3/H": []}


def test_genders_and_synonyms_come_apart_and_codes_stay_strings(tmp_path):
    terminology = read(
        tmp_path, "code\tlabel\n011\toficial\n11\tjefe/jefa\tdirector|directora\n11\tjefe/jefa\n", "esco"
    )
    expected = [("oficial", "011"), ("jefe", "11"), ("jefa", "11"), ("director", "11"), ("directora", "11")]
    assert terminology.synonyms() == expected


def test_a_graded_code_takes_the_broader_codes_description(tmp_path):
    assert read(tmp_path, "8140/3\tAdenocarcinoma\n").description("8140/32/H") == "Adenocarcinoma"


@pytest.mark.parametrize(
    ("content", "scheme", "message"),
    [
        ("", "icdo", "no usable row"),
        ("code\tlabel\n", "esco", "no usable row"),
        ("2211\tmédico\n22.x\totro\n", "esco", r"codes\.csv:2: '22\.X' is not in the ESCO tree"),
    ],
)
def test_an_unusable_list_is_a_clear_error(tmp_path, content, scheme, message):
    with pytest.raises(CodificaError, match=message):
        read(tmp_path, content, scheme)


def test_a_list_in_a_workbook_of_several_sheets(tmp_path):
    book = openpyxl.Workbook()
    for code in ("8140/3", "8720/3"):
        sheet = book.create_sheet()
        for row in ([None, "Lista"], [], [None, "Código", "Término"], [None, code, "Cáncer"]):
            sheet.append(row)
    book.save(tmp_path / "codes.xlsx")
    assert read_terminology(tmp_path / "codes.xlsx", SCHEMES["icdo"]).terms == {
        "8140/3": ["Cáncer"],
        "8720/3": ["Cáncer"],
    }
