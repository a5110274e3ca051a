"""The linker that `--linker` names."""

from codifica.models.base import CodificaModel
from codifica.models.linkers.semantic_index import build_semantic_linker
from codifica.models.loading import load_checkpoint


def named_linker(name: str, tagger: CodificaModel, sentence_encoder: str) -> CodificaModel | None:
    """None stands for the tagger's own code heads."""
    if name == "heads":
        return None
    if name in ("semantic", "semantic-separate"):
        separate = name != "semantic"
        return build_semantic_linker(sentence_encoder, separate, tagger.task, tagger.terminology, name, tagger.device)
    other = load_checkpoint(name)
    return getattr(other, "linker", None) or other
