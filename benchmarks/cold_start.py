"""The command's time to its first result, against importing transformers' model class. Run it on an idle machine."""

import statistics
import subprocess
import sys
import time

from codifica.io.exports.terminal import print_table

ROUNDS = 5
COMMANDS = {
    "import transformers": [sys.executable, "-c", "from transformers import PreTrainedModel"],
    "codifica annotate": [sys.executable, "-m", "codifica", "annotate", "-"],
}


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, input=b"Linfoma.", capture_output=True, check=True)
    return time.perf_counter() - began


def main() -> None:
    # In turns, so that a slow spell of the machine falls on both.
    rounds = [[seconds(command) for command in COMMANDS.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    rows = [
        {"command": n, "median seconds": s, "ratio": s / medians[0]} for n, s in zip(COMMANDS, medians, strict=True)
    ]
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
