import datetime
import json

import pytest
from xlsxwriter import Workbook

import codifica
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


RULES = """\
# Servicio de Anatomía Patológica
[cues]
negation = ["S/E de", "indemne de"]
post_uncertainty = "en discusión"
pseudo = ["compatible con"]

[headings]
diagnosis = ["Parecer del Patólogo"]

[words]
abbreviations = ["Bxx."]
"""
NOTE = "PARECER DEL PATOLOGO\ns/e de metástasis. Melanoma en discusión. "
NOTE += "Compatible con linfoma. No hay en la bxx. 2 sarcoma."


def summary(record):
    return [
        (m.get("section"), *(flag for flag, is_set in m["attributes"].items() if is_set)) for m in record["mentions"]
    ]


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.toml").write_text(RULES, encoding="utf-8")
    return tmp_path / "rules.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_hospitals_cues_headings_and_abbreviations_count(cli, rules, encoding):
    rules.write_bytes(RULES.replace("\n", "\r\n").encode(encoding))
    plain, local = (
        json.loads(cli("annotate", "-", "-f", "jsonl", *options, stdin=NOTE.encode()).out)
        for options in ([], ["--rules", rules])
    )
    assert summary(plain) == [(None,), (None,), (None, "uncertain"), (None,)]
    assert summary(local) == [
        ("diagnosis", "negated"),
        ("diagnosis", "uncertain"),
        ("diagnosis",),
        ("diagnosis", "negated"),
    ]


def test_the_rules_reach_python_workers_and_the_evidence(cli, rules):
    expected = codifica.load(rules=rules).annotate(codifica.Document("stdin", NOTE)).to_dict()
    result = cli("annotate", "-", "-f", "jsonl", "--rules", rules, "--workers", 2, stdin=NOTE.encode())
    assert json.loads(result.out) == expected
    assert (
        "No hay en la bxx. 2 sarcoma." in cli("annotate", "-", "-f", "csv", "--rules", rules, stdin=NOTE.encode()).out
    )


@pytest.mark.parametrize("begun_with", ["this release", "cantemist@e46f627b"])
def test_a_run_does_not_resume_under_other_local_rules(cli, rules, tmp_path, begun_with):
    model = codifica.load().identity if begun_with == "this release" else begun_with
    (tmp_path / "out.jsonl").write_text(json.dumps(codifica.Document("a", "", model=model).to_dict()) + "\n")
    assert (
        "begun with the model" in cli("annotate", "-", "-o", tmp_path / "out.jsonl", "--resume", "--rules", rules).err
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[cues]\nnegation = ["a"]\nnegacion = ["b"]\n', "rules.toml:3: [cues] has no negacion; choose from negation"),
        ("[cues]\n\nnegation = [sin]\n", "rules.toml:3: not TOML"),
        ('[cues]\nnegation = ["sin"\n', "rules.toml:2: not TOML"),
        ('# heading\n[heading]\ndiagnosis = ["a"]\n', "rules.toml:2: heading is not one of the tables"),
        ('negation = ["sin"]\n', "rules.toml:1: negation is not one of the tables"),
        ('[cues]\nfamily = ["a"]\n[headings]\nhistory = [" "]\n', "rules.toml:4: history takes phrases"),
        ("[words]\nabbreviations = [1]\n", "rules.toml:2: abbreviations takes phrases"),
    ],
)
def test_a_bad_file_is_named_by_line(cli, rules, content, message):
    rules.write_text(content, encoding="utf-8")
    result = cli("annotate", "-", "--rules", rules)
    assert result.status == 2 and message in result.err
