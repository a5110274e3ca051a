"""Building an untrained tagger, as a recipe describes it."""

import logging
import math
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import set_seed

from codifica.compact.wordings import TermLexicon, spelling
from codifica.hub.encoders import check_window_fits, freeze_lower_layers, load_encoder
from codifica.hub.host import as_paper_host, unhosted
from codifica.models.configuration import CompactEncoderConfig, TaggerConfig, WordEncoderConfig, nested
from codifica.models.encoders import BiLstmModule, CompactEncoder, ExpertChain, WordEncoder
from codifica.models.heads import TreeHeads
from codifica.models.tagger import Tagger
from codifica.pipeline.tags import OUTSIDE
from codifica.text.subwords import SubwordSplitter
from codifica.text.wordings import run_hashes
from codifica.text.words import Words
from codifica.training.card import base_models
from codifica.training.data import DataSource, TrainingData, gather, read_corpus
from codifica.training.linkers.training import train_linker
from codifica.training.recipe import COMPACT, Encoder, Recipe, RecipeSource, read_recipe
from codifica.training.synthetic import compounds
from codifica.training.taggers.dictionary import repeated_wordings
from codifica.training.taggers.vocabulary import (
    CONTINUATION,
    borrowed_vectors,
    build_vocabulary,
    corpus_vectors,
    count_words,
    word_tokenizer,
)
from codifica.training.warm_start import inherit_heads

# MERGED An untrained compact encoder, with its tokenizer, its frozen vectors and its lexicon.

#: The values of the frozen vectors are about a half, so this fills int8 and clips few.
_INT8_SCALE = 40


def build_compact_encoder(recipe: Encoder, data: TrainingData) -> tuple[CompactEncoder | WordEncoder, Tokenizer]:
    tokenizer, frozen = _vocabulary(recipe, data)
    sizes = recipe.model_dump(include={"trained_size", "hidden_size", "dropout"}) | {"frozen_size": frozen.shape[1]}
    if recipe.level == "subword":
        encoder = CompactEncoder(CompactEncoderConfig(vocab_size=len(frozen), **sizes))
        encoder.embeddings.frozen.copy_(frozen)
        return encoder, tokenizer

    reordered, first_continuation = word_tokenizer(tokenizer)
    lexicon = build_lexicon(SubwordSplitter(reordered, folded=True), first_continuation, data)
    config = WordEncoderConfig(
        vocab_size=reordered.get_vocab_size(),
        first_continuation=first_continuation,
        lexicon_entries=len(lexicon.hashes),
        members=recipe.members,
        **sizes | {"hidden_size": recipe.members * recipe.hidden_size},
    )
    words = WordEncoder(config)
    rows = [reordered.token_to_id(str(tokenizer.id_to_token(id))) for id in range(len(frozen))]
    words.frozen[rows] = (frozen * _INT8_SCALE).round().clamp(-127, 127).to(torch.int8)
    entries = (str(reordered.id_to_token(id)).removeprefix(CONTINUATION) for id in range(config.vocab_size))
    words.spellings = torch.tensor([*map(spelling, entries)])
    words.term_hashes, words.term_kinds = map(torch.from_numpy, lexicon)
    return words, reordered


def build_lexicon(splitter: SubwordSplitter, first_continuation: int, data: TrainingData) -> TermLexicon:
    wordings = (*dict(data.terms()), *compounds(data), *(repeated_wordings(data) if data.has_corpus_terms else ()))
    terms = (splitter.split(Words.of(term).forms) for term in wordings)
    return TermLexicon.of(run_hashes(term.ids, (term.ids < first_continuation).nonzero()[0]) for term in terms)


def _vocabulary(recipe: Encoder, data: TrainingData) -> tuple[Tokenizer, torch.Tensor]:
    source, source_tokenizer = load_encoder(recipe.vectors) if recipe.vectors else (None, None)
    texts = [document.text for document in (*data.train, *data.unlabelled)]
    counts = count_words([*texts, *(term for term, _ in (*data.synonyms(), *data.listed_terms()))])
    tokenizer, origins = build_vocabulary(counts, recipe.vocabulary_size, source_tokenizer)
    frozen = torch.zeros(len(origins), 0)
    if source is not None:
        frozen = borrowed_vectors(origins, source.get_input_embeddings().weight.detach(), recipe.frozen_size)
    if recipe.corpus_size:
        counted = corpus_vectors(texts, SubwordSplitter(tokenizer, folded=True), recipe.corpus_size)
        frozen = torch.cat([frozen, counted], 1)
    return tokenizer, frozen


# MERGED An untrained tagger, as a recipe describes it.

logger = logging.getLogger(__name__)


def new_tagger(
    recipe: RecipeSource,
    data: DataSource,
    terminology: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """An untrained tagger for a plain `Trainer`. The data gives its codes and a compact encoder's vocabulary.

    A recipe's linker is trained here and frozen, since the tagger's loss does not reach it.
    """
    recipe = read_recipe(recipe, overrides)
    gathered = gather(recipe, read_corpus(data, recipe.splits.by_name), terminology)
    gathered.announce()
    if left_out := [
        name for name in ("distillation", "gate", "convolution", "reranker") if getattr(recipe, name) is not None
    ]:
        logger.warning(f"only codifica.train carries out the recipe's {' and '.join(left_out)}")
    tagger = build_tagger(recipe, gathered)
    with tempfile.TemporaryDirectory() as folder:
        add_linker(tagger, recipe, gathered, Path(folder))
    return unhosted(as_paper_host(tagger))


def add_linker(tagger: Tagger, recipe: Recipe, data: TrainingData, checkpoints: Path) -> None:
    if recipe.linker and data.task.codes:
        tagger.set_linker(train_linker(recipe, data, checkpoints).requires_grad_(False))


def build_tagger(recipe: Recipe, data: TrainingData, like: Tagger | None = None) -> Tagger:
    """If it is to be `like` a word-level tagger, it has one member and shares that one's vocabulary."""
    set_seed(recipe.seed)
    if base := data.base:
        encoder, tokenizer = base.encoder, base.splitter.tokenizer
    elif like and isinstance(like.encoder, WordEncoder):
        lexicon = build_lexicon(like.splitter, like.encoder.config.first_continuation, data)
        encoder, tokenizer = like.encoder.untrained_member(lexicon), like.splitter.tokenizer
    else:
        encoder, tokenizer = _encoder(recipe.encoder, data)
    experts = [encoder]
    if recipe.second_encoder and not base:
        experts.append(_encoder(recipe.second_encoder, data)[0])
        encoder = ExpertChain.of(*experts)
    heads: dict[str, Any] = recipe.heads.model_dump(mode="json") | ({} if data.task.codes else {"code_heads": None})
    if heads["span_floor"] is None:
        heads["span_floor"] = 0.5
    heads["score_floor"] = heads["score_floor"] or 0.0
    if base:
        heads |= {"sentences": base.config.sentences, "padded": base.config.padded}
    # An LSTM would read the padding.
    heads["padded"] &= not any(isinstance(module, BiLstmModule) for module in encoder.modules())
    folded = base.config.folded if base else isinstance(experts[0], CompactEncoder | WordEncoder)
    config = TaggerConfig(
        name=recipe.name, task=data.task.to_dict(), encoder=nested(encoder.config), folded=folded, **heads
    )
    config.base_models = base.config.base_models if base else base_models(recipe)
    tagger = Tagger(config)
    tagger.encoder, tagger.terminology = encoder, data.terminology
    tagger.set_tokenizer(tokenizer)
    if isinstance(experts[-1], CompactEncoder | WordEncoder):
        _expect_outside(tagger)
    if base:
        inherit_heads(tagger, base)
    check_window_fits(tagger)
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
