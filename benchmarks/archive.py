"""What `codifica train registry` gains, and what it costs.

python benchmarks/archive.py archive ARCHIVE.csv ERRORS.json   the first two thirds are learned, and the rest scored
python benchmarks/archive.py codiesp CODIESP                   the sites of real cases, from train to dev
python benchmarks/archive.py layouts                           each layout, and each file, of data/ as an archive
python benchmarks/archive.py scale [--reports 100000]          the time and the peak memory of the command

ARCHIVE.csv has the columns id, text, reportable, topography and morphology. ERRORS.json lists its wrongly coded ids.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from case_sites import coded_site
from primaries import Reports, run

import codifica
from codifica.batch.options import PipelineOptions
from codifica.corpora.splits import read_splits
from codifica.io.exports.terminal import print_table
from codifica.registry.codes import is_among, is_reportable

Row = dict[str, object]


def learned(rows: list[Row], scratch: Path) -> tuple[Path, dict]:
    """Train on some rows, and return the model's folder and its own held-out measures."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    (folder / "archive.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return folder / "model", codifica.train_registry(folder / "archive.jsonl", folder / "model")


def coded(model: Path | str, rows: list[Row]) -> list[codifica.Document]:
    return list(PipelineOptions(str(model)).build().annotate(str(row["text"]) for row in rows))


def is_right(record: codifica.Document, row: Row) -> bool:
    """Return whether reportability, the site and the morphology are all as the row has them."""
    if record.reportable != (row["reportable"] == "1") or not record.reportable:
        return record.reportable == (row["reportable"] == "1")
    first = record.tumours[0]
    return (first.topography[:3], first.morphology) == (str(row["topography"])[:3], row["morphology"])


def scores(name: str, model: Path | str, rows: list[Row]) -> Row:
    records = coded(model, rows)
    rights = [*map(is_right, records, rows)]
    unaided = [right for right, record in zip(rights, records, strict=True) if not record.needs_review]
    shares = {"right": sum(rights) / len(rows), "unaided": len(unaided) / len(rows)}
    shares["of them right"] = sum(unaided) / max(len(unaided), 1)
    return {"model": name, "reports": len(rows)} | {measure: 100 * share for measure, share in shares.items()}


def relative_speed(model: Path, rows: list[Row]) -> float:
    """Return the model's rate over the bundled model's, in one process, as the median of five turns."""
    pipelines = [PipelineOptions(name, workers=1).build() for name in ("cantemist", str(model))]
    ratios = []
    for _ in range(6):
        seconds = []
        for pipeline in pipelines:
            began = time.process_time()
            list(pipeline.annotate(str(row["text"]) for row in rows))
            seconds.append(time.process_time() - began)
        ratios.append(seconds[0] / seconds[1])
    # The first turn fills the caches, which the two share.
    return statistics.median(ratios[1:])


def archive(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    with arguments.archive.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    earlier, later = rows[: 2 * len(rows) // 3], rows[2 * len(rows) // 3 :]
    model, _ = learned(earlier, scratch)
    table = [scores("bundled", "cantemist", later), scores(f"{len(earlier)} rows", model, later)]
    table.append(scores("200 rows", learned(earlier[:200], scratch)[0], later))
    # Every third type by frequency is taken out of training, and only the reports of those types are scored.
    types = [code for code, _ in Counter(row["morphology"] for row in earlier if row["morphology"]).most_common()]
    unseen = [row for row in later if row["morphology"] in types[1::3]]
    without, _ = learned([row for row in earlier if row["morphology"] not in types[1::3]], scratch)
    table += [scores("unseen types, bundled", "cantemist", unseen), scores("unseen types", without, unseen)]
    planted = set(json.loads(arguments.errors.read_bytes())) & {row["id"] for row in earlier}
    with (model / "disagreements.csv").open(encoding="utf-8", newline="") as file:
        listed = [row["id"] for row in csv.DictReader(file)]
    print(f"planted errors in the first 80 disagreements: {len(planted.intersection(listed[:80]))} of {len(planted)}")
    print(f"coding speed, against the bundled model: {relative_speed(model, later):.2f}")
    return table


def codiesp(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    """A case counts if its coders gave it one primary site, or no neoplasm at all, which makes it not reportable."""

    def as_rows(cases: list[codifica.Document]) -> list[Row]:
        rows = []
        for case in cases:
            has_neoplasm = any(is_among(mention.code or "", "C00-C96 D00-D49") for mention in case.mentions)
            if (site := coded_site(case)) or not has_neoplasm:
                rows.append({"id": case.id, "text": case.text, "reportable": bool(site), "topography": site})
        return rows

    splits = read_splits(arguments.corpus)
    train, dev = as_rows(splits["train"]), as_rows(splits["dev"])
    table = []
    for name, model in ("bundled", "cantemist"), (f"{len(train)} cases", learned(train, scratch)[0]):
        counts = Counter()
        for record, row in zip(coded(model, dev), dev, strict=True):
            is_site_right = (record.tumours[0].topography[:3] if record.reportable else None) == row["topography"]
            kind = "cancers" if row["reportable"] else "others"
            counts.update({kind: 1, f"{kind} right": is_site_right, "unaided": not record.needs_review})
            counts["unaided and right"] += is_site_right and not record.needs_review
        table.append({"model": name} | {measure: int(counts[measure]) for measure in sorted(counts)})
    return table


def layouts(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    archives = defaultdict(lambda: defaultdict(list))
    for path in sorted(Path(__file__).parent.glob("data/printouts-*.jsonl")):
        for row in map(json.loads, path.read_bytes().splitlines()):
            archives["a layout"][row["layout"]].append(row)
            archives["a file"][path.name].append(row)
    table = []
    for kind, groups in archives.items():
        totals = Counter()
        for rows in groups.values():
            if len(rows) >= 20 and sum(row["reportable"] for row in rows) >= 10:
                whole = learned(rows, scratch)[1]["by field"][-1]
                totals.update({when: round(whole[when] * whole["reports"] / 100) for when in ("before", "after")})
                totals.update({"held out": whole["reports"], "archives": 1})
        table.append({"an archive is": kind} | totals)
    return table


def scale(arguments: argparse.Namespace, scratch: Path) -> list[Row]:
    """Each report keeps its original's site. Half of the tumours take another term, and that term's morphology."""
    reports, source = Reports(), scratch / "archive.csv"
    terms = [(code, term) for code, term in reports.coded_terms if is_reportable(code, "C80.9")]
    with source.open("w", encoding="utf-8", newline="") as file:
        writer, between = csv.writer(file), reports.random.randint
        writer.writerow(["id", "nhc", "fecha", "texto", "topografia", "morfologia"])
        for number in range(arguments.reports):
            original = reports.random.choice(reports.originals)
            text, codes = original.text, ["", ""]
            if original.reportable:
                first = original.tumours[0]
                codes = [first.topography, first.morphology]
                if reports.random.random() < 0.5:
                    codes[1], term = reports.random.choice(terms)
                    text = text[: first.evidence[0].start] + term + text[first.evidence[0].end :]
            date = f"{between(1, 28)}/{between(1, 12)}/{between(2010, 2024)}"
            writer.writerow([f"B{number}", between(1, arguments.reports // 3), date, reports.varied(text), *codes])
    costs = run([sys.executable, "-m", "codifica", "train", "registry", "--data", source, "--out", scratch / "model"])
    size = (scratch / "model/archive.safetensors").stat().st_size // 2**20
    return [{"reports": arguments.reports, "input MB": source.stat().st_size // 2**20} | costs | {"learned MB": size}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    benchmarks = {benchmark.__name__: benchmark for benchmark in (archive, codiesp, layouts, scale)}
    commands = parser.add_subparsers(dest="name", required=True)
    parsers = {name: commands.add_parser(name) for name in benchmarks}
    for name, argument in ("archive", "archive"), ("archive", "errors"), ("codiesp", "corpus"):
        parsers[name].add_argument(argument, type=Path)
    parsers["scale"].add_argument("--reports", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(benchmarks[arguments.name](arguments, Path(scratch)), sys.stdout)


if __name__ == "__main__":
    main()
