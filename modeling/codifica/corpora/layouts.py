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
from codifica.io.annotations.brat import distinct_codes, read_brat_folders
from codifica.io.annotations.submission import read_norm_table
from codifica.io.reading import CorpusError, gathering

#: CANTEMIST's folders. Each split has its folder's name without "-set".
_CANTEMIST_FOLDERS = ("train-set", "dev-set1", "dev-set2", "test-set", "background-set")
#: The names that MEDDOPROF's releases give the folder of labelled spans, and the folder of their classes.
NER_FOLDERS = ("task1", "ner", "meddoprof-ner")
CLASS_FOLDERS = ("task2", "class", "meddoprof-class")


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """Yield a folder as it is, or a zip unpacked in a temporary folder. Errors name files by their place in the zip."""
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


def _folders_named(root: Path, *names: str) -> list[Path]:
    """Return the folders with one of these names, the root included."""
    folders = [root, *sorted(path for path in root.rglob("*") if path.is_dir() and "__MACOSX" not in path.parts)]
    return [folder for folder in folders if folder.resolve().name.lower() in names]


def first_child(folder: Path, *names: str) -> Path | None:
    """Return the path of the first of these names that exists in a folder."""
    return next((folder / name for name in names if (folder / name).exists()), None)


def read_cantemist(root: Path) -> dict[str, list[Document]]:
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


def read_meddoprof(root: Path) -> dict[str, list[Document]]:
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
