"""An untrained tagger, as a recipe describes it."""

import math
import os
from collections.abc import Mapping
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import set_seed

from codifica.core.errors import CodificaError
from codifica.models.compact_encoder import CompactEncoder
from codifica.models.configuration import TaggerConfig, nested
from codifica.models.encoders import TwoExperts
from codifica.models.tagger import Tagger
from codifica.models.tree_heads import TreeHeads
from codifica.models.word_encoder import WordEncoder
from codifica.pipeline.tags import OUTSIDE
from codifica.training.compact_building import build_compact_encoder
from codifica.training.data import DataSource, TrainingData, gather, read_corpus
from codifica.training.pretrained import freeze_lower_layers, load_encoder, longest_input
from codifica.training.recipe import COMPACT, Encoder, Recipe
from codifica.training.recipe_files import RecipeSource, read_recipe
from codifica.training.warm_start import inherit_heads


def new_tagger(
    recipe: RecipeSource,
    data: DataSource,
    terminology: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Tagger:
    """An untrained tagger for a plain `Trainer`. The data gives its codes and a compact encoder's vocabulary."""
    recipe = read_recipe(recipe, overrides)
    return build_tagger(recipe, gather(recipe, read_corpus(data), terminology))


def build_tagger(recipe: Recipe, data: TrainingData, like: Tagger | None = None) -> Tagger:
    """If it is to be `like` a word-level tagger, it has one member and shares that one's vocabulary."""
    set_seed(recipe.seed)
    if base := data.base:
        encoder, tokenizer = base.encoder, base.splitter.tokenizer
    elif like and isinstance(like.encoder, WordEncoder):
        encoder, tokenizer = like.encoder.untrained_member(), like.splitter.tokenizer
    else:
        encoder, tokenizer = _encoder(recipe.encoder, data)
    experts = [encoder]
    if recipe.second_encoder and not base:
        experts.append(_encoder(recipe.second_encoder, data)[0])
        encoder = TwoExperts.of(*experts)
    heads = recipe.heads.model_dump(mode="json") | ({} if data.task.codes else {"code_heads": None})
    if heads["span_floor"] is None:
        heads["span_floor"] = 0.5
    if base:
        heads["sentences"] = base.config.sentences
    folded = base.config.folded if base else isinstance(experts[0], CompactEncoder | WordEncoder)
    config = TaggerConfig(
        name=recipe.name, task=data.task.to_dict(), encoder=nested(encoder.config), folded=folded, **heads
    )
    tagger = Tagger(config)
    tagger.encoder, tagger.terminology = encoder, data.terminology
    tagger.set_tokenizer(tokenizer)
    if isinstance(experts[-1], CompactEncoder | WordEncoder):
        _expect_outside(tagger)
    if base:
        inherit_heads(tagger, base)

    positions = config.window + 2 * config.context + len(tagger.splitter.opening) + len(tagger.splitter.closing)
    limit = min(longest_input(expert) or positions for expert in experts)
    if positions > limit:
        raise CodificaError(f"a window with its context takes {positions} positions, but the encoder has {limit}")
    return tagger


@torch.no_grad()
def _expect_outside(tagger: Tagger) -> None:
    """Start every head at "outside". Else the LSTM saturates its units to say so, and is slow to learn context."""
    heads = [tagger.tag_head, *tagger.layer_heads, *getattr(tagger.code_heads, "classifiers", ())]
    for head in heads:
        head.bias[OUTSIDE] = math.log(30 * len(head.bias))
    if isinstance(tagger.code_heads, TreeHeads):
        tagger.code_heads.choices.bias[1 : tagger.code_heads.tree.classifier_count] = 8


def _encoder(recipe: Encoder, data: TrainingData) -> tuple[Any, Tokenizer]:
    if recipe.name == COMPACT:
        return build_compact_encoder(recipe, data)
    encoder, tokenizer = load_encoder(recipe.name)
    if recipe.frozen_layers is not None:
        freeze_lower_layers(encoder, recipe.frozen_layers)
    return encoder, tokenizer
