"""Training a tagger and its linker."""

import logging
from collections.abc import Sequence
from pathlib import Path

from transformers import TrainerCallback

from codifica.models.annotator import Annotator
from codifica.models.tagger import Tagger
from codifica.training.building import build_tagger
from codifica.training.collator import WindowCollator
from codifica.training.data import TrainingData
from codifica.training.dataset import Mixture, SampledWindows, WindowDataset
from codifica.training.distillation import label_texts
from codifica.training.fitting import fit
from codifica.training.linkers import train_linker
from codifica.training.metrics import SpanF1
from codifica.training.processes import processes
from codifica.training.recipe import Recipe, Sampling

logger = logging.getLogger(__name__)


def train_tagger(
    recipe: Recipe,
    data: TrainingData,
    checkpoints: Path,
    teacher: Annotator | None,
    callbacks: Sequence[TrainerCallback],
) -> Tagger:
    model = build_tagger(recipe, data)
    # First, because it is quick, and so a fault in it costs no hours.
    if recipe.linker and data.task.codes:
        model.set_linker(train_linker(recipe, data, checkpoints).requires_grad_(False))
    fit(
        model,
        recipe.training,
        checkpoints / "tagger",
        recipe.seed,
        callbacks,
        train_dataset=_training_windows(model, recipe, data, teacher, checkpoints / "labels"),
        eval_dataset=WindowDataset(model, data.dev) if data.dev else None,
        data_collator=WindowCollator(),
        compute_metrics=SpanF1(model),
    )
    return model


def _training_windows(
    model: Tagger, recipe: Recipe, data: TrainingData, teacher: Annotator | None, labels: Path
) -> Mixture:
    gold = SampledWindows(model, [(document, None) for document in data.train], recipe.sampling, recipe.seed)
    causes = "".join(f"; {count} with {cause}" for cause, count in gold.unrepresentable.most_common())
    total = sum(len(document.mentions) for document in data.train)
    if processes().is_main_process:
        logger.info(f"{gold.unrepresentable.total()} of {total} gold mentions cannot be represented exactly{causes}")
    parts = [gold]
    if teacher is not None and recipe.distillation is not None:
        sampling = Sampling(empty_share=recipe.distillation.empty_share, focus=1, shift=True)
        limit = round(recipe.distillation.windows * len(gold))
        parts.append(
            SampledWindows(model, label_texts(teacher, model, data.unlabelled, labels), sampling, recipe.seed, limit)
        )
    return Mixture(parts)
