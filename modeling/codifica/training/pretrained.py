"""Other people's encoders, from a folder or the Hub."""

from typing import Any

import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import AutoModel, AutoTokenizer

from codifica.core.errors import CodificaError
from codifica.models.encoders import without_pooler
from codifica.models.loading import quietly


def load_encoder(name: str) -> tuple[Any, Tokenizer]:
    try:
        with quietly():
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            encoder = AutoModel.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise CodificaError(f"{name}: cannot load this encoder from a folder or the Hub") from error
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise CodificaError(f"{name}: its tokenizer has no version for the tokenizers library")
    return without_pooler(encoder), Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())


def freeze_lower_layers(encoder: Any, count: int) -> None:
    """Freeze the embeddings and the lowest `count` layers."""
    getattr(encoder, "embeddings", encoder.get_input_embeddings()).requires_grad_(False)
    depth = encoder.config.num_hidden_layers
    stacks = (module for module in encoder.modules() if isinstance(module, nn.ModuleList) and len(module) == depth)
    next(stacks, nn.ModuleList())[:count].requires_grad_(False)


def longest_input(encoder: Any) -> int | None:
    positions = getattr(encoder.config, "max_position_embeddings", None)
    # RoBERTa's positions start after its padding index.
    padding = getattr(getattr(encoder, "embeddings", None), "padding_idx", None)
    return positions if positions is None or padding is None else positions - padding - 1
