"""Other people's encoders, from a folder or the Hub."""

import os
from collections.abc import Iterable
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import AutoModel, AutoTokenizer
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from codifica.core.errors import CodificaError
from codifica.models.encoders import without_pooler
from codifica.models.quiet import quietly

#: A vocabulary keeps case if this share of its entries have a capital.
_CASED_SHARE = 0.02


def load_encoder(name: str | os.PathLike[str]) -> tuple[Any, Tokenizer]:
    try:
        with quietly():
            tokenizer = load_tokenizer(name)
            encoder = AutoModel.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise CodificaError(f"{name}: cannot load this encoder from a folder or the Hub") from error
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise CodificaError(f"{name}: its tokenizer has no version for the tokenizers library")
    return without_pooler(encoder), Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())


def load_tokenizer(name: str | os.PathLike[str]) -> Any:
    """BERT's tokenizer lower-cases unless its config says otherwise, and cased SciBERT comes without one."""
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if getattr(tokenizer, "do_lower_case", False) and "do_lower_case" not in get_tokenizer_config(name):
        words = [entry for entry in tokenizer.get_vocab() if entry.isalpha()]
        if sum(word != word.lower() for word in words) > _CASED_SHARE * len(words):
            return AutoTokenizer.from_pretrained(name, trust_remote_code=False, do_lower_case=False)
    return tokenizer


def freeze_lower_layers(encoder: Any, count: int) -> None:
    """Freeze the embeddings and the lowest `count` layers."""
    getattr(encoder, "embeddings", encoder.get_input_embeddings()).requires_grad_(False)
    depth = encoder.config.num_hidden_layers
    stacks = (module for module in encoder.modules() if isinstance(module, nn.ModuleList) and len(module) == depth)
    next(stacks, nn.ModuleList())[:count].requires_grad_(False)


def check_window_fits(tagger: Any) -> None:
    config, splitter = tagger.config, tagger.splitter
    positions = config.window + 2 * config.context + len(splitter.opening) + len(splitter.closing)
    experts = (getattr(tagger.encoder, name, tagger.encoder) for name in ("first", "second"))
    if positions > (limit := min(longest_input(expert) or positions for expert in experts)):
        raise CodificaError(f"a window with its context takes {positions} positions, but the encoder has {limit}")


def longest_input(encoder: Any) -> int | None:
    positions = getattr(encoder.config, "max_position_embeddings", None)
    # RoBERTa's positions start after its padding index.
    padding = getattr(getattr(encoder, "embeddings", None), "padding_idx", None)
    return positions if positions is None or padding is None else positions - padding - 1


def hub_ids(names: Iterable[str | os.PathLike[str] | None]) -> list[str]:
    """Return those of the names that are repositories of the Hub. A folder's path has no place in a card."""
    named = dict.fromkeys(os.fspath(name) for name in names if name)
    return [name for name in named if name.count("/") == 1 and not os.path.exists(name)]
