"""How many deliveries `codifica primaries` gets wholly right, from a folder of them with an `expected.json`.

That file gives, for each file or folder, the command's `args` and the right `primaries`: the patient, the organ, the
morphology and the date of each. It may also list the patients whose rows must be `flagged`, or `unflagged`.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from codifica.io.identifiers import id_key


def faults(path: Path, case: dict[str, Any]) -> list[str]:
    """Return how the command's answer for one delivery differs from the right one."""
    command = [sys.executable, "-m", "codifica", "primaries", str(path), *case["args"], "-f", "jsonl"]
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    rows = [json.loads(line) for line in run.stdout.splitlines()]
    given = Counter((id_key(row["patient"]), row["topography"][:3], row["morphology"], row["date"]) for row in rows)
    right = Counter((id_key(patient), *rest) for patient, *rest in case["primaries"])
    flagged = {id_key(row["patient"]) for row in rows if row["needs_review"]}
    found = [f"missing {row}" for row in right - given] + [f"wrong {row}" for row in given - right]
    found += [f"not flagged {patient}" for patient in case.get("flagged", ()) if id_key(patient) not in flagged]
    found += [f"flagged {patient}" for patient in case.get("unflagged", ()) if id_key(patient) in flagged]
    return [*found, *run.stderr.splitlines()] if found else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="Only the deliveries whose names begin so.")
    arguments = parser.parse_args()
    cases = json.loads((arguments.folder / "expected.json").read_bytes())
    names = [name for name in cases if name.startswith(tuple(arguments.names) or "")]
    right = 0
    for name in names:
        if found := faults(arguments.folder / name, cases[name]):
            print(name, *found, sep="\n    ")
        right += not found
    print(f"{right} of {len(names)} deliveries are wholly right")


if __name__ == "__main__":
    main()
