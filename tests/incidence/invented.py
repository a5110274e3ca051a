"""Invented primaries and populations."""

import random

from codifica.incidence.cases import AGE_GROUPS, incident_cases
from codifica.incidence.counts import Counts
from codifica.incidence.population import Population
from codifica.incidence.summary import Summary
from codifica.incidence.wording import Wording
from codifica.incidence.workbook import flat_rows

#: Each tumour's ICD-10 code, topography and morphology, and how often it comes in men and in women.
TUMOURS = [
    ("C50.4", "C50.4", "8500/3", 1, 120),
    ("C61", "C61.9", "8140/3", 110, 0),
    ("C44.3", "C44.3", "8090/3", 130, 100),
    ("C18.7", "C18.7", "8140/3", 60, 45),
    ("C34.1", "C34.1", "8070/3", 70, 30),
    ("C67.9", "C67.9", "8120/3", 45, 10),
    ("C20", "C20.9", "8140/3", 28, 16),
    ("C54.1", "C54.1", "8380/3", 0, 26),
    ("C83.3", "C77.9", "9680/3", 18, 16),
    ("C64", "C64.9", "8310/3", 19, 9),
    ("C16.9", "C16.9", "8140/3", 14, 9),
    ("C43.5", "C44.5", "8743/3", 12, 14),
    ("C73", "C73.9", "8260/3", 4, 15),
    ("C80.9", "C80.9", "8000/3", 6, 6),
    ("C45.0", "C38.4", "9050/3", 2, 1),
    ("D05.1", "C50.9", "8500/2", 0, 14),
    ("D32.0", "C70.0", "9530/0", 3, 7),
]


def primary(icd10="C50.4", topography="C50.4", morphology="8500/3", **fields):
    usual = {"date": "2024-03-01", "sex": "female", "age": 52, "incident": True, "basis": 7, "needs_review": False}
    return usual | {"icd10": icd10, "topography": topography, "morphology": morphology, "review": None} | fields


def primaries(count, years=(2023, 2024), seed=0, tumours=TUMOURS):
    chance = random.Random(seed)
    for _ in range(count):
        sex = chance.choice(["male", "female"])
        [tumour] = chance.choices(tumours, [tumour[3 if sex == "male" else 4] for tumour in tumours])
        yield primary(
            *tumour[:3],
            date=f"{chance.choice(years)}-{chance.randint(1, 12):02}-15",
            sex=None if chance.random() < 0.01 else sex,
            age=None if chance.random() < 0.02 else max(0, round(102 - chance.gammavariate(6, 5.8))),
            basis=chance.choices([7, 6, 5], [90, 4, 6])[0],
            needs_review=chance.random() < 0.15,
            review=chance.choice(["confirmed", None, None]),
            incident=chance.random() < 0.95,
        )


def every_month(*years):
    return [f"{year}-{month:02}-01" for year in years for month in range(1, 13)]


def write_population(path, people=(10_000,) * 18):
    lines = [f"{age},{count},{count}" for age, count in zip(AGE_GROUPS, people, strict=True)]
    path.write_text("\n".join(["age,males,females", *lines]), encoding="utf-8")
    return path


def summarise(rows, population=None, whole_years=(2023, 2024), years=(), suppress=1, language="en"):
    counts = Counts(*incident_cases(rows, years), every_month(*whole_years), years, suppress, bool(population))
    return Summary(counts, population and Population(population), Wording(language))


def find(summary, table_name, **cells):
    """Return the rows of a table that have these cells."""
    [table] = [table for table in summary.tables if table.name == table_name]
    return [row for row in flat_rows(table, summary.words) if cells.items() <= row.items()]
