"""Building a recipe's tagger, and training it and its other parts on gold, synthetic and teacher-labelled texts."""

import hashlib
import json
import logging
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from tqdm.auto import tqdm
from transformers import TrainerCallback, set_seed

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.core.storage import replacing
from codifica.hub.encoders import check_window_fits, freeze_lower_layers, load_encoder
from codifica.hub.host import as_paper_host, unhosted
from codifica.hub.loading import load_general
from codifica.models.base import Annotator
from codifica.models.configuration import TaggerConfig, nested
from codifica.models.layers import BiLstmModule, CompactEncoder, ExpertChain, TreeHeads, WordEncoder
from codifica.models.tagger import Tagger
from codifica.pipeline.pipeline import in_chunks
from codifica.pipeline.tags import OUTSIDE
from codifica.training.card import base_models
from codifica.training.data import DataSource, FilePath, TrainingData, gather, read_corpus
from codifica.training.dataset import Mixture, SampledWindows, SpanF1, WindowCollator, segmented_words
from codifica.training.fitting import fit
from codifica.training.linkers import train_linker
from codifica.training.recipe import COMPACT, Encoder, Recipe, RecipeSource, Sampling, read_recipe
from codifica.training.run_folder import processes
from codifica.training.synthetic import synthetic_texts
from codifica.training.taggers.encoder import build_compact_encoder, build_lexicon
from codifica.training.taggers.first_pass import add_convolution, add_gate
from codifica.training.taggers.reranker import add_reranker
from codifica.training.taggers.retraining import inherit_heads, inherit_reranker

logger = logging.getLogger(__name__)

#: The synthetic texts are made once, and are enough for this many epochs.
_SYNTHETIC_EPOCHS = 8
_DOCUMENTS_PER_LABEL_FILE = 100


def train_tagger(
    recipe: Recipe, data: TrainingData, folder: Path, teacher: Annotator | None, callbacks: Sequence[TrainerCallback]
) -> Tagger:
    """Train a tagger and every part of it that the recipe asks for, with their checkpoints in `folder`."""
    model = _build_tagger(recipe, data)
    # The linker goes first, because it is quick, and so a fault in it costs no hours.
    _add_linker(model, recipe, data, folder)
    windows = _training_windows(model, recipe, data, teacher, folder / "labels")
    if processes().is_main_process:
        logger.info(windows.datasets[0].describe_unrepresentable())
    _fit_network(model, recipe, data.dev, windows, folder / "tagger", *callbacks)
    _refine(model, recipe, data, folder / "refinement", *callbacks)
    reads_words = model.config.sentences and isinstance(model.encoder, WordEncoder)
    if recipe.gate is not None and reads_words:
        add_gate(model, data, recipe.gate, recipe.seed)
    if recipe.convolution and reads_words and model.code_heads is None:
        add_convolution(model, data, recipe.convolution, recipe.seed)
    if recipe.reranker:
        add_reranker(model, recipe, data, folder, partial(_train_fold_tagger, recipe, model))
    elif data.base and recipe.heads.span_floor is None:
        inherit_reranker(model, data.base)
    return model


def _train_fold_tagger(recipe: Recipe, main: Tagger, data: TrainingData, folder: Path) -> Tagger:
    """Train one of the taggers that find the reranker's candidates, on part of the `main` tagger's data."""
    if data.base:
        # The base is loaded again, since the run has trained its encoder in place.
        data = replace(data, base=load_general(str(recipe.base)))
    model = _build_tagger(recipe, data, main)
    _fit_network(model, recipe, [], _training_windows(model, recipe, data, None, folder), folder)
    _refine(model, recipe, replace(data, dev=[]), folder / "refinement")
    if recipe.heads.score_floor is None and data.coded_mentions():
        _add_linker(model, recipe, data, folder)
    return model


def _refine(model: Tagger, recipe: Recipe, data: TrainingData, folder: Path, *callbacks: TrainerCallback) -> None:
    """Train on for any second round of the recipe's, which teaches what the annotators left unmarked."""
    if (settings := recipe.refinement) is None:
        return
    rates = recipe.training.model_dump(include={"learning_rate", "head_learning_rate"}, exclude_none=True)
    schedule = {name: settings.rate_share * rate for name, rate in rates.items()}
    schedule |= {"epochs": settings.epochs, "steps": None}
    changes = {"sampling": settings.sampling, "training": recipe.training.model_copy(update=schedule)}
    examples = recipe.examples and recipe.examples.model_copy(update={"sentences": settings.sentences})
    recipe = recipe.model_copy(update=changes | {"examples": examples})
    windows = _training_windows(model, recipe, data, None, folder)
    texts = ([segmented_words(document.text) for document in chunk] for chunk in in_chunks(data.train))
    scores = (scored for chunk in texts for scored in model.score_words(chunk, [[]] * len(chunk), 1))
    windows.datasets[0].focus_on(scored.in_mention().clip(0, 1) for scored in scores)
    _fit_network(model, recipe, data.dev, windows, folder, *callbacks)


def _fit_network(
    model: Tagger, recipe: Recipe, dev: Sequence[Document], windows: Mixture, folder: Path, *callbacks: TrainerCallback
) -> None:
    # The members take the batches in turn, so the schedule is as many times longer.
    members, schedule = getattr(model.encoder.config, "members", 1), recipe.training.model_copy()
    schedule.epochs, schedule.steps = schedule.epochs * members, schedule.steps and schedule.steps * members
    # A paper's model is trained as its own class, which shares the tagger's tensors. It takes no teacher's tags.
    network = model if recipe.distillation else as_paper_host(model).network
    dev_windows = SampledWindows(model, [(note, None) for note in dev], Sampling(), 0) if dev else None
    parts = {"eval_dataset": dev_windows, "data_collator": WindowCollator(), "compute_metrics": SpanF1(model)}
    fit(network, schedule, folder, recipe.seed, callbacks, train_dataset=windows, **parts)
    model.to(network.device).eval()


def _training_windows(
    model: Tagger, recipe: Recipe, data: TrainingData, teacher: Annotator | None, label_folder: Path
) -> Mixture:
    """Return a mixture of the gold windows, which are its first dataset, and any others that it learns from."""
    gold = SampledWindows(model, [(document, None) for document in data.train], recipe.sampling, recipe.seed)
    parts = [gold]
    if teacher is not None and recipe.distillation is not None:
        labelled = _label_texts(teacher, model, data.unlabelled, label_folder)
        sampling = Sampling(empty_share=recipe.distillation.empty_share, focus=1, shift=True)
        limit = round(recipe.distillation.windows * len(gold))
        parts.append(SampledWindows(model, labelled, sampling, recipe.seed, limit))
    limit = round(recipe.sampling.synthetic * len(gold))
    if texts := synthetic_texts(data, _SYNTHETIC_EPOCHS * limit, recipe.seed):
        parts.append(SampledWindows(model, [(text, None) for text in texts], Sampling(), recipe.seed, limit))
    if recipe.examples and (limit := round(recipe.examples.sentences * len(data.examples.sentences))):
        written = [(sentence, None) for sentence in data.examples.sentences]
        parts.append(SampledWindows(model, written, Sampling(), recipe.seed, limit))
    return Mixture(parts, recipe.training.batch_size if model.config.sentences else None, recipe.seed)


def _label_texts(
    teacher: Annotator, student: Tagger, texts: Sequence[Document], folder: Path
) -> Iterator[tuple[Document, np.ndarray]]:
    """Yield each text with the teacher's mentions, and the teacher's probabilities of the student's tags.

    The labels are kept in `folder` batch by batch, so that a stopped run does not work them out again.
    """
    if not teacher.task.matches(student.task):
        raise CodificaError(f"the teacher's task ({teacher.task.name}) has other labels or codes than the student's")
    identity = teacher.identity + student.tag_set.scheme
    for start in tqdm(range(0, len(texts), _DOCUMENTS_PER_LABEL_FILE), desc="labelling", unit="batch"):
        batch = texts[start : start + _DOCUMENTS_PER_LABEL_FILE]
        digest = hashlib.sha256(json.dumps([identity, *(document.text for document in batch)]).encode())
        path = folder / f"{digest.hexdigest()}.safetensors"
        if not path.is_file():
            analyses = teacher.pipeline().analyse(batch)
            tags = [teacher.tag_set.convert(a.scores.tags, student.tag_set) for a in analyses if a.scores]
            arrays = {str(number): np.ascontiguousarray(array, np.float32) for number, array in enumerate(tags)}
            as_json = json.dumps([[mention.to_dict() for mention in a.document.mentions] for a in analyses])
            with replacing(path) as unfinished:
                save_file(arrays | {"mentions": np.frombuffer(as_json.encode(), np.uint8)}, unfinished)
        stored = load_file(path)
        for number, mentions in enumerate(json.loads(stored["mentions"].tobytes())):
            yield Document("", batch[number].text, [*map(Mention.from_dict, mentions)]), stored[str(number)]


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
    later_steps = "refinement", "distillation", "gate", "convolution", "reranker"
    if left_out := [step for step in later_steps if getattr(recipe, step) is not None]:
        logger.warning(f"only codifica.train carries out the recipe's {' and '.join(left_out)}")
    tagger = _build_tagger(recipe, gathered)
    with tempfile.TemporaryDirectory() as folder:
        _add_linker(tagger, recipe, gathered, Path(folder))
    return unhosted(as_paper_host(tagger))


def _add_linker(tagger: Tagger, recipe: Recipe, data: TrainingData, checkpoints: Path) -> None:
    """Train the recipe's linker, if it has one and the task has codes, and give it to the tagger frozen."""
    if recipe.linker and data.task.codes:
        tagger.set_linker(train_linker(recipe, data, checkpoints).requires_grad_(False))


def _build_tagger(recipe: Recipe, data: TrainingData, main: Tagger | None = None) -> Tagger:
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
        fields["abbreviations"] |= base.config.abbreviations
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
