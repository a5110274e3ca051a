"""How long the workstation takes to answer, in a project of 100 notes and in one of 100,000, in one run.

The notes are the invented reports in data/, each with a number of its own, dealt at random to patients. The requests
are those that the page sends, over loopback to `codifica review`, and go to the two projects in turn.

With --alike, how long it takes to add, add again and remove 1,000 and 10,000 records that share an id or a patient.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx

from codifica.io.exports.terminal import print_table

COMMAND = [sys.executable, "-m", "codifica"]
UNFINISHED, ALL = ["pending", "started"], ["pending", "started", "done"]
#: Each kind of records that are alike, and the fields in which record number `n` has values of its own.
ALIKE = {
    "one id and text": lambda n: {"columns": {"nhc": f"P{n}", "fecha": "1/1/20"}},
    "one id, text and patient": lambda n: {"columns": {"nhc": "7", "fecha": "1/1/20", "bloque": n}},
    "one patient": lambda n: {"id": f"B{n}", "columns": {"nhc": "7", "fecha": "1/1/20"}},
}


def write_records(path: Path, count: int, records: list[dict[str, Any]]) -> None:
    generator = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            record = generator.choice(records)
            columns = {"nhc": f"{generator.randrange(count // 3):08}", "fecha": f"1/1/{generator.randint(2010, 2024)}"}
            own = {"id": f"B{number}", "text": f"{record['text']}\nMuestra {number}.", "columns": columns}
            file.write(json.dumps(record | own) + "\n")


def start(source: Path, stack: ExitStack) -> httpx.Client:
    """Add records to the project beside them, and return a client of its workstation."""
    project = source.with_suffix(".sqlite")
    command = [*COMMAND, "review", source, "--project", project, "--port", "0"]
    server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    link = next(line for line in server.stderr or () if "http://" in line).split()[-1]
    address, _, token = link.partition("/?token=")
    client = stack.enter_context(
        httpx.Client(base_url=address, headers={"authorization": f"Bearer {token}"}, timeout=None, trust_env=False)
    )
    client.headers["codifica-project"] = re.findall(r'"projectId":"(\w+)"', client.get("/").text)[0]
    return client


def visit(client: httpx.Client, key: int, times: dict[str, list[float]]) -> None:
    def timed(name: str, method: str, path: str, body: Any = None) -> Any:
        began = time.perf_counter()
        answer = client.request(method, path, json=body).raise_for_status().json()
        times[name].append(1000 * (time.perf_counter() - began))
        return answer

    note = timed("open a note", "POST", f"/notes/{key}", {"tab": "a", "coder": "a"})
    timed("then the list and the progress", "POST", "/notes", {"states": UNFINISHED})
    decision = {"revision": note["revision"], "record": note["record"] | {"review": "done"}}
    timed("save a decision", "PUT", f"/notes/{key}", decision | {"action": "done", "coder": "a"})
    timed("a patient's view", "POST", "/register/patient", {"note": key, "tab": "a", "coder": "a"})
    timed("find by patient", "POST", "/notes", {"states": ALL, "search": note["patient"]})
    timed("find a common word", "POST", "/notes", {"states": ALL, "search": "carcinoma"})
    timed("filter by site", "POST", "/notes", {"states": UNFINISHED, "site": "C50"})


def measure_alike() -> None:
    coded = subprocess.check_output([*COMMAND, "annotate", "-", "-f", "jsonl"], input=b"Sigma: adenocarcinoma.")
    record, sizes, rows = json.loads(coded), (1_000, 10_000), []
    for kind, own_fields in ALIKE.items():
        small, large = (time_alike([record | own_fields(n) for n in range(size)]) for size in sizes)
        for step in small:
            figures = {f"{sizes[0]:,}": small[step], f"{sizes[1]:,}": large[step], "ratio": large[step] / small[step]}
            rows.append({"records with": kind, "seconds to": step, **figures})
    print_table(rows, sys.stdout)


def time_alike(records: list[dict[str, Any]]) -> dict[str, float]:
    """Return the seconds that each step takes with these records. A command's time includes its start."""
    seconds = {}

    @contextmanager
    def timing(step: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds[step] = time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        source = Path(folder, "records.jsonl")
        source.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        for step in ("add", "add again"):
            with timing(step):
                client = start(source, stack)
        with timing("open a note"):
            client.post("/notes/1", json={"tab": "a", "coder": "a"}).raise_for_status()
        with timing("see its patient"):
            client.post("/register/patient", json={"note": 1, "tab": "a", "coder": "a"}).raise_for_status()
        with timing("remove"):
            command = [*COMMAND, "review", source, "--project", source.with_suffix(".sqlite"), "--remove"]
            subprocess.run(command, check=True, capture_output=True)
    return seconds


def measure_requests(sizes: tuple[int, int]) -> None:
    generator = random.Random(0)
    reports = sorted(Path(__file__).parent.glob("data/reports-*.jsonl"))
    records = [*map(json.loads, subprocess.check_output([*COMMAND, "annotate", *reports, "-f", "jsonl"]).splitlines())]
    times: dict[int, dict[str, list[float]]] = {size: defaultdict(list) for size in sizes}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        clients = {}
        for size in sizes:
            write_records(source := Path(folder, f"{size}.jsonl"), size, records)
            began = time.perf_counter()
            clients[size] = start(source, stack)
            megabytes = source.with_suffix(".sqlite").stat().st_size / 1e6
            print(f"{size:,} records added in {time.perf_counter() - began:.0f} s: {megabytes:.1f} MB")
        # Half of the small project's notes, so that its list stays full.
        for keys in zip(*(generator.sample(range(1, size + 1), 50) for size in sizes), strict=True):
            for size, key in zip(sizes, keys, strict=True):
                visit(clients[size], key, times[size])
    rows = []
    for name in times[sizes[0]]:
        small, large = (statistics.median(times[size][name]) for size in sizes)
        rows.append({"median ms": name, f"{sizes[0]:,}": small, f"{sizes[1]:,}": large, "ratio": large / small})
    print_table(rows, sys.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=100_000)
    parser.add_argument("--alike", action="store_true")
    arguments = parser.parse_args()
    if arguments.alike:
        measure_alike()
    else:
        measure_requests((100, arguments.notes))


if __name__ == "__main__":
    main()
