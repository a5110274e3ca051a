"""Training whichever linker a recipe names."""

from pathlib import Path

from transformers import set_seed

from codifica.core.errors import CodificaError
from codifica.hub.devices import choose_device
from codifica.hub.encoders import build_semantic_linker
from codifica.models.base import CodificaModel
from codifica.training import recipe as recipes
from codifica.training.data import TrainingData
from codifica.training.linkers.ngram import train_ngram_linker
from codifica.training.linkers.seq2seq import train_seq2seq_linker


def train_linker(recipe: recipes.Recipe, data: TrainingData, checkpoints: Path) -> CodificaModel:
    set_seed(recipe.seed)
    settings, folder = recipe.linker, checkpoints / "linker"
    if settings is None:
        raise CodificaError("the recipe has no `linker` section")
    if isinstance(settings, recipes.SemanticLinker):
        return build_semantic_linker(
            settings.encoder, settings.separate, data.task, data.terminology, recipe.name, choose_device()
        )
    if not data.coded_mentions() and not data.synonyms() and not data.base:
        raise CodificaError("a linker needs coded mentions or a terminology with descriptions")
    if isinstance(settings, recipes.NgramLinker):
        return train_ngram_linker(settings, data, folder, recipe.name, recipe.seed)
    return train_seq2seq_linker(settings, data, folder, recipe.name, recipe.seed)
