"""Building the semantic linker. Its index is computed once for each terminology and encoder, then stored."""

import logging
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from codifica.core.errors import CodificaError
from codifica.core.task import Task
from codifica.core.terminology import Terminology
from codifica.io.storage import home_folder, replacing
from codifica.models.configuration import SemanticLinkerConfig
from codifica.models.linkers.semantic import SemanticLinker, embed, load_sentence_encoder, sentence_encoder_digest
from codifica.models.quiet import quietly
from codifica.pipeline.identity import digest_of

logger = logging.getLogger(__name__)

_SNOMED_LABELS = ["ACTIVIDAD", "SITUACION_LABORAL"]


def build_semantic_linker(
    encoder_name: str, separate: bool, task: Task, terminology: Terminology | None, name: str, device: torch.device
) -> SemanticLinker:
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
    path = home_folder() / "indexes" / f"{digest_of([terms, encoder_digest])}.safetensors"
    try:
        return load_file(path)["vectors"]
    except (OSError, SafetensorError):
        logger.info(f"indexing {len(terms)} synonyms, once")
    vectors = embed(encoder, terms, show_progress=True).half().cpu()
    with replacing(path) as partial:
        save_file({"vectors": vectors}, partial)
    return vectors
