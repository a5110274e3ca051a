"""Turning a corpus into a folder that `load_dataset` reads."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import yaml

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.core.storage import replacing
from codifica.core.task import TASKS, Task
from codifica.corpora.splits import CORPUS_READERS, PREPARED_FOLDER, read_splits, unpacked
from codifica.io.lists.terminology import download
from codifica.io.tables.parquet import arrow_fields
from codifica.pipeline.tags import Span, TagSet
from codifica.text.segmentation import segment
from codifica.text.words import Words, clean

_ZENODO_RECORDS = {"cantemist": ("3978041",), "meddoprof": ("4775741", "5077976")}


def prepare(name: str, sources: Sequence[Path], out: Path) -> dict[str, int]:
    """Write the splits that the sources hold, keep any others already there, and return each split's size."""
    task, data = TASKS[name], out / PREPARED_FOLDER
    splits: dict[str, list[Document]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        for source in sources or _download_corpus(name, Path(temporary)):
            with unpacked(source) as root:
                held = {split: documents for split, documents in CORPUS_READERS[name](root).items() if documents}
            if not held:
                raise CodificaError(f"{source}: holds no split of {name.upper()}")
            splits |= held
    for split, documents in splits.items():
        with replacing(data / f"{split}.parquet", private=False) as partial:
            _document_rows(documents, task).to_parquet(partial)

    splits = read_splits(out)
    names = sorted(splits, key=lambda split: (split != "train", split))
    configs = [_config("default", [data / f"{split}.parquet" for split in names], out)]
    labelled = [split for split in names if any(document.mentions for document in splits[split])]
    for split in labelled:
        with replacing(data / "ner" / f"{split}.parquet", private=False) as partial:
            _sentence_rows(splits[split], TagSet(task.labels)).to_parquet(partial)
    if labelled:
        configs.append(_config("ner", [data / "ner" / f"{split}.parquet" for split in labelled], out))
    # This file overrides the card.
    (out / ".huggingface.yaml").write_text(yaml.safe_dump({"configs": configs}), encoding="utf-8")
    return {split: len(splits[split]) for split in names}


def _download_corpus(name: str, folder: Path) -> list[Path]:
    """Download every zip of the corpus's Zenodo records, each checked against the record's checksum."""
    server = os.environ.get("CODIFICA_ZENODO_URL", "https://zenodo.org").rstrip("/")
    archives = []
    for record in _ZENODO_RECORDS[name]:
        url = f"{server}/api/records/{record}"
        try:
            for file in json.loads(download(url, folder / f"{record}.json").read_bytes())["files"]:
                if file["key"].endswith(".zip"):
                    target = folder / f"{record}-{Path(file['key']).name}"
                    archives.append(download(file["links"]["self"], target, file["checksum"]))
        except (OSError, ValueError, KeyError) as error:
            raise CodificaError(f"{url}: {error}; download the zip yourself and pass it as --source") from error
    return archives


def _document_rows(documents: Iterable[Document], task: Task) -> datasets.Dataset:
    """Return a row for each document, with the columns that the builders in dataset_scripts/ describe."""
    types = arrow_fields(Mention, dict.fromkeys(task.attributes, str), pa.int32())
    span = {name: types[name] for name in ("start", "end", "text", "label", "fragments")}
    mention = span | {"code": pa.string()} | ({"attributes": types["attributes"]} if task.attributes else {})
    columns = {"id": pa.string(), "text": pa.string(), "mentions": pa.list_(pa.struct(mention))}
    columns |= {"codes": pa.list_(pa.string())} | ({"entities": pa.list_(pa.struct(span))} if task.entities else {})
    rows = []
    for document in documents:
        # Arrow leaves out the fields that the schema lacks.
        spans = {name: [*map(vars, getattr(document, name))] for name in ("mentions", "entities")}
        rows.append(vars(document) | spans | {"codes": [code.code for code in document.codes]})
    return datasets.Dataset(pa.Table.from_pylist(rows, pa.schema(columns)))


def _sentence_rows(documents: Iterable[Document], tags: TagSet) -> datasets.Dataset:
    """Return a row for each sentence, with `tokens`, and with `ner_tags` numbered as in a tagger's `id2label`."""
    columns: dict[str, list[Any]] = {"id": [], "tokens": [], "ner_tags": []}
    for document in documents:
        words = segment(Words.from_text(document.text)).words
        spans = (Span(words.touching(mention.start, mention.end), mention.label) for mention in document.mentions)
        encoded = tags.encode([span for span in spans if span.words and span.label in tags.labels], len(words)).tolist()
        # No row begins inside a mention, or has the full stops that segmentation adds.
        starts = [start for start in words.sentence_starts if tags.tags[encoded[start]][0] != "I"]
        for start, stop in pairwise([*starts, len(words)]):
            written = [word for word in range(start, stop) if words.starts[word] < words.ends[word]]
            columns["id"].append(document.id)
            columns["tokens"].append([clean(words.forms[word]) for word in written])
            columns["ner_tags"].append([encoded[word] for word in written])
    string, tag = datasets.Value("string"), datasets.ClassLabel(names=tags.names)
    features = datasets.Features(id=string, tokens=datasets.List(string), ner_tags=datasets.List(tag))
    return datasets.Dataset.from_dict(columns, features)


def _config(name: str, files: Sequence[Path], out: Path) -> dict[str, Any]:
    """Return the entry that tells `load_dataset` which file holds each split of one config."""
    digest = hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in files)).hexdigest()
    # `datasets` caches rows by config, so the config holds the content's hash.
    return {
        "config_name": name,
        "description": f"sha256:{digest}",
        "data_files": [{"split": path.stem, "path": path.relative_to(out).as_posix()} for path in files],
    }
