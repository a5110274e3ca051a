"""Where a run writes, and what it must not write over."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.io.sources import Source
from codifica.io.storage import locked

FOLDER_FORMATS = ("brat", "submission")


@dataclass
class Destination:
    path: Path
    format: str
    resume: bool = False
    overwrite: bool = False
    on_ray: bool = False

    @property
    def unfinished(self) -> Path:
        """Where the records are kept until the run ends."""
        path = self.path.resolve()
        suffix = ".partial" if self.on_ray else "" if self.format == "jsonl" else ".partial.jsonl"
        return path.with_name(path.name + suffix)

    @property
    def is_taken(self) -> bool:
        return any(self.path.iterdir()) if self.path.is_dir() else self.path.exists()

    @property
    def is_finished(self) -> bool:
        """Of a run to resume: its output is there and nothing is unfinished."""
        return self.resume and self.is_taken and not self.unfinished.exists()

    @contextmanager
    def claimed(self, sources: Sequence[Source]) -> Iterator[None]:
        """No other run can write here meanwhile."""
        self._check(sources)
        with locked(self.path):
            # Another may have ended since the first look, which spared a wrong path its lock file.
            self._check(())
            yield

    def _check(self, sources: Sequence[Source]) -> None:
        if self.resume and self.overwrite:
            raise CodificaError("give --resume or --overwrite, not both")
        is_folder = self.on_ray or self.format in FOLDER_FORMATS
        if self.path.exists() and not (self.path.is_dir() if is_folder else self.path.is_file()):
            writer = "Ray" if self.on_ray else f"-f {self.format}"
            wanted = "a folder" if is_folder else "an ordinary file"
            raise CodificaError(f"{self.path}: {writer} writes {wanted}, and this is not one")
        for path in {self.path.resolve(), self.unfinished}:
            protect_inputs(path, sources)
        if not (self.resume or self.overwrite):
            for path, taken in ((self.path, self.is_taken), (self.unfinished, self.unfinished.exists())):
                if taken:
                    raise CodificaError(f"{path}: already exists; go on with --resume, or replace it with --overwrite")


def with_terms(sources: Sequence[Source], terms: Path | None) -> Sequence[Source]:
    """A table of terms is an input too, and its name is one that an output could have."""
    return [*sources, Source("", str(terms))] if terms else sources


def protect_inputs(output: Path, sources: Sequence[Source]) -> None:
    """No flag lets a run write over a note, or over the gold `.ann` beside one."""
    if not output.exists():
        return
    target = os.path.realpath(output)
    for source in sources:
        for path in (source.path, f"{os.path.splitext(source.path)[0]}.ann"):
            if f"{os.path.realpath(path)}{os.sep}".startswith(f"{target.rstrip(os.sep)}{os.sep}"):
                raise CodificaError(
                    f"{output}: this would write over the inputs or their .ann files; choose another -o"
                )
