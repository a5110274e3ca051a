"""Turning a corpus into a folder that `load_dataset` reads."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet
import yaml

from codifica.corpora.builders import BUILDERS
from codifica.corpora.download import download_corpus
from codifica.corpora.splits import PREPARED_FOLDER
from codifica.io.storage import replacing


def prepare(name: str, sources: Sequence[Path], out: Path) -> dict[str, int]:
    """Write the splits that the sources hold, keep any others already there, and return each split's size."""
    data = out / PREPARED_FOLDER
    with tempfile.TemporaryDirectory() as temporary:
        built: dict[str, Any] = {}
        for index, source in enumerate(sources or download_corpus(name, Path(temporary))):
            # A new cache each time: the builder's own would serve old rows after the source changes.
            builder = BUILDERS[name](cache_dir=str(Path(temporary, f"cache{index}")), data_dir=str(source))
            builder.download_and_prepare()
            built |= builder.as_dataset(in_memory=True)
    for split, rows in built.items():
        with replacing(data / f"{split}.parquet") as partial:
            rows.to_parquet(partial)

    files = sorted(data.glob("*.parquet"), key=lambda path: (path.stem != "train", path.stem))
    digest = hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in files)).hexdigest()
    # This file overrides the card. `datasets` caches rows by config, so the config holds the content's hash.
    config = {
        "config_name": "default",
        "description": f"sha256:{digest}",
        "data_files": [{"split": path.stem, "path": f"{PREPARED_FOLDER}/{path.name}"} for path in files],
    }
    (out / ".huggingface.yaml").write_text(yaml.safe_dump({"configs": [config]}), encoding="utf-8")
    return {path.stem: pyarrow.parquet.read_metadata(path).num_rows for path in files}
