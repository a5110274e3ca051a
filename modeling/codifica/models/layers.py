"""The layers of a `Tagger`: its encoder, and over that a CRF, code heads, and arrays that only NumPy reads.

The encoder is one of the two compact ones, any pretrained one, or a chain of two. The compact encoders are trained
here. On a CPU, `compact/network.py` predicts with their weights.
"""

from collections.abc import Callable, Container, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from codifica.compact.heads import FORBIDDEN, AxisDecoder, CodeTree
from codifica.compact.word_inputs import FEATURE_STATES, LEXICON_SIZE, TermLexicon, WordInputs, word_inputs
from codifica.models.configuration import CompactEncoderConfig, ExpertChainConfig, WordEncoderConfig, nested
from codifica.models.tensors import pick
from codifica.pipeline.tags import IGNORED, TagSet

#: Words unseen in training have only their frozen vectors, so the LSTM must learn to do without the trained ones.
_TRAINED_VECTOR_DROPOUT = 0.15
_LEXICON_DROPOUT = 0.1
_STEP_DROPOUT = 0.05
_FITTING_ROUNDS = 4


class _CompactEmbeddings(nn.Module):
    """Frozen vectors that carry knowledge from elsewhere, beside a few trained dimensions."""

    frozen: Tensor

    def __init__(self, config: CompactEncoderConfig) -> None:
        super().__init__()
        self.embedding_dim = config.frozen_size + config.trained_size
        self.register_buffer("frozen", torch.zeros(config.vocab_size, config.frozen_size))
        self.trained = nn.Embedding(config.vocab_size, config.trained_size)

    def forward(self, input_ids: Tensor) -> Tensor:
        trained = self.trained(input_ids)
        if self.training:
            trained = trained * (torch.rand_like(trained[..., :1]) > _TRAINED_VECTOR_DROPOUT)
        return torch.cat([nn.functional.embedding(input_ids, self.frozen), trained], -1)


class BiLstmModule(nn.Module):
    """A bidirectional LSTM made of two one-way ones: torch's own reads the padding, and packing is slow on a CPU."""

    _gradient_checkpointing_func: Callable[..., Tensor]

    def add_lstms(self, input_size: int, output_size: int, dropout: float) -> None:
        self.rightward = nn.LSTM(input_size, output_size // 2, batch_first=True)
        self.leftward = nn.LSTM(input_size, output_size // 2, batch_first=True)
        self._dropout = dropout
        # transformers sets this flag together with `_gradient_checkpointing_func`.
        self.gradient_checkpointing = False

    def read(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """Return the states of both directions, for sequences that are padded on the right."""
        if self.gradient_checkpointing and self.training:
            return self._gradient_checkpointing_func(self._read, vectors, lengths)
        return self._read(vectors, lengths)

    def _read(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        if self.training:
            vectors = self._drop_features(vectors) * (torch.rand_like(vectors[..., :1]) > _STEP_DROPOUT)
        mirrored = (lengths - 1 - torch.arange(vectors.shape[1], device=vectors.device)) % vectors.shape[1]
        leftward = pick(self.leftward(pick(vectors, mirrored))[0], mirrored)
        states = torch.cat([self.rightward(vectors)[0], leftward], -1)
        return self._drop_features(states) if self.training else states

    def _drop_features(self, vectors: Tensor) -> Tensor:
        """Drop the same features all along a sequence."""
        return vectors * nn.functional.dropout(torch.ones_like(vectors[:, :1]), self._dropout)


class CompactEncoder(PreTrainedModel, BiLstmModule):
    """The subword-level compact encoder: subword vectors under a bidirectional LSTM."""

    config_class = CompactEncoderConfig
    _input_embed_layer = "embeddings"
    _supports_sdpa = True

    def __init__(self, config: CompactEncoderConfig) -> None:
        super().__init__(config)
        self.embeddings = _CompactEmbeddings(config)
        self.add_lstms(self.embeddings.embedding_dim, config.hidden_size, config.dropout)
        PreTrainedModel.post_init(self)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=0.1)
        elif isinstance(module, nn.LSTM):
            module.reset_parameters()

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool = False,
    ) -> BaseModelOutput:
        vectors = self.embeddings(input_ids) if inputs_embeds is None else inputs_embeds
        mask = torch.ones_like(vectors[..., 0], dtype=torch.long) if attention_mask is None else attention_mask
        states = self.read(vectors, mask.sum(1, keepdim=True))
        return BaseModelOutput(last_hidden_state=states, hidden_states=(states,) if output_hidden_states else None)


class _WordEncoderMember(BiLstmModule):
    def __init__(self, config: WordEncoderConfig) -> None:
        super().__init__()
        self.trained = nn.EmbeddingBag(config.buckets, config.trained_size, mode="sum")
        self.lexicon = nn.Embedding(FEATURE_STATES, LEXICON_SIZE)
        input_size = config.frozen_size + config.trained_size + LEXICON_SIZE
        self.add_lstms(input_size, config.hidden_size // config.members, config.dropout)

    def forward(self, frozen: Tensor, words: WordInputs) -> Tensor:
        entries, lengths, buckets, features = (
            torch.as_tensor(array, device=frozen.device)
            for array in (words.entries, words.lengths, words.buckets, words.lexicon_features)
        )
        trained, lexicon = nn.functional.embedding(entries, self.trained(buckets)), self.lexicon(features[entries])
        if self.training:
            trained = trained * (torch.rand_like(trained[..., :1]) > _TRAINED_VECTOR_DROPOUT)
            lexicon = lexicon * (torch.rand_like(lexicon[:, :1, :1]) > _LEXICON_DROPOUT)
        vectors = torch.cat([nn.functional.embedding(entries, frozen.to(trained.dtype)), trained, lexicon], -1)
        return self.read(vectors, lengths[:, None])


class WordEncoder(PreTrainedModel):
    """The encoder of the bundled models: word vectors and lexicon features under an ensemble of bidirectional LSTMs.

    Each LSTM takes one step a word, and a subword gets the state of its word. A training batch goes to one member, and
    the others' states are zero. At inference all the states are divided by the number of members, so a linear head
    gives the mean of the members' logits.
    """

    config_class = WordEncoderConfig
    _supports_sdpa = True
    frozen: Tensor
    spellings: Tensor
    term_hashes: Tensor
    term_kinds: Tensor

    def __init__(self, config: WordEncoderConfig) -> None:
        super().__init__(config)
        self.register_buffer("frozen", torch.zeros(config.vocab_size, config.frozen_size, dtype=torch.int8))
        self.register_buffer("spellings", torch.zeros(config.vocab_size, 3, dtype=torch.int64))
        self.register_buffer("term_hashes", torch.zeros(config.lexicon_entries, dtype=torch.int64))
        self.register_buffer("term_kinds", torch.zeros(config.lexicon_entries, dtype=torch.uint8))
        self.members = nn.ModuleList(_WordEncoderMember(config) for _ in range(config.members))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.EmbeddingBag):
            nn.init.normal_(module.weight, std=0.05)
        elif isinstance(module, nn.Embedding | nn.LSTM):
            module.reset_parameters()

    def untrained_member(self, lexicon: TermLexicon) -> "WordEncoder":
        """Return an encoder of one new member, with the same frozen vectors and another lexicon."""
        member_size = self.config.hidden_size // self.config.members
        sizes = {"members": 1, "hidden_size": member_size, "lexicon_entries": len(lexicon.hashes)}
        encoder = WordEncoder(WordEncoderConfig.from_dict(self.config.to_dict() | sizes))
        encoder.frozen, encoder.spellings = self.frozen.cpu(), self.spellings.cpu()
        encoder.term_hashes, encoder.term_kinds = map(torch.from_numpy, lexicon)
        return encoder

    def get_input_embeddings(self) -> nn.Module:
        return self.members[0].get_submodule("trained")

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, output_hidden_states: bool = False
    ) -> BaseModelOutput:
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        table, spellings = self.frozen.cpu().numpy(), self.spellings.cpu().numpy()
        lexicon = TermLexicon(self.term_hashes.cpu().numpy(), self.term_kinds.cpu().numpy())
        if self.training:
            lexicon = lexicon.with_entries_hidden(int(torch.randint(2**31, ())))
        words = word_inputs(input_ids.cpu().numpy(), mask.cpu().numpy(), vars(self.config), spellings, lexicon)
        frozen = torch.as_tensor(words.frozen_vectors(table), device=input_ids.device)
        if self.training:
            chosen = int(torch.randint(len(self.members), ()))
            states = self.members[chosen](frozen, words)
            before = chosen * states.shape[-1]
            states = nn.functional.pad(states, (before, self.config.hidden_size - before - states.shape[-1]))
        else:
            states = torch.cat([member(frozen, words) for member in self.members], -1) / len(self.members)
        states = pick(states, torch.as_tensor(words.word_of_subword, device=input_ids.device))
        return BaseModelOutput(last_hidden_state=states, hidden_states=(states,) if output_hidden_states else None)


class ExpertChain(PreTrainedModel):
    """Two encoders of any kind as one, with the layers of `TwoExperts` in modeling_cantemist.py."""

    config_class = ExpertChainConfig
    _supports_sdpa = True

    def __init__(self, config: ExpertChainConfig) -> None:
        super().__init__(config)
        self.first = build_encoder(config.first or {})
        self.second = build_encoder(config.second or {})
        out_size, in_size = self.first.config.hidden_size, self.second.get_input_embeddings().embedding_dim
        self.bridge = nn.Identity() if out_size == in_size else nn.Linear(out_size, in_size)
        self.second.set_input_embeddings(nn.Identity())
        self.post_init()

    @classmethod
    def from_encoders(cls, first: PreTrainedModel, second: PreTrainedModel) -> "ExpertChain":
        """Chain two encoders, keeping their weights. The second loses its word embeddings."""
        size = second.config.hidden_size
        chain = cls(ExpertChainConfig(first=nested(first.config), second=nested(second.config), hidden_size=size))
        second.set_input_embeddings(nn.Identity())
        chain.first, chain.second = first, second
        return chain

    def get_input_embeddings(self) -> nn.Module:
        return self.first.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.first.set_input_embeddings(value)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, output_hidden_states: bool = False) -> BaseModelOutput:
        shared = {"attention_mask": attention_mask, "output_hidden_states": output_hidden_states}
        first = self.first(input_ids=input_ids, **shared)
        second = self.second(inputs_embeds=self.bridge(first.last_hidden_state), **shared)
        layers = (*first.hidden_states, *second.hidden_states) if output_hidden_states else None
        return BaseModelOutput(last_hidden_state=second.last_hidden_state, hidden_states=layers)


#: The encoders that transformers does not know.
PACKAGE_ENCODERS: tuple[Any, ...] = (CompactEncoder, WordEncoder, ExpertChain)


def build_encoder(config: Mapping[str, Any]) -> Any:
    """Build an encoder with fresh weights, in the precision of the model that holds it."""
    config = {key: value for key, value in config.items() if key != "dtype"}
    for encoder_class in PACKAGE_ENCODERS:
        if config["model_type"] == encoder_class.config_class.model_type:
            return encoder_class(encoder_class.config_class.from_dict(config))
    return without_pooler(AutoModel.from_config(AutoConfig.for_model(**config), trust_remote_code=False))


def without_pooler(encoder: Any) -> Any:
    """Remove an encoder's sentence pooler, which no head reads, so that it is neither stored nor trained."""
    if isinstance(getattr(encoder, "pooler", None), nn.Module) and not hasattr(encoder, "pooler_activation"):
        encoder.pooler = None
    return encoder


class Crf(nn.Module):
    """A linear-chain CRF. Any tag may open or close a sequence, because a window's edge can fall inside a mention.

    Sums run over rescaled probabilities rather than logarithms: a step is then one matrix product.
    """

    def __init__(self, tags: TagSet) -> None:
        super().__init__()
        self._forbidden = ~tags.allowed
        self.transitions = nn.Parameter(torch.zeros(len(tags), len(tags)))

    def _log_transitions(self) -> Tensor:
        forbidden = torch.as_tensor(self._forbidden, device=self.transitions.device)
        return self.transitions.float().masked_fill(forbidden, FORBIDDEN)

    def loss(self, log_emissions: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
        """Return the summed cross-entropy of the runs of words that `mask` picks, one run a row.

        `targets` holds each word's tag probabilities. Where they are certain, this is the negative log-likelihood.
        """
        transitions = self._log_transitions()
        joined = mask[:, 1:] & mask[:, :-1]
        steps = self._expected_steps(targets[:, :-1][joined], targets[:, 1:][joined])
        gold = (log_emissions * targets)[mask].sum() + (transitions * steps).sum()
        _, totals = _crf_sweep(log_emissions.exp(), transitions.exp(), joined)
        return torch.stack(totals, 1)[..., 0][mask].log().sum() - gold

    def _expected_steps(self, before: Tensor, after: Tensor) -> Tensor:
        """Return how often each allowed step is taken, by proportional fitting to the tags on its two sides."""
        allowed = torch.as_tensor(~self._forbidden, device=before.device).float()
        left = before
        for _ in range(_FITTING_ROUNDS):
            right = after / (left @ allowed).clamp(min=1e-6)
            left = before / (right @ allowed.T).clamp(min=1e-6)
        return allowed * (left.T @ right)

    def marginals(self, log_emissions: Tensor, mask: Tensor) -> Tensor:
        """Return each word's tag probabilities, given all the words that `mask` picks in its row."""
        emissions, transitions = log_emissions.exp(), self._log_transitions().exp()
        joined = mask[:, 1:] & mask[:, :-1]
        before, _ = _crf_sweep(emissions, transitions, joined)
        after, _ = _crf_sweep(emissions.flip(1), transitions.T, joined.flip(1))
        joint = torch.stack(before, 1) * emissions * torch.stack(after[::-1], 1)
        return joint / joint.sum(-1, keepdim=True)


def _crf_sweep(emissions: Tensor, transitions: Tensor, joined: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Run the forward algorithm. Return for each word the weights that reach its tags, and their rescaling total."""
    incoming, totals = [torch.ones_like(emissions[:, 0])], []
    steps = joined[..., None].unbind(1)
    for position, emission in enumerate(emissions.unbind(1)):
        weights = incoming[-1] * emission
        totals.append(weights.sum(-1, keepdim=True))
        if position < len(steps):
            incoming.append(torch.where(steps[position], (weights / totals[-1]) @ transitions, 1.0))
    return incoming, totals


def summed_cross_entropy(heads: nn.ModuleList, states: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy, summed over the heads and the words. `targets` has a column for each head."""
    pairs = zip(heads, targets.unbind(1), strict=True)
    return torch.stack([F.cross_entropy(head(states).float(), column, reduction="sum") for head, column in pairs]).sum()


class AxisHeads(nn.Module):
    """The CANTEMIST paper's code heads: a linear classifier for each piece of the code, whose class 0 is O.

    The pieces of an ICD-O-3 code are its first three digits, the fourth, and behaviour with grade and /H.
    """

    def __init__(self, decoder: AxisDecoder, hidden_size: int) -> None:
        super().__init__()
        self.axes = decoder.axes
        self.classifiers = nn.ModuleList(nn.Linear(hidden_size, size) for size in decoder.heads.values())

    def forward(self, states: Tensor) -> tuple[Tensor, ...]:
        return tuple(classifier(states) for classifier in self.classifiers)

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        return summed_cross_entropy(self.classifiers, states, targets)


class TreeHeads(nn.Module):
    """The MEDDOPROF paper's code heads: a classifier for each inner node of the code tree, all in one linear layer."""

    def __init__(self, tree: CodeTree, hidden_size: int) -> None:
        super().__init__()
        self.tree = tree
        self.choices = nn.Linear(hidden_size, len(self.tree.owner))

    def forward(self, states: Tensor) -> tuple[Tensor, ...]:
        return (self.choices(states),)

    def log_probabilities(self, states: Tensor) -> Tensor:
        """Take a softmax over the choices of each classifier."""
        logits = self.choices(states).float()
        owner = torch.as_tensor(self.tree.owner, device=logits.device).expand_as(logits)
        zeros = logits.new_zeros(len(logits), self.tree.classifier_count)
        logits = logits - zeros.scatter_reduce(1, owner, logits.detach(), "amax", include_self=False).gather(1, owner)
        return logits - zeros.scatter_add(1, owner, logits.exp()).log().gather(1, owner)

    def loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the cross-entropy, summed over the nodes and the words. Only a mention's words have a target."""
        coded = targets[:, 0] != IGNORED
        choices = torch.as_tensor(self.tree.targets(targets[coded, 0].cpu().numpy()), device=states.device)
        return -self.log_probabilities(states[coded]).gather(1, choices).sum()


class Arrays(nn.Module):
    """The arrays of a gate, a convolution or a reranker, as buffers, so that they go into the one weight file."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(array).detach().clone().contiguous())

    @classmethod
    def zeros(cls, shapes: Mapping[str, tuple[int, ...]], integers: Container[str] = ()) -> "Arrays":
        """Return arrays for a checkpoint to fill. They hold floats, unless their names are among `integers`."""
        dtypes = {name: torch.int64 if name in integers else None for name in shapes}
        return cls({name: torch.zeros(shape, dtype=dtypes[name]) for name, shape in shapes.items()})
