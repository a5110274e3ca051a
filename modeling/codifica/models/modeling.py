"""Every class that a checkpoint can hold, besides the papers' models. Importing them registers their model types."""

from codifica.models.configuration import TaggerConfig as TaggerConfig
from codifica.models.dictionary import Dictionary as Dictionary
from codifica.models.ensemble import Ensemble as Ensemble
from codifica.models.modeling_cantemist import CodingPipeline as CodingPipeline
from codifica.models.ngram_linker import NgramLinker as NgramLinker
from codifica.models.semantic_linker import SemanticLinker as SemanticLinker
from codifica.models.seq2seq_linker import Seq2SeqLinker as Seq2SeqLinker
from codifica.models.tagger import Tagger as Tagger
