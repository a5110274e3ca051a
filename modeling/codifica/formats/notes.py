"""The notes to annotate: text files, folders of them, and standard input."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from codifica.formats.text import decode, read_text, visible_files
from codifica.model.document import Document
from codifica.model.errors import CodificaError

STANDARD_INPUT = Path("-")


@dataclass
class Note:
    id: str
    path: Path

    def read(self) -> Document:
        if self.path == STANDARD_INPUT:
            return Document(self.id, decode(sys.stdin.buffer.read(), "standard input"))
        return Document(self.id, read_text(self.path))


def find_notes(inputs: Sequence[Path], refuse: Callable[[CodificaError], None]) -> list[Note]:
    """The notes in the order given, each once."""
    paths: dict[Path, Path] = {}
    for given in inputs:
        found = visible_files(given, ".txt") if given.is_dir() else [given]
        if given != STANDARD_INPUT and not given.exists():
            refuse(CodificaError(f"{given}: no such file or folder"))
        elif not found:
            refuse(CodificaError(f"{given}: the folder holds no .txt file"))
        else:
            for path in found:
                paths.setdefault(Path(os.path.abspath("stdin" if path == STANDARD_INPUT else path)), path)
    return [Note(name, path) for name, path in zip(_ids(list(paths)), paths.values(), strict=True)]


def _ids(paths: Sequence[Path]) -> list[str]:
    """A file's name without its extension, with as many of its folders as it takes to tell it from the others."""
    ids = [path.stem for path in paths]
    for depth in range(2, max((len(path.parts) for path in paths), default=0) + 2):
        # Without case, because ids name output files, and many file systems ignore it.
        counts = Counter(name.lower() for name in ids)
        for index, path in enumerate(paths):
            if counts[ids[index].lower()] > 1:
                twin = depth >= len(path.parts)
                ids[index] = "/".join((*path.parts[1:-1], path.name) if twin else (*path.parts[-depth:-1], path.stem))
    # A name that is not valid in the file system's encoding could not be written out.
    return [name.encode(errors="backslashreplace").decode() for name in ids]


def read_notes(notes: Sequence[Note], refuse: Callable[[CodificaError], None]) -> Iterator[Document]:
    for note in notes:
        try:
            yield note.read()
        except CodificaError as error:
            refuse(error)
