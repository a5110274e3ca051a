"""Training a tagger, with its linker and its reranker."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from transformers import TrainerCallback

from codifica.models.annotator import Annotator
from codifica.models.host import as_paper_host
from codifica.models.loading import load_general
from codifica.models.tagger import Tagger
from codifica.models.word_encoder import WordEncoder
from codifica.training.building import add_linker, build_tagger
from codifica.training.collator import WindowCollator
from codifica.training.convolution_training import add_convolution
from codifica.training.data import TrainingData
from codifica.training.dataset import Mixture, SampledWindows
from codifica.training.distillation import label_texts
from codifica.training.fitting import fit
from codifica.training.gate_training import add_gate
from codifica.training.metrics import SpanF1
from codifica.training.processes import processes
from codifica.training.recipe import Recipe, Sampling
from codifica.training.reranking import add_reranker
from codifica.training.synthetic import synthetic_texts
from codifica.training.warm_start import inherit_reranker

logger = logging.getLogger(__name__)

#: The synthetic texts are made once: this many epochs' worth.
_SYNTHETIC_EPOCHS = 8


def train_tagger(
    recipe: Recipe,
    data: TrainingData,
    checkpoints: Path,
    teacher: Annotator | None,
    callbacks: Sequence[TrainerCallback],
) -> Tagger:
    model = build_tagger(recipe, data)
    # First, because it is quick, and so a fault in it costs no hours.
    add_linker(model, recipe, data, checkpoints)
    windows = _training_windows(model, recipe, data, teacher, checkpoints / "labels")
    if processes().is_main_process:
        logger.info(windows.datasets[0].losses(sum(len(document.mentions) for document in data.train)))
    _fit(model, recipe, data, windows, checkpoints / "tagger", callbacks)
    reads_words = model.config.sentences and isinstance(model.encoder, WordEncoder)
    if recipe.gate is not None and reads_words:
        add_gate(model, data, recipe.gate, recipe.seed)
    if recipe.convolution and reads_words and model.code_heads is None:
        add_convolution(model, data, recipe.convolution, recipe.seed)
    if recipe.reranker:
        add_reranker(model, recipe, data, checkpoints, partial(_train_fold_tagger, recipe, model))
    elif data.base and recipe.heads.span_floor is None:
        inherit_reranker(model, data.base)
    return model


def _train_fold_tagger(recipe: Recipe, whole: Tagger, data: TrainingData, folder: Path) -> Tagger:
    if data.base:
        # The run has trained the base's encoder in place.
        data = replace(data, base=load_general(str(recipe.base)))
    model = build_tagger(recipe, data, whole)
    _fit(model, recipe, data, _training_windows(model, recipe, data, None, folder), folder, ())
    if recipe.heads.score_floor is None and data.coded_mentions():
        add_linker(model, recipe, data, folder)
    return model


def _fit(
    model: Tagger,
    recipe: Recipe,
    data: TrainingData,
    windows: Mixture,
    folder: Path,
    callbacks: Sequence[TrainerCallback],
) -> None:
    # The members take the batches in turn.
    members, schedule = getattr(model.encoder.config, "members", 1), recipe.training
    lengths = {"epochs": schedule.epochs * members, "steps": schedule.steps and schedule.steps * members}
    # A paper's model is trained as its own class, which shares the tagger's tensors. It takes no teacher's tags.
    trained = model if recipe.distillation else as_paper_host(model).network
    fit(
        trained,
        schedule.model_copy(update=lengths),
        folder,
        recipe.seed,
        callbacks,
        train_dataset=windows,
        eval_dataset=SampledWindows(model, [(note, None) for note in data.dev], Sampling(), 0) if data.dev else None,
        data_collator=WindowCollator(),
        compute_metrics=SpanF1(model),
    )
    model.to(trained.device).eval()


def _training_windows(
    model: Tagger, recipe: Recipe, data: TrainingData, teacher: Annotator | None, labels: Path
) -> Mixture:
    """The gold comes first."""
    gold = SampledWindows(model, [(document, None) for document in data.train], recipe.sampling, recipe.seed)
    parts = [gold]
    if teacher is not None and recipe.distillation is not None:
        sampling = Sampling(empty_share=recipe.distillation.empty_share, focus=1, shift=True)
        limit = round(recipe.distillation.windows * len(gold))
        parts.append(
            SampledWindows(model, label_texts(teacher, model, data.unlabelled, labels), sampling, recipe.seed, limit)
        )
    limit = round(recipe.sampling.synthetic * len(gold))
    if texts := synthetic_texts(data, _SYNTHETIC_EPOCHS * limit, recipe.seed):
        parts.append(SampledWindows(model, [(text, None) for text in texts], Sampling(), recipe.seed, limit))
    return Mixture(parts, recipe.training.batch_size if model.config.sentences else None, recipe.seed)
