"""Peak memory and processor time of `codifica annotate`, as the notes grow in number and one note in length."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table


def measure(name: str, source: Path) -> dict[str, object]:
    command = [sys.executable, "-m", "codifica", "annotate", source, "-o", source.with_name("out.jsonl"), "--overwrite"]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"{name}: the run failed")
    megabytes = usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
    return {"input": name, "processor seconds": usage.ru_utime + usage.ru_stime, "peak MB": megabytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="CANTEMIST, for its background set")
    parser.add_argument("--times", type=int, default=10, help="how many times the longest run repeats that set")
    arguments = parser.parse_args()
    texts = [document.text for document in read_splits(arguments.corpus)["background"]]
    one_line, rows = " ".join(" ".join(texts[:1000]).split()), []
    with tempfile.TemporaryDirectory() as folder:
        for length in (10, 250_000, 500_000, 1_000_000):
            Path(folder, "note.txt").write_text(one_line[:length], encoding="utf-8")
            rows.append(measure(f"one line of {length:,} characters", Path(folder, "note.txt")))
        for count in (len(texts) // 5, arguments.times * len(texts)):
            with Path(folder, "notes.jsonl").open("w", encoding="utf-8") as stream:
                stream.writelines(f"{json.dumps({'id': n, 'text': texts[n % len(texts)]})}\n" for n in range(count))
            rows.append(measure(f"{count:,} notes", Path(folder, "notes.jsonl")))
    print_table(rows, sys.stdout)


if __name__ == "__main__":
    main()
