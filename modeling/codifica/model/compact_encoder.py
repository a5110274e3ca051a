"""The encoder of the bundled models: subword vectors under a bidirectional LSTM."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from .configuration import CompactEncoderConfig
from .windows import pick

_TRAINED_VECTOR_DROPOUT = 0.15
_SUBWORD_DROPOUT = 0.05
#: Fewer windows than this go faster through torch's own LSTM.
_SHARING_BATCH = 64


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
            trained = trained * (torch.rand_like(trained[..., :1]) > _TRAINED_VECTOR_DROPOUT)
        return torch.cat([nn.functional.embedding(input_ids, self.frozen), trained], -1)


class CompactEncoder(PreTrainedModel):
    config_class = CompactEncoderConfig
    _input_embed_layer = "embeddings"
    _supports_sdpa = True

    def __init__(self, config: CompactEncoderConfig) -> None:
        super().__init__(config)
        self.embeddings = CompactEmbeddings(config)
        # Two one-way LSTMs: a two-way one would read the padding, and packed sequences are slow on a CPU.
        self.rightward = nn.LSTM(self.embeddings.embedding_dim, config.hidden_size // 2, batch_first=True)
        self.leftward = nn.LSTM(self.embeddings.embedding_dim, config.hidden_size // 2, batch_first=True)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=0.1)
        elif isinstance(module, nn.LSTM):
            module.reset_parameters()

    def forward(
        self, input_ids: Tensor | None = None, attention_mask: Tensor | None = None, inputs_embeds: Tensor | None = None
    ) -> BaseModelOutput:
        if input_ids is not None and attention_mask is not None and self._can_share_work(input_ids):
            return BaseModelOutput(last_hidden_state=self._read_sharing_work(input_ids, attention_mask))
        vectors = self.embeddings(input_ids) if inputs_embeds is None else inputs_embeds
        if self.training:
            vectors = self._drop_features(vectors) * (torch.rand_like(vectors[..., :1]) > _SUBWORD_DROPOUT)
        positions = torch.arange(vectors.shape[1], device=vectors.device)
        mask = torch.ones_like(vectors[..., 0], dtype=torch.long) if attention_mask is None else attention_mask
        lengths = mask.sum(1, keepdim=True)
        mirrored = (lengths - 1 - positions) % vectors.shape[1]
        leftward = pick(self.leftward(pick(vectors, mirrored))[0], mirrored)
        states = torch.cat([self.rightward(vectors)[0], leftward], -1)
        return BaseModelOutput(last_hidden_state=self._drop_features(states) if self.training else states)

    def _can_share_work(self, input_ids: Tensor) -> bool:
        is_answering = not self.training and not torch.is_grad_enabled() and not torch.compiler.is_compiling()
        # On a GPU torch's LSTM computes in TF32, and scores would depend on the batch.
        return is_answering and (input_ids.is_cuda or (input_ids.is_cpu and len(input_ids) >= _SHARING_BATCH))

    def _read_sharing_work(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        """The same states. Most of an LSTM's work is on its input, and here that is done once a distinct subword."""
        distinct, numbers = input_ids.T.unique(return_inverse=True)
        vectors, size = self.embeddings(distinct), self.rightward.hidden_size
        states = vectors.new_empty(*input_ids.shape, 2, size)
        is_padding = attention_mask.T[..., None] == 0
        has_padding = is_padding.flatten(1).any(1).tolist()
        for direction, lstm in enumerate((self.rightward, self.leftward)):
            input_weights, state_weights, *biases = (weights.float() for weights in lstm.parameters())
            inputs = torch.addmm(biases[0] + biases[1], vectors, input_weights.T)
            state_weights = state_weights.T.contiguous()
            state, cell = vectors.new_zeros(2, len(input_ids), size)
            for step in range(len(numbers))[:: -1 if direction else 1]:
                gates = inputs.index_select(0, numbers[step]).addmm_(state, state_weights)
                # tanh(x) is 2 sigmoid(2x) - 1, so one pass serves all four gates.
                gates[:, 2 * size : 3 * size].mul_(2)
                take, keep, offer, give = gates.sigmoid_().chunk(4, 1)
                cell.mul_(keep).addcmul_(take, offer, value=2).sub_(take)
                if has_padding[step]:
                    cell.masked_fill_(is_padding[step], 0)
                state = torch.mul(cell.mul(2).sigmoid_().mul_(2).sub_(1), give, out=states[:, step, direction])
        return states.flatten(2)

    def _drop_features(self, vectors: Tensor) -> Tensor:
        """Drop the same features all along a sequence."""
        return vectors * nn.functional.dropout(torch.ones_like(vectors[:, :1]), self.config.dropout)
