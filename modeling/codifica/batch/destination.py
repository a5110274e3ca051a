"""Where a run writes, and what it must not write over."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from codifica.batch.journal import Journal
from codifica.inputs.files import Source
from codifica.model.errors import CodificaError

FOLDER_FORMATS = ("brat", "submission")


@dataclass
class Destination:
    path: Path
    format: str
    resume: bool = False
    overwrite: bool = False

    @property
    def journal(self) -> Journal:
        path = self.path.resolve()
        return Journal(path if self.format == "jsonl" else path.with_name(f"{path.name}.partial.jsonl"))

    @property
    def is_taken(self) -> bool:
        return any(self.path.iterdir()) if self.path.is_dir() else self.path.exists()

    @property
    def is_finished(self) -> bool:
        """Of a run to resume: its output is there and its journal is gone."""
        return self.resume and self.is_taken and not self.journal.path.exists()

    def check(self, sources: Sequence[Source]) -> None:
        if self.resume and self.overwrite:
            raise CodificaError("give --resume or --overwrite, not both")
        if self.path.exists() and not (self.path.is_dir() if self.format in FOLDER_FORMATS else self.path.is_file()):
            wanted = "a folder" if self.format in FOLDER_FORMATS else "an ordinary file"
            raise CodificaError(f"{self.path}: -f {self.format} writes {wanted}, and this is not one")
        protect_inputs(self.path, sources)
        if not (self.resume or self.overwrite):
            for path, taken in ((self.path, self.is_taken), (self.journal.path, self.journal.path.exists())):
                if taken:
                    raise CodificaError(f"{path}: already exists; go on with --resume, or replace it with --overwrite")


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


def check_cluster_output(output: Path, sources: Sequence[Source], overwrite: bool) -> None:
    protect_inputs(output, sources)
    if output.is_file():
        raise CodificaError(f"{output}: Ray writes a folder, and this is not one")
    if output.exists() and any(output.iterdir()) and not overwrite:
        raise CodificaError(f"{output}: already exists; replace it with --overwrite")
