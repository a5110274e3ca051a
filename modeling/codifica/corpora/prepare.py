"""Turning a corpus into a folder that `load_dataset` reads."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet
import yaml

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.core.storage import replacing
from codifica.core.task import TASKS, Task
from codifica.corpora.layouts import unpacked
from codifica.corpora.splits import CORPUS_READERS, PREPARED_FOLDER, read_splits
from codifica.io.arrow import arrow_fields
from codifica.io.lists.terminology import download
from codifica.pipeline.tags import Span, TagSet
from codifica.text.segmentation import segment
from codifica.text.words import Words, clean

# MERGED Fetching the corpora from Zenodo.

RECORDS = {"cantemist": ("3978041",), "meddoprof": ("4775741", "5077976")}


def download_corpus(name: str, folder: Path) -> list[Path]:
    """Download every zip of the corpus's records, each checked against the record's checksum."""
    server = os.environ.get("CODIFICA_ZENODO_URL", "https://zenodo.org").rstrip("/")
    archives = []
    for record in RECORDS[name]:
        url = f"{server}/api/records/{record}"
        try:
            for file in json.loads(download(url, folder / f"{record}.json").read_bytes())["files"]:
                if file["key"].endswith(".zip"):
                    target = folder / f"{record}-{Path(file['key']).name}"
                    archives.append(download(file["links"]["self"], target, file["checksum"]))
        except (OSError, ValueError, KeyError) as error:
            raise CodificaError(f"{url}: {error}; download the zip yourself and pass it as --source") from error
    return archives


# MERGED A shared task's documents as a `Dataset`, with the columns that the builders in dataset_scripts/ describe.

#: The fields of the record that a gold span has.
_SPAN = ("start", "end", "text", "label", "fragments")


def document_rows(documents: Iterable[Document], task: Task) -> datasets.Dataset:
    types = arrow_fields(Mention, dict.fromkeys(task.attributes, str), pa.int32())
    mention_fields = (*_SPAN, "code", "attributes") if task.attributes else (*_SPAN, "code")
    mentions, entities = (
        pa.list_(pa.struct({name: types[name] for name in names})) for names in (mention_fields, _SPAN)
    )
    columns = {"id": pa.string(), "text": pa.string(), "mentions": mentions, "codes": pa.list_(types["code"])}
    columns |= {"entities": entities} if task.entities else {}
    rows = [
        {
            "id": document.id,
            "text": document.text,
            "mentions": [{name: getattr(mention, name) for name in mention_fields} for mention in document.mentions],
            "codes": [code.code for code in document.codes],
            "entities": [{name: getattr(entity, name) for name in _SPAN} for entity in document.entities],
        }
        for document in documents
    ]
    return datasets.Dataset(pa.Table.from_pylist(rows, pa.schema(columns)))


# MERGED A corpus in the usual form for token classification: one row a sentence, with `tokens` and `ner_tags`.


def sentence_rows(documents: Iterable[Document], labels: Sequence[str]) -> datasets.Dataset:
    """The tags are numbered as in a tagger's `id2label`."""
    tags, string = TagSet(labels), datasets.Value("string")
    columns = {
        "id": string,
        "tokens": datasets.List(string),
        "ner_tags": datasets.List(datasets.ClassLabel(names=tags.names)),
    }
    rows = [row for document in documents for row in _sentences(document, tags)]
    return datasets.Dataset.from_dict(
        {name: [row[name] for row in rows] for name in columns}, datasets.Features(columns)
    )


def _sentences(document: Document, tags: TagSet) -> Iterator[dict[str, Any]]:
    words = segment(Words.of(document.text)).words
    spans = (Span(words.touching(mention.start, mention.end), mention.label) for mention in document.mentions)
    encoded = tags.encode([span for span in spans if span.words and span.label in tags.labels], len(words)).tolist()
    starts = [start for start in words.sentence_starts if tags.tags[encoded[start]][0] != "I"]
    for start, stop in pairwise([*starts, len(words)]):
        # Less the full stops that segmentation adds.
        own = [word for word in range(start, stop) if words.starts[word] < words.ends[word]]
        yield {"id": document.id, "tokens": [clean(words.forms[w]) for w in own], "ner_tags": [encoded[w] for w in own]}


#: The second config, and its folder.
_SENTENCES = "ner"


def prepare(name: str, sources: Sequence[Path], out: Path) -> dict[str, int]:
    """Write the splits that the sources hold, keep any others already there, and return each split's size."""
    data = out / PREPARED_FOLDER
    built: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as temporary:
        for source in sources or download_corpus(name, Path(temporary)):
            with unpacked(source) as root:
                splits = {split: documents for split, documents in CORPUS_READERS[name](root).items() if documents}
            if not splits:
                raise CodificaError(f"{source}: holds no split of {name.upper()}")
            built |= {split: document_rows(documents, TASKS[name]) for split, documents in splits.items()}
    for split, rows in built.items():
        with replacing(data / f"{split}.parquet") as partial:
            rows.to_parquet(partial)

    files = sorted(data.glob("*.parquet"), key=lambda path: (path.stem != "train", path.stem))
    labelled = {split: its for split, its in read_splits(out).items() if any(document.mentions for document in its)}
    for split, documents in labelled.items():
        with replacing(data / _SENTENCES / f"{split}.parquet") as partial:
            sentence_rows(documents, TASKS[name].labels).to_parquet(partial)
    sentences = [data / _SENTENCES / path.name for path in files if path.stem in labelled]
    configs = [_config(config, its, out) for config, its in (("default", files), (_SENTENCES, sentences)) if its]
    # This file overrides the card.
    (out / ".huggingface.yaml").write_text(yaml.safe_dump({"configs": configs}), encoding="utf-8")
    return {path.stem: pyarrow.parquet.read_metadata(path).num_rows for path in files}


def _config(name: str, files: Sequence[Path], out: Path) -> dict[str, Any]:
    digest = hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in files)).hexdigest()
    # `datasets` caches rows by config, so the config holds the content's hash.
    return {
        "config_name": name,
        "description": f"sha256:{digest}",
        "data_files": [{"split": path.stem, "path": path.relative_to(out).as_posix()} for path in files],
    }
