"""Every class that a checkpoint can hold, besides the papers' models. Importing them registers their model types."""

from codifica.models.base import CodingPipeline
from codifica.models.configuration import (
    DictionaryConfig,
    EnsembleConfig,
    NgramLinkerConfig,
    SemanticLinkerConfig,
    Seq2SeqLinkerConfig,
    TaggerConfig,
)
from codifica.models.dictionary import Dictionary
from codifica.models.ensemble import Ensemble
from codifica.models.ngram_linker import NgramLinker
from codifica.models.semantic_linker import SemanticLinker
from codifica.models.seq2seq_linker import Seq2SeqLinker
from codifica.models.tagger import Tagger

__all__ = [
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
