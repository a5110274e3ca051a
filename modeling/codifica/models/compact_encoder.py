"""The subword-level compact encoder: subword vectors under a bidirectional LSTM.

This module trains it. On a CPU, inference is done by `runtime/compact.py`.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from codifica.models.configuration import CompactEncoderConfig
from codifica.models.tensors import pick

TRAINED_VECTOR_DROPOUT = 0.15
_STEP_DROPOUT = 0.05


class CompactEmbeddings(nn.Module):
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
            # Words unseen in training have only their frozen vectors, so the LSTM must learn to do with those.
            trained = trained * (torch.rand_like(trained[..., :1]) > TRAINED_VECTOR_DROPOUT)
        return torch.cat([nn.functional.embedding(input_ids, self.frozen), trained], -1)


class BiLstmModule(nn.Module):
    """Two one-way LSTMs: a two-way one would read the padding, and packed sequences are slow on a CPU."""

    _gradient_checkpointing_func: Callable[..., Tensor]

    def add_lstms(self, input_size: int, output_size: int, dropout: float) -> None:
        self.rightward = nn.LSTM(input_size, output_size // 2, batch_first=True)
        self.leftward = nn.LSTM(input_size, output_size // 2, batch_first=True)
        self._dropout = dropout
        # transformers sets it, with the function below.
        self.gradient_checkpointing = False

    def read(self, vectors: Tensor, lengths: Tensor) -> Tensor:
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
    config_class = CompactEncoderConfig
    _input_embed_layer = "embeddings"
    _supports_sdpa = True

    def __init__(self, config: CompactEncoderConfig) -> None:
        super().__init__(config)
        self.embeddings = CompactEmbeddings(config)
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
