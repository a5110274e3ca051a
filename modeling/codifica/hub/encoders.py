"""Loading other people's encoders from a folder or the Hub, and indexing a terminology with one."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import nn
from transformers import AutoModel, AutoTokenizer
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from codifica.core.errors import CodificaError
from codifica.core.storage import home_folder, replacing
from codifica.core.task import Task, Terminology
from codifica.models.configuration import SemanticLinkerConfig
from codifica.models.layers import without_pooler
from codifica.models.semantic_linker import SemanticLinker, embed, load_sentence_encoder, sentence_encoder_digest
from codifica.models.tensors import quietly
from codifica.pipeline.identity import digest_of

logger = logging.getLogger(__name__)

#: The labels whose mentions a separate search looks up in SNOMED CT, and not in ESCO.
_SNOMED_LABELS = ["ACTIVIDAD", "SITUACION_LABORAL"]
#: A vocabulary keeps case if this share of its entries have a capital.
_CASED_SHARE = 0.02


def load_pretrained(name: str | os.PathLike[str], auto_class: Any, kind: str) -> tuple[Any, Any]:
    """Load someone else's model and its tokenizer, and run none of their code. `kind` goes in the error."""
    try:
        with quietly():
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            # Cased SciBERT has no config to say that it keeps case, so its vocabulary has to tell.
            if getattr(tokenizer, "do_lower_case", False) and "do_lower_case" not in get_tokenizer_config(name):
                words = [entry for entry in tokenizer.get_vocab() if entry.isalpha()]
                if sum(word != word.lower() for word in words) > _CASED_SHARE * len(words):
                    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, do_lower_case=False)
            return auto_class.from_pretrained(name, trust_remote_code=False, dtype=torch.float32), tokenizer
    except (OSError, ValueError) as error:
        raise CodificaError(f"{name}: cannot load this {kind} from a folder or the Hub") from error


def load_encoder(name: str | os.PathLike[str]) -> tuple[Any, Tokenizer]:
    encoder, tokenizer = load_pretrained(name, AutoModel, "encoder")
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise CodificaError(f"{name}: its tokenizer has no version for the tokenizers library")
    return without_pooler(encoder), Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())


def freeze_lower_layers(encoder: Any, count: int) -> None:
    """Freeze the embeddings and the lowest `count` layers."""
    getattr(encoder, "embeddings", encoder.get_input_embeddings()).requires_grad_(False)
    depth = encoder.config.num_hidden_layers
    stacks = (module for module in encoder.modules() if isinstance(module, nn.ModuleList) and len(module) == depth)
    next(stacks, nn.ModuleList())[:count].requires_grad_(False)


def check_window_fits(tagger: Any) -> None:
    """Refuse a tagger whose windows are longer than its encoder can read."""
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
    """Return the names that are repositories of the Hub. A folder's path has no place in a card."""
    unique = dict.fromkeys(os.fspath(name) for name in names if name)
    return [name for name in unique if name.count("/") == 1 and not os.path.exists(name)]


def build_semantic_linker(
    encoder_name: str, separate: bool, task: Task, terminology: Terminology | None, name: str, device: torch.device
) -> SemanticLinker:
    """Index a terminology's synonyms with a sentence encoder. With `separate`, a label searches ESCO or SNOMED CT."""
    synonyms = terminology.synonyms() if terminology else []
    if not synonyms:
        raise CodificaError("semantic search needs a terminology with descriptions; give one with --terminology")
    if separate and not task.scheme.has_snomed:
        raise CodificaError("only ESCO and SNOMED CT can be searched apart; use the united index for these codes")
    with quietly():
        encoder = load_sentence_encoder(encoder_name).to(device)
    digest = sentence_encoder_digest(encoder)
    vectors = _stored_index(encoder, digest, [term for term, _ in synonyms])
    numbers = {code: number for number, code in enumerate(sorted({code for _, code in synonyms}))}
    config = SemanticLinkerConfig(
        name=name,
        task=replace(task, codes=list(numbers)).to_dict(),
        synonym_count=len(synonyms),
        hidden_size=vectors.shape[1],
        snomed_labels=_SNOMED_LABELS if separate else None,
    )
    linker = SemanticLinker(config)
    linker.index.copy_(vectors)
    linker.synonym_codes.copy_(torch.tensor([numbers[code] for _, code in synonyms]))
    linker.set_encoder(encoder, digest)
    return linker.to(device).eval()


def _stored_index(encoder: Any, encoder_digest: str, terms: list[str]) -> torch.Tensor:
    """Return the terms' vectors, which are computed once for each list and encoder, and then stored."""
    path = home_folder() / "indexes" / f"{digest_of([terms, encoder_digest])}.safetensors"
    try:
        return load_file(path)["vectors"]
    except (OSError, SafetensorError):
        logger.info(f"indexing {len(terms)} synonyms, once")
    vectors = embed(encoder, terms, show_progress=True).half().cpu()
    with replacing(path, private=False) as partial:
        save_file({"vectors": vectors}, partial)
    return vectors
