"""Building any encoder from its config, and chaining two of them."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from codifica.models.compact_encoder import CompactEncoder
from codifica.models.configuration import TwoExpertsConfig, nested
from codifica.models.word_encoder import WordEncoder


class TwoExperts(PreTrainedModel):
    """The first encoder's last hidden states are the second's input embeddings."""

    config_class = TwoExpertsConfig
    _supports_sdpa = True

    def __init__(self, config: TwoExpertsConfig) -> None:
        super().__init__(config)
        self.first = build_encoder(config.first or {})
        self.second = build_encoder(config.second or {})
        given, taken = self.first.config.hidden_size, self.second.get_input_embeddings().embedding_dim
        self.bridge = nn.Identity() if given == taken else nn.Linear(given, taken)
        self.second.set_input_embeddings(nn.Identity())
        self.post_init()

    @classmethod
    def of(cls, first: PreTrainedModel, second: PreTrainedModel) -> "TwoExperts":
        """Chain two encoders, keeping their weights. The second loses its word embeddings."""
        size = second.config.hidden_size
        experts = cls(TwoExpertsConfig(first=nested(first.config), second=nested(second.config), hidden_size=size))
        second.set_input_embeddings(nn.Identity())
        experts.first, experts.second = without_pooler(first), without_pooler(second)
        return experts

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> BaseModelOutput:
        states = self.first(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return self.second(inputs_embeds=self.bridge(states), attention_mask=attention_mask)


def build_encoder(config: Mapping[str, Any]) -> Any:
    """An encoder with fresh weights."""
    for own_class in (CompactEncoder, WordEncoder, TwoExperts):
        if config["model_type"] == own_class.config_class.model_type:
            return own_class(own_class.config_class.from_dict(dict(config)))
    return without_pooler(AutoModel.from_config(AutoConfig.for_model(**config), trust_remote_code=False))


def without_pooler(encoder: Any) -> Any:
    """No head reads the sentence pooler, so it is neither stored nor trained."""
    if isinstance(getattr(encoder, "pooler", None), nn.Module) and not hasattr(encoder, "pooler_activation"):
        encoder.pooler = None
    return encoder
