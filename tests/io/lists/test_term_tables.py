import datetime

import pytest
from xlsxwriter import Workbook

from codifica import CodificaError
from codifica.compact.checkpoint import locate
from codifica.core.task import Task
from codifica.io.lists.local_rules import read_terms

TUMOURS, OCCUPATIONS = (Task.from_dict(locate(name)[1]["task"]) for name in ("cantemist", "meddoprof"))
EXPECTED = (("carcinoma , patron z", "8500/3", None), ("comite", None, None))


@pytest.fixture
def read(tmp_path):
    def run(content, task=TUMOURS, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(content.encode(encoding))
        return read_terms(tmp_path / "t.csv", task).entries

    return run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        '"Carcinoma, patrón Z",8500/3\ncomité\n',
        "Carcinoma, patrón Z;M-8500/3\r\n;\r\nComité;NUNCA\r\ncomite;\r\n",
        "8500/3\tCarcinoma, patrón Z\n\tcomité\n",
        "sep=;\nLista del servicio;;\nNº;Código CIE-O;Términos;Notas\n1;8500/3;Carcinoma, patrón Z;ver\n2;-;comité;\n",
        "# Ours\nwording|code|label\ncarcinoma,patron z.|m8500/3\ncomité|never\n",
        "comité;nunca\ntérmino;código\nCarcinoma, patrón Z;8500/3\n",
    ],
)
def test_a_table_is_read_as_people_save_it(read, content, encoding):
    assert read(content, encoding=encoding) == EXPECTED


def test_codes_and_labels_take_their_usual_spellings(read, capsys):
    terms = read("paro,sctid:73438004,Situación laboral\nParo,SCTID: 73438004\ncabo,110.1\n", OCCUPATIONS)
    assert terms == (("cabo", "110.1", None), ("paro", "SCTID: 73438004", "SITUACION_LABORAL"))
    assert "t.csv:3: the code is not in the model's list" in capsys.readouterr().err


def test_every_bad_line_is_named_at_once(read):
    causes = {
        "a;8500/3": None,
        "b;850/3": "'850/3' is not an ICD-O-3",
        "c;8500/3;TUMOR": "no such label",
        "Á;8520/3": "another code or label at",
        "a;": "another code or label at",
        ";8500/3": "no wording",
        "d;mar-40": "a date",
        "e,8500/3": "not in its own column",
        "f;8500/3;;g": "too many cells",
        "h;Juana tiene un linfoma": "the code is not one of the model's",
        '"i;8500/3': "quotation mark",
    }
    with pytest.raises(CodificaError) as raised:
        read("\n".join(causes))
    for line, (message, cause) in enumerate(
        zip(str(raised.value).splitlines(), [*causes.values()][1:], strict=True), 2
    ):
        assert f"t.csv:{line}: " in message and cause in message and "JUANA" not in message.upper()


def test_an_empty_file_is_refused_and_a_header_alone_gives_no_terms(read):
    assert read("term,code\n") == ()
    with pytest.raises(CodificaError, match="empty"):
        read("\n")


def test_a_workbook_is_read_without_its_cover_and_a_failed_formula_is_no_never(tmp_path):
    def read_book(*more):
        with Workbook(tmp_path / "t.xlsx", {"default_date_format": "mmm-yy"}) as book:
            book.add_worksheet("Portada").write(0, 0, "Linfoma")
            sheet = book.add_worksheet("Lista")
            for row, cells in enumerate([("Carcinoma, patrón Z", "8500/3"), ("comité",), *more], 2):
                sheet.write_row(row, 1, cells)
        return read_terms(tmp_path / "t.xlsx", TUMOURS).entries

    assert read_book() == EXPECTED
    with pytest.raises(CodificaError, match=r"\[Lista\]:5: a cell is a formula.*\n.*\[Lista\]:6: .*a date"):
        read_book(("a", "=A1"), ("b", datetime.date(8140, 3, 1)))
