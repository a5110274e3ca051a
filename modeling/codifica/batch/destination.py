"""Where a command writes, and the checks that keep it from destroying what is already there."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.core.storage import locked
from codifica.io.annotations.manifest import check_unedited
from codifica.io.sources import Source
from codifica.io.unfinished import JOURNAL_SUFFIX, PARTS_SUFFIX

_FOLDER_FORMATS = ("brat", "submission")


@dataclass
class Destination:
    """Where a command writes, and what it may do with an output that is already there."""

    path: Path
    format: str
    overwrite: bool
    #: None for a command that has no `--resume`.
    resume: bool | None = None
    on_ray: bool = False
    #: Whether the output is the notes' records in JSON Lines, so that a run can resume from the output itself.
    holds_records: bool = False

    @property
    def unfinished(self) -> Path:
        """The journal, or a Ray run's folder of parts, which holds the records until the run ends."""
        return Path(f"{self.path.resolve()}{PARTS_SUFFIX if self.on_ray else JOURNAL_SUFFIX}")

    @property
    def has_output(self) -> bool:
        return any(self.path.iterdir()) if self.path.is_dir() else self.path.exists()

    @contextmanager
    def claimed(self, sources: Sequence[Source], *other_inputs: Path | None) -> Iterator[None]:
        """Check that the command may write here, and lock other runs out."""
        if self.resume and self.overwrite:
            raise CodificaError("give --resume or --overwrite, not both")
        if self.path.name.endswith(JOURNAL_SUFFIX):
            raise CodificaError(f"{self.path}: {JOURNAL_SUFFIX} marks a run that has not ended; choose another name")
        is_folder = self.on_ray or self.format in _FOLDER_FORMATS
        if self.path.exists() and not (self.path.is_dir() if is_folder else self.path.is_file()):
            wanted = "a folder" if is_folder else "an ordinary file"
            raise CodificaError(f"{self.path}: this command writes {wanted}, and this is not one")
        for path in filter(Path.exists, (self.path.resolve(), self.unfinished)):
            _protect_inputs(path, chain((source.path for source in sources), filter(None, other_inputs)))
        # Checked before the lock, which tidies the folder, and again under it, since another run may have just ended.
        self._check_is_free()
        if self.overwrite and self.format in _FOLDER_FORMATS:
            check_unedited(self.path)
        with locked(self.path):
            self._check_is_free()
            yield

    def _check_is_free(self) -> None:
        is_stopped = self.unfinished.exists()
        if self.overwrite or not (is_stopped or self.has_output):
            return
        can_resume = self.resume is not None and (is_stopped or self.holds_records)
        if not self.resume:
            path = self.path if self.has_output else self.unfinished
            go_on = "go on with --resume, or " if can_resume else ""
            raise CodificaError(f"{path}: already exists; {go_on}replace it with --overwrite")
        if not can_resume:
            doubt = "there is no stopped run to resume, and this output may be of other inputs"
            raise CodificaError(f"{self.path}: {doubt}; replace it with --overwrite")


def _protect_inputs(output: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is, or holds, an input or the gold `.ann` beside one. No flag overrides this."""
    target = os.path.join(os.path.realpath(output), "")
    for given in inputs:
        annotations = f"{os.path.splitext(given)[0]}.ann"
        if any(f"{os.path.realpath(path)}{os.sep}".startswith(target) for path in (given, annotations)):
            raise CodificaError(f"{output}: this would write over the inputs or their .ann files; choose another -o")
