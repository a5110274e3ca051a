"""Building the semantic linker. Its index is computed once for each terminology and encoder, then stored."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from codifica.formats.terminology import Terminology
from codifica.loading import quietly
from codifica.messages import say
from codifica.model.configuration import SemanticLinkerConfig
from codifica.model.errors import CodificaError
from codifica.model.semantic_linker import SemanticLinker, embed, load_sentence_encoder
from codifica.model.task import Task
from codifica.storage import home_folder, replacing
from codifica.training import recipe

_SNOMED_LABELS = ["ACTIVIDAD", "SITUACION_LABORAL"]


def build_semantic_linker(
    settings: recipe.SemanticLinker, task: Task, terminology: Terminology | None, name: str, device: torch.device
) -> SemanticLinker:
    synonyms = terminology.synonyms() if terminology else []
    if not synonyms:
        raise CodificaError("semantic search needs a terminology with descriptions; give one with --terminology")
    if settings.separate and task.scheme.name != "esco":
        raise CodificaError("only ESCO and SNOMED CT can be searched apart; use the united index for these codes")
    with quietly():
        encoder = load_sentence_encoder(settings.encoder).to(device)
    vectors = _stored_index(encoder, [term for term, _ in synonyms])
    numbers = {code: number for number, code in enumerate(sorted({code for _, code in synonyms}))}
    config = SemanticLinkerConfig(
        name=name,
        task=replace(task, codes=list(numbers)).to_dict(),
        synonym_count=len(synonyms),
        hidden_size=vectors.shape[1],
        snomed_labels=_SNOMED_LABELS if settings.separate else None,
    )
    linker = SemanticLinker(config)
    linker.index.copy_(vectors)
    linker.synonym_codes.copy_(torch.tensor([numbers[code] for _, code in synonyms]))
    linker.set_encoder(encoder)
    return linker.to(device).eval()


def _stored_index(encoder: Any, terms: list[str]) -> torch.Tensor:
    # The weights, not the name: a folder or a Hub id can come to hold another model.
    digest = hashlib.sha256(json.dumps([terms, str(encoder)]).encode())
    for weight in encoder.state_dict().values():
        digest.update(weight.float().cpu().contiguous().numpy())
    path = home_folder() / "indexes" / f"{digest.hexdigest()}.safetensors"
    try:
        return load_file(path)["vectors"]
    except (OSError, SafetensorError):
        say(f"indexing {len(terms)} synonyms, once")
    vectors = embed(encoder, terms, show_progress=True).half().cpu()
    with replacing(path) as partial:
        save_file({"vectors": vectors}, partial)
    return vectors
