"""Reading whatever a user gives as data, as documents by split."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.corpora.layouts import read_cantemist, read_meddoprof, unpacked
from codifica.io.annotations.brat import read_brat
from codifica.io.files import visible_files
from codifica.io.reading import gathering
from codifica.io.tables.jsonl import read_records

CORPUS_READERS = {"cantemist": read_cantemist, "meddoprof": read_meddoprof}
PREPARED_FOLDER = "data"
#: The one split of data that has none: a plain BRAT folder, or a file of records.
UNSPLIT = "all"
_SPLIT_NAME = re.compile(
    r"(?:(?P<train>train(?:ing)?|entrenamiento)"
    r"|(?P<dev>dev(?:el(?:opment)?)?|val(?:id(?:ation|aci[oó]n)?)?|eval(?:uation|uaci[oó]n)?|desarrollo|testa)"
    r"|(?P<test>test(?:ing|b)?|h[oe]ld[-_ ]?out|prueba))"
    r"[-_ ]?(?:set|data)?[-_ ]?\d*",
    re.IGNORECASE,
)


class NoCorpusError(CodificaError):
    """A folder or an archive holds no annotations, though it may hold notes."""


def split_role(name: str) -> str | None:
    """Return `train`, `dev` or `test` for a split's name such as `validation` or `Test_set`, or else None."""
    return match.lastgroup if (match := _SPLIT_NAME.fullmatch(name)) else None


def read_splits(source: Path, by_name: bool = True) -> dict[str, list[Document]]:
    """Read a corpus zip or folder, prepared data, a BRAT folder, or JSON Lines.

    If `by_name` is true, a BRAT folder's subfolders are splits where they are named like splits.
    """
    if source.suffix.lower() in (".jsonl", ".json", ".ndjson"):
        return {UNSPLIT: read_records(source)}
    with unpacked(source) as root:
        if prepared := sorted((root / PREPARED_FOLDER).glob("*.parquet")):
            return _by_file(prepared, _read_prepared)
        for reader in CORPUS_READERS.values():
            if splits := reader(root):
                return splits
        if visible_files(root, ".ann"):
            return _by_folder(read_brat(root)) if by_name else {UNSPLIT: read_brat(root)}
        if records := [path for path in sorted(root.glob("*.jsonl")) if split_role(path.stem)]:
            return _by_file(records, read_records)
    raise NoCorpusError(f"{source}: holds no corpus, prepared data or BRAT files")


def _by_file(paths: Iterable[Path], read: Callable[[Path], list[Document]]) -> dict[str, list[Document]]:
    splits = {}
    with gathering() as faults:
        for path in paths:
            with faults.noting():
                splits[path.stem] = read(path)
    return splits


def _by_folder(documents: list[Document]) -> dict[str, list[Document]]:
    """Group the documents of a BRAT folder into splits, by the names of the subfolders that they are in."""
    splits = defaultdict(list)
    for document in documents:
        names = [name for name in document.id.split("/")[:-1] if split_role(name)]
        # A folder that is held out wins over one for training, above it or below it.
        splits[min(names, key=lambda name: split_role(name) == "train", default=UNSPLIT).lower()].append(document)
    if len(splits) == 1:
        return {UNSPLIT: documents}
    has_training_folder = any(split_role(name) == "train" for name in splits)
    for document in splits.pop(UNSPLIT, ()):
        # Beside a folder for training, one with an unknown name may be a test set, so it is a split of its own.
        folder = document.id.rpartition("/")[0].rpartition("/")[2].lower()
        splits[folder if has_training_folder and folder not in ("", UNSPLIT) else "train"].append(document)
    return dict(splits)


def _read_prepared(path: Path) -> list[Document]:
    import pyarrow.parquet

    try:
        return [Document.from_dict(row) for row in pyarrow.parquet.read_table(path).to_pylist()]
    except (pyarrow.ArrowException, KeyError) as error:
        raise CodificaError(f"{path}: damaged, or not prepared data; run `codifica prepare` again") from error
