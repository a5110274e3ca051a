"""One run names every bad line of a corpus."""

import json
import re
import shutil
import zipfile

import pytest

from codifica import CodificaError
from codifica.corpora.splits import read_splits
from codifica.scoring.tracks import read_annotation_set
from tests import invented

TEXT = "Eustaquia tiene un linfoma."
GOOD = "T1\tX 19 26\tlinfoma\n"


def places(message):
    return re.findall(r"([\w.-]+(?::\d+)?): ", message.partition("\n")[2])


def faults_of(read, source):
    with pytest.raises(CodificaError) as raised:
        read(source)
    return str(raised.value)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_every_bad_line_and_file_of_a_brat_corpus(cli, tmp_path, command, packed):
    files = {
        "a.ann": f"#1\tAnnotatorNotes Eustaquio\tx\n{GOOD}T2\tX 1 9\tEustaquia\n#2\tAnnotatorNotes T2\t1\nEustaquia\n",
        "b.ann": GOOD,
        "c.ann": f"{GOOD}T2\tX 0 99\tEustaquia\nT2\tX 0 9\tEustaquia\nT3 X 0 9 Eustaquia\nA1\tnegated T3\n",
        "d.ann": "T1\tX cero\tEustaquia\n",
        "e.txt": "\0\1\2\3" * 50,
    } | dict.fromkeys(("a.txt", "b.txt", "c.txt"), TEXT)
    (source := tmp_path / "corpus").mkdir()
    for name, content in files.items():
        (source / name).write_bytes(content.encode())
    source = shutil.make_archive(source, "zip", source) if packed else source
    if command == "train":
        result = cli("train", "cantemist-dictionary", "--data", source, "--out", tmp_path / "model")
    else:
        result = cli("evaluate", "--gold", source, "--pred", source)
    # Scoring needs no text.
    lone = ["d.ann"] * (command == "train")
    expected = ["a.ann:1", "a.ann:3", "a.ann:5", "c.ann:2", "c.ann:3", "c.ann:4", *lone, "d.ann:1", "e.txt"]
    assert (result.status, places(result.err)) == (2, expected)
    assert result.err.startswith(f"error: {len(expected)} faults:\n{source}")
    assert "Eustaqui" not in result.err


def test_every_bad_line_of_every_file_of_records(tmp_path):
    def record(*spans):
        return json.dumps({"id": "a", "text": TEXT, "mentions": [{"label": "X", "end": 9} | span for span in spans]})

    lines = [TEXT, record({"start": 0}), record({"start": "Eustaquia"}), record({"start": 9}, {"start": 0, "end": 99})]
    (tmp_path / "train.jsonl").write_text("\n".join(lines))
    (tmp_path / "test.jsonl").write_text(record({"start": 1, "text": "Eustaquia"}))
    message = faults_of(read_splits, tmp_path)
    assert re.findall(r"\w+\.jsonl:\d", message) == ["test.jsonl:1", *(f"train.jsonl:{n}" for n in (1, 3, 4, 4))]
    assert "Eustaquia" not in message


def test_every_split_of_cantemist(tmp_path):
    invented.write_cantemist(tmp_path, 2)
    for split in ("train-set", "dev-set2"):
        next((tmp_path / split).rglob("*-1.ann")).write_text("mal\n")
    assert places(faults_of(read_splits, tmp_path)) == ["tumor0-1.ann:1", "tumor2-1.ann:1"]


@pytest.mark.parametrize("read", [read_splits, read_annotation_set])
def test_every_layer_of_meddoprof(tmp_path, read):
    invented.write_meddoprof(tmp_path, 2)
    (tmp_path / "task1/oficio0-0.ann").write_text("mal\n")
    (tmp_path / "task2/oficio0-1.ann").write_text("mal\n")
    (tmp_path / "meddoprof-norm-train.tsv").write_text("filename\ttext\tspan\tcode\na\tb\tc\t1\na\tb\t5 2\t1\n")
    table = [f"meddoprof-norm-train.tsv:{line}" for line in (2, 3)]
    assert places(faults_of(read, tmp_path)) == ["oficio0-0.ann:1", "oficio0-1.ann:1", *table]


def test_a_submissions_files_and_its_table(tmp_path):
    (tmp_path / "a.ann").write_text("mal\n")
    (tmp_path / "coding.tsv").write_text("a\t8000/3\nb\nc\t1\t2\n")
    assert places(faults_of(read_annotation_set, tmp_path)) == ["a.ann:1", "coding.tsv:2", "coding.tsv:3"]


def test_a_flood_is_cut_short(tmp_path):
    for name, count in (("a", 1500), ("b", 2)):
        (tmp_path / f"{name}.txt").write_text(TEXT)
        (tmp_path / f"{name}.ann").write_text("mal\n" * count)
    message = faults_of(read_splits, tmp_path)
    assert places(message) == [f"a.ann:{line}" for line in range(1, 101)]
    assert message.startswith("1,502 faults:\n") and message.endswith("\nand 1,402 more")


def test_a_zip_with_a_password(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.ann", GOOD)
        archive.infolist()[0].flag_bits |= 1
    assert "has a password" in faults_of(read_splits, tmp_path / "a.zip")
