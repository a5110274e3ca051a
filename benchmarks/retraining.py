"""What retraining on a few of CANTEMIST's dev2 cases teaches, and what it costs on the others."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from codifica.batch.options import PipelineOptions
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.io.tables.jsonl import record_line
from codifica.scoring.tracks import strict_figures


def norm(model: str, notes: list) -> float:
    return strict_figures("cantemist", notes, PipelineOptions(model).build().annotate(notes))["NORM"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--base", default="cantemist")
    parser.add_argument("--notes", type=int, default=10)
    parser.add_argument("--samples", type=int, default=3, help="each is trained on alone")
    arguments = parser.parse_args()
    cases, rows = read_splits(arguments.corpus)["dev2"], []
    for start in range(0, arguments.notes * arguments.samples, arguments.notes):
        learned, others = cases[start : start + arguments.notes], cases[:start] + cases[start + arguments.notes :]
        with tempfile.TemporaryDirectory() as folder:
            data, model = Path(folder, "notes.jsonl"), f"{folder}/model"
            data.write_text("".join(map(record_line, learned)), encoding="utf-8")
            command = ["train", "cantemist-finetune", "--data", data, "--out", model, "--set", f"base={arguments.base}"]
            began = time.perf_counter()
            subprocess.run([sys.executable, "-m", "codifica", *command], check=True, stdout=sys.stderr)
            row = {"seconds": time.perf_counter() - began}
            for name, notes in (("learned", learned), ("others", others)):
                row |= {f"{name}: before": norm(arguments.base, notes), f"{name}: after": norm(model, notes)}
            rows.append(row)
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
