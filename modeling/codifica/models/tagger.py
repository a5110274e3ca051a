"""An encoder under several heads, and their loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedTokenizerFast
from transformers.modeling_outputs import TokenClassifierOutput
from transformers.models.auto.modeling_auto import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES
from transformers.utils import ModelOutput

from codifica.core.errors import CodificaError
from codifica.models.annotator import Annotator
from codifica.models.axis_heads import IGNORED, AxisHeads
from codifica.models.base import CodificaModel
from codifica.models.configuration import TaggerConfig, nested
from codifica.models.crf import Crf
from codifica.models.encoders import build_encoder
from codifica.models.network import TorchNetwork
from codifica.models.stored_arrays import ConvolutionArrays, GateArrays, RerankerArrays
from codifica.models.tensors import numpy_weights, pick
from codifica.models.tokens import token_windows
from codifica.models.tree_heads import TreeHeads
from codifica.pipeline.identity import Identity, Part
from codifica.pipeline.pipeline import Pipeline
from codifica.pipeline.protocols import WordScores
from codifica.pipeline.tags import TagSet
from codifica.runtime.assembly import compact_pipeline, runs_on_numpy
from codifica.runtime.checkpoint import Fetch
from codifica.runtime.code_axes import AxisDecoder
from codifica.runtime.compact import compact_network, is_compact
from codifica.runtime.int8 import Int8Encoder
from codifica.runtime.tagger import HeadLayout, Network, WindowTagger
from codifica.runtime.weights import Weights
from codifica.runtime.workers import Workers, usual_workers
from codifica.text.subwords import SubwordSplitter
from codifica.text.tokenizer_files import (
    TOKENIZER_FILE,
    for_raw_text,
    read_tokenizer,
    tokenizer_settings,
    write_tokenizer,
)
from codifica.text.windows import NO_WORD
from codifica.text.words import Words


@dataclass
class TaggerOutput(ModelOutput):
    loss: Tensor | None = None
    #: Windows by words by tags. Not computed in training mode.
    tag_probabilities: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class Tagger(Annotator):
    """Any encoder under any of the heads: the bundled models, the MEDDOPROF paper's joint model, and their subclasses.

    A word is read at its first subword. Its codes come from the linker if there is one, else from the code heads.
    """

    config_class: ClassVar[Any] = TaggerConfig
    supports_gradient_checkpointing = True
    _auto_classes = ("AutoModel", "AutoModelForTokenClassification")
    # A tree's thresholds must not be rounded.
    _keep_in_fp32_modules_strict = ["reranker.counts", "reranker.thresholds", "reranker.leaves"]

    def __init__(self, config: TaggerConfig) -> None:
        super().__init__(config)
        names = TagSet(self.task.labels).names
        given = [name for name in config.id2label.values() if not name.startswith("LABEL_")]
        # Two unnamed labels are the default of every config.
        if config.num_labels not in (2, len(names)) or (given and set(given) != set(names)):
            remedy = "for others, use MultiHeadModel.from_encoder(name, labels=...) or codifica.new_tagger"
            raise CodificaError(f"{config.name} has the labels {', '.join(names)}; {remedy}")
        config.id2label, config.label2id = dict(enumerate(names)), {name: id for id, name in enumerate(names)}
        # The stock pipeline logs an error for a class that is not listed here.
        MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES.setdefault(config.model_type, type(self).__name__)
        self.encoder = build_encoder(config.encoder or {})
        size = self.encoder.config.hidden_size
        self._layout = HeadLayout(self.task, vars(config))
        self.dropout = nn.Dropout(config.dropout)
        self.tag_head = nn.Linear(size, len(self.tag_set))
        self.crf = Crf(self.tag_set) if config.crf else None
        self.layer_heads = nn.ModuleList(nn.Linear(size, len(tags)) for tags in self.layers.values())
        self.code_heads: AxisHeads | TreeHeads | None = None
        if isinstance(codes := self._layout.codes, AxisDecoder):
            self.code_heads = AxisHeads(codes, size)
        elif codes is not None:
            self.code_heads = TreeHeads(codes, size)
        self.gate = GateArrays(self.encoder.config.vocab_size) if config.gate else None
        outputs = sum(self._layout.heads.values())
        self.convolution = (
            ConvolutionArrays(config.encoder or {}, config.convolution, outputs) if config.convolution else None
        )
        self.reranker = RerankerArrays(config.reranker) if config.reranker else None
        self.linker: CodificaModel | None = self.build_part(config.linker) if config.linker else None
        self.splitter: SubwordSplitter
        #: Takes the encoder's place in `score_words`.
        self.fast_encoder: Int8Encoder | None = None
        # In a list, which keeps its weights out of the checkpoint.
        self._scouts: list[Annotator] = []
        self.post_init()

    @property
    def is_compact(self) -> bool:
        """Whether it has no pretrained encoder."""
        return is_compact(self.config.encoder)

    @property
    def tokenizer(self) -> PreTrainedTokenizerFast:
        """What `AutoTokenizer` gives for the saved model."""
        words = self.splitter.tokenizer
        return PreTrainedTokenizerFast(
            tokenizer_object=for_raw_text(words, self.config.folded), **tokenizer_settings(words)
        )

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    def set_tokenizer(self, tokenizer: Tokenizer) -> None:
        self.splitter = SubwordSplitter(tokenizer, self.config.folded)

    def set_linker(self, linker: CodificaModel | None) -> None:
        """Code the mentions with another linker or, given None, with the tagger's own code heads."""
        if linker is None and self.code_heads is None:
            raise CodificaError(f"{self.config.name} has no code heads, so it needs a linker")
        if linker is not None and linker.task.scheme.name != self.task.scheme.name:
            schemes = f"{linker.task.scheme.name} codes, and {self.config.name} needs {self.task.scheme.name}"
            raise CodificaError(f"the linker {linker.config.name} gives {schemes}")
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
        config, scout = vars(self.config), self._scouts[0].to(self.device) if self._scouts else None
        network: Network
        is_numpy = self._is_numpy()
        weights = Weights(numpy_weights(self, ("",) if is_numpy else ("gate.", "reranker.")))
        network = compact_network(config, weights, self._layout) if is_numpy else TorchNetwork(self)
        tagger = WindowTagger.of(config, self._layout, self.splitter, network, weights, scout)
        with self._inference():
            return tagger.score_words(texts, coded, top_k)

    def _is_numpy(self) -> bool:
        # NumPy would not see peft's adapters.
        return self.is_compact and self.device.type == "cpu" and not hasattr(self, "peft_config")

    def _runtime(self) -> object:
        return self._is_numpy(), self.config.batch_size

    def _new_pipeline(self, identity: Identity) -> Pipeline:
        """A plain compact model gets the command's own pipeline, which other processes can build without torch."""
        config = nested(self.config) | {"linker": self.linker and nested(self.linker.config)}
        is_plain = not self._scouts and self.fast_encoder is None and type(self).score_words is Tagger.score_words
        if not (is_plain and self._is_numpy() and runs_on_numpy(config)):
            return super()._new_pipeline(identity)
        tokenizers = {"": self.splitter.tokenizer}.__getitem__
        build = partial(compact_pipeline, config, Weights(numpy_weights(self)), tokenizers, self.rules, identity)
        pipeline = build()
        pipeline.workers = Workers(build, count) if (count := usual_workers()) > 1 else None
        return pipeline

    def _identity_part(self) -> Part:
        scouts, int8 = [scout._identify() for scout in self._scouts], self.fast_encoder is not None
        return super()._identity_part()._replace(files=[self.splitter.digest], scouts=scouts, int8=int8)

    def write_files(self, place: Callable[[str], Path]) -> None:
        write_tokenizer(self.splitter.tokenizer, self.config.folded, place)

    def read_files(self, fetch: Fetch) -> None:
        self.set_tokenizer(read_tokenizer(fetch(TOKENIZER_FILE)))

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        word_positions: Tensor | None = None,
        labels: Tensor | None = None,
        layer_targets: Tensor | None = None,
        code_targets: Tensor | None = None,
        soft_tags: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> Any:
        """Takes a tokenizer's batch or, with `word_positions`, a `WindowCollator`'s.

        A tokenizer's texts may be of any length. Their logits and labels are one a token, as in `config.id2label`, and
        the loss trains the tags alone. A collator's labels are one a word, with -100 in the context, and train every
        head. A teacher's `soft_tags` stand in for them wherever they are not -100.
        """
        if inputs_embeds is not None or output_attentions:
            raise CodificaError("a tagger reads ids in windows; for inputs_embeds or attentions, call its `encoder`")
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        with_states = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        output: ModelOutput
        if word_positions is None:
            output = self._classify_tokens(input_ids, mask, labels, with_states)
        else:
            states, hidden_states = self._encode(input_ids, mask, word_positions, with_states)
            output = TaggerOutput(
                loss=None if labels is None else self._loss(states, labels, layer_targets, code_targets, soft_tags),
                tag_probabilities=None if self.training else self._tag_probabilities(states, word_positions != NO_WORD),
                hidden_states=hidden_states,
            )
        return output.to_tuple() if return_dict is False else output

    def _encode(
        self, input_ids: Tensor, attention_mask: Tensor, word_positions: Tensor, with_states: bool
    ) -> tuple[Tensor, tuple[Tensor, ...] | None]:
        """Each word's state after dropout, and each layer's states if they are asked for."""
        encoded = self.encoder(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=with_states)
        return self.dropout(pick(encoded.last_hidden_state, word_positions.clamp(min=0))), encoded.hidden_states

    def _classify_tokens(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None, with_states: bool
    ) -> TokenClassifierOutput:
        if not hasattr(self, "splitter"):
            raise CodificaError("a tagger that was made from a config alone needs `set_tokenizer`")
        windows = token_windows(
            input_ids.long().cpu().numpy(), attention_mask.cpu().numpy(), self.splitter, self.config
        )
        ids, mask, word_positions = (torch.as_tensor(array, device=input_ids.device) for array in windows.batch)
        states, hidden_states = self._encode(ids, mask, word_positions, with_states)
        log_tags = self.tag_head(states).float().log_softmax(-1)
        if self.crf is not None:
            with torch.autocast(states.device.type, enabled=False):
                log_tags = (self.crf.marginals(log_tags, word_positions != NO_WORD) + 1e-20).log()
        logits = windows.logits(log_tags, self.tag_set)
        return TokenClassifierOutput(
            loss=None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten()),
            logits=logits,
            hidden_states=hidden_states and tuple(map(windows.states, hidden_states)),
        )

    def _loss(
        self,
        states: Tensor,
        labels: Tensor,
        layer_targets: Tensor | None,
        code_targets: Tensor | None,
        soft_tags: Tensor | None,
    ) -> Tensor:
        """The sum of the heads' cross-entropies, each a mean over the windows' own words or over sentences."""
        own = labels != IGNORED
        own_states = states[own]
        tags = F.one_hot(labels.clamp(min=0), len(self.tag_set)).float()
        if soft_tags is not None:
            tags = torch.where(soft_tags == IGNORED, tags, soft_tags)
        if self.crf is None:
            loss = F.cross_entropy(self.tag_head(own_states).float(), tags[own], reduction="sum")
        else:
            log_emissions = self.tag_head(states).float().log_softmax(-1)
            with torch.autocast(states.device.type, enabled=False):
                loss = self.crf.loss(log_emissions, tags, own)
        if layer_targets is not None:
            for head, targets in zip(self.layer_heads, layer_targets[own].unbind(1), strict=True):
                loss = loss + F.cross_entropy(head(own_states).float(), targets, reduction="sum")
        if self.code_heads is not None and code_targets is not None:
            loss = loss + self.code_heads.loss(own_states, code_targets[own])
        # A batch of short sentences must not count for as much as one of long ones.
        return loss / (len(labels) if self.config.sentences else len(own_states))

    def _tag_probabilities(self, states: Tensor, is_word: Tensor) -> Tensor:
        log_emissions = self.tag_head(states).float().log_softmax(-1)
        with torch.autocast(states.device.type, enabled=False):
            tags = log_emissions.exp() if self.crf is None else self.crf.marginals(log_emissions, is_word)
        return tags if self.code_heads is None else self.code_heads.veto(states, tags)
