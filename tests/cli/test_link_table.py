"""`codifica link --input`, with the bundled occupation model."""

import csv
import json
from types import SimpleNamespace

import pytest
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

import codifica
from codifica.core.schemes import SCHEMES
from codifica.pipeline.term_coder import BROADER, NO_ANSWER, SEVERAL, TOO_LONG, UNKNOWN, UNSURE, TermCoder

ADDED = ["code", "isco_group", "description", "score", "alternatives", "needs_review", "reasons"]


@pytest.fixture
def link(cli, tmp_path):
    def run(content, *options, name="survey.csv"):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = cli("link", "--input", tmp_path / name, "-m", "meddoprof", "--json", *options)
        result.rows = [json.loads(line) for line in result.out.splitlines()]
        return result

    return run


def test_answers_get_what_a_survey_coder_would_give():
    expected = {
        "Joyero": "7313",
        "enfermera de atención primaria": "2221",
        "MESERAS": "5131",
        "gasfíter": "7126",
        "eletricista": "7411",
        "aux. administrativa": "4110",
        "matrona": "2222",
        "trabajo limpiando oficinas": "9112",
        "jubilado": "SCTID: 105493001",
        "carpintero jubilado": "SCTID: 105493001",
        "ama de casa": "SCTID: 444168002",
        "estudiante de derecho": "SCTID: 65853000",
    }
    rows = codifica.link(list(expected), model="meddoprof")
    assert {row["term"]: row["isco_group"] or row["code"] for row in rows} == expected


def test_no_answer_gets_no_code_and_nonsense_needs_review():
    empty, nonsense = (
        ["", "  ", None, float("nan"), "No sabe", "NS / NC", "-", -9, 99.0],
        ["qzwx jjkk", "4711", "a" * 501],
    )
    rows = codifica.link(empty + nonsense, model="meddoprof")
    assert {(row["code"], row["needs_review"], *row["reasons"]) for row in rows[:-3]} == {(None, False, NO_ANSWER)}
    assert [row["needs_review"] for row in rows[-3:]] == [True] * 3 and rows[-1]["reasons"] == [TOO_LONG]


def test_two_jobs_in_one_answer_need_review():
    rows = codifica.link(
        ["camarero y albañil", "taxista/pintor", "camarero/a", "mozo de carga y descarga"], model="meddoprof"
    )
    assert [SEVERAL in row["reasons"] for row in rows] == [True, True, False, False]


@pytest.mark.parametrize(
    "ranking, code, group, score, reasons",
    [
        ({"5131.2": 0.4, "5132.1": 0.25, "5131.1": 0.35}, "5131.2", "5131", 0.75, []),
        ({"5131.2": 0.5, "5132.1": 0.45}, "5131.2", "5131", 0.5, [UNSURE]),
        ({"2142.1": 0.25, "2144.1": 0.25, "2141.1": 0.2, "2151.1": 0.2}, "214", "214", 0.7, [BROADER]),
        ({"2142.1": 0.25, "2151.1": 0.25, "2161.1": 0.2}, "21", "21", 0.7, [BROADER]),
        ({"2142.1": 0.05, "9112": 0.05}, None, None, None, [UNKNOWN]),
        ({}, None, None, None, [UNKNOWN]),
    ],
)
def test_a_group_has_the_probability_of_all_its_codes(ranking, code, group, score, reasons):
    pipeline = SimpleNamespace(task=SimpleNamespace(scheme=SCHEMES["esco"]), terminology=None)
    pipeline.rank_terms = lambda terms, top_k: [sorted(ranking.items(), key=lambda item: -item[1])]
    [coded] = TermCoder(pipeline, None, 5).code(["algo"])
    assert (coded.code, coded.isco_group, coded.score, list(coded.reasons)) == (code, group, score, reasons)
    assert coded.needs_review == bool(reasons) and code not in coded.alternatives


def test_the_table_keeps_its_rows_and_columns(cli, tmp_path):
    table = "Encuesta 2024\nid;Ocupación;code;peso\n007;albañil;x;-1,5\n008;;y;2\n009;=1+1;z;3\n"
    (tmp_path / "in.csv").write_bytes(table.encode("cp1252"))
    result = cli("link", "--input", tmp_path / "in.csv", "-m", "meddoprof", "-o", tmp_path / "out.csv")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["id", "Ocupación", "input_code", "peso", *ADDED]
    assert [row[:4] for row in rows] == [
        ["007", "albañil", "x", "-1,5"],
        ["008", "", "y", "2"],
        ["009", "'=1+1", "z", "3"],
    ]
    assert [row[5] for row in rows] == ["7112", "", ""] and rows[1][-1] == "no hay respuesta que codificar"
    assert "3 rows: 1 coded, 1 to review, 1 without an answer" in result.err and "albañil" not in result.err


def test_in_a_table_of_one_column_an_empty_line_is_a_blank_answer(link):
    rows = link('ocupacion\n\npeón, albañil\n"taxista\nde noche"\n\n\nmédico\n').rows
    assert [row["ocupacion"] for row in rows] == ["", "peón, albañil", "taxista\nde noche", "", "", "médico"]


@pytest.mark.parametrize(
    "content, answers",
    [
        ("id,ocupacion,Radio,Prensa,TV\n1,albañil,Radio,Prensa,TV\n2,mesera,,,\n", ["albañil", "mesera"]),
        ("ocupacion,otra\ntaxista,x\n,\n\nmesera\n,\n", ["taxista", "", "mesera", ""]),
        ('ocupacion\nocupacion\nocupacion, ninguna\n""\n\n', ["ocupacion", "ocupacion, ninguna", ""]),
        ("Ocupación;;\nid;ocupacion;\n1;taxista;x\n", ["taxista"]),
    ],
)
def test_no_row_is_lost_for_being_blank_or_like_the_header(link, content, answers):
    assert [row["ocupacion"] for row in link(content).rows] == answers


def test_a_question_is_no_sure_answer():
    rows = codifica.link(["Su ocupación", "¿Cuál es su ocupación actual?", "albañil?"], model="meddoprof")
    assert [(row["code"] is None, row["needs_review"]) for row in rows[::2]] == [(True, False), (False, True)]
    assert rows[1]["needs_review"]


def test_a_workbook_gives_a_workbook_with_its_groups_as_text(cli, tmp_path):
    with Workbook(tmp_path / "in.xlsx") as book:
        book.add_worksheet("Portada").write_column(0, 0, ["Encuesta", "Primer trimestre"])
        for name, answers in {"Norte": ["soldado", "", "taxista"], "Sur": ["panadera"]}.items():
            book.add_worksheet(name).write_column(0, 0, ["P12", *answers])
    options = "--text-column", "p12", "-m", "meddoprof", "-o", tmp_path / "out.xlsx"
    result = cli("link", "--input", tmp_path / "in.xlsx", *options)
    _, *rows = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()
    assert [row[2] for row in rows] == ["0310", "", "8322", "7512"]
    assert result.err.count("[Portada]: the sheet lacks the column") == 1


@pytest.mark.parametrize(
    "content, options, message",
    [
        ("id,p12\n1,albañil\n", [], "say which column has the terms with --text-column; the columns are 'id', 'p12'"),
        ("id,p12\n1,albañil\n", ["--text-column", "p13"], "no column 'p13'"),
        ("Ana Ruiz,albañil\nEva Gil,taxista\n", [], "if the table has no header, add one"),
        ("P12\ncamarero\nRuiz; peón\n", [], "say which column"),
        ("P12\ncamarero\noficio\ntaxista\n", [], "say which column"),
        ("n,p12\n1,camarero\n2,oficio\n3,taxista\n", [], "say which column"),
        ("profesion,ocupacion\na,b\n", [], "say which column"),
        ("id,ocupacion\n", [], "the table has no rows"),
        ("id,ocupacion\n1,albañil\n2,peón, albañil\n3,taxista\n", [], "survey.csv:3: the row has more cells"),
        ("", [], "the table has no rows"),
        (None, [], "survey.csv"),
    ],
)
def test_a_table_that_cannot_be_read_whole_is_refused(link, content, options, message):
    result = link(content, *options)
    assert (result.status, result.rows) == (2, []) and message in result.err and "Ruiz" not in result.err


def test_nothing_is_written_over(cli, tmp_path):
    for name in ("in.csv", "out.csv"):
        (tmp_path / name).write_text("ocupacion\ntaxista\n")
    command = "link", "--input", tmp_path / "in.csv", "-m", "meddoprof", "-o"
    assert "already exists" in cli(*command, tmp_path / "out.csv").err
    assert "over the inputs" in cli(*command, tmp_path / "in.csv", "--overwrite").err
    assert {path.read_text() for path in tmp_path.iterdir()} == {"ocupacion\ntaxista\n"}


def test_your_own_terms_win(link, tmp_path):
    (tmp_path / "terms.csv").write_text("term,code\ntaxista,9621\n")
    rows = link("ocupacion\ntaxista\n", "--terms", tmp_path / "terms.csv").rows
    assert (rows[0]["isco_group"], rows[0]["score"]) == ("9621", 1)


def test_a_dataframe_and_another_scheme():
    frame = pytest.importorskip("pandas").DataFrame({"n": [1, 2], "dx": ["melanoma nodular", None]})
    rows = codifica.link(frame, "dx")
    assert [(row["n"], row["code"]) for row in rows] == [(1, "8721/3"), (2, None)] and "isco_group" not in rows[0]


def test_terms_and_a_table_do_not_mix(cli):
    assert "either some terms" in cli("link").err and "are for a table" in cli("link", "a", "-o", "x.csv").err
