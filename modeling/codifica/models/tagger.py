"""Any encoder under any of the heads, and their loss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedTokenizerFast
from transformers.models.auto.modeling_auto import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES
from transformers.utils import ModelOutput

from codifica.compact.arrays import Weights
from codifica.compact.checkpoint import Fetch
from codifica.compact.heads import AxisDecoder
from codifica.compact.loading import compact_pipeline, runs_on_numpy
from codifica.compact.network import compact_network
from codifica.compact.windows import WindowTagger
from codifica.core.errors import CodificaError
from codifica.models.base import Annotator, BaseTagger
from codifica.models.checkpoint import package_module
from codifica.models.configuration import TaggerConfig, nested
from codifica.models.encoders import build_encoder
from codifica.models.heads import AxisHeads, ConvolutionArrays, Crf, GateArrays, RerankerArrays, TreeHeads
from codifica.models.tensors import CarriedLoss, numpy_weights, pick, watch_heads
from codifica.models.tokens import ForwardNetwork, raw_text_tokenizer, token_windows
from codifica.pipeline.identity import Identity
from codifica.pipeline.pipeline import Pipeline
from codifica.pipeline.tags import IGNORED, TagSet
from codifica.text.subwords import (
    TOKENIZER_FILE,
    SubwordSplitter,
    for_words,
    read_tokenizer,
    write_tokenizer,
)
from codifica.text.windows import NO_WORD


@dataclass
class TaggerOutput(ModelOutput):
    loss: Tensor | None = None
    #: Windows by words by tags, or texts by tokens by BIO tags.
    logits: Tensor | None = None
    #: Of windows, outside training mode: the logits of each further layer of tags, and of each code head.
    layer_logits: tuple[Tensor, ...] | None = None
    code_logits: tuple[Tensor, ...] | None = None
    #: With those, the least probability of O that the code heads leave each word.
    veto: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class Tagger(BaseTagger):
    """The bundled models, and every other that is not exactly one of the papers'."""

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
        MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES[f"codifica-{type(self).__name__}"] = type(self).__name__
        self.encoder = build_encoder(config.encoder or {})
        size = self.encoder.config.hidden_size
        self.dropout = nn.Dropout(config.dropout)
        self.tag_head = nn.Linear(size, len(self.tag_set))
        self.crf = Crf(self.tag_set) if config.crf else None
        self.layer_heads = nn.ModuleList(nn.Linear(size, len(tags)) for tags in self.layers.values())
        self.code_heads: AxisHeads | TreeHeads | None = None
        if isinstance(codes := self.layout.codes, AxisDecoder):
            self.code_heads = AxisHeads(codes, size)
        elif codes is not None:
            self.code_heads = TreeHeads(codes, size)
        self.gate = GateArrays(self.encoder.config.vocab_size) if config.gate else None
        outputs = sum(self.layout.heads.values())
        self.convolution = (
            ConvolutionArrays(config.encoder or {}, config.convolution, outputs) if config.convolution else None
        )
        self.reranker = RerankerArrays(config.reranker) if config.reranker else None
        self.linker = self.build_part(config.linker) if config.linker else None
        self.post_init()

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerFast:
        """What `AutoTokenizer` gives for the saved model."""
        return raw_text_tokenizer(self.splitter.tokenizer, self.config.folded)

    def set_tokenizer(self, tokenizer: Tokenizer) -> None:
        self.splitter = SubwordSplitter(tokenizer, self.config.folded)
        self.__dict__.pop("tokenizer", None)

    def train(self, mode: bool = True) -> Self:
        watch_heads(self)
        return super().train(mode)

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.encoder.set_input_embeddings(value)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Module:
        """Resize the encoder's embeddings, and from now on read the tokens that were added to `tokenizer`."""
        if self.is_compact:
            raise CodificaError("a compact encoder has a frozen vector for each subword, so its vocabulary is fixed")
        embeddings = super().resize_token_embeddings(*args, **kwargs)
        stored = self.config.encoder.get("first", self.config.encoder)
        stored["vocab_size"] = getattr(self.encoder, "first", self.encoder).config.vocab_size = len(embeddings.weight)
        self.splitter = SubwordSplitter(for_words(self.tokenizer.backend_tokenizer.to_str()), self.config.folded)
        return embeddings

    def write_files(self, place: Callable[[str], Path]) -> None:
        write_tokenizer(self.splitter.tokenizer, self.config.folded, place)

    def read_files(self, fetch: Fetch) -> None:
        self.set_tokenizer(read_tokenizer(fetch(TOKENIZER_FILE)))

    def _window_tagger(self, scout: Annotator | None) -> WindowTagger:
        config, is_numpy = vars(self.config), self._is_numpy()
        weights = Weights(numpy_weights(self, ("",) if is_numpy else ("gate.", "reranker.")))
        network = compact_network(config, weights, self.layout) if is_numpy else ForwardNetwork(self)
        return WindowTagger.of(config, self.layout, self.splitter, network, weights, scout)

    def _is_numpy(self) -> bool:
        # NumPy goes round `forward`, so it would see neither a subclass's changes nor peft's adapters.
        is_plain = self.subclass_name is None and not hasattr(self, "peft_config")
        return self.is_compact and self.device.type == "cpu" and is_plain

    def _runtime(self) -> object:
        return self._is_numpy(), self.config.batch_size

    def _new_pipeline(self, identity: Identity) -> Pipeline:
        """A plain compact model gets the command's own pipeline, which other processes can build without torch."""
        config = nested(self.config) | {"linker": self.linker and nested(self.linker.config)}
        if self._scouts or not (self._is_numpy() and runs_on_numpy(config)):
            return super()._new_pipeline(identity)
        tokenizers = {"": self.splitter.tokenizer}.__getitem__
        build = partial(compact_pipeline, config, Weights(numpy_weights(self)), tokenizers, self.rules, identity)
        pipeline = build()
        if (workers := package_module("pipeline.workers")) and (count := workers.usual_workers()) > 1:
            pipeline.workers = workers.Workers(build, count)
        return pipeline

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
        if word_positions is None:
            output = self._classify_tokens(input_ids, mask, labels, with_states)
            return output.to_tuple() if return_dict is False else output
        states, hidden_states = self._encode(input_ids, mask, word_positions, with_states)
        logits, loss = self.tag_head(states), None
        if labels is not None:
            own = labels != IGNORED
            loss = self._tag_loss(logits, labels, soft_tags) + self._other_loss(
                states, own, layer_targets, code_targets
            )
            # A batch of short sentences must not count for as much as one of long ones.
            loss = loss / (len(labels) if self.config.sentences else own.sum())
        # A step of training has its loss by now, and the CRF's marginals would double its cost.
        if labels is None or not self.training:
            logits = self._marginals(logits, word_positions != NO_WORD)
        targets = [its for its in (layer_targets, code_targets) if its is not None]
        if labels is None and self.training and targets:
            # With label smoothing or a loss function, the Trainer keeps `labels` and makes a loss from `logits` alone.
            own = (torch.cat(targets, -1) != IGNORED).any(-1)
            others = self._other_loss(states, own, layer_targets, code_targets) / own.sum().clamp(min=1)
            logits = CarriedLoss.apply(logits, others)
        output = TaggerOutput(loss, logits, *(() if self.training else self._other_heads(states)))
        output.hidden_states = hidden_states
        return output.to_tuple() if return_dict is False else output

    def _encode(
        self, input_ids: Tensor, attention_mask: Tensor, word_positions: Tensor, with_states: bool
    ) -> tuple[Tensor, tuple[Tensor, ...] | None]:
        """Return each word's state after dropout, and each layer's states if they are asked for."""
        encoded = self.encoder(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=with_states)
        return self.dropout(pick(encoded.last_hidden_state, word_positions.clamp(min=0))), encoded.hidden_states

    def _marginals(self, logits: Tensor, is_word: Tensor) -> Tensor:
        """Return the logits of each word's tags, given the whole window where there is a CRF."""
        if self.crf is None:
            return logits
        with torch.autocast(logits.device.type, enabled=False):
            return (self.crf.marginals(logits.float().log_softmax(-1), is_word) + 1e-20).log()

    def _other_heads(self, states: Tensor) -> tuple[Any, ...]:
        """Return the output's `layer_logits`, `code_logits` and `veto`."""
        code_logits = None if self.code_heads is None else self.code_heads(states)
        veto = self.code_heads.veto(code_logits) if isinstance(self.code_heads, AxisHeads) and code_logits else None
        return tuple(head(states) for head in self.layer_heads) or None, code_logits, veto

    def _classify_tokens(
        self, input_ids: Tensor, attention_mask: Tensor, labels: Tensor | None, with_states: bool
    ) -> TaggerOutput:
        if not hasattr(self, "splitter"):
            raise CodificaError("a tagger that was made from a config alone needs `set_tokenizer`")
        windows = token_windows(
            input_ids.long().cpu().numpy(), attention_mask.cpu().numpy(), self.splitter, self.config
        )
        ids, mask, word_positions = (torch.as_tensor(array, device=input_ids.device) for array in windows.batch)
        states, hidden_states = self._encode(ids, mask, word_positions, with_states)
        log_tags = self._marginals(self.tag_head(states), word_positions != NO_WORD).float().log_softmax(-1)
        logits = windows.logits(log_tags, self.tag_set)
        return TaggerOutput(
            loss=None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten()),
            logits=logits,
            hidden_states=hidden_states and tuple(map(windows.states, hidden_states)),
        )

    def _tag_loss(self, logits: Tensor, labels: Tensor, soft_tags: Tensor | None) -> Tensor:
        """Return the tags' cross-entropy, summed over the windows' own words."""
        own, tags = labels != IGNORED, F.one_hot(labels.clamp(min=0), len(self.tag_set)).float()
        if soft_tags is not None:
            tags = torch.where(soft_tags == IGNORED, tags, soft_tags)
        if self.crf is None:
            return F.cross_entropy(logits[own].float(), tags[own], reduction="sum")
        with torch.autocast(logits.device.type, enabled=False):
            return self.crf.loss(logits.float().log_softmax(-1), tags, own)

    def _other_loss(
        self, states: Tensor, own: Tensor, layer_targets: Tensor | None, code_targets: Tensor | None
    ) -> Tensor:
        """Return the other heads' cross-entropies, summed over the words that `own` picks."""
        loss, own_states = torch.zeros((), device=states.device), states[own]
        if layer_targets is not None:
            for head, targets in zip(self.layer_heads, layer_targets[own].unbind(1), strict=True):
                loss = loss + F.cross_entropy(head(own_states).float(), targets, reduction="sum")
        if self.code_heads is not None and code_targets is not None:
            loss = loss + self.code_heads.loss(own_states, code_targets[own])
        return loss
