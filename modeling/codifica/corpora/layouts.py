"""The layouts of the CANTEMIST and MEDDOPROF archives, however they were unpacked."""

import hashlib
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
from codifica.core.task import TASKS
from codifica.io.annotations.brat import codes_of, read_brat_folders
from codifica.io.annotations.submission import read_norm_table
from codifica.io.reading import CorpusError, gathering

# MERGED Finding things in a corpus, however it was unpacked.


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """A folder as it is, or a zip in a temporary folder. Errors name files by their place in the zip."""
    if not source.exists():
        raise CodificaError(f"{source}: no such file or folder")
    if source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory() as temporary:
        try:
            with zipfile.ZipFile(source) as archive:
                archive.extractall(temporary)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise CodificaError(f"{source}: not a folder or a whole zip archive") from error
        except RuntimeError as error:
            raise CodificaError(f"{source}: has a password or an unusual compression; unpack it first") from error
        try:
            yield Path(temporary)
        except CodificaError as error:
            raise type(error)(*(fault.replace(temporary, str(source)) for fault in error.args)) from None


def folders_named(root: Path, *names: str) -> list[Path]:
    """The folders with one of these names, the root included."""
    folders = [root, *sorted(path for path in root.rglob("*") if path.is_dir() and "__MACOSX" not in path.parts)]
    return [folder for folder in folders if folder.resolve().name.lower() in names]


def child(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).exists()), None)


# MERGED The layout of the CANTEMIST archive.

SPLIT_FOLDERS = {
    "train": "train-set",
    "dev1": "dev-set1",
    "dev2": "dev-set2",
    "test": "test-set",
    "background": "background-set",
}


def read_cantemist(root: Path) -> dict[str, list[Document]]:
    """Whichever splits are under `root`. `cantemist-norm` holds all that the other two tracks do."""
    folders = {
        split: child(folder, "cantemist-norm", "cantemist-ner") or folder
        for split, name in SPLIT_FOLDERS.items()
        for folder in folders_named(root, name)[:1]
    }
    return dict(zip(folders, read_brat_folders(folders.values()), strict=True))


# MERGED The layouts of the MEDDOPROF archives.

NER_FOLDERS = ("task1", "ner", "meddoprof-ner")
CLASS_FOLDERS = ("task2", "class", "meddoprof-class")


def is_dev(document_id: str) -> bool:
    return int(hashlib.sha256(document_id.encode()).hexdigest(), 16) % 6 == 0


def norm_table(folder: Path) -> Path | None:
    paths = [*sorted(folder.glob("*norm*.tsv")), *sorted(folder.glob("*norm*/*.tsv"))]
    return next((path for path in paths if not path.name.startswith(".")), None)


def read_meddoprof(root: Path) -> dict[str, list[Document]]:
    """Whichever splits are under `root`. A case is in the test set when its folders or its code table say so."""
    splits = defaultdict(list)
    with gathering() as faults:
        for ner_folder in folders_named(root, *NER_FOLDERS):
            table = norm_table(ner_folder.parent)
            names = [table.name if table else "", *ner_folder.relative_to(root).parts]
            with faults.noting():
                for document in _merge_layers(ner_folder, table):
                    splits[_split_of(document.id, names)].append(document)
    return {split: splits[split] for split in ("train", "dev", "test") if split in splits}


def _split_of(document_id: str, names: Sequence[str]) -> str:
    *folders, _ = document_id.split("/")
    is_test = any("test" in name.lower() and "train" not in name.lower() for name in (*names, *folders))
    return "test" if is_test else "dev" if is_dev(document_id) else "train"


def _merge_layers(ner_folder: Path, table: Path | None) -> list[Document]:
    others = (child(ner_folder.parent, *names) for names in (CLASS_FOLDERS, ["meddoprof-complementary-entities"]))
    layers: list[list[Document]] = [[]]
    with gathering() as faults:
        with faults.noting():
            layers = read_brat_folders([ner_folder, *others])
        texts = {document.id.rpartition("/")[2]: document.text for document in layers[0]}
        coded = read_norm_table(table, texts) if table else {}
    if coded and texts and coded.keys().isdisjoint(texts):
        raise CodificaError(f"{table}: its first column names no document of {ner_folder.name}")
    classes, complementary = ({its.id: [*its.mentions, *its.entities] for its in layer} for layer in layers[1:])
    strays = []
    for document in layers[0]:
        referents = {mention.offsets: {"class": mention.label} for mention in classes.get(document.id, ())}
        codes = defaultdict(list)
        for row in coded.get(document.id.rpartition("/")[2], ()):
            codes[row.offsets].append(row.code)
        for (start, end), *_ in sorted((codes.keys() | referents.keys()) - {m.offsets for m in document.mentions}):
            strays.append(f"{ner_folder / document.id}.ann: no mention at {start} {end}, where another layer has")
        document.mentions = [
            replace(m, code=code, attributes=m.attributes | referents.get(m.offsets, {}))
            for m in document.mentions
            for code in dict.fromkeys(codes.get(m.offsets) or [None])
        ]
        document.codes = codes_of(document.mentions)
        if document.id in complementary:
            # That layer also repeats the gold mentions, under joined labels.
            spans = complementary[document.id]
            document.entities = [span for span in spans if span.label in TASKS["meddoprof"].entities]
    if strays:
        raise CorpusError(*strays)
    return layers[0]
