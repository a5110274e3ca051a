"""Every class that a checkpoint can hold, besides the papers' models. Importing them makes their types known."""

from codifica.models.base import CodificaModel
from codifica.models.coding_pipeline import CodingPipeline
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
from codifica.models.linkers.ngram import NgramLinker
from codifica.models.linkers.semantic import SemanticLinker
from codifica.models.linkers.seq2seq import Seq2SeqLinker
from codifica.models.tagger import Tagger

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
