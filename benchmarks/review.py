"""How long it takes to add, add again and remove 1,000 and 10,000 records that share an id or a patient."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx

from codifica.io.exports.terminal import print_table

COMMAND = [sys.executable, "-m", "codifica"]
#: Each kind of records that are alike, and the fields in which record number `n` has values of its own.
ALIKE = {
    "one id and text": lambda n: {"columns": {"nhc": f"P{n}", "fecha": "1/1/20"}},
    "one id, text and patient": lambda n: {"columns": {"nhc": "7", "fecha": "1/1/20", "bloque": n}},
    "one patient": lambda n: {"id": f"B{n}", "columns": {"nhc": "7", "fecha": "1/1/20"}},
}


def start(project: Path, stack: ExitStack, *sources: Path) -> httpx.Client:
    """Add any records to a project, and return a client of its workstation."""
    command = [*COMMAND, "review", *sources, "--project", project, "--port", "0"]
    server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(server.terminate)
    link = next(line for line in server.stderr or () if "http://" in line).split()[-1]
    address, _, token = link.partition("/?token=")
    client = stack.enter_context(
        httpx.Client(base_url=address, headers={"authorization": f"Bearer {token}"}, timeout=None, trust_env=False)
    )
    client.headers["codifica-project"] = re.findall(r'"projectId":"(\w+)"', client.get("/").text)[0]
    return client


def main() -> None:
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
                client = start(source.with_suffix(".sqlite"), stack, source)
        with timing("open a note"):
            client.post("/notes/1", json={"tab": "a", "coder": "a"}).raise_for_status()
        with timing("see its patient"):
            client.post("/register/patient", json={"note": 1, "tab": "a", "coder": "a"}).raise_for_status()
        with timing("remove"):
            command = [*COMMAND, "review", source, "--project", source.with_suffix(".sqlite"), "--remove"]
            subprocess.run(command, check=True, capture_output=True)
    return seconds


if __name__ == "__main__":
    main()
