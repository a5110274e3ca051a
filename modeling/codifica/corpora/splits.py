"""Reading whatever a user gives as data, as documents by split. That may be the archive of CANTEMIST or MEDDOPROF."""

import hashlib
import re
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.core.storage import temporary_space
from codifica.core.task import TASKS
from codifica.io.annotations.brat import distinct_codes, read_brat, read_brat_folders
from codifica.io.annotations.submission import read_norm_table
from codifica.io.files import visible_files
from codifica.io.reading import CorpusError, gathering
from codifica.io.tables.jsonl import read_records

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
#: CANTEMIST's folders. Each split has its folder's name without "-set".
_CANTEMIST_FOLDERS = ("train-set", "dev-set1", "dev-set2", "test-set", "background-set")
#: The names that MEDDOPROF's releases give the folder of labelled spans, and the folder of their classes.
NER_FOLDERS = ("task1", "ner", "meddoprof-ner")
CLASS_FOLDERS = ("task2", "class", "meddoprof-class")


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
            return {path.stem: _read_prepared(path) for path in prepared}
        for reader in CORPUS_READERS.values():
            if splits := reader(root):
                return splits
        if visible_files(root, ".ann"):
            return _by_folder(read_brat(root)) if by_name else {UNSPLIT: read_brat(root)}
        if records := [path for path in sorted(root.glob("*.jsonl")) if split_role(path.stem)]:
            splits = {}
            with gathering() as faults:
                for path in records:
                    with faults.noting():
                        splits[path.stem] = read_records(path)
            return splits
    raise NoCorpusError(f"{source}: holds no corpus, prepared data or BRAT files")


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


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """Yield a folder as it is, or a zip unpacked in a temporary folder. Errors name files by their place in the zip."""
    if not source.exists():
        raise CodificaError(f"{source}: no such file or folder")
    if source.is_dir():
        yield source
        return
    with temporary_space() as space:
        scratch = tempfile.TemporaryDirectory(dir=space)
    with scratch as temporary:
        try:
            with zipfile.ZipFile(source) as archive, temporary_space():
                archive.extractall(temporary)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise CodificaError(f"{source}: not a folder or a whole zip archive, or it has a password") from error
        try:
            yield Path(temporary)
        except CodificaError as error:
            raise type(error)(*(fault.replace(temporary, str(source)) for fault in error.args)) from None


def _folders_named(root: Path, *names: str) -> list[Path]:
    """Return the folders with one of these names, the root included."""
    folders = [root, *sorted(path for path in root.rglob("*") if path.is_dir() and "__MACOSX" not in path.parts)]
    return [folder for folder in folders if folder.resolve().name.lower() in names]


def first_child(folder: Path, *names: str) -> Path | None:
    """Return the path of the first of these names that exists in a folder."""
    return next((folder / name for name in names if (folder / name).exists()), None)


def _read_cantemist(root: Path) -> dict[str, list[Document]]:
    """Read whichever splits are under `root`. The folder `cantemist-norm` holds all that the other two tracks do."""
    folders = {}
    for name in _CANTEMIST_FOLDERS:
        if matches := _folders_named(root, name):
            folders[name.replace("-set", "")] = first_child(matches[0], "cantemist-norm", "cantemist-ner") or matches[0]
    return dict(zip(folders, read_brat_folders(folders.values()), strict=True))


def norm_table(folder: Path) -> Path | None:
    """Return the path of MEDDOPROF's table of codes in a folder, if it has one."""
    paths = [*sorted(folder.glob("*norm*.tsv")), *sorted(folder.glob("*norm*/*.tsv"))]
    return next((path for path in paths if not path.name.startswith(".")), None)


def _read_meddoprof(root: Path) -> dict[str, list[Document]]:
    """Read whichever splits are under `root`. A case is in the test set when its folders or its code table say so."""
    splits = defaultdict(list)
    with gathering() as faults:
        for ner_folder in _folders_named(root, *NER_FOLDERS):
            table = norm_table(ner_folder.parent)
            names = [table.name if table else "", *ner_folder.relative_to(root).parts]
            with faults.noting():
                for document in _merge_layers(ner_folder, table):
                    splits[_split_of(document.id, names)].append(document)
    return {split: splits[split] for split in ("train", "dev", "test") if split in splits}


def _split_of(document_id: str, names: Sequence[str]) -> str:
    names = [*names, *document_id.split("/")[:-1]]
    is_test = any("test" in name.lower() and "train" not in name.lower() for name in names)
    # The corpus has no development set, so a sixth of its training cases is taken for one.
    is_dev = int(hashlib.sha256(document_id.encode()).hexdigest(), 16) % 6 == 0
    return "test" if is_test else "dev" if is_dev else "train"


def _merge_layers(ner_folder: Path, table: Path | None) -> list[Document]:
    """Read MEDDOPROF's spans, and give them the classes, the codes and the entities that are in other files."""
    class_folder = first_child(ner_folder.parent, *CLASS_FOLDERS)
    entity_folder = first_child(ner_folder.parent, "meddoprof-complementary-entities")
    documents: list[Document] = []
    with gathering() as faults:
        with faults.noting():
            documents, *layers = read_brat_folders([ner_folder, class_folder, entity_folder])
        texts = {document.id.rpartition("/")[2]: document.text for document in documents}
        coded = read_norm_table(table, texts) if table else {}
    if coded and texts and coded.keys().isdisjoint(texts):
        raise CodificaError(f"{table}: its first column names no document of {ner_folder.name}")
    classes, entities = ({case.id: [*case.mentions, *case.entities] for case in layer} for layer in layers)
    strays = []
    for document in documents:
        referents = {mention.offsets: {"class": mention.label} for mention in classes.get(document.id, ())}
        codes = defaultdict(list)
        for row in coded.get(document.id.rpartition("/")[2], ()):
            codes[row.offsets].append(row.code)
        for (start, end), *_ in sorted((codes.keys() | referents.keys()) - {m.offsets for m in document.mentions}):
            strays.append(f"{ner_folder / document.id}.ann: no mention at {start} {end}, where another layer has")
        document.mentions = [
            replace(mention, code=code, attributes=mention.attributes | referents.get(mention.offsets, {}))
            for mention in document.mentions
            for code in dict.fromkeys(codes.get(mention.offsets) or [None])
        ]
        document.codes = distinct_codes(document.mentions)
        if document.id in entities:
            # That layer also repeats the gold mentions, under joined labels.
            document.entities = [span for span in entities[document.id] if span.label in TASKS["meddoprof"].entities]
    if strays:
        raise CorpusError(*strays)
    return documents


CORPUS_READERS = {"cantemist": _read_cantemist, "meddoprof": _read_meddoprof}
