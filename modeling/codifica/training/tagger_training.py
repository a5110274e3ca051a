"""Training a tagger and its linker."""

from pathlib import Path

from codifica.messages import say
from codifica.model.annotator import Annotator
from codifica.model.tagger import Tagger
from codifica.training.building import build_tagger
from codifica.training.collator import WindowCollator
from codifica.training.data import TrainingData
from codifica.training.dataset import Mixture, SampledWindows, WindowDataset
from codifica.training.distillation import label_texts
from codifica.training.fitting import fit
from codifica.training.linkers import train_linker
from codifica.training.metrics import SpanF1
from codifica.training.recipe import Recipe, Sampling


def train_tagger(recipe: Recipe, data: TrainingData, checkpoints: Path, teacher: Annotator | None) -> Tagger:
    model = build_tagger(recipe, data)
    # First, because it is quick, and so a fault in it costs no hours.
    linker = train_linker(recipe, data, checkpoints) if recipe.linker and data.task.codes else None
    fit(
        model,
        recipe.training,
        checkpoints / "tagger",
        recipe.seed,
        train_dataset=_training_windows(model, recipe, data, teacher),
        eval_dataset=WindowDataset(model, data.dev) if data.dev else None,
        data_collator=WindowCollator(),
        compute_metrics=SpanF1(model),
    )
    if linker is not None:
        model.set_linker(linker)
    return model


def _training_windows(model: Tagger, recipe: Recipe, data: TrainingData, teacher: Annotator | None) -> Mixture:
    gold = SampledWindows(model, [(document, None) for document in data.train], recipe.sampling, recipe.seed)
    causes = "".join(f"; {count} with {cause}" for cause, count in gold.unrepresentable.most_common())
    total = sum(len(document.mentions) for document in data.train)
    say(f"{gold.unrepresentable.total()} of {total} gold mentions cannot be represented exactly{causes}")
    parts = [gold]
    if teacher is not None and recipe.teaching is not None:
        sampling = Sampling(empty_share=recipe.teaching.empty_share, focus=1, shift=True)
        limit = round(recipe.teaching.windows * len(gold))
        parts.append(SampledWindows(model, label_texts(teacher, model, data.unlabelled), sampling, recipe.seed, limit))
    return Mixture(parts)
