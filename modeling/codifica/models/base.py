"""What every model class shares: a task, an identity, and the pipeline behind `annotate` and `link`."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from copy import copy
from typing import Any, Self, overload

import torch

from codifica.core.errors import CodificaError
from codifica.core.local_rules import NO_LOCAL_RULES
from codifica.core.record import Document, ScoredCode
from codifica.core.task import Task
from codifica.core.terminology import Terminology
from codifica.models.checkpoint import CheckpointModel
from codifica.models.configuration import CodificaConfig
from codifica.models.tensors import module_digest
from codifica.pipeline.analysis import Stage
from codifica.pipeline.identity import Identity, Part, identify
from codifica.pipeline.inputs import is_one_note, notes_of
from codifica.pipeline.pipeline import Pipeline
from codifica.pipeline.protocols import Query
from codifica.pipeline.rankings import Ranking
from codifica.pipeline.stages import build_stages
from codifica.registry.stage import with_document_type


class CodificaModel(CheckpointModel):
    """Every model is a linker. An `Annotator` also finds mentions."""

    _supports_sdpa = True
    # Otherwise the Trainer takes the loss for a sum, and scales it wrongly under gradient accumulation.
    accepts_loss_kwargs = False
    #: The pipeline's `Linker` protocol.
    reads_context = False

    def __init__(self, config: CodificaConfig) -> None:
        super().__init__(config)
        if config.task is None:
            raise CodificaError("the config has no task")
        self.task = Task.from_dict(config.task)
        #: Gives the codes their descriptions. It is not saved.
        self.terminology: Terminology | None = None
        #: The user's own cues, headings and terms. They are not saved.
        self.rules = NO_LOCAL_RULES
        self._digest: tuple[object, str] = (None, "")
        self._pipeline: Pipeline | None = None
        self._built_for: object = None

    @overload
    def annotate(self, texts: str | Document, document_type: str | None = None) -> Document: ...  # type: ignore[overload-overlap]
    @overload
    def annotate(self, texts: Sequence[str | Document], document_type: str | None = None) -> list[Document]: ...  # type: ignore[overload-overlap]
    @overload
    def annotate(self, texts: Iterable[str | Document], document_type: str | None = None) -> Iterator[Document]: ...
    def annotate(self, texts: Any, document_type: str | None = None) -> Any:
        """Find and code the mentions of one text, or of many in order: a list gives a list, a stream a stream.

        A `Document`, or a row with a `text`, lends its id and its columns to the result. A table is a list of rows.
        `document_type` makes a tumour model read every text as a pathology `report` or as a `case`.
        """
        if is_one_note(texts):
            return self.annotate([texts], document_type)[0]
        documents = with_document_type(self.pipeline(), document_type).annotate(notes_of(texts))
        return list(documents) if isinstance(texts, Sized) else documents

    @overload
    def link(  # type: ignore[overload-overlap]
        self, terms: str, top_k: int = 5, labels: str | Sequence[str | None] | None = None
    ) -> list[ScoredCode]: ...
    @overload
    def link(
        self, terms: Sequence[str], top_k: int = 5, labels: Sequence[str | None] | None = None
    ) -> list[list[ScoredCode]]: ...
    def link(self, terms: Any, top_k: int = 5, labels: Any = None) -> Any:
        """The best codes of each bare term. One string gives one list."""
        if isinstance(terms, str):
            return self.link([terms], top_k, [labels] if isinstance(labels, str) else labels)[0]
        return self.pipeline().link(terms, top_k, labels)

    def set_linker(self, linker: "CodificaModel | None") -> None:
        raise CodificaError(f"{self.config.name} is no tagger, so it cannot take another linker")

    def _check_scheme(self, linker: "CodificaModel | None") -> None:
        if linker is not None and linker.task.scheme.name != self.task.scheme.name:
            schemes = f"{linker.task.scheme.name} codes, and {self.config.name} needs {self.task.scheme.name}"
            raise CodificaError(f"the linker {linker.config.name} gives {schemes}")

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        """The pipeline's `Linker` protocol."""
        raise NotImplementedError

    def pipeline(self) -> Pipeline:
        """It is kept, with its cache of links, for as long as the identity stays."""
        identity, runtime = self._identify(), self._runtime()
        if self._pipeline is None or (self._pipeline.identity, self._built_for) != (identity, runtime):
            self._pipeline, self._built_for = self._new_pipeline(identity), runtime
        pipeline = copy(self._pipeline)
        pipeline.terminology = self.terminology
        return pipeline

    def _runtime(self) -> object:
        """What changes how the model is run, and not what it predicts."""
        return None

    def _new_pipeline(self, identity: Identity) -> Pipeline:
        return Pipeline(self.task, identity, self._stages())

    def _stages(self) -> dict[str, Stage]:
        return build_stages(self.task, vars(self.config), None, self, self.rules)

    @property
    def identity(self) -> str:
        """The name, and a digest of the weights as they are now and of all else that changes predictions."""
        return str(self._identify())

    def _identify(self) -> Identity:
        if self._digest[0] != (state := [part._weights_state() for _, part in self._parts()]):
            self._digest = (state, module_digest(self))
        return identify(
            self.config.name, self._digest[1], [part._identity_part() for _, part in self._parts()], self.rules
        )

    def _weights_state(self) -> object:
        """Return something cheap that changes whenever the weights do."""
        return [(tensor.data_ptr(), tensor._version) for tensor in self.state_dict(keep_vars=True).values()]

    def _identity_part(self) -> Part:
        return Part(self.config.model_type, vars(self.config))

    def train(self, mode: bool = True) -> Self:
        if mode:
            # Fused optimizers change weights without raising their version.
            self._digest = (None, "")
        super().train(mode)
        return self

    @staticmethod
    @contextmanager
    def _inference(module: torch.nn.Module) -> Iterator[None]:
        """Run a module with no dropout and no gradients."""
        was_training = module.training
        module.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            module.train(was_training)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_pipeline": None}


def hosted(model: Any) -> Any:
    """Return the `Host` of one of the papers' models, and any other model as it is."""
    return getattr(model, "host", None) or model
