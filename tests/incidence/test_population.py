import json

import pytest
from xlsxwriter import Workbook

from codifica import CodificaError
from codifica.incidence.population import Population

MEN = [10_000 + 500 * group for group in range(18)]
WOMEN = [men + 1_005 for men in MEN]
RANGES = [*(f"{age}-{age + 4}" for age in range(0, 85, 5)), "85+"]
WIDE = [f"{age};{men};{women}" for age, men, women in zip(RANGES, MEN, WOMEN, strict=True)]


def read(tmp_path, lines, encoding="utf-8"):
    (tmp_path / "people.csv").write_text("\n".join(lines), encoding=encoding)
    return Population(tmp_path / "people.csv")


def both_sexes(population, year=2024):
    return population.person_years("male", [year]), population.person_years("female", [year])


def long_lines(male, female, form="{sex},{age},{people}"):
    sexes = (male, MEN), (female, WOMEN)
    return [form.format(sex=sex, age=age, people=counts[n]) for sex, counts in sexes for n, age in enumerate(RANGES)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Grupo de edad;Varones;Mujeres", *WIDE],
        ["edad;H;M", *WIDE],
        ["Age;M;F", *WIDE],
        ["Padrón municipal", "", "Edad;Hombres 2024;Mujeres 2024", *WIDE, "Total;1;1", "", "Fuente: el padrón"],
        ["sex,age_group,population", *long_lines("Male", "Female")],
        ["sexo,edad,habitantes", *long_lines("H", "M")],
        ["SEX,AGE,N", *long_lines("M", "F")],
        ["sexo,edad,pob", *long_lines(1, 2)],
        ["sexo,edad,2023,2024", *long_lines(1, 6, "{sex},{age},7,{people}.0")],
        ["year,sex,age,value", *long_lines("men", "women", '2024,{sex},{age},"{people:,}"')],
    ],
    ids=lambda lines: lines[0],
)
def test_usual_layouts(tmp_path, lines):
    assert both_sexes(read(tmp_path, lines)) == (MEN, WOMEN)


@pytest.mark.parametrize("width", [1, 5])
def test_a_statistical_offices_download_with_its_totals_and_ages_to_100(tmp_path, width):
    lines = ["Total Nacional;Edad;Sexo;Periodo;Total"]
    for sex, people in (("Ambos sexos", 9_999), ("Hombres", 1_000), ("Mujeres", 1_200)):
        for year in (2024, 2023):
            ages = [f"{age} años" if width == 1 else f"De {age} a {age + 4} años" for age in range(0, 100, width)]
            for age in ("Todas las edades", "De 0 a 15 años", *ages, "100 y más años"):
                lines.append(
                    f"Total Nacional;{age};{sex};1 de enero de {year};{people + year - 2024:,}".replace(",", ".")
                )
            lines.append(f"Total Nacional;85 y más años;{sex};1 de enero de {year};..")
    population, rows = read(tmp_path, lines, "cp1252"), [5 // width] * 17 + [15 // width + 1]
    assert both_sexes(population) == ([1_000 * n for n in rows], [1_200 * n for n in rows])
    assert population.person_years("male", [2023, 2024]) == [1_999 * n for n in rows]


def test_infants_apart_and_a_subtotal_beside_its_parts(tmp_path):
    lines = [
        "edad;hombres;mujeres",
        "Menos de 1 año;2 000;5",
        "1 a 4;8 000;11000",
        *WIDE[1:],
        "85-89;3;3",
        "90 y más;4;4",
    ]
    assert both_sexes(read(tmp_path, lines)) == (MEN, WOMEN)


def test_a_decimal_mark_is_known_from_the_whole_table(tmp_path):
    men, women = both_sexes(read(tmp_path, ["edad;hombres;mujeres", "0-4;10.000,5;512,125", *WIDE[1:]]))
    assert (men[0], women[0]) == (10_000.5, 512.125)


def test_a_workbook_and_json_lines(tmp_path):
    rows = [{"edad": age, "hombres": MEN[n], "mujeres": float(WOMEN[n])} for n, age in enumerate(RANGES)]
    (tmp_path / "people.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with Workbook(tmp_path / "people.xlsx") as book:
        sheet = book.add_worksheet()
        for line, cells in enumerate([rows[0], *map(dict.values, rows)]):
            sheet.write_row(line, 0, list(cells))
    for name in ("people.jsonl", "people.xlsx"):
        assert both_sexes(Population(tmp_path / name)) == (MEN, WOMEN)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "people.csv: the population table is empty"),
        (["nhc;texto", "1;Carcinoma"], "people.csv: a population table needs columns such as"),
        (["edad;hombres;mujeres", *WIDE[:8], *WIDE[9:]], r"people.csv:9: .*no population of males aged 40 \(40–44\)"),
        (["edad;hombres;mujeres", *WIDE[:16], "80+;5;5"], "people.csv:17: .*aged 80 .*up to 85 and over"),
        (["edad;hombres;mujeres", *WIDE[:17], "85-89;5;5"], "people.csv:19: .*aged 90"),
        (["edad;hombres;mujeres", *WIDE, WIDE[3]], "people.csv:20: .*already given at .*people.csv:5"),
        (["edad;hombres;mujeres", "05-sep;5;5"], "people.csv:2: the age is not like"),
        (["edad;hombres;mujeres", "0-4;12.34;5"], "people.csv:2: the population is not a number"),
        (["edad;hombres;mujeres", "0-4;-5;5"], "people.csv:2: the population is not a number"),
        (["edad;hombres;mujeres", "0-4;0;5", *WIDE[1:]], "people.csv:2: .* is 0"),
        (["edad;hombres 2023;mujeres 2023", *WIDE], "people.csv: no population of males in 2024"),
        (["sexo,edad,total", *long_lines("Hombres", "Mujeres")[:18]], "people.csv: no population of females"),
        (["sexo,edad,total", *long_lines("Hombres", "Otro")], "people.csv:20: 'sexo' is not a sex"),
        (["año;edad;hombres;mujeres", ";0-4;5;5"], "people.csv:2: 'año' has no year"),
    ],
)
def test_a_fault_is_named_by_file_and_line(tmp_path, lines, message):
    with pytest.raises(CodificaError, match=message):
        both_sexes(read(tmp_path, lines))
