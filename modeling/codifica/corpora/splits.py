"""Whatever a user gives as data, as documents by split."""

from collections.abc import Mapping
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.corpora.cantemist import read_cantemist
from codifica.corpora.layouts import unpacked
from codifica.corpora.meddoprof import read_meddoprof
from codifica.io.brat import read_brat
from codifica.io.jsonl import read_records
from codifica.io.text import visible_files

CORPUS_READERS = {"cantemist": read_cantemist, "meddoprof": read_meddoprof}
PREPARED_FOLDER = "data"
#: The one split of data that has none: a plain BRAT folder, or a file of records.
UNSPLIT = "all"


def read_splits(source: Path) -> dict[str, list[Document]]:
    """Read a corpus zip or folder, prepared data, a BRAT folder, or JSON Lines."""
    if source.suffix.lower() in (".jsonl", ".json", ".ndjson"):
        return {UNSPLIT: read_records(source)}
    with unpacked(source) as root:
        if prepared := sorted((root / PREPARED_FOLDER).glob("*.parquet")):
            return {path.stem: _read_prepared(path) for path in prepared}
        for reader in CORPUS_READERS.values():
            if splits := reader(root):
                return splits
        if visible_files(root, ".ann"):
            return {UNSPLIT: read_brat(root)}
    raise CodificaError(f"{source}: holds no corpus, prepared data or BRAT files")


def choose_split(splits: Mapping[str, list[Document]], name: str | None, source: object) -> list[Document]:
    """The named split. Data with no splits is whichever one is asked for."""
    if UNSPLIT in splits:
        return splits[UNSPLIT]
    if name is None or name not in splits:
        raise CodificaError(f"{source}: has no split {name!r}, only {', '.join(splits)}")
    return splits[name]


def _read_prepared(path: Path) -> list[Document]:
    import pyarrow.parquet

    try:
        return [Document.from_dict(row) for row in pyarrow.parquet.read_table(path).to_pylist()]
    except (pyarrow.ArrowException, KeyError) as error:
        raise CodificaError(f"{path}: damaged, or not prepared data; run `codifica prepare` again") from error
