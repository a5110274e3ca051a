"""The MEDDOPROF paper's semantic search: the codes whose synonyms lie nearest to a term."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from codifica.compact.checkpoint import Fetch
from codifica.core.errors import CodificaError
from codifica.models.base import CodificaModel
from codifica.models.configuration import SemanticLinkerConfig
from codifica.models.tensors import module_digest
from codifica.pipeline.analysis import Query, Ranking
from codifica.pipeline.identity import Part, digest_of

_ENCODER_FOLDER = "sentence-encoder"
_SEARCH_BATCH = 256


def load_sentence_encoder(name_or_path: str) -> Any:
    # transformers demands every library that remote code imports, unless the import is inside `try`.
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise CodificaError("semantic search needs sentence-transformers: pip install sentence-transformers") from error
    try:
        return SentenceTransformer(name_or_path, device="cpu", trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise CodificaError(f"{name_or_path}: cannot load this sentence encoder from a folder or the Hub") from error


def sentence_encoder_digest(encoder: Any) -> str:
    """Return a digest of an encoder's content. Its name would not do, as a folder can come to hold another model."""
    pooling = [str(module) for module in list(encoder)[1:]]
    vocabulary = sorted(encoder.tokenizer.get_vocab().items())
    return digest_of([module_digest(encoder), vocabulary, encoder.max_seq_length, pooling])


def embed(encoder: Any, terms: Sequence[str], show_progress: bool = False) -> Tensor:
    return encoder.encode(
        list(terms), batch_size=128, convert_to_tensor=True, normalize_embeddings=True, show_progress_bar=show_progress
    ).float()


class SemanticLinker(CodificaModel):
    """A linker that scores a code by the cosine of its nearest synonym. Its index holds no descriptions."""

    config_class = SemanticLinkerConfig
    synonym_codes: Tensor

    def __init__(self, config: SemanticLinkerConfig) -> None:
        super().__init__(config)
        self.index = torch.nn.Parameter(torch.zeros(config.synonym_count, config.hidden_size), requires_grad=False)
        self.register_buffer("synonym_codes", torch.zeros(config.synonym_count, dtype=torch.long))
        self._is_snomed = [self.task.scheme.is_snomed(code) for code in self.task.codes]
        self.encoder: Any
        self.post_init()

    def set_encoder(self, encoder: Any, digest: str | None = None) -> None:
        # Kept out of the module tree: sentence-transformers stores it, in a folder of its own.
        self.__dict__["encoder"] = encoder
        self.encoder_digest = digest or sentence_encoder_digest(encoder)

    def _identity_part(self) -> Part:
        return super()._identity_part()._replace(files=[self.encoder_digest])

    def write_files(self, place: Callable[[str], Path]) -> None:
        folder = place(_ENCODER_FOLDER)
        self.encoder.save(str(folder), create_model_card=False)
        files = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        place(f"{_ENCODER_FOLDER}.files").write_text("\n".join(files), encoding="utf-8")

    def read_files(self, fetch: Fetch) -> None:
        for name in fetch(f"{_ENCODER_FOLDER}.files").read_text(encoding="utf-8").splitlines():
            fetch(f"{_ENCODER_FOLDER}/{name}")
        self.set_encoder(load_sentence_encoder(str(fetch(f"{_ENCODER_FOLDER}/modules.json").parent)))

    @torch.no_grad()
    def rank_codes(self, queries: Sequence[Query], top_k: int) -> list[Ranking]:
        rankings, encoder = [], self.encoder.to(self.device)
        is_snomed = torch.tensor(self._is_snomed, device=self.device)
        for start in range(0, len(queries), _SEARCH_BATCH):
            terms, labels, *_ = zip(*queries[start : start + _SEARCH_BATCH], strict=True)
            cosines = embed(encoder, terms) @ self.index.T.float()
            nearest = cosines.new_full((len(terms), len(self.task.codes)), -torch.inf)
            nearest.scatter_reduce_(1, self.synonym_codes.expand_as(cosines), cosines, "amax")
            for row, label in zip(nearest, labels, strict=True):
                if self.config.snomed_labels is not None and label is not None:
                    row[is_snomed != (label in self.config.snomed_labels)] = -torch.inf
                best = row.topk(min(top_k, int(row.isfinite().sum())))
                codes = [self.task.codes[index] for index in best.indices.tolist()]
                rankings.append(list(zip(codes, best.values.clamp(0, 1).tolist(), strict=True)))
        return rankings
