"""The CANTEMIST paper's two-experts model: section 2.2, and all of figure 3.

[CLS] Sar ##coma de Ewing con ... [SEP]      expert A's subwords
                  |
              expert A
                  |                          its last hidden states, as input embeddings
              expert B
                  |
               dropout
      +-------+---+---+-------+
     BIO     3Ds      4D     BGH             the heads and the loss of `multihead.py`
"""

import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from codifica.core.errors import CodificaError
from codifica.models.configuration import nested
from codifica.models.encoders import OWN_ENCODERS, build_encoder, without_pooler
from codifica.models.multihead import MultiHeadConfig, MultiHeadModel
from codifica.models.pretrained import load_encoder


class ExpertChainConfig(PreTrainedConfig):
    model_type = "codifica-two-experts"

    first: dict[str, Any] | None = None
    second: dict[str, Any] | None = None
    hidden_size: int = 0


class ExpertChain(PreTrainedModel):
    """Two encoders as one. A linear bridge joins them if their widths differ, which the paper's do not."""

    config_class = ExpertChainConfig
    _supports_sdpa = True

    def __init__(self, config: ExpertChainConfig) -> None:
        super().__init__(config)
        self.first = build_encoder(config.first or {})
        self.second = build_encoder(config.second or {})
        given, taken = self.first.config.hidden_size, self.second.get_input_embeddings().embedding_dim
        self.bridge = nn.Identity() if given == taken else nn.Linear(given, taken)
        self.second.set_input_embeddings(nn.Identity())
        self.post_init()

    @classmethod
    def of(cls, first: PreTrainedModel, second: PreTrainedModel) -> "ExpertChain":
        """Chain two encoders, keeping their weights. The second loses its word embeddings."""
        size = second.config.hidden_size
        chain = cls(ExpertChainConfig(first=nested(first.config), second=nested(second.config), hidden_size=size))
        second.set_input_embeddings(nn.Identity())
        chain.first, chain.second = without_pooler(first), without_pooler(second)
        return chain

    def get_input_embeddings(self) -> nn.Module:
        return self.first.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.first.set_input_embeddings(value)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, output_hidden_states: bool = False) -> BaseModelOutput:
        shared = {"attention_mask": attention_mask, "output_hidden_states": output_hidden_states}
        a = self.first(input_ids=input_ids, **shared)
        b = self.second(inputs_embeds=self.bridge(a.last_hidden_state), **shared)
        layers = (*a.hidden_states, *b.hidden_states) if output_hidden_states else None
        return BaseModelOutput(last_hidden_state=b.last_hidden_state, hidden_states=layers)


OWN_ENCODERS.append(ExpertChain)


class TwoExpertsConfig(MultiHeadConfig):
    """Its `encoder` holds the experts' configs, as `first` and `second`."""

    model_type = "codifica-two-experts-model"


class TwoExpertsModel(MultiHeadModel):
    """Two encoders in a chain under the four heads. They are `encoder.first` and `encoder.second`."""

    config_class: ClassVar[Any] = TwoExpertsConfig

    def __init__(self, config: TwoExpertsConfig) -> None:
        if (config.encoder or {}).get("model_type") != ExpertChainConfig.model_type:
            raise CodificaError("a TwoExpertsModel needs two encoders; build it with from_encoders(first, second)")
        super().__init__(config)

    @classmethod
    def from_encoders(
        cls,
        first: str | os.PathLike[str],
        second: str | os.PathLike[str],
        *,
        labels: Sequence[str] | None = None,
        codes: Sequence[str] | None = None,
        **config: Any,
    ) -> Self:
        """As `MultiHeadModel.from_encoder`. The tokenizer is the first encoder's."""
        encoder, tokenizer = load_encoder(first)
        return cls._over(ExpertChain.of(encoder, load_encoder(second)[0]), tokenizer, labels, codes, config)
