"""A model set up as the command line asks: with its linker and its terminology."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codifica.formats.terminology import Terminology, read_terminology


@dataclass(frozen=True)
class Setup:
    model: str = "cantemist"
    terminology: Path | None = None
    linker: str | None = None
    sentence_encoder: str = "sentence-transformers/LaBSE"

    def load(self) -> tuple[Any, Terminology | None]:
        from codifica.loading import load

        model = load(self.model)
        terminology = read_terminology(self.terminology, model.task.scheme) if self.terminology else None
        if self.linker is not None:
            model.set_linker(self._linker(model, terminology))
        return model, terminology

    def _linker(self, model: Any, terminology: Terminology | None) -> Any:
        from codifica.loading import load

        if self.linker == "heads":
            return None
        if self.linker not in ("semantic", "semantic-separate"):
            other = load(str(self.linker))
            return getattr(other, "linker", None) or other
        from codifica.training.recipe import SemanticLinker
        from codifica.training.semantic_index import build_semantic_linker

        settings = SemanticLinker(kind="semantic", encoder=self.sentence_encoder, separate=self.linker != "semantic")
        return build_semantic_linker(settings, model.task, terminology, self.linker)
