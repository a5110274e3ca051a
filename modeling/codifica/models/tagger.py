"""The general tagger, which puts any encoder under any heads, with its loss and its reading of a tokenizer's batch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.numpy
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedTokenizerFast
from transformers.models.auto.modeling_auto import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES
from transformers.utils import ModelOutput

from codifica.compact.arrays import Weights
from codifica.compact.checkpoint import ARCHIVE_FILE, Fetch
from codifica.compact.first_pass import convolution_shapes, gate_shapes
from codifica.compact.heads import AxisDecoder
from codifica.compact.network import compact_network
from codifica.compact.reranker import RERANKER_INTEGERS, reranker_shapes
from codifica.compact.tagger import WindowTagger, compact_pipeline, runs_on_numpy
from codifica.core.errors import CodificaError
from codifica.models.base import Annotator, BaseTagger, ForwardNetwork, raw_text_tokenizer
from codifica.models.checkpoint import package_module
from codifica.models.configuration import TaggerConfig, nested
from codifica.models.layers import Arrays, AxisHeads, Crf, TreeHeads, build_encoder, summed_cross_entropy
from codifica.models.modeling_cantemist import CarriedLoss, Encoded, outside_veto, watch_heads
from codifica.models.tensors import numpy_weights, pick
from codifica.pipeline.identity import Identity
from codifica.pipeline.pipeline import Pipeline
from codifica.pipeline.tags import IGNORED, TagSet
from codifica.text.subwords import TOKENIZER_FILE, Subwords, SubwordSplitter, read_tokenizer, without_raw_text_steps
from codifica.text.windows import NO_WORD, Batch, Window, cut_sentences, cut_windows


@dataclass
class TaggerOutput(ModelOutput):
    loss: Tensor | None = None
    #: The shape is (windows, words, tags) for a collator's batch, and (texts, tokens, BIO tags) for a tokenizer's.
    logits: Tensor | None = None
    #: The logits of each further layer of tags, and of each code head. Only windows get them, and not in training.
    layer_logits: tuple[Tensor, ...] | None = None
    code_logits: tuple[Tensor, ...] | None = None
    #: The least probability of O that the code heads leave each word.
    veto: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class Tagger(BaseTagger):
    """Any encoder under any heads: the class of the bundled models, and of all taggers but the papers' own."""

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
        self.gate = Arrays.zeros(gate_shapes(self.config.encoder)) if config.gate else None
        self.convolution: Arrays | None = None
        if config.convolution:
            outputs = sum(self.layout.heads.values())
            self.convolution = Arrays.zeros(convolution_shapes(self.config.encoder, config.convolution, outputs))
        self.reranker = Arrays.zeros(reranker_shapes(config.reranker), RERANKER_INTEGERS) if config.reranker else None
        self.linker = self.build_part(config.linker) if config.linker else None
        self.post_init()

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerFast:
        """The tokenizer that `AutoTokenizer` gives for the saved model."""
        return raw_text_tokenizer(self.splitter.tokenizer, self.config.folded)

    def set_tokenizer(self, tokenizer: Tokenizer) -> None:
        """Set the tokenizer of single words, from which the `tokenizer` of raw text is then made."""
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
        of_words = without_raw_text_steps(self.tokenizer.backend_tokenizer.to_str())
        self.splitter = SubwordSplitter(of_words, self.config.folded)
        return embeddings

    def write_files(self, place: Callable[[str], Path]) -> None:
        super().write_files(place)
        if self.config.archive:
            place(ARCHIVE_FILE).write_bytes(safetensors.numpy.save(self.archive_arrays))

    def read_files(self, fetch: Fetch) -> None:
        self.set_tokenizer(read_tokenizer(fetch(TOKENIZER_FILE)))
        if self.config.archive:
            self.archive_arrays = safetensors.numpy.load_file(fetch(ARCHIVE_FILE))

    def _window_tagger(self, scout: Annotator | None) -> WindowTagger:
        config, on_numpy = vars(self.config), self._predicts_on_numpy()
        weights = Weights(numpy_weights(self, ("",) if on_numpy else ("gate.", "reranker.")))
        network = compact_network(config, weights, self.layout) if on_numpy else ForwardNetwork(self)
        return WindowTagger(config, self.layout, self.splitter, network, weights, scout)

    def _predicts_on_numpy(self) -> bool:
        # NumPy goes round `forward`, so it would see neither a subclass's changes nor peft's adapters.
        is_plain = self.subclass_name is None and not hasattr(self, "peft_config")
        return self.is_compact and self.device.type == "cpu" and is_plain

    def _runtime_state(self) -> object:
        return self._predicts_on_numpy(), self.config.batch_size

    def _new_pipeline(self, identity: Identity) -> Pipeline:
        """Give a plain compact model the command's own pipeline, which worker processes can build without torch."""
        config = nested(self.config) | {"linker": self.linker and nested(self.linker.config)}
        if self.scout or not (self._predicts_on_numpy() and runs_on_numpy(config)):
            return super()._new_pipeline(identity)
        tokenizers = {"": self.splitter.tokenizer}.__getitem__
        weights = Weights(numpy_weights(self))
        build = partial(compact_pipeline, config, weights, tokenizers, self.rules, self.archive_arrays, identity)
        pipeline = build()
        workers = package_module("pipeline.workers")
        if workers and workers.usual_workers() > 1:
            pipeline.workers = workers.Workers(build, workers.usual_workers())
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
        """Tag a tokenizer's batch or, with `word_positions`, a `WindowCollator`'s.

        A tokenizer's texts may be of any length. Their logits and labels are one a token, as in `config.id2label`, and
        the loss trains the tags alone. A collator's labels are one a word, with -100 in the context, and train every
        head. A teacher's `soft_tags` stand in for them wherever they are not -100.
        """
        if inputs_embeds is not None or output_attentions:
            raise CodificaError("a tagger reads ids in windows; for inputs_embeds or attentions, call its `encoder`")
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        with_layers = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        if word_positions is None:
            output = self._tag_tokens(input_ids, mask, labels, with_layers)
            return output.to_tuple() if return_dict is False else output

        states, hidden_states = self._encode(input_ids, mask, word_positions, with_layers)
        logits, loss = self.tag_head(states), None
        if labels is not None:
            is_own = labels != IGNORED
            other_loss = self._other_loss(states, is_own, layer_targets, code_targets)
            # A batch of short sentences must not count for as much as one of long ones.
            count = len(labels) if self.config.sentences else is_own.sum()
            loss = (self._tag_loss(logits, labels, soft_tags) + other_loss) / count
        # A step of training has its loss by now, and the CRF's marginals would double its cost.
        if labels is None or not self.training:
            logits = self._marginals(logits, word_positions != NO_WORD)
        other_targets = [targets for targets in (layer_targets, code_targets) if targets is not None]
        if labels is None and self.training and other_targets:
            # With label smoothing or a loss function, the Trainer keeps `labels` and makes a loss from `logits` alone.
            is_own = (torch.cat(other_targets, -1) != IGNORED).any(-1)
            other_loss = self._other_loss(states, is_own, layer_targets, code_targets) / is_own.sum().clamp(min=1)
            logits = CarriedLoss.apply(logits, other_loss)

        layer_logits = code_logits = veto = None
        if not self.training:
            layer_logits = tuple(head(states) for head in self.layer_heads) or None
            code_logits = None if self.code_heads is None else self.code_heads(states)
            veto = outside_veto(code_logits) if code_logits and isinstance(self.code_heads, AxisHeads) else None
        output = TaggerOutput(loss, logits, layer_logits, code_logits, veto, hidden_states)
        return output.to_tuple() if return_dict is False else output

    def _encode(
        self, input_ids: Tensor, attention_mask: Tensor, word_positions: Tensor, with_layers: bool
    ) -> tuple[Tensor, tuple[Tensor, ...] | None]:
        """Return each word's state after dropout, and each layer's states if they are asked for."""
        encoded = self.encoder(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=with_layers)
        return self.dropout(pick(encoded.last_hidden_state, word_positions.clamp(min=0))), encoded.hidden_states

    def _marginals(self, logits: Tensor, is_word: Tensor) -> Tensor:
        """Return the logits of each word's tags, given the whole window where there is a CRF."""
        if self.crf is None:
            return logits
        with torch.autocast(logits.device.type, enabled=False):
            return (self.crf.marginals(logits.float().log_softmax(-1), is_word) + 1e-20).log()

    def _tag_tokens(self, input_ids: Tensor, mask: Tensor, labels: Tensor | None, with_layers: bool) -> TaggerOutput:
        """Tag a tokenizer's batch of whole texts, as a token classifier does."""
        if not hasattr(self, "splitter"):
            raise CodificaError("a tagger that was made from a config alone needs `set_tokenizer`")
        batch, lookup = _token_windows(input_ids.long().cpu().numpy(), mask.cpu().numpy(), self.splitter, self.config)
        ids, mask, word_positions = (torch.as_tensor(array, device=input_ids.device) for array in batch)
        rows, words, positions, places = torch.as_tensor(lookup, device=input_ids.device)
        states, hidden_states = self._encode(ids, mask, word_positions, with_layers)
        logits = self._marginals(self.tag_head(states), word_positions != NO_WORD).float()[rows, words]
        if self.tag_set.scheme == "bioes":
            begin, inside, end, single = logits[..., 1:].unflatten(-1, (-1, 4)).unbind(-1)
            as_bio = torch.stack([begin.logaddexp(single), inside.logaddexp(end)], -1).flatten(-2)
            logits = torch.cat([logits[..., :1], as_bio], -1)
        logits = Encoded(states, None, places).as_token_logits(logits)
        loss = None if labels is None else F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        token_states = hidden_states and tuple(layer[rows, positions] for layer in hidden_states)
        return TaggerOutput(loss, logits, hidden_states=token_states)

    def _tag_loss(self, logits: Tensor, labels: Tensor, soft_tags: Tensor | None) -> Tensor:
        """Return the tags' cross-entropy, summed over the windows' own words."""
        is_own, tags = labels != IGNORED, F.one_hot(labels.clamp(min=0), len(self.tag_set)).float()
        if soft_tags is not None:
            tags = torch.where(soft_tags == IGNORED, tags, soft_tags)
        if self.crf is None:
            return F.cross_entropy(logits[is_own].float(), tags[is_own], reduction="sum")
        with torch.autocast(logits.device.type, enabled=False):
            return self.crf.loss(logits.float().log_softmax(-1), tags, is_own)

    def _other_loss(
        self, states: Tensor, is_own: Tensor, layer_targets: Tensor | None, code_targets: Tensor | None
    ) -> Tensor:
        """Return the other heads' cross-entropies, summed over the words that `is_own` picks."""
        loss, own_states = torch.zeros((), device=states.device), states[is_own]
        if layer_targets is not None:
            loss = loss + summed_cross_entropy(self.layer_heads, own_states, layer_targets[is_own])
        if self.code_heads is not None and code_targets is not None:
            loss = loss + self.code_heads.loss(own_states, code_targets[is_own])
        return loss


def _token_windows(
    input_ids: np.ndarray, attention_mask: np.ndarray, splitter: SubwordSplitter, config: TaggerConfig
) -> tuple[Batch, np.ndarray]:
    """Find the words in a tokenizer's batch, and cut each text into windows. Return them, and the way back.

    That is four arrays shaped like the ids: each token's window, its word's number there, its own position there, and
    its place in the word, which is 0 for the first subword, 1 for a later one, and -1 for a special token or padding.
    """
    windows: list[Window] = []
    lookup = np.zeros((4, *input_ids.shape), np.int64)
    rows, words, positions, places = lookup
    places[:] = -1
    for text, (ids, mask) in enumerate(zip(input_ids, attention_mask, strict=True)):
        unmasked = np.flatnonzero(mask)
        in_words, subwords = splitter.regroup(ids[unmasked])
        # An encoder needs something to read, also for an empty text.
        text_windows = _cut_token_windows(subwords if in_words.size else splitter.split(["."]), splitter, config)
        rows[text] = len(windows)
        if in_words.size:
            in_words, edges = unmasked[in_words], np.append(subwords.firsts, len(in_words))
            places[text, in_words], places[text, in_words[subwords.firsts]] = 1, 0
            for row, window in enumerate(text_windows, len(windows)):
                word_edges = edges[window.own.start : window.own.stop + 1]
                tokens = in_words[word_edges[0] : word_edges[-1]]
                first = window.word_positions[window.predicted_slice.start]
                rows[text, tokens] = row
                words[text, tokens] = np.arange(len(window.seen))[window.predicted_slice].repeat(np.diff(word_edges))
                positions[text, tokens] = np.minimum(first + np.arange(len(tokens)), len(window.input_ids) - 1)
            closing = slice(in_words[-1] + 1, None)
            rows[text, closing], positions[text, closing] = row, len(window.input_ids) - 1
        windows += text_windows
    # A space that is a token of its own opens the word after it.
    texts, spaces = np.nonzero(splitter.is_space(input_ids[:, :-1]) & (places[:, 1:] == 0))
    lookup[:, texts, spaces] = lookup[:, texts, spaces + 1]
    places[texts, spaces + 1] = 1
    return Batch.from_windows(windows), lookup


def _cut_token_windows(subwords: Subwords, splitter: SubwordSplitter, config: TaggerConfig) -> list[Window]:
    sizes = config.window, config.context, splitter.opening, splitter.closing
    if config.sentences:
        # Ids keep no line breaks or capitals, so a full stop before anything but a digit has to do.
        firsts = subwords.ids[subwords.firsts]
        [stop], *digits = splitter.pieces(".0123456789")
        ends = (firsts[:-1] == stop) & ~np.isin(firsts[1:], [ids[0] for ids in digits])
        windows = cut_sentences(subwords, [0, *(np.flatnonzero(ends) + 1).tolist()], *sizes)
    else:
        windows = cut_windows(subwords, *sizes)
    return list(windows.left_padded(config.context) if config.padded else windows)
