"""The encoder of the bundled models: word vectors and lexicon features under bidirectional LSTMs.

This module trains it. On a CPU, inference is done by `runtime/word_network.py`.
"""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from codifica.models.compact_encoder import TRAINED_VECTOR_DROPOUT, BiLstmModule
from codifica.models.configuration import WordEncoderConfig
from codifica.models.tensors import pick
from codifica.runtime.term_lexicon import FEATURE_STATES, TermLexicon
from codifica.runtime.word_inputs import LEXICON_SIZE, WordInputs, frozen_vectors, word_inputs

_LEXICON_DROPOUT = 0.1


class _MemberModule(BiLstmModule):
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
            # Words unseen in training have only their frozen vectors, so the LSTM must learn to do with those.
            trained = trained * (torch.rand_like(trained[..., :1]) > TRAINED_VECTOR_DROPOUT)
            lexicon = lexicon * (torch.rand_like(lexicon[:, :1, :1]) > _LEXICON_DROPOUT)
        vectors = torch.cat([nn.functional.embedding(entries, frozen.to(trained.dtype)), trained, lexicon], -1)
        return self.read(vectors, lengths[:, None])


class WordEncoder(PreTrainedModel):
    """Takes one step for each word, and gives each subword the state of its word.

    It is an ensemble. A training batch goes to one member, and the others' states are zero. At inference all the
    states are divided by the number of members, so a linear head gives the mean of the members' logits.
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
        self.members = nn.ModuleList(_MemberModule(config) for _ in range(config.members))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.EmbeddingBag):
            nn.init.normal_(module.weight, std=0.05)
        elif isinstance(module, nn.Embedding | nn.LSTM):
            module.reset_parameters()

    def untrained_member(self, lexicon: TermLexicon) -> "WordEncoder":
        """An encoder of one new member, with the same frozen vectors."""
        sizes = {"members": 1, "hidden_size": self.config.hidden_size // self.config.members}
        encoder = WordEncoder(
            WordEncoderConfig.from_dict(self.config.to_dict() | sizes | {"lexicon_entries": len(lexicon.hashes)})
        )
        encoder.frozen, encoder.spellings = self.frozen.cpu(), self.spellings.cpu()
        encoder.term_hashes, encoder.term_kinds = map(torch.from_numpy, lexicon)
        return encoder

    def get_input_embeddings(self) -> nn.Module:
        return self.members[0].get_submodule("trained")

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, output_hidden_states: bool = False
    ) -> BaseModelOutput:
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        buffers = self.frozen, self.spellings, self.term_hashes, self.term_kinds
        table, spellings, *entries = (buffer.cpu().numpy() for buffer in buffers)
        lexicon = TermLexicon(*entries)
        if self.training:
            lexicon = lexicon.with_entries_hidden(int(torch.randint(2**31, ())))
        words = word_inputs(input_ids.cpu().numpy(), mask.cpu().numpy(), vars(self.config), spellings, lexicon)
        frozen = torch.as_tensor(frozen_vectors(table, words), device=input_ids.device)
        if self.training:
            chosen = int(torch.randint(len(self.members), ()))
            states = self.members[chosen](frozen, words)
            before = chosen * states.shape[-1]
            states = nn.functional.pad(states, (before, self.config.hidden_size - before - states.shape[-1]))
        else:
            states = torch.cat([member(frozen, words) for member in self.members], -1) / len(self.members)
        states = pick(states, torch.as_tensor(words.word_of_subword, device=input_ids.device))
        return BaseModelOutput(last_hidden_state=states, hidden_states=(states,) if output_hidden_states else None)
