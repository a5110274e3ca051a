"""MEDDOPROF: Spanish clinical case reports, with each occupation attributed and given an ESCO or SNOMED CT code.

By Lima-López, Farré-Maduell, Miranda-Escalada, Brivá-Iglesias and Krallinger, Barcelona Supercomputing Center, 2021.
Zenodo records 4775741 (training) and 5077976 (test) state the licence.

An archive has the same cases in layers, which are joined here by their offsets:

    task1/ or ner/                       BRAT spans: PROFESION, SITUACION_LABORAL or ACTIVIDAD
    task2/ or class/                     the same spans: PACIENTE, FAMILIAR, SANITARIO or OTROS
    meddoprof-norm-*.tsv                 each span's code
    meddoprof-complementary-entities/    symptoms, drugs and so on, labelled by a program

    python builder.py meddoprof-training-set.zip FOLDER    # writes FOLDER/data/train.parquet and so on

This file needs only `datasets`, which refuses a folder with a script of the folder's own name.
"""

import csv
import hashlib
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
from datasets import List, Value

#: For each name of the folder of spans, that of the folder of classes beside it.
LAYER_FOLDERS = {"task1": "task2", "ner": "class"}
#: The complementary layer also repeats the gold mentions, under joined labels.
ENTITY_TYPES = ("ENFERMEDAD", "FARMACO", "NEG", "NSCO", "ORG_VIVO", "PROCEDIMIENTO", "SINTOMA", "UNC", "USCO")
#: Offsets are code points, and `end` is exclusive. No mention of this corpus is in `fragments`.
SPAN = {
    "start": Value("int32"),
    "end": Value("int32"),
    "text": Value("string"),
    "label": Value("string"),
    "fragments": List(List(Value("int32"))),
}
FEATURES = {
    "id": Value("string"),
    "text": Value("string"),
    # Codes are strings: 011 and 11 differ.
    "mentions": List(SPAN | {"code": Value("string"), "attributes": {"class": Value("string")}}),
    "codes": List(Value("string")),
    "entities": List(SPAN),
}
SPAN_LINE = re.compile(r"T\d+\t(?P<label>\S+) (?P<start>\d+) (?P<end>\d+)\t")


def split_of(case: str, code_table: Path) -> str:
    """Return a case's split. The corpus has no development set, so a sixth of its training cases is taken for one."""
    if "test" in code_table.name:
        return "test"
    return "dev" if int(hashlib.sha256(case.encode()).hexdigest(), 16) % 6 == 0 else "train"


class Meddoprof(datasets.GeneratorBasedBuilder):
    """A builder of whichever splits are in `data_dir`: an official archive, zipped or not, or a folder of both."""

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(description=__doc__, features=datasets.Features(FEATURES))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        cases = defaultdict(list)
        for table in sorted(Path(dl_manager.extract(self.config.data_dir)).rglob("meddoprof-norm-*.tsv")):
            codes = read_codes(table)
            for path in (path for name in LAYER_FOLDERS for path in (table.parent / name).glob("[!.]*.txt")):
                cases[split_of(path.stem, table)].append((path, codes[path.stem]))
        if not cases:
            raise ValueError(f"{self.config.data_dir}: holds no split of MEDDOPROF")
        splits = [split for split in ("train", "dev", "test") if split in cases]
        return [datasets.SplitGenerator(split, gen_kwargs={"cases": tuple(cases[split])}) for split in splits]

    def _generate_examples(self, cases: tuple[tuple[Path, dict], ...]) -> Iterator[tuple[str, dict[str, Any]]]:
        for path, codes in sorted(cases, key=lambda case: case[0].stem):
            # From bytes, since the offsets count every line ending as it is, and the BOM that some texts begin with.
            text = path.read_bytes().decode("utf-8")
            layers = path.parent.name, LAYER_FOLDERS[path.parent.name], "meddoprof-complementary-entities"
            spans, classes, entities = (
                read_spans(path.parents[1] / name / f"{path.stem}.ann", text) for name in layers
            )
            referents = {(span["start"], span["end"]): span["label"] for span in classes}
            mentions = [
                span | {"code": code, "attributes": {"class": referents.get((span["start"], span["end"]))}}
                for span in spans
                for code in dict.fromkeys(codes.get((span["start"], span["end"]), [None]))
            ]
            row = {"id": path.stem, "text": text, "mentions": mentions}
            row["codes"] = list(dict.fromkeys(mention["code"] for mention in mentions if mention["code"]))
            yield path.stem, row | {"entities": [span for span in entities if span["label"] in ENTITY_TYPES]}


def read_spans(path: Path, text: str) -> list[dict[str, Any]]:
    """Read the spans of a BRAT file in text order. A case may lack a layer."""
    spans: list[dict[str, Any]] = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n") if path.is_file() else (), 1):
        if span := SPAN_LINE.match(line):
            start, end = int(span["start"]), int(span["end"])
            spans.append({"start": start, "end": end, "text": text[start:end], "label": span["label"], "fragments": []})
        elif line.startswith("T"):
            raise ValueError(f"{path}:{number}: expected a label and two offsets")
    return sorted(spans, key=lambda span: (span["start"], span["end"]))


def read_codes(path: Path) -> dict[str, dict[tuple[int, ...], list[str]]]:
    """Read the codes by case and offsets. The table is quoted, and its `span` is two numbers in one cell."""
    codes: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    with path.open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            codes[row["filename"]][tuple(map(int, row["span"].split()))].append(row["code"])
    return codes


def build(source: str | Path) -> datasets.DatasetDict:
    """Return the splits of an official archive, zipped or unpacked."""
    # A new cache each time, since the builder's own would serve old rows after the source changes.
    with tempfile.TemporaryDirectory() as cache:
        builder = Meddoprof(cache_dir=cache, data_dir=str(source))
        builder.download_and_prepare(download_config=datasets.DownloadConfig(cache_dir=cache))
        return builder.as_dataset(in_memory=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for split, rows in build(sys.argv[1]).items():
        rows.to_parquet(Path(sys.argv[2], "data", f"{split}.parquet"))
