"""The layout of the CANTEMIST archive."""

from pathlib import Path

from codifica.core.record import Document
from codifica.corpora.layouts import child, folders_named
from codifica.io.brat import read_brat_folders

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
