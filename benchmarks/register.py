"""What a month costs in a large register: adding 2,000 reports, exporting them, and opening a patient.

It measures a register of a tenth of the size too. Both are filled with the model's records of invented reports, which
repeat, under new numbers, patients and dates. The month's reports are all different, and go through the model.
"""

import argparse
import csv
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from primaries import Reports, run

import codifica
from codifica.io.exports.terminal import print_table
from codifica.review.project import Project

MONTH = 2_000


def identity(chance: random.Random, size: int, years: range) -> dict[str, str]:
    """Patients have three reports on average."""
    patient = chance.randint(1, size // 3)
    born = f"{patient % 28 + 1}/{patient // 28 % 12 + 1}/{1930 + patient // 336 % 60}"
    date = f"{chance.randint(1, 28)}/{chance.randint(1, 12)}/{chance.choice(years)}"
    name = " ".join(
        "".join(chr(97 + int(digit)) for digit in f"{patient * factor % 99_991:05}") for factor in (7, 11, 13)
    )
    return {"nhc": f"{patient:08}", "nombre": name, "nacimiento": born, "fecha": date}


def records(reports: Reports, size: int) -> Iterator[codifica.Document]:
    chance = random.Random(0)
    for number in range(size):
        columns = identity(chance, size, range(2014, 2024))
        yield replace(chance.choice(reports.originals), id=f"B-{number:07}", columns=columns)


def measure(reports: Reports, folder: Path, size: int) -> dict[str, object]:
    built, project, month = folder / f"built-{size}.sqlite", folder / "register.sqlite", folder / "month.csv"
    if not built.exists():
        codifica.primaries(records(reports, size), project=folder / "building.sqlite")
        (folder / "building.sqlite").rename(built)
    shutil.copy(built, project)
    chance = random.Random(1)
    rows = [
        {"id": f"N-{n:07}", **identity(chance, size, range(2024, 2025)), "texto": reports.text()} for n in range(MONTH)
    ]
    with month.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    command = [
        sys.executable,
        "-m",
        "codifica",
        "primaries",
        "--project",
        project,
        "-o",
        folder / "out.csv",
        "--overwrite",
    ]
    added, exported = run([*command, month, "--changed"]), run(command)
    times = []
    for row in rows[:200]:
        began = time.perf_counter()
        with Project(project).open() as notes:
            patient = notes.register.patient(row["nhc"].lstrip("0"))
            notes.get(patient["reports"][0]["note"])
        times.append(1000 * (time.perf_counter() - began))
    return {
        "reports": size,
        "file MB": project.stat().st_size // 10**6,
        "add a month, s": added["seconds"],
        "export all, s": exported["seconds"],
        "open a patient, ms": statistics.median(times),
        "slowest, ms": max(times),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=200_000)
    parser.add_argument("--folder", type=Path, help="Where to keep the filled registers, for the next run.")
    arguments, reports = parser.parse_args(), Reports()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = arguments.reports // 10, arguments.reports
        small, large = (measure(reports, arguments.folder or Path(scratch), size) for size in sizes)
    print_table([small, large, {name: large[name] / small[name] for name in small}], sys.stdout)


if __name__ == "__main__":
    main()
