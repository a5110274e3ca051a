"""The time and peak memory of `codifica primaries`, from a CSV file of short reports, at two sizes in one run.

Each report is made from an invented one in data/. Half of its tumours give way to other terms, it gains a sentence
from another report, its numbers change, and one long word in twenty is misspelt. So new words and wordings never stop
coming, and the caches overflow. Patients have three reports on average.
"""

import argparse
import csv
import json
import random
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from string import ascii_lowercase

import psutil

import codifica
from codifica.batch.options import PipelineOptions
from codifica.io.exports.terminal import print_table

QUALIFIERS = ("", "", "", " infiltrante", " bien diferenciado", " poco diferenciado", " de alto grado", " ulcerado")


class Reports:
    def __init__(self) -> None:
        paths = sorted(Path(__file__).parent.glob("data/reports-*.jsonl"))
        texts = [json.loads(line)["text"] for path in paths for line in path.read_bytes().splitlines()]
        self.originals = list(PipelineOptions(workers=1).build().annotate(texts))
        self.sentences = sorted({sentence for text in texts for sentence in re.findall(r"[A-Z][^.\n]{20,150}\.", text)})
        tables = sorted(Path(codifica.__file__).parent.glob("io/lists/terms/icdo/*.tsv"))
        rows = (line.split("\t") for path in tables for line in path.read_text(encoding="utf-8").splitlines())
        self.coded_terms = [(row[0], term) for row in rows for cell in row[1:] for term in cell.split("|") if term]
        self.terms = [term for _, term in self.coded_terms]
        self.random = random.Random(0)

    def text(self) -> str:
        choice, original = self.random.choice, self.random.choice(self.originals)
        text = original.text
        for mention in reversed(original.mentions):
            if self.random.random() < 0.5:
                text = text[: mention.start] + choice(self.terms) + choice(QUALIFIERS) + text[mention.end :]
        return self.varied(text)

    def varied(self, text: str) -> str:
        """Return a text with other numbers, one more sentence and some misspellings."""
        text = re.sub(r"\b\d+\b", lambda found: str(self.random.randint(1, 10 ** len(found[0]) - 1)), text)
        return re.sub(r"\w{7,}", self.misspelt, f"{text}\n{self.random.choice(self.sentences)}")

    def misspelt(self, word: re.Match[str]) -> str:
        if self.random.random() >= 0.05:
            return word[0]
        place = self.random.randrange(len(word[0]))
        return word[0][:place] + self.random.choice(ascii_lowercase) + word[0][place + 1 :]

    def write(self, path: Path, count: int) -> int:
        """Gives the number of distinct texts."""
        between, distinct = self.random.randint, set()
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "nhc", "fecha", "texto"])
            for number in range(count):
                date, text = f"{between(1, 28)}/{between(1, 12)}/{between(2010, 2024)}", self.text()
                writer.writerow([f"B{number}", f"{between(1, count // 3):08}", date, text])
                distinct.add(hash(text))
        return len(distinct)


def run(command: list[object]) -> dict[str, object]:
    """Memory is that of the command and its workers together, read five times a second."""
    began, peak, process = time.perf_counter(), 0, psutil.Popen(command)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children())))
        time.sleep(0.2)
    if process.returncode:
        sys.exit("the command failed")
    return {"seconds": time.perf_counter() - began, "peak MB": peak // 2**20}


def measure(count: int, reports: Reports) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "reports.csv"), Path(folder, "primaries.csv")
        sizes = {"reports": count, "distinct": reports.write(source, count), "MB": source.stat().st_size // 2**20}
        columns = ["--patient-column", "nhc", "--date-column", "fecha"]
        costs = run([sys.executable, "-m", "codifica", "primaries", source, *columns, "-o", output])
        with output.open("rb") as rows:
            return sizes | {"primaries": sum(1 for _ in rows) - 1} | costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=1_000_000)
    count, reports = parser.parse_args().reports, Reports()
    print_table([measure(size, reports) for size in (count // 10, count)], sys.stdout)


if __name__ == "__main__":
    main()
