"""Building any encoder from its config."""

from collections.abc import Mapping
from typing import Any

from torch import nn
from transformers import AutoConfig, AutoModel

from codifica.models.compact_encoder import CompactEncoder
from codifica.models.word_encoder import WordEncoder

#: The encoders that transformers does not know. `two_experts.py` adds its own.
OWN_ENCODERS: list[Any] = [CompactEncoder, WordEncoder]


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
