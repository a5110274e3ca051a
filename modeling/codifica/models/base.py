"""The base classes of every model that runs a pipeline: a task, an identity, `annotate` and `link`."""

from collections.abc import Callable, Sequence, Sized
from contextlib import nullcontext
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from codifica.compact.checkpoint import TAGGER
from codifica.compact.heads import HeadLayout
from codifica.compact.network import is_compact
from codifica.compact.tagger import WindowTagger
from codifica.core.errors import CodificaError
from codifica.core.task import NO_LOCAL_RULES, Task, Terminology
from codifica.models.checkpoint import CheckpointModel
from codifica.models.configuration import AnnotatorConfig, CodificaConfig, TaggerConfig, nested
from codifica.models.tensors import evaluating, fast_half_precision, module_digest, to_numpy
from codifica.pipeline.analysis import Linker, Query, Ranking, Stage, WordScores
from codifica.pipeline.identity import Identity, Part, digest_of, identify
from codifica.pipeline.pipeline import Pipeline, build_stages, is_one_note, notes_of
from codifica.pipeline.tags import TagSet, layer_tags
from codifica.registry.archive_stage import archive_stages
from codifica.registry.stage import registry_stages, with_document_type
from codifica.text.subwords import SubwordSplitter, tokenizer_settings, with_raw_text_steps, write_tokenizer
from codifica.text.windows import NO_WORD, Batch
from codifica.text.words import Words


class CodificaModel(CheckpointModel):
    """A model with a task, an identity and a pipeline. Every one can give codes to terms, and so serve as a linker."""

    _supports_sdpa = True
    # Otherwise the Trainer takes the loss for a sum, and scales it wrongly under gradient accumulation.
    accepts_loss_kwargs = False
    #: Whether `rank_codes` reads the words around a mention.
    reads_context = False

    def __init__(self, config: CodificaConfig) -> None:
        super().__init__(config)
        if config.task is None:
            raise CodificaError("the config has no task")
        self.task = Task.from_dict(config.task)
        #: The source of the codes' descriptions. It is not saved.
        self.terminology: Terminology | None = None
        #: The user's own cues, headings and terms. They are not saved.
        self.rules = NO_LOCAL_RULES
        # Each cache holds the state that it was filled in, and then its value.
        self._digest_cache: tuple[object, str] = (None, "")
        self._pipeline_cache: tuple[object, Any] = (None, None)

    def annotate(self, texts: Any, document_type: str | None = None) -> Any:
        """Find and code the mentions of one text, or of many in order: a list gives a list, a stream a stream.

        If you pass a `Document` or a row with a `text`, the result keeps its id and columns. A table is a list of rows.
        `document_type` makes a tumour model read every text as a pathology `report` or as a `case`.
        """
        if is_one_note(texts):
            return self.annotate([texts], document_type)[0]
        documents = with_document_type(self.pipeline(), document_type).annotate(notes_of(texts))
        return list(documents) if isinstance(texts, Sized) else documents

    def link(self, terms: str | Sequence[str], top_k: int = 5, labels: Any = None) -> Any:
        """Return the best codes of each bare term. One string gives one list."""
        if isinstance(terms, str):
            return self.link([terms], top_k, [labels] if isinstance(labels, str) else labels)[0]
        return self.pipeline().link(terms, top_k, labels)

    def set_linker(self, linker: "CodificaModel | None") -> None:
        raise CodificaError(f"{self.config.name} is no tagger, so it cannot take another linker")

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        """Return the best codes of each mention, as the pipeline's `Linker` protocol asks."""
        raise NotImplementedError

    def pipeline(self) -> Pipeline:
        """Return the model's pipeline, which is kept with its cache of links until the model changes."""
        identity = self._identify()
        state = identity, self._runtime_state()
        if self._pipeline_cache[0] != state:
            self._pipeline_cache = state, self._new_pipeline(identity)
        pipeline = copy(self._pipeline_cache[1])
        pipeline.terminology = self.terminology
        return pipeline

    def _runtime_state(self) -> object:
        """Return the settings that change how the model is run, but not what it predicts."""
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
        parts = [part for _, part in self._parts()]
        state = [part._weights_state() for part in parts]
        if self._digest_cache[0] != state:
            self._digest_cache = state, module_digest(self)
        return identify(self.config.name, self._digest_cache[1], [part._identity_part() for part in parts], self.rules)

    def _weights_state(self) -> object:
        """Return something cheap that changes whenever the weights do."""
        return [(tensor.data_ptr(), tensor._version) for tensor in self.state_dict(keep_vars=True).values()]

    def _identity_part(self) -> Part:
        return Part(self.config.model_type, vars(self.config))

    def train(self, mode: bool = True) -> Self:
        if mode:
            # Fused optimizers change weights without raising their version.
            self._digest_cache = (None, "")
        super().train(mode)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_pipeline_cache": (None, None)}


class Annotator(CodificaModel):
    """A model that finds mentions as well as coding them: a tagger, an ensemble or the dictionary."""

    def __init__(self, config: AnnotatorConfig) -> None:
        super().__init__(config)
        self.tag_set, self.layers = TagSet(self.task.labels, config.tags), layer_tags(self.task)
        self.linker: CodificaModel | None = None
        #: The arrays that go with `config.archive`. They are no weights, and keep their precision.
        self.archive_arrays: dict[str, Any] = {}

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        """Return the scores of each text's words, as the pipeline's `WordTagger` protocol asks."""
        raise NotImplementedError

    def span_linker(self) -> Linker | None:
        """Return the linker that codes the model's mentions, or None if they take the codes of their words."""
        return self.linker

    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        return self.pipeline().rank_terms([(query.term, query.label) for query in queries], top_k)

    def set_linker(self, linker: CodificaModel | None) -> None:
        """Code the mentions with another linker or, given None, with the model's own codes."""
        linker = hosted(linker)
        if linker is not None and linker.task.scheme.name != self.task.scheme.name:
            schemes = f"{linker.task.scheme.name} codes, and {self.config.name} needs {self.task.scheme.name}"
            raise CodificaError(f"the linker {linker.config.name} gives {schemes}")
        self.linker = linker and linker.to(self.device)
        self.config.linker = linker and nested(linker.config)
        self._pipeline_cache = (None, None)

    def _stages(self) -> dict[str, Stage]:
        stages = build_stages(self.task, vars(self.config), self, self.span_linker(), self.rules)
        stages |= registry_stages(self.task, self.rules)
        return stages | archive_stages(self.config.archive, self.archive_arrays, self.rules)


class BaseTagger(Annotator):
    """A model that tags windows of words, reading each word at its first subword: a `Tagger` or a `Host`."""

    encoder: Any
    splitter: SubwordSplitter
    #: A faster model that picks the passages to read, and a stand-in for the encoder. `accelerate` sets the two.
    scout: Annotator | None = None
    int8_encoder: Callable[..., Any] | None = None

    def __init__(self, config: TaggerConfig) -> None:
        super().__init__(config)
        self.layout = HeadLayout(self.task, vars(config))

    @property
    def network(self) -> Any:
        """The module whose `forward` is trained, and predicts."""
        return self

    @property
    def is_compact(self) -> bool:
        """True if the tagger reads with LSTMs, and has no pretrained encoder."""
        return is_compact(self.config.encoder)

    def set_linker(self, linker: CodificaModel | None) -> None:
        if linker is None and self.layout.codes is None:
            raise CodificaError(f"{self.config.name} has no code heads, so it needs a linker")
        super().set_linker(linker)

    def score_words(self, texts: Sequence[Words], coded: Sequence[Sequence[range]], top_k: int) -> list[WordScores]:
        tagger = self._window_tagger(self.scout and self.scout.to(self.device))
        with evaluating(self.network):
            return tagger.score_words(texts, coded, top_k)

    def write_files(self, place: Callable[[str], Path]) -> None:
        write_tokenizer(self.splitter.tokenizer, self.config.folded, place)

    def _window_tagger(self, scout: Annotator | None) -> WindowTagger:
        raise NotImplementedError

    def _identity_part(self) -> Part:
        scouts = [self.scout._identify()] if self.scout else []
        source = vars(type(self.network)).get("source_code")
        code = digest_of([self.subclass_name, source]) if self.subclass_name else ""
        return Part(TAGGER, vars(self.config), [self.splitter.digest], code, scouts, self.int8_encoder is not None)


class ForwardNetwork:
    """A torch model's `forward` as a `WindowTagger`'s network. A word's state is all its logits, side by side."""

    #: `forward` has already applied any CRF.
    transitions = None

    def __init__(self, tagger: BaseTagger) -> None:
        self.model, self._is_compact = tagger.network, tagger.is_compact
        if tagger.int8_encoder is not None:
            # A shallow copy shares every layer but the one that is replaced.
            self.model = copy(self.model)
            vars(self.model)["encoder"] = tagger.int8_encoder
        # The int8 encoder drops the padding itself, and shares a batch's windows among its threads.
        self.fills_batches = tagger.device.type != "cpu" or tagger.int8_encoder is not None
        self._device, self._columns = tagger.device, tagger.layout.columns

    def output(self, batch: Batch) -> Any:
        inputs = {name: torch.from_numpy(array).to(self._device) for name, array in batch._asdict().items()}
        # Only a large encoder gains from half precision. Both that and cuDNN's TF32 make scores depend on the batch.
        precision: Any = nullcontext()
        if self._is_compact:
            precision = torch.backends.cudnn.flags(enabled=False)
        elif self._device.type == "cuda":
            precision = torch.autocast("cuda", fast_half_precision(self._device))
        with precision:
            return self.model(**inputs)

    def word_states(self, batch: Batch) -> np.ndarray:
        output, is_word = self.output(batch), torch.from_numpy(batch.word_positions != NO_WORD)
        heads: list[torch.Tensor] = [output.logits, *(output.layer_logits or ()), *(output.code_logits or ())]
        return to_numpy(torch.cat([logits[is_word].float() for logits in heads], -1))

    def logits(self, head: str, states: np.ndarray) -> np.ndarray:
        return states[:, self._columns[head]]


def raw_text_tokenizer(tokenizer: Tokenizer, folded: bool) -> PreTrainedTokenizerFast:
    """Return what `AutoTokenizer` gives for a saved tagger, from the tagger's tokenizer of single words."""
    of_raw_text = with_raw_text_steps(tokenizer, folded)
    return PreTrainedTokenizerFast(tokenizer_object=of_raw_text, **tokenizer_settings(tokenizer))


def hosted(model: Any) -> Any:
    """Return the `Host` of one of the papers' models, and any other model as it is."""
    return getattr(model, "host", None) or model
