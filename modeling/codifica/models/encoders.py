"""Building any encoder from its config, and chaining two."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from codifica.models.compact_encoder import CompactEncoder
from codifica.models.configuration import nested
from codifica.models.word_encoder import WordEncoder


class ExpertChainConfig(PreTrainedConfig):
    model_type = "codifica-two-experts"

    first: dict[str, Any] | None = None
    second: dict[str, Any] | None = None
    hidden_size: int = 0


class ExpertChain(PreTrainedModel):
    """Two encoders of any kind as one, with the layers of `TwoExperts` in modeling_cantemist.py."""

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
        first = self.first(input_ids=input_ids, **shared)
        second = self.second(inputs_embeds=self.bridge(first.last_hidden_state), **shared)
        layers = (*first.hidden_states, *second.hidden_states) if output_hidden_states else None
        return BaseModelOutput(last_hidden_state=second.last_hidden_state, hidden_states=layers)


#: The encoders that transformers does not know.
OWN_ENCODERS: tuple[Any, ...] = (CompactEncoder, WordEncoder, ExpertChain)


def build_encoder(config: Mapping[str, Any]) -> Any:
    """An encoder with fresh weights, in the precision of the model that holds it."""
    config = {key: value for key, value in config.items() if key != "dtype"}
    for own_class in OWN_ENCODERS:
        if config["model_type"] == own_class.config_class.model_type:
            return own_class(own_class.config_class.from_dict(config))
    return without_pooler(AutoModel.from_config(AutoConfig.for_model(**config), trust_remote_code=False))


def without_pooler(encoder: Any) -> Any:
    """No head reads the sentence pooler, so it is neither stored nor trained."""
    if isinstance(getattr(encoder, "pooler", None), nn.Module) and not hasattr(encoder, "pooler_activation"):
        encoder.pooler = None
    return encoder
