"""A model set up as a command asks, in a form that can be sent to other processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codifica.code_lists import find_terminology
from codifica.formats.terminology import Terminology
from codifica.locating import SENTENCE_ENCODER
from codifica.model.document import Document
from codifica.model.errors import CodificaError


@dataclass(frozen=True)
class Setup:
    model: str = "cantemist"
    terminology: Path | None = None
    linker: str | None = None
    sentence_encoder: str = SENTENCE_ENCODER
    device: str = "auto"
    int8: bool = False
    scout: str | None = None
    min_score: float | None = None


class Coder:
    def __init__(self, setup: Setup, terminology: Terminology | None = None) -> None:
        """A `terminology` that was already read spares another machine the file."""
        from codifica.acceleration import accelerate
        from codifica.hardware import choose_device
        from codifica.loading import load

        if setup.int8 and setup.device not in ("auto", "cpu"):
            raise CodificaError("--int8 runs on the CPU; leave out --device")
        device = choose_device("cpu" if setup.int8 else setup.device)
        self.setup = setup
        self.model = load(setup.model).to(device)
        self.terminology = terminology or find_terminology(setup.terminology, self.model.task.scheme)
        if setup.linker is not None:
            self.model.set_linker(self._linker(setup.linker))
        accelerate(self.model, int8=setup.int8, scout=setup.scout)
        self.identity: str = self.model.identity

    def _linker(self, name: str) -> Any:
        from codifica.loading import load

        if name == "heads":
            return None
        if name not in ("semantic", "semantic-separate"):
            other = load(name)
            return getattr(other, "linker", None) or other
        from codifica.training.recipe import SemanticLinker
        from codifica.training.semantic_index import build_semantic_linker

        settings = SemanticLinker(kind="semantic", encoder=self.setup.sentence_encoder, separate=name != "semantic")
        return build_semantic_linker(settings, self.model.task, self.terminology, name, self.model.device)

    def code(self, notes: Sequence[Document]) -> list[Document]:
        documents: list[Document] = self.model.annotate(notes)
        for document in documents:
            if self.terminology:
                self.terminology.described(document)
            if self.setup.min_score is not None:
                for mention in document.mentions:
                    mention.needs_review = (mention.score or 0) < self.setup.min_score
        return documents

    def check_resumes(self, run: Path, identity: str) -> None:
        if identity != self.identity:
            raise CodificaError(f"{run}: begun with the model {identity}, and this is {self.identity}")
