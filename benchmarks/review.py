"""How long the workstation takes to answer, in a project of 100 notes and in one of 100,000, in one run.

The notes are the invented reports in data/, each with a number of its own, dealt at random to patients. The requests
are those that the page sends, over loopback to `codifica review`, and go to the two projects in turn.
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
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx

from codifica.io.exports.terminal import print_table

COMMAND = [sys.executable, "-m", "codifica"]
UNFINISHED, ALL = ["pending", "started"], ["pending", "started", "done"]


def write_records(path: Path, count: int, records: list[dict[str, Any]]) -> None:
    generator = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            record = generator.choice(records)
            columns = {"nhc": f"{generator.randrange(count // 3):08}", "fecha": f"1/1/{generator.randint(2010, 2024)}"}
            own = {"id": f"B{number}", "text": f"{record['text']}\nMuestra {number}.", "columns": columns}
            file.write(json.dumps(record | own) + "\n")


def start(folder: Path, count: int, records: list[dict[str, Any]], stack: ExitStack) -> httpx.Client:
    write_records(source := folder / f"{count}.jsonl", count, records)
    project, began = source.with_suffix(".sqlite"), time.perf_counter()
    command = [*COMMAND, "review", source, "--project", project, "--port", "0"]
    server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    link = next(line for line in server.stderr or () if "http://" in line).split()[-1]
    address, _, token = link.partition("/?token=")
    print(f"{count:,} records added in {time.perf_counter() - began:.0f} s: {project.stat().st_size / 1e6:.1f} MB")
    client = stack.enter_context(
        httpx.Client(base_url=address, headers={"authorization": f"Bearer {token}"}, trust_env=False)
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
    timed("a patient's view", "GET", f"/notes/{key}/patient")
    timed("find by patient", "POST", "/notes", {"states": ALL, "search": note["patient"]})
    timed("find a common word", "POST", "/notes", {"states": ALL, "search": "carcinoma"})
    timed("filter by site", "POST", "/notes", {"states": UNFINISHED, "site": "C50"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=100_000)
    sizes, generator = (100, parser.parse_args().notes), random.Random(0)
    reports = sorted(Path(__file__).parent.glob("data/reports-*.jsonl"))
    records = [*map(json.loads, subprocess.check_output([*COMMAND, "annotate", *reports, "-f", "jsonl"]).splitlines())]
    times: dict[int, dict[str, list[float]]] = {size: defaultdict(list) for size in sizes}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        clients = {size: start(Path(folder), size, records, stack) for size in sizes}
        # Half of the small project's notes, so that its list stays full.
        for keys in zip(*(generator.sample(range(1, size + 1), 50) for size in sizes), strict=True):
            for size, key in zip(sizes, keys, strict=True):
                visit(clients[size], key, times[size])
    rows = []
    for name in times[sizes[0]]:
        small, large = (statistics.median(times[size][name]) for size in sizes)
        rows.append({"median ms": name, f"{sizes[0]:,}": small, f"{sizes[1]:,}": large, "ratio": large / small})
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
