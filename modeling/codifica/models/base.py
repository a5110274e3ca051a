"""The base classes of every model that runs a pipeline: a task, an identity, `annotate` and `link`."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from copy import copy
from itertools import islice
from typing import Any, Self, overload

import torch
from torch import nn
from transformers import Pipeline as TransformersPipeline

from codifica.compact.checkpoint import TAGGER
from codifica.compact.network import is_compact
from codifica.compact.windows import HeadLayout, WindowTagger
from codifica.core.errors import CodificaError
from codifica.core.local_rules import NO_LOCAL_RULES
from codifica.core.record import Document, ScoredCode
from codifica.core.task import Task, Terminology
from codifica.models.checkpoint import CheckpointModel
from codifica.models.configuration import AnnotatorConfig, CodificaConfig, TaggerConfig, nested
from codifica.models.tensors import module_digest
from codifica.pipeline.analysis import Linker, Query, Ranking, Stage, WordScores
from codifica.pipeline.identity import Identity, Part, digest_of, identify
from codifica.pipeline.pipeline import Pipeline, is_one_note, notes_of
from codifica.pipeline.stages import build_stages
from codifica.pipeline.tags import TagSet, layer_tags
from codifica.registry.stage import registry_stages, with_document_type
from codifica.text.subwords import SubwordSplitter
from codifica.text.words import Words

# MERGED What every model class shares: a task, an identity, and the pipeline behind `annotate` and `link`.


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


# MERGED What the models that find mentions share: taggers, ensembles and the dictionary.


class Annotator(CodificaModel):
    def __init__(self, config: AnnotatorConfig) -> None:
        super().__init__(config)
        self.tag_set, self.layers = TagSet(self.task.labels, config.tags), layer_tags(self.task)

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        """The pipeline's `WordTagger` protocol."""
        raise NotImplementedError

    def span_linker(self) -> Linker | None:
        """The linker of the spans that it finds. None where the words' own codes are all that there is."""
        return None

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        return self.pipeline().rank_terms([(query.term, query.label) for query in queries], top_k)

    def _stages(self) -> dict[str, Stage]:
        stages = build_stages(self.task, vars(self.config), self, self.span_linker(), self.rules)
        return stages | registry_stages(self.task, self.rules)


# MERGED What the pipeline needs of any model that tags windows of words, whether it is a `Tagger` or a paper's model.


class BaseTagger(Annotator):
    """A word is read at its first subword. Its codes come from the linker if there is one, else from the code heads."""

    encoder: Any
    linker: CodificaModel | None
    splitter: SubwordSplitter

    def __init__(self, config: TaggerConfig) -> None:
        super().__init__(config)
        self.layout = HeadLayout(self.task, vars(config))
        # In lists, which keep them out of the checkpoint.
        self._scouts: list[Annotator] = []
        self._int8_encoders: list[nn.Module] = []

    @property
    def network(self) -> Any:
        """The module whose `forward` is trained, and predicts."""
        return self

    @property
    def is_compact(self) -> bool:
        """Whether it has no pretrained encoder."""
        return is_compact(self.config.encoder)

    @property
    def int8_encoder(self) -> nn.Module | None:
        return next(iter(self._int8_encoders), None)

    def set_int8_encoder(self, encoder: nn.Module) -> None:
        """From now on, predict with this in place of the encoder."""
        self._int8_encoders = [encoder]

    def set_linker(self, linker: CodificaModel | None) -> None:
        """Code the mentions with another linker or, given None, with the tagger's own code heads."""
        linker = hosted(linker)
        if linker is None and self.layout.codes is None:
            raise CodificaError(f"{self.config.name} has no code heads, so it needs a linker")
        self._check_scheme(linker)
        self.linker = linker and linker.to(self.device)
        self._pipeline = None
        self.config.linker = None if linker is None else nested(linker.config)

    def set_scout(self, scout: CodificaModel) -> None:
        """From now on, read only the passages in which a faster model sees a possible mention."""
        if not isinstance(scout, Annotator) or not scout.task.matches(self.task):
            raise CodificaError(f"{scout.config.name} cannot scout for {self.config.name}: it does another task")
        self._scouts = [scout]

    def span_linker(self) -> CodificaModel | None:
        return self.linker

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        tagger = self._window_tagger(self._scouts[0].to(self.device) if self._scouts else None)
        with self._inference(self.network):
            return tagger.score_words(texts, coded, top_k)

    def _window_tagger(self, scout: Annotator | None) -> WindowTagger:
        raise NotImplementedError

    def _identity_part(self) -> Part:
        scouts, int8 = [scout._identify() for scout in self._scouts], bool(self._int8_encoders)
        code = self.subclass_name and digest_of([self.subclass_name, vars(type(self.network)).get("source_code")])
        return Part(TAGGER, vars(self.config), [self.splitter.digest], code or "", scouts, int8)


class CodingPipeline(TransformersPipeline):
    """Makes `transformers.pipeline` give a text's record, for any checkpoint."""

    # The model carries its own tokenizers.
    _load_tokenizer = False
    _load_processor = False
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return {}, {}, {}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        return {"text": input_}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        return {"documents": self.model.annotate(input_tensors["text"])}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> Any:
        found = model_outputs["documents"]
        return found.to_dict() if hasattr(found, "to_dict") else [document.to_dict() for document in found]

    def get_iterator(self, inputs: Iterable[Any], num_workers: int, batch_size: int, *parameters: Any) -> Iterator[Any]:
        """The model pads its own windows, so a batch is only so many texts."""
        texts = iter(inputs)
        while batch := list(islice(texts, batch_size)):
            yield from self.postprocess(self._forward(self.preprocess(batch)))
