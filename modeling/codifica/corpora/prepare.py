"""Turning a corpus into a folder that `load_dataset` reads."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet
import yaml

from codifica.core.errors import CodificaError
from codifica.core.shared_tasks import TASKS
from codifica.corpora.download import download_corpus
from codifica.corpora.layouts import unpacked
from codifica.corpora.rows import document_rows
from codifica.corpora.sentences import sentence_rows
from codifica.corpora.splits import CORPUS_READERS, PREPARED_FOLDER, read_splits
from codifica.io.storage import replacing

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
