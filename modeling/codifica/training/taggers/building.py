"""Building an untrained tagger as a recipe describes it, and the dictionary baseline, which needs no training."""

import logging
import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import set_seed

from codifica.core.record import Mention
from codifica.hub.encoders import check_window_fits, freeze_lower_layers, load_encoder
from codifica.hub.host import as_paper_host, unhosted
from codifica.models.configuration import DictionaryConfig, TaggerConfig, nested
from codifica.models.dictionary import Dictionary
from codifica.models.encoders import BiLstmModule, CompactEncoder, ExpertChain, WordEncoder
from codifica.models.heads import TreeHeads
from codifica.models.tagger import Tagger
from codifica.pipeline.analysis import SHORTLIST
from codifica.pipeline.tags import OUTSIDE
from codifica.text.words import Words, wording
from codifica.training.card import base_models
from codifica.training.data import DataSource, FilePath, TrainingData, gather, mentions_in, read_corpus
from codifica.training.linkers import train_linker
from codifica.training.recipe import COMPACT, Encoder, Recipe, RecipeSource, read_recipe
from codifica.training.taggers.encoder import build_compact_encoder, build_lexicon
from codifica.training.taggers.retraining import inherit_heads

logger = logging.getLogger(__name__)


def new_tagger(
    recipe: RecipeSource,
    data: DataSource,
    terminology: FilePath | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """Return an untrained tagger for a plain `Trainer`. The data gives its codes and a compact encoder's vocabulary.

    A recipe's linker is trained here and frozen, since the tagger's loss does not reach it.
    """
    recipe = read_recipe(recipe, overrides)
    gathered = gather(recipe, read_corpus(data, recipe.splits.by_name), terminology)
    gathered.announce()
    later_steps = "distillation", "gate", "convolution", "reranker"
    if left_out := [step for step in later_steps if getattr(recipe, step) is not None]:
        logger.warning(f"only codifica.train carries out the recipe's {' and '.join(left_out)}")
    tagger = build_tagger(recipe, gathered)
    with tempfile.TemporaryDirectory() as folder:
        add_linker(tagger, recipe, gathered, Path(folder))
    return unhosted(as_paper_host(tagger))


def add_linker(tagger: Tagger, recipe: Recipe, data: TrainingData, checkpoints: Path) -> None:
    """Train the recipe's linker, if it has one and the task has codes, and give it to the tagger frozen."""
    if recipe.linker and data.task.codes:
        tagger.set_linker(train_linker(recipe, data, checkpoints).requires_grad_(False))


def build_tagger(recipe: Recipe, data: TrainingData, main: Tagger | None = None) -> Tagger:
    """Return an untrained tagger. One for a fold of a word-level `main` tagger has its vocabulary, and one member."""
    set_seed(recipe.seed)
    if base := data.base:
        encoder, tokenizer = base.encoder, base.splitter.tokenizer
    elif main and isinstance(main.encoder, WordEncoder):
        lexicon = build_lexicon(main.splitter, main.encoder.config.first_continuation, data)
        encoder, tokenizer = main.encoder.untrained_member(lexicon), main.splitter.tokenizer
    else:
        encoder, tokenizer = _build_encoder(recipe.encoder, data)
    experts = [encoder]
    if recipe.second_encoder and not base:
        experts.append(_build_encoder(recipe.second_encoder, data)[0])
        encoder = ExpertChain.from_encoders(*experts)
    fields: dict[str, Any] = recipe.heads.model_dump(mode="json") | ({} if data.task.codes else {"code_heads": None})
    fields["span_floor"] = 0.5 if recipe.heads.span_floor is None else recipe.heads.span_floor
    fields["score_floor"] = recipe.heads.score_floor or 0.0
    fields["folded"] = isinstance(experts[0], CompactEncoder | WordEncoder)
    if base:
        fields |= {name: getattr(base.config, name) for name in ("sentences", "padded", "folded")}
    # An LSTM would read the padding.
    fields["padded"] &= not any(isinstance(module, BiLstmModule) for module in encoder.modules())
    config = TaggerConfig(name=recipe.name, task=data.task.to_dict(), encoder=nested(encoder.config), **fields)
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


def _build_encoder(settings: Encoder, data: TrainingData) -> tuple[Any, Tokenizer]:
    if settings.name == COMPACT:
        return build_compact_encoder(settings, data)
    encoder, tokenizer = load_encoder(settings.name)
    if settings.frozen_layers is not None:
        freeze_lower_layers(encoder, settings.frozen_layers)
    return encoder, tokenizer


@torch.no_grad()
def _expect_outside(tagger: Tagger) -> None:
    """Start every head at "outside". Otherwise the LSTM saturates its units to say so, and is slow to learn context."""
    for head in (tagger.tag_head, *tagger.layer_heads, *getattr(tagger.code_heads, "classifiers", ())):
        head.bias[OUTSIDE] = math.log(30 * len(head.bias))
    if isinstance(tagger.code_heads, TreeHeads):
        tagger.code_heads.choices.bias[1 : tagger.code_heads.tree.classifier_count] = 8


def build_dictionary(data: TrainingData, name: str) -> Dictionary:
    """Build the baseline that looks up the wordings of the training mentions."""
    by_wording = defaultdict(list)
    for mention in mentions_in(data.train):
        if mention.label in data.task.labels and wording(mention.text):
            by_wording[wording(mention.text)].append(mention)
    entries = {key: _dictionary_entry(mentions, data.task.attributes) for key, mentions in by_wording.items()}
    dictionary = Dictionary(DictionaryConfig(name=name, task=data.task.to_dict(), ranking="any"))
    dictionary.set_entries(entries)

    # Each match counts for its entry where it was annotated, and against it where it was not.
    balance: Counter[str] = Counter()
    for document in data.train:
        words, gold = Words.from_text(document.text), {(mention.start, mention.end) for mention in document.mentions}
        for span, key in dictionary.matches(words, range(len(words)), strict=False):
            balance[key] += 1 if words.offsets(span) in gold else -1
    for key, entry in entries.items():
        entry["usually_annotated"] = balance[key] >= 0
    return dictionary.eval()


def _dictionary_entry(mentions: Sequence[Mention], attributes: Iterable[str]) -> dict[str, Any]:
    codes = Counter(mention.code for mention in mentions if mention.code)
    values = {name: [m.attributes[name] for m in mentions if name in m.attributes] for name in attributes}
    return {
        "label": mode(mention.label for mention in mentions),
        "attributes": {name: mode(values[name]) for name in values if values[name]},
        "codes": [[code, count / codes.total()] for code, count in codes.most_common(SHORTLIST)],
    }
