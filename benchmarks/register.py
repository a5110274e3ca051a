"""What a month costs in a large register: adding 2,000 reports, exporting them, and a coder's requests.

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
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx
from primaries import Reports, run
from review import start

import codifica
from codifica.io.exports.terminal import print_table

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
    times: dict[str, list[float]] = defaultdict(list)
    with ExitStack() as stack:
        client = start(project, stack)
        for key in chance.sample(range(1, size + 1), 50):
            visit(client, key, times)
    costs = {"file, MB": project.stat().st_size / 10**6, "add a month and export its changes, s": added["seconds"]}
    costs |= {"export all, s": exported["seconds"]}
    return costs | {f"{name}, ms": statistics.median(values) for name, values in times.items()}


def visit(client: httpx.Client, key: int, times: dict[str, list[float]]) -> None:
    """Send the requests of the two pages for one note and its patient, over loopback."""

    def timed(name: str, method: str, path: str, body: Any) -> Any:
        began = time.perf_counter()
        answer = client.request(method, path, json=body).raise_for_status().json()
        times[name].append(1000 * (time.perf_counter() - began))
        return answer

    coder, unfinished = {"tab": "a", "coder": "a"}, ["pending", "started"]
    patient = timed("open a patient", "POST", "/register/patient", coder | {"note": key})
    timed("the patients' queue", "POST", "/register/queue", {"kind": "queue"})
    for primary in patient["primaries"][:1]:
        decision = {"revision": patient["revision"], "decision": {"action": "confirm", "primary": primary["id"]}}
        timed("confirm a primary", "POST", "/register/decision", coder | decision | {"key": patient["key"]})
    note = timed("open a note", "POST", f"/notes/{key}", coder)
    timed("the notes' list", "POST", "/notes", {"states": unfinished})
    decision = {"revision": note["revision"], "record": note["record"] | {"review": "done"}}
    timed("finish a note", "PUT", f"/notes/{key}", decision | {"action": "done", "coder": "a"})
    timed("find a patient's notes", "POST", "/notes", {"states": unfinished, "search": note["patient"]})
    timed("find a common word", "POST", "/notes", {"states": unfinished, "search": "carcinoma"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=200_000)
    parser.add_argument("--folder", type=Path, help="Where to keep the filled registers, for the next run.")
    arguments, reports = parser.parse_args(), Reports()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = arguments.reports // 10, arguments.reports
        small, large = (measure(reports, arguments.folder or Path(scratch), size) for size in sizes)
    rows = [
        {
            "reports": name,
            f"{sizes[0]:,}": small[name],
            f"{sizes[1]:,}": large[name],
            "ratio": large[name] / small[name],
        }
        for name in small
    ]
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
