import io
import os
import re
import stat

import lxml.html
import openpyxl
import pytest

import codifica
from codifica.incidence.page import render_page
from codifica.incidence.workbook import render_workbook
from tests.incidence.invented import primaries, primary, summarise, write_population


def test_the_page_is_whole_in_itself_and_a_files_name_stays_text(tmp_path):
    population = write_population(tmp_path / "a&amp;{b}.csv")
    source = render_page(summarise(primaries(1500), population, language="es"))
    page = lxml.html.fromstring(source)
    assert len(page.xpath("//figure/svg")) == 3 and not page.xpath("//script | //link | //img")
    assert all(link.startswith("#") for link in re.findall(r'(?:href="|src="|url\()([^")]*)', source))
    assert "a&amp;{b}.csv" in page.text_content() and "subestima la incidencia" in page.text_content()


@pytest.mark.parametrize(("language", "cases", "rate"), [("es", "1.234", "685,6"), ("en", "1,234", "685.6")])
def test_numbers_follow_the_language_on_the_page_and_are_numbers_in_the_workbook(tmp_path, language, cases, rate):
    summary = summarise([primary()] * 1234, write_population(tmp_path / "population.csv"), language=language)
    page = lxml.html.fromstring(render_page(summary))
    assert [cell.strip() for cell in page.xpath("//*[@id='rates']//tr[th='C50']/td/text()")[:2]] == [cases, rate]
    book = openpyxl.load_workbook(io.BytesIO(render_workbook(summary)))
    [row] = [row for row in book[summary.words["rates_sheet"]].values if row[1] == "C50"]
    assert row[3:5] == (1234, pytest.approx(1234 / 1.8))
    assert len(book.sheetnames) == 1 + len(summary.tables)


def test_a_register_without_cases_says_so(tmp_path):
    summary = summarise([primary(incident=False)], write_population(tmp_path / "population.csv"))
    assert "There is no incident case" in render_page(summary)
    assert openpyxl.load_workbook(io.BytesIO(render_workbook(summary))).sheetnames == ["Notes"]


@pytest.fixture
def project(cli, root, tmp_path):
    path = tmp_path / "register.sqlite"
    assert cli("primaries", root / "examples/pathology.csv", "--project", path).status == 0
    return path


def test_the_command_writes_two_private_files_and_replaces_neither_unasked(cli, root, project, tmp_path):
    page, workbook = tmp_path / "report.html", tmp_path / "report.xlsx"
    command = "report", "--project", project, "--population", root / "examples/population.csv", "-o", page
    workbook.write_text("mine")
    assert "report.xlsx: already exists" in cli(*command).err
    assert not page.exists() and workbook.read_text() == "mine"
    workbook.unlink()
    assert cli(*command).status == 0
    assert os.name != "posix" or {stat.S_IMODE(path.stat().st_mode) for path in (page, workbook)} == {0o600}
    shown = " ".join(lxml.html.parse(page).xpath("//text()"))
    shown += str([list(sheet.values) for sheet in openpyxl.load_workbook(workbook)])
    assert "Mama" in shown and not re.search(r"\b(0041|0107|B2\d-)", shown)

    tables = codifica.report(project, page, years=[2024], language="en", overwrite=True)
    totals = {row["Site"]: row["Total"] for row in tables["by_sex"]}
    assert totals == {"Non-melanoma skin": 1, "Breast": 1, "All malignant": 2, "All malignant but C44": 1}


def test_a_wrong_call_writes_nothing(cli, project, tmp_path):
    few_years = tmp_path / "years.csv"
    few_years.write_text("año;edad;hombres;mujeres\n1990;0-4;5;5", encoding="utf-8")
    calls = {
        "must end in .html": ["-o", tmp_path / "out.pdf"],
        "2 or more": ["--suppress", 1],
        "four digits": ["--year", 24],
        "no such project": ["--project", tmp_path / "missing.sqlite"],
        "no population of males in 2023": ["--population", few_years],
    }
    for message, arguments in calls.items():
        result = cli("report", "--project", project, "-o", tmp_path / "out.html", *arguments)
        assert result.status == 2 and message in result.err
    assert not list(tmp_path.glob("*out*"))
