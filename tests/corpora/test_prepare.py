import hashlib
import json
import shutil
from pathlib import Path

import pytest
from datasets import load_dataset

import codifica
from codifica import Mention
from codifica.corpora.splits import read_splits
from codifica.io.annotations.brat import format_annotations
from tests import invented, loopback


@pytest.fixture
def checkout(root, tmp_path, monkeypatch):
    unprepared = shutil.ignore_patterns("data", ".huggingface.yaml")
    shutil.copytree(root / "dataset_scripts", tmp_path / "dataset_scripts", ignore=unprepared)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["cantemist", "meddoprof"])
def test_before_preparing_the_error_names_the_command(checkout, name):
    with pytest.raises(FileNotFoundError, match=f"codifica prepare {name}"):
        load_dataset(f"./dataset_scripts/{name}")


def test_prepared_rows_load_and_are_never_stale(checkout, cli):
    source = invented.write_cantemist(checkout / "corpus", count=3)
    assert cli("prepare", "cantemist", "--source", shutil.make_archive("corpus", "zip", source)).status == 0
    rows = load_dataset("./dataset_scripts/cantemist")
    assert {name: len(split) for name, split in rows.items()} == {"train": 3, "dev1": 6, "dev2": 6, "background": 8}
    assert rows["train"].column_names == ["id", "text", "mentions", "codes"]
    assert read_splits(checkout / "dataset_scripts/cantemist") == read_splits(source)

    annotations = source / "train-set/cantemist-norm/tumor0-0.ann"
    code = rows["train"][0]["codes"][0]
    annotations.write_bytes(annotations.read_bytes().replace(code.encode(), b"9999/9"))
    cli("prepare", "cantemist", "--source", source)
    assert load_dataset("./dataset_scripts/cantemist")["train"][0]["codes"][0] == "9999/9"


def test_meddoprofs_layers_become_one_row_a_document(checkout, cli, data):
    assert cli("prepare", "meddoprof", "--source", data.meddoprof).status == 0
    rows = load_dataset("./dataset_scripts/meddoprof")
    assert all(int(hashlib.sha256(name.encode()).hexdigest(), 16) % 6 == 0 for name in rows["dev"]["id"])
    prepared = read_splits(checkout / "dataset_scripts/meddoprof")
    by_id = {note.id: note for note in invented.occupation_notes(40)}
    assert {document.id: document for split in prepared.values() for document in split} == by_id


@pytest.mark.parametrize("damaged", [False, True])
def test_without_a_source_the_corpus_is_downloaded(checkout, cli, data, monkeypatch, damaged):
    archive = Path(shutil.make_archive("corpus", "zip", data.cantemist)).read_bytes()
    files = {"/corpus.zip": archive[:-9] if damaged else archive}
    with loopback.serving(loopback.files_handler(files)) as address:
        entry = {"key": "cantemist.zip", "size": len(archive), "links": {"self": f"{address}/corpus.zip"}}
        entry["checksum"] = f"md5:{hashlib.md5(archive).hexdigest()}"
        files["/api/records/3978041"] = json.dumps({"files": [entry]}).encode()
        monkeypatch.setenv("CODIFICA_ZENODO_URL", address)
        result = cli("prepare", "cantemist")
    assert result.status == (2 if damaged else 0)
    assert ("the download is damaged" if damaged else "train 30") in result.err


def test_the_wrong_corpus_is_a_clear_error(checkout, cli, data):
    result = cli("prepare", "meddoprof", "--source", data.cantemist)
    assert (result.status, result.err) == (2, f"error: {data.cantemist}: holds no split of MEDDOPROF\n")


def test_the_ner_config_has_each_sentences_tokens_and_tags(checkout, cli, data):
    cli("prepare", "cantemist", "--source", data.cantemist)
    rows = load_dataset("./dataset_scripts/cantemist", "ner")
    assert list(rows) == ["train", "dev1", "dev2"]
    assert rows["train"].features["ner_tags"].feature.names == [*codifica.load().config.id2label.values()]
    note = read_splits(data.cantemist)["train"][0]
    pairs = [
        pair
        for row in rows["train"]
        if row["id"] == note.id
        for pair in zip(row["tokens"], row["ner_tags"], strict=True)
    ]
    assert "".join(token for token, _ in pairs) == "".join(note.text.split())
    assert "".join(" |"[tag == 1] + token for token, tag in pairs if tag) == "".join(
        f"|{m.text}" for m in note.mentions
    )


@pytest.mark.parametrize(
    "columns",
    [("filename", "text", "span_ini", "span_end", "code"), ("filename", "span_ini", "span_end", "text", "code")],
)
def test_the_2022_release_of_meddoprof_is_read(tmp_path, columns):
    notes = {"train": invented.occupation_notes(8), "test": invented.occupation_notes(3, seed=1)}
    for split, split_notes in notes.items():
        folder, rows = tmp_path / "MEDDOPROF_GS" / f"{split}_set", [columns]
        for note in split_notes:
            note.entities = []
            for layer in ("ner", "class"):
                spans = [
                    Mention(m.start, m.end, m.text, m.attributes["class"] if layer == "class" else m.label)
                    for m in note.mentions
                ]
                (folder / f"meddoprof-{layer}").mkdir(parents=True, exist_ok=True)
                (folder / f"meddoprof-{layer}/{note.id}.txt").write_bytes(note.text.encode())
                (folder / f"meddoprof-{layer}/{note.id}.ann").write_bytes(format_annotations(spans).encode())
            for m in note.mentions:
                cells = {"filename": note.id, "text": m.text, "span_ini": m.start, "span_end": m.end, "code": m.code}
                rows.append([str(cells[name]) for name in columns])
        (folder / "meddoprof-norm.tsv").write_bytes("".join("\t".join(row) + "\n" for row in rows).encode())
    splits = read_splits(tmp_path)
    assert splits.pop("test") == notes["test"]
    assert sorted((note for split in splits.values() for note in split), key=lambda note: note.id) == notes["train"]
