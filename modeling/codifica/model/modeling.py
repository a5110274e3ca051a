"""The module that a checkpoint's `auto_map` names. It imports every class that a checkpoint can hold."""

from .base import CodificaModel
from .configuration import (
    DictionaryConfig,
    EnsembleConfig,
    NgramLinkerConfig,
    SemanticLinkerConfig,
    Seq2SeqLinkerConfig,
    TaggerConfig,
)
from .dictionary import Dictionary
from .ensemble import Ensemble
from .ngram_linker import NgramLinker
from .pipeline import CodingPipeline
from .semantic_linker import SemanticLinker
from .seq2seq_linker import Seq2SeqLinker
from .tagger import Tagger

__all__ = [
    "CodificaModel",
    "CodingPipeline",
    "Dictionary",
    "DictionaryConfig",
    "Ensemble",
    "EnsembleConfig",
    "NgramLinker",
    "NgramLinkerConfig",
    "SemanticLinker",
    "SemanticLinkerConfig",
    "Seq2SeqLinker",
    "Seq2SeqLinkerConfig",
    "Tagger",
    "TaggerConfig",
]
