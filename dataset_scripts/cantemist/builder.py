"""CANTEMIST: Spanish oncology case reports, with each mention of tumour morphology given an ICD-O-3 code.

By Miranda-Escalada, Farré and Krallinger, Barcelona Supercomputing Center, 2020. CC BY 4.0. Zenodo record 3978041.

The archive has a folder for each split. In each, `cantemist-norm` has a `.txt` and a BRAT `.ann` file for each case,
and holds all that the other two tracks' folders do. The background set has texts alone.

    python builder.py cantemist.zip FOLDER    # writes FOLDER/data/train.parquet and so on

This file needs only `datasets`, which refuses a folder with a script of the folder's own name.
"""

import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
from datasets import List, Value

SPLIT_FOLDERS = {
    "train": "train-set",
    "dev1": "dev-set1",
    "dev2": "dev-set2",
    "test": "test-set",
    "background": "background-set",
}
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
    "mentions": List(SPAN | {"code": Value("string")}),
    # The coding track's gold is exactly the set of the mentions' codes.
    "codes": List(Value("string")),
}
SPAN_LINE = re.compile(r"(?P<id>T\d+)\t(?P<label>\S+) (?P<start>\d+) (?P<end>\d+)\t")
CODE_LINE = re.compile(r"#\d+\tAnnotatorNotes (?P<id>T\d+)\t(?P<code>.*)")


class Cantemist(datasets.GeneratorBasedBuilder):
    """A builder of whichever splits are in `data_dir`, which is the official archive, zipped or unpacked."""

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(description=__doc__, license="CC BY 4.0", features=datasets.Features(FEATURES))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        root = Path(dl_manager.extract(self.config.data_dir))
        folders = {path.name: path for path in root.rglob("*-set*") if path.is_dir() and "__MACOSX" not in path.parts}
        splits = {split: folders[name] for split, name in SPLIT_FOLDERS.items() if name in folders}
        if not splits:
            raise ValueError(f"{self.config.data_dir}: holds no split of CANTEMIST")
        return [datasets.SplitGenerator(split, gen_kwargs={"folder": folder}) for split, folder in splits.items()]

    def _generate_examples(self, folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        cases = folder / "cantemist-norm" if (folder / "cantemist-norm").is_dir() else folder
        for path in sorted(cases.glob("[!.]*.txt"), key=lambda path: path.stem):
            # From bytes, since the offsets count every line ending as it is.
            text = path.read_bytes().decode("utf-8")
            mentions = read_mentions(path.with_suffix(".ann"), text)
            codes = list(dict.fromkeys(mention["code"] for mention in mentions if mention["code"]))
            yield path.stem, {"id": path.stem, "text": text, "mentions": mentions, "codes": codes}


def read_mentions(path: Path, text: str) -> list[dict[str, Any]]:
    """Read a BRAT file in text order. A span's code is a note on it, and one with two codes is listed twice."""
    spans, codes = [], defaultdict(list)
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n") if path.is_file() else (), 1):
        if span := SPAN_LINE.match(line):
            spans.append((int(span["start"]), int(span["end"]), span["label"], span["id"]))
        elif note := CODE_LINE.match(line):
            codes[note["id"]].append(note["code"].strip())
        elif line.strip():
            raise ValueError(f"{path}:{number}: expected a span, or the note that gives its code")
    return [
        {"start": start, "end": end, "text": text[start:end], "label": label, "fragments": [], "code": code}
        for start, end, label, name in sorted(spans, key=lambda span: span[:2])
        for code in codes[name] or [None]
    ]


def build(source: str | Path) -> datasets.DatasetDict:
    """Return the splits of an official archive, zipped or unpacked."""
    # A new cache each time, since the builder's own would serve old rows after the source changes.
    with tempfile.TemporaryDirectory() as cache:
        builder = Cantemist(cache_dir=cache, data_dir=str(source))
        builder.download_and_prepare(download_config=datasets.DownloadConfig(cache_dir=cache))
        return builder.as_dataset(in_memory=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for split, rows in build(sys.argv[1]).items():
        rows.to_parquet(Path(sys.argv[2], "data", f"{split}.parquet"))
