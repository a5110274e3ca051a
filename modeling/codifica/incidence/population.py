"""Reading a population table, long or wide, into the 18 age groups of each sex and year."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from codifica.core.errors import CodificaError
from codifica.incidence.cases import AGE_GROUPS
from codifica.io.tables.reader import table_rows
from codifica.text.labels import heading_words

_AGE_WORDS = {"edad", "edades", "edat", "etario", "quinquenal", "quinquenales", "age", "ages", "agegroup"}
_SEX_WORDS = {"sexo", "sexe", "sex", "genero", "gender"}
_YEAR_WORDS = {"ano", "anio", "anyo", "any", "periodo", "fecha", "year", "period", "time", "date"}
_PEOPLE_WORDS = {"poblacion", "poblacio", "pob", "habitantes", "personas", "total", "valor", "n"}
_PEOPLE_WORDS |= {"population", "pop", "people", "persons", "count", "value"}
_MALE_WORDS = {"hombre", "hombres", "varon", "varones", "masculino", "homes", "male", "males", "men", "h", "v"}
_FEMALE_WORDS = {"mujer", "mujeres", "femenino", "dones", "female", "females", "women", "f"}
_TOTAL_WORDS = {"total", "totales", "todas", "todos", "ambos", "all", "both", "t"}
_UNDER = re.compile(r"<|\b(menos|menor|menores|under|less|lt)\b")
_AND_OVER = re.compile(r"[+>≥]|\b(mas|mes|mayores|over|older|more|plus|ge)\b")
_OTHER_AGE_WORDS = {"de", "a", "y", "o", "i", "ano", "anos", "anys", "to", "and", "or", "than", "from", "year", "years"}
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
#: Statistical offices print dots or a colon where they have no figure.
_NO_FIGURE = re.compile(r"[.:\s]*")
_OLDEST_GROUP = 85
#: A table that reaches this age needs no open last group.
_CENTENARIAN = 100

#: The first age of a row, and the age after its last, which is infinite for an open group.
_Ages = tuple[int, float]


class _Figure(NamedTuple):
    place: str
    sex: str
    year: int | None
    ages: _Ages
    people: str


class Population:
    """The people of each sex and age, in each year or in a table without years."""

    def __init__(self, path: Path) -> None:
        self.path = path
        figures = list(_figures(path))
        self.has_years = any(figure.year for figure in figures)
        decimal_mark = _decimal_mark(figure.people for figure in figures)
        self._people: dict[tuple[str, int | None], dict[_Ages, float]] = defaultdict(dict)
        self._places: dict[tuple[str, int | None, _Ages], str] = {}
        for place, sex, year, ages, people in figures:
            if earlier := self._places.get((sex, year, ages)):
                remedy = "keep the rows of one area and of one date in each year"
                raise CodificaError(f"{place}: its sex, age and year were already given at {earlier}; {remedy}")
            self._places[sex, year, ages] = place
            self._people[sex, year][ages] = _number(people, decimal_mark, place)

    def person_years(self, sex: str, years: Iterable[int]) -> list[float]:
        """Return the sum over some years of the people in each age group."""
        by_year = [self._age_groups(sex, year if self.has_years else None) for year in years]
        return [sum(people) for people in zip(*by_year, strict=True)]

    def _age_groups(self, sex: str, year: int | None) -> list[float]:
        who = f"{sex}s in {year}" if year else f"{sex}s"
        if not (people := self._people.get((sex, year))):
            remedy = "add them, or choose the years with --year" if year else "add them"
            raise CodificaError(f"{self.path}: no population of {who}; {remedy}")
        totals = []
        place = self._places[sex, year, min(people)]
        for index, name in enumerate(AGE_GROUPS):
            age: float = 5 * index
            limit = math.inf if age == _OLDEST_GROUP else age + 5
            total = 0.0
            while age < limit:
                # The widest row that fits is taken, so a subtotal beside its parts is not counted twice.
                ages = max(((first, end) for first, end in people if first == age and end <= limit), default=None)
                if ages is None:
                    if age >= _CENTENARIAN and all(first < age for first, _ in people):
                        break
                    remedy = "it needs single years or five-year groups, up to 85 and over"
                    raise CodificaError(
                        f"{place}: next to this row, no population of {who} aged {age} ({name}); {remedy}"
                    )
                total, age, place = total + people[ages], ages[1], self._places[sex, year, ages]
            if not total:
                raise CodificaError(f"{place}: the population of {who} aged {name} is 0, which gives no rate")
            totals.append(total)
        return totals


def _figures(path: Path) -> Iterator[_Figure]:
    """Yield each figure of one sex and one range of ages, and pass over totals and footnotes."""
    rows = [
        (place, {name: "" if cell is None else str(cell).strip() for name, cell in row.items()})
        for place, row in table_rows(path)
    ]
    if not rows:
        raise CodificaError(f"{path}: the population table is empty")
    names = list(rows[0][1])
    age_column, sex_column = _column(names, _AGE_WORDS), _column(names, _SEX_WORDS)
    others = [name for name in names if name not in (age_column, sex_column)]
    year_column = _column([name for name in others if not _YEAR.search(name)], _YEAR_WORDS)
    others = [name for name in others if name != year_column]
    sexes = _sexes([row.get(sex_column, "") for _, row in rows] if sex_column else others)
    people_columns = _people_columns(others) if sex_column else [name for name in others if name in sexes]
    if not (age_column and people_columns):
        wanted = "columns such as edad, sexo and población, or edad, hombres and mujeres"
        raise CodificaError(f"{path}: a population table needs {wanted}")

    for place, row in rows:
        labels = [row.get(name or "", "") for name in (age_column, sex_column, year_column)]
        if any(map(_is_total, labels)):
            continue
        age, sex, date = labels
        for name in people_columns:
            if _NO_FIGURE.fullmatch(people := row.get(name, "")):
                continue
            if sex_column and sex not in sexes:
                raise CodificaError(f"{place}: {sex_column!r} is not a sex, such as Hombres or Mujeres")
            # A spreadsheet may give a year a thousands separator.
            year = _YEAR.search(re.sub(r"^(\d)[.,\s](\d{3})$", r"\1\2", date) if year_column else name)
            if year_column and not year:
                raise CodificaError(f"{place}: {year_column!r} has no year, such as 2024")
            its_sex = sexes[sex if sex_column else name]
            yield _Figure(place, its_sex, int(year[0]) if year else None, _ages(age, place), people)


def _column(names: Iterable[str], words: set[str]) -> str | None:
    return next((name for name in names if words.intersection(heading_words(name))), None)


def _people_columns(names: Sequence[str]) -> list[str]:
    """Return the columns of figures in a table that has a column of sexes: one for each year, or a single one."""
    by_year = [name for name in names if _YEAR.search(name)]
    # "Total Nacional" is a column of places in INE's tables, and their figures come last.
    last_named = _column(reversed(names), _PEOPLE_WORDS)
    return by_year or ([last_named] if last_named else [])


def _is_total(label: str) -> bool:
    return not _TOTAL_WORDS.isdisjoint(heading_words(label))


def _sexes(labels: Iterable[str]) -> dict[str, str]:
    """Return the sex that each of a column's cells, or of a table's headings, names. An M is whichever is missing."""
    sexes = {}
    words_by_label = {label: heading_words(label) for label in labels if "%" not in label}
    for label, words in words_by_label.items():
        # Registries code women as 2, and INE as 6.
        is_male = label == "1" or not _MALE_WORDS.isdisjoint(words)
        is_female = label in ("2", "6") or not _FEMALE_WORDS.isdisjoint(words)
        if is_male != is_female:
            sexes[label] = "male" if is_male else "female"
    if len(missing := {"male", "female"}.difference(sexes.values())) == 1:
        sexes |= dict.fromkeys((label for label, words in words_by_label.items() if "m" in words), missing.pop())
    return sexes


def _ages(label: str, place: str) -> _Ages:
    words = heading_words(label)
    numbers = [int(word) for word in words if word.isdecimal()]
    wording = " ".join([*words, *re.findall("[<>≥+]", label)])
    is_plain = all(word.isdecimal() or word in _OTHER_AGE_WORDS for word in words)
    match numbers:
        case [end] if _UNDER.search(wording):
            return 0, end
        case [first] if _AND_OVER.search(wording):
            # ">84" and "mayores de 85" both mean the last group, which begins at a multiple of five.
            return first + (first % 5 == 4), math.inf
        case [age] if is_plain and age < 130:
            return age, age + 1
        case [first, last] if is_plain and first <= last:
            return first, last + 1
    hint = "a spreadsheet may have turned it into a date"
    raise CodificaError(f"{place}: the age is not like 7, 5-9, De 5 a 9 años or 85+; {hint}")


def _decimal_mark(figures: Iterable[str]) -> str:
    """Return the decimal mark, if some figure such as 1234.5 or 1.234,5 shows one. Otherwise people are whole."""
    matches = (re.fullmatch(r"(?:\d{4,}|\d+(\D)(?:\d{3}\1)*\d{3})(?!\1)([.,])\d+", figure) for figure in figures)
    return next((match[2] for match in matches if match), "")


def _number(figure: str, decimal_mark: str, place: str) -> float:
    whole, _, fraction = figure.partition(decimal_mark) if decimal_mark else (figure, "", "")
    if not (re.fullmatch(r"\d{1,10}|[1-9]\d{0,2}([.,'’\s]\d{3}){1,3}", whole) and re.fullmatch(r"\d*", fraction)):
        raise CodificaError(f"{place}: the population is not a number of people, such as 12345 or 12.345")
    return float(f"{re.sub(r'[^0-9]', '', whole)}.{fraction}")
