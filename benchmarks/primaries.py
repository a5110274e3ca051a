"""The time and peak memory of `codifica primaries` on finished records, at two sizes in one run.

The records are those of the invented reports in data/, dealt at random to patients and dates, with three reports to a
patient on average.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from codifica.io.terminal import print_table


def write_records(path: Path, count: int, records: list[str]) -> None:
    generator = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            date = f"{generator.randint(1, 28)}/{generator.randint(1, 12)}/{generator.randint(2010, 2024)}"
            own = {"id": f"B{number}", "columns": {"nhc": f"{generator.randrange(count // 3):08}", "fecha": date}}
            file.write(f"{json.dumps(own)[:-1]}, {generator.choice(records)[1:]}\n")


def measure(count: int, records: list[str]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "records.jsonl"), Path(folder, "primaries.csv")
        write_records(source, count, records)
        columns = ["--patient-column", "nhc", "--date-column", "fecha"]
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "codifica", "primaries", source, *columns, "-o", output])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("the command failed")
        seconds, megabytes = (
            time.perf_counter() - began,
            usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10),
        )
        with output.open("rb") as rows:
            sizes = {
                "records": count,
                "input MB": source.stat().st_size // 2**20,
                "primaries": sum(1 for _ in rows) - 1,
            }
        return sizes | {"seconds": seconds, "peak MB": megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    count = parser.parse_args().records
    # In a process of its own, since a child's peak counts its parent's memory.
    coded = subprocess.check_output(
        [
            sys.executable,
            "-m",
            "codifica",
            "annotate",
            *Path(__file__).parent.glob("data/reports-*.jsonl"),
            "-f",
            "jsonl",
        ]
    )
    records = [
        json.dumps({k: v for k, v in json.loads(line).items() if k not in ("id", "columns")})
        for line in coded.splitlines()
    ]
    print_table([measure(its, records) for its in (count // 10, count)], sys.stdout)


if __name__ == "__main__":
    main()
